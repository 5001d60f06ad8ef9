"""The built-in rows, which are the first layer of every configuration."""

from typing import Any

from dsh_notebook.harness import settings
from dsh_notebook.harness.plugins import Row
from dsh_notebook.sandbox.types import Interpreters

_HARNESS, _TOOLS = "dsh_notebook.harness", "dsh_notebook.tools"
_CHAT = ("chat",)

BUILT_IN = (
    Row("agent-loop", f"{_HARNESS}.loop"),
    Row("session-log", f"{_HARNESS}.log"),
    Row("sandbox", f"{_TOOLS}.sandbox", roles=("kernel",)),
    Row("approval", f"{_TOOLS}.approval"),
    Row("presets", f"{_TOOLS}.presets", roles=("kernel",)),
    # It holds all the runner's settings. Of those, a session needs only the guard against loops.
    Row("plan-runner", f"{_TOOLS}.loop_guard"),
    Row("interpreters", f"{_TOOLS}.interpreters"),
    Row("shell", f"{_TOOLS}.shell"),
    Row("files", f"{_TOOLS}.files"),
    Row("spill", f"{_TOOLS}.spill"),
    Row("skills", f"{_TOOLS}.skills"),
    Row("web", f"{_TOOLS}.web"),
    Row("compaction", f"{_TOOLS}.compaction", roles=("chat", "executor")),
    Row("delegate", f"{_TOOLS}.delegate", roles=_CHAT),
    Row("jobs", f"{_TOOLS}.jobs", roles=_CHAT),
    Row("goal", f"{_TOOLS}.goal", roles=_CHAT),
    Row("proposals", f"{_TOOLS}.proposals", roles=_CHAT),
)

# Short names, and those that rows have in dsh, so that its patches load as they are.
ALIASES = {
    "dsh-plan-runner": f"{_TOOLS}.loop_guard",
    "dsh-plugin-interpreters": f"{_TOOLS}.interpreters",
    "mcp": f"{_TOOLS}.mcp",
}

# The type of each built-in module's config.
CONFIGS: dict[str, Any] = {
    f"{_TOOLS}.loop_guard": settings.RunnerSettings,
    f"{_TOOLS}.interpreters": Interpreters,
    f"{_TOOLS}.approval": settings.Approval,
    f"{_TOOLS}.presets": dict[str, settings.Preset],
    f"{_TOOLS}.skills": settings.Skills,
    f"{_TOOLS}.web": settings.Web,
    f"{_TOOLS}.compaction": settings.Compaction,
    f"{_TOOLS}.delegate": settings.Delegation,
    f"{_TOOLS}.goal": settings.Goal,
    f"{_TOOLS}.mcp": settings.McpServer,
}
