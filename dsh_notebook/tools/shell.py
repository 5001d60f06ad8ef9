"""The tool `bash`."""

from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.tools.running import run

inject = ("host",)


def apply(ctx: Context, config: dict[str, Any]) -> None:
    def bash(command: str) -> str:
        """Run commands in a fresh shell, up to the first that fails."""
        return run(ctx, "sh", command)

    ctx.tool(bash, "execute")
