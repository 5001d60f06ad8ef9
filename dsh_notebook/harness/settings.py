"""The settings of the built-in rows, under dsh's names."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from dsh_notebook.models.types import ModelSettings

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(gt=0, lt=1)]


class Options(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class RunnerSettings(Options, frozen=True):
    """The `plan-runner` row."""

    models: dict[str, ModelSettings] = {}
    default_model: str = ""
    split_model: str = ""
    audit_model: str = ""
    retry_model: str = ""
    second_model: str = ""
    default_window: Positive = 32_768
    ollama_url: str = ""

    concurrency: Count = 0  # 0: the cores for `run` steps, the server's slots for model steps
    pause_on_battery: bool = False
    step_timeout_ms: Positive = 1_800_000
    command_timeout_ms: Positive = 120_000
    max_rounds: Positive = 30
    loop_repeats: Annotated[int, Meta(ge=2)] = 3

    language: Literal["", "en", "zh"] = ""  # of the card and the settings; by default the locale's
    insert_cells: bool = True  # False: the results are the plan cell's output

    # Token reserves. Left out, they are measured or scale with the window.
    base_prompt_tokens: Count | None = None
    output_reserve: Positive | None = None
    unknown_file_tokens: Count | None = None
    item_output_tokens: Count | None = None
    summary_tokens: Positive | None = None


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
    allowed_hosts: tuple[str, ...] = ()  # private hosts that may be fetched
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


def is_among(tool: str, patterns: Iterable[str]) -> bool:
    """Ignores case and `-` for `_`, so that a restriction on `Bash` or `run-python` applies."""
    name, *patterns = (text.lower().replace("-", "_") for text in (tool, *patterns))
    return any(fnmatchcase(name, pattern) for pattern in patterns)
