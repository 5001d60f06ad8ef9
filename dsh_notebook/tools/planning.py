"""The planner's tools. The host keeps the draft, and refuses what would not run."""

from typing import Any

from msgspec import UNSET, UnsetType

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context

inject = ("host",)


def apply(ctx: Context, config: dict[str, Any]) -> None:
    host: Host = ctx.get("host")

    def change(action: str, **arguments: object) -> str:
        return host.call("edit_plan", action=action, arguments=arguments)

    def plan_begin(name: str, objective: str, params: str = "") -> str:
        """Start the plan. A param is `name = default`, and steps use it as {{name}}."""
        return change("begin", name=name, objective=objective, params=params)

    # Lists are strings with one entry a line, which small models get right more often.
    def plan_add_step(
        title: str,
        instructions: str,
        checks: str = "",
        inputs: str = "",
        outputs: str = "",
        model: str = "",
        access: str = "",
        stop: bool | UnsetType = UNSET,
        important: bool | UnsetType = UNSET,
        for_each: str = "",
        vars: str = "",
        secrets: str = "",
        refresh: str = "",
    ) -> str:
        """Add a step, or change the one with this title. Lists have one entry a line.
        secrets: names of environment variables. refresh: `always`, or such as `1d`."""
        lists = {"checks": checks, "inputs": inputs, "outputs": outputs, "for_each": for_each}
        options = {"model": model, "access": access, "refresh": refresh, "stop": stop}
        options |= {"important": important, "vars": vars, "secrets": secrets}
        given = {key: value for key, value in options.items() if value is not UNSET}
        return change("add", title=title, instructions=instructions, **lists, **given)

    def plan_change_step(
        title: str, instructions: str = "", fields: str = "", drop: str = "", new_title: str = ""
    ) -> str:
        """Change part of a step. `fields` sets, and `drop` takes out, lines like `stop: yes`."""
        parts = {"instructions": instructions, "fields": fields, "drop": drop}
        return change("change", title=title, new_title=new_title, **parts)

    def plan_set_params(params: str = "", drop: str = "") -> str:
        """Set parameters, as `name = default`, or `drop` them. Steps use them as {{name}}."""
        return change("set_params", params=params, drop=drop)

    def plan_remove_step(title: str) -> str:
        """Take a step out."""
        return change("remove", title=title)

    def plan_show() -> str:
        """Show the plan so far."""
        return change("show")

    for tool in (
        plan_begin,
        plan_add_step,
        plan_change_step,
        plan_set_params,
        plan_remove_step,
        plan_show,
    ):
        ctx.tool(tool, "read")
