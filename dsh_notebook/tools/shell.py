"""The tool `bash`."""

from dsh_notebook.harness.plugins import Context
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.tools.running import run

inject = ("host",)


def apply(ctx: Context, config: object) -> None:
    def bash(command: str) -> str:
        return run(ctx, "sh", command)

    ctx.tool(bash, "execute", LANGUAGES["sh"].tool_description)
