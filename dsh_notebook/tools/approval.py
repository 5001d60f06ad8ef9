"""The approval policy: which tool calls need approval, and who gives it."""

from collections.abc import Callable

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Approval, is_among
from dsh_notebook.harness.tool import Ask
from dsh_notebook.models.types import ToolCall

Config = Approval
AskUser = Callable[[str, str], bool]


def apply(ctx: Context, config: Approval) -> None:
    def decide(question: str, detail: str, ask_user: AskUser | None) -> str:
        if config.policy == "never":
            return "rejected"
        if ask_user is None:
            return "unavailable"
        return "allowed-once" if ask_user(question, detail) else "rejected"

    def gate(call: ToolCall, following: Callable[[ToolCall], str | Ask]) -> str | Ask:
        listed = is_among(call.name, config.tools)
        return following(call) or (Ask(f"`{call.name}` needs approval.") if listed else "")

    ctx.provide("approval", decide)
    ctx.on("tools/pre-execute", gate)
