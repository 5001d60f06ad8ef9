"""Turn what a model wrote into a message: reasoning taken out, calls found and mended."""

import json
import re
from typing import Any

from dsh_notebook.models.printed_calls import find_calls, read_object
from dsh_notebook.models.provider import BufferedCall, ReplyBuffer
from dsh_notebook.models.types import Message, Request, ToolCall, ToolSchema

_REASONING_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>": "<channel|>"}


def recover(draft: ReplyBuffer, request: Request) -> Message:
    reasoning, text = split_reasoning(_valid(draft.text), bool(draft.reasoning))
    tools = {tool.name: tool for tool in request.tools}
    calls = [] if draft.cut_off else draft.calls
    if tools and not draft.cut_off:
        text, printed = find_calls(text, tools)
        if not (text.strip() or calls or printed):
            printed = find_calls(draft.reasoning + reasoning, tools, trailing=True)[1]
        # A server that half parsed a printed call leaves an empty one beside it.
        names = {call.name for call in printed}
        calls = [
            call
            for call in calls
            if call.name not in names or call.arguments.strip() not in ("", "{}")
        ] or printed
    used = {call.id for message in request.messages for call in message.calls}
    read = tuple(_read(call, _fresh_id(call.id, used), tools.get(call.name)) for call in calls)
    return Message("assistant", text.strip(), read, provider_state=_valid(draft.state))


def split_reasoning(text: str, already_split: bool = False) -> tuple[str, str]:
    """The reasoning that leads a text, and the answer. Tags further on belong to the answer."""
    for opening, closing in _REASONING_TAGS.items():
        if text.lstrip().startswith(opening):
            reasoning, _, answer = text.lstrip().removeprefix(opening).partition(closing)
            return reasoning, answer
    # Some templates write the opening tag themselves. A tag in code or in quotes is no such end.
    reasoning, closed, answer = text.partition("</think>")
    line = reasoning.rpartition("\n")[2]
    quoted = line.count('"') % 2 or line.count("`") % 2 or line.endswith(("'", '"'))
    in_code = reasoning.count("```") % 2 or "<think>" in reasoning
    if closed and not (already_split or quoted or in_code):
        return reasoning, answer
    return "", text


def _read(call: BufferedCall, call_id: str, tool: ToolSchema | None) -> ToolCall:
    known = tool.parameters.get("properties") if tool else None
    arguments = read_object(call.arguments.strip() or "{}", known)
    if arguments is None:
        problem = "The arguments are not one valid JSON object. Send the call again."
        return ToolCall(call_id, _valid(call.name), {}, problem)
    return ToolCall(call_id, _valid(call.name), _valid(arguments))


def _fresh_id(given: str, used: set[str]) -> str:
    """Servers leave ids out or repeat them. Ours have nine characters, as Mistral demands."""
    number = len(used)
    while given in used or not re.fullmatch(r"[!-~]+", given):
        given, number = f"call{number:05}", number + 1
    used.add(given)
    return given


def _valid(value: Any) -> Any:
    """JSON escapes can spell half a character, which no log or file could hold."""
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
