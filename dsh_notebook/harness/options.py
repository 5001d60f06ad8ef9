"""The settings of the built-in rows, other than the runner's."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from dsh_notebook.harness.settings import Count, Positive

Share = Annotated[float, Meta(gt=0, lt=1)]


def is_among(tool: str, patterns: Iterable[str]) -> bool:
    """`Bash` and `run-python` count, or a restriction that was typed so would do nothing."""
    name, *spellings = (text.lower().replace("-", "_") for text in (tool, *patterns))
    return any(fnmatchcase(name, pattern) for pattern in spellings)


class Options(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Preset(Options, frozen=True):
    persona: str = ""
    allowed_tools: tuple[str, ...] = ()  # names or patterns; all, if there are none
    denied_tools: tuple[str, ...] = ()

    def allows(self, tool: str) -> bool:
        return is_among(tool, self.allowed_tools or ["*"]) and not is_among(tool, self.denied_tools)


class Delegation(Preset, frozen=True):
    backend: Literal["spawn", "fork"] = "spawn"
    provider: str = ""
    model: str = ""
    max_tokens: Count = 0
    max_depth: Count = 3
    planner_guidance: str = (
        "Hand work that takes several tool calls to delegate_execution, with all that it needs "
        "to know. Check its report before you rely on it."
    )


class Approval(Options, frozen=True):
    policy: Literal["ask", "never"] = "ask"
    tools: tuple[str, ...] = ()  # whose every call needs approval


class Compaction(Options, frozen=True):
    threshold_ratio: Share = 0.8
    retain_ratio: Share = 0.16
    max_tokens: Positive = 8_192


class Skills(Options, frozen=True):
    custom_skill_dirs: tuple[str, ...] = ()


class Goal(Options, frozen=True):
    max_goal_rounds: Positive = 20


class Web(Options, frozen=True):
    searxng_url: str = ""
    allowed_hosts: tuple[str, ...] = ()  # though they are private
    timeout_ms: Positive = 30_000


class McpServer(Options, frozen=True):
    server_name: str = ""
    transport: Literal["stdio", "streamable-http"] | None = None
    command: str = ""
    args: tuple[str | int, ...] = ()
    env: dict[str, str | int] = {}
    cwd: str = "~"  # not the working folder, where a step may have written a module
    url: str = ""
    headers: dict[str, str] = {}
    tool_call_timeout_ms: Positive = 60_000
    fail_on_startup_error: bool = False
