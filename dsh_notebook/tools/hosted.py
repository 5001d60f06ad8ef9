"""Tools whose work is done by the process that started the session."""

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.tool import ToolError


def ask_host(ctx: Context, method: str, **arguments: object) -> str:
    """The host answers with whether it worked, and what the model is to be told."""
    worked, text = ctx.get("host").ask(method, **arguments)
    if not worked:
        raise ToolError(text)
    return str(text)
