"""Saves a result that is too long to show, so that the model can search it."""

from collections.abc import Callable

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.tool import ToolResult, fit
from dsh_notebook.models.types import ToolCall

inject = ("host", "session")


def apply(ctx: Context, config: object) -> None:
    def spill(
        pair: tuple[ToolCall, ToolResult], following: Callable[[object], ToolResult]
    ) -> ToolResult:
        result, session = following(pair), ctx.get("session")
        can_read = session.model.tools and session.access and pair[0].name != "read"
        if not can_read or fit(result.text, session.model.window) == result.text:
            return result
        saved, path = ctx.get("host").ask("file", action="spill", arguments=[result.text])
        notice = f"\n[All of it is in {path}. Use read or grep.]" if saved else ""
        return ToolResult(result.text + notice, result.failed)

    ctx.on("tools/post-execute", spill)
