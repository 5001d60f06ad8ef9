"""Tools that propose a plan or a plugin to the user. Neither runs unapproved."""

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context

inject = ("host",)


def apply(ctx: Context, config: object) -> None:
    host: Host = ctx.get("host")

    def propose_plan(goal: str) -> str:
        """Have a plan with checked steps drafted, for the user to approve. For large work."""
        return host.call("propose_plan", goal=goal)

    def propose_plugin(name: str, code: str) -> str:
        """Offer the user a plugin: Python with `def apply(ctx, config)`, in which
        `ctx.tool(function, "read")` adds a typed function as a tool from the next message on."""
        return host.call("propose_plugin", name=name, code=code)

    ctx.tool(propose_plan, "read")
    ctx.tool(propose_plugin)
