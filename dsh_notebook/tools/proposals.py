"""What a model may put before the user: a plan, or a plugin. Neither runs unapproved."""

from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.tools.hosted import ask_host

inject = ("host",)


def apply(ctx: Context, config: dict[str, Any]) -> None:
    def propose_plan(goal: str) -> str:
        """Have a plan with checked steps drafted, for the user to approve. For large work."""
        return ask_host(ctx, "propose_plan", goal=goal)

    def propose_plugin(name: str, code: str) -> str:
        """Offer the user a plugin: Python with `def apply(ctx, config)`, in which
        `ctx.tool(function, "read")` adds a typed function as a tool from the next message on."""
        return ask_host(ctx, "propose_plugin", name=name, code=code)

    ctx.tool(propose_plan, "read")
    ctx.tool(propose_plugin)
