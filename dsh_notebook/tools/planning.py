"""The planner's tools. The host keeps the draft, and refuses what would not run."""

from typing import Any

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context

inject = ("host",)


def apply(ctx: Context, config: dict[str, Any]) -> None:
    host: Host = ctx.get("host")

    def change(action: str, **arguments: object) -> str:
        return host.call("edit_plan", action=action, arguments=arguments)

    def plan_begin(name: str, objective: str) -> str:
        """Start the plan."""
        return change("begin", name=name, objective=objective)

    # Lists are strings with one entry a line, which small models get right more often.
    def plan_add_step(
        title: str,
        instructions: str,
        checks: str = "",
        inputs: str = "",
        outputs: str = "",
        model: str = "",
        access: str = "",
        stop: bool = False,
        important: bool = False,
        for_each: str = "",
        vars: str = "",
    ) -> str:
        """Add a step, or replace the one with this title. Lists have one entry a line."""
        lists = {"checks": checks, "inputs": inputs, "outputs": outputs, "for_each": for_each}
        options = {"model": model, "access": access, "stop": stop, "important": important}
        return change("add", title=title, instructions=instructions, vars=vars, **lists, **options)

    def plan_remove_step(title: str) -> str:
        """Take a step out."""
        return change("remove", title=title)

    def plan_show() -> str:
        """Show the plan so far."""
        return change("show")

    for tool in (plan_begin, plan_add_step, plan_remove_step, plan_show):
        ctx.tool(tool, "read")
