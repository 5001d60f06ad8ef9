"""The tool `delegate_execution`. The host runs the executor, and only its report comes back."""

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Delegation

Config = Delegation
inject = ("host", "session")


def apply(ctx: Context, config: Delegation) -> None:
    host: Host = ctx.get("host")

    def delegate_execution(task: str, context: str = "") -> str:
        """Have an executor do a task in the same files. You get only its final report."""
        return host.call("delegate", task=task, context=context)

    session = ctx.get("session")
    if not (session and session.model.tools and config.max_depth):
        return
    ctx.tool(delegate_execution, "read")
    if session.allows("delegate_execution"):
        guidance = config.planner_guidance
        ctx.on("system-prompt/assemble", lambda text, following: following(f"{text} {guidance}"))
