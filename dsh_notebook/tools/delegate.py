"""The tool `delegate_execution`. The host runs the executor, and only its report comes back."""

from dsh_notebook.harness.options import Delegation
from dsh_notebook.harness.plugins import Context
from dsh_notebook.tools.hosted import ask_host

Config = Delegation
inject = ("host", "session")


def apply(ctx: Context, config: Delegation) -> None:
    def delegate_execution(task: str, context: str = "") -> str:
        """Have an executor do a task in the same files. You get only its final report."""
        return ask_host(ctx, "delegate", task=task, context=context)

    session = ctx.get("session")
    if not (session and session.model.tools and config.max_depth):
        return
    ctx.tool(delegate_execution, "read")
    if session.allows("delegate_execution"):
        guidance = config.planner_guidance
        ctx.on("system-prompt/assemble", lambda text, following: following(f"{text} {guidance}"))
