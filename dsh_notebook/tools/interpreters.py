"""The tools `run_python`, `run_node` and their like."""

from collections.abc import Callable
from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.sandbox.languages import LANGUAGES, tool_name
from dsh_notebook.tools.running import run

inject = ("host", "session")


def apply(ctx: Context, config: dict[str, Any]) -> None:
    def tool_for(language: str) -> Callable[[str, str], str]:
        def run_code(code: str, cwd: str = "") -> str:
            return run(ctx, language, code, cwd=cwd)

        return run_code

    for language, row in LANGUAGES.items():
        if not row.tool:  # the shell has a row of its own, so that it can be disabled alone
            description = row.tool_description.format(program=config.get(row.setting) or language)
            ctx.tool(tool_for(language), "execute", description, name=tool_name(language))
