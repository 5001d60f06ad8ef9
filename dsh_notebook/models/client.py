"""Ask a model once, whatever its provider, and get a usable reply or a clear error."""

import json
import re
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from dsh_notebook.models.printed_calls import find_calls, read_object
from dsh_notebook.models.provider import BufferedCall, Provider, RepeatingReply, ReplyBuffer
from dsh_notebook.models.providers import PROVIDERS, Providers
from dsh_notebook.models.tokens import estimate_tokens, request_tokens
from dsh_notebook.models.transport import BAD_JSON_SHAPE, Transient, unreachable
from dsh_notebook.models.types import (
    ContextOverflow,
    EmptyReply,
    Message,
    Model,
    ModelUnavailable,
    Reply,
    Request,
    ToolCall,
    ToolSchema,
    ToolsUnsupported,
    Usage,
)

FRESH_TEMPERATURE = 0.7
SMALLEST_CAP = 256  # the prompt's size is a high estimate, so this much room is usually left
_REASONING_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>": "<channel|>"}


def complete(
    model: Model,
    request: Request,
    on_delta: Callable[[str], None] | None = None,
    on_try: Callable[[Request], None] = lambda request: None,
    providers: Providers = PROVIDERS,
) -> Reply:
    """`on_delta` gets the raw text, reasoning and arguments of every try; `on_try` its request."""
    provider, prompt_tokens = providers[model.provider], request_tokens(request)
    if provider.cuts_silently and prompt_tokens > model.window:
        raise ContextOverflow(
            f"The request has about {prompt_tokens:,} tokens, and {model.id} at {model.host} has "
            f"a window of {model.window:,}. Give the step less to read, or raise `window`."
        )
    room = max(model.window - prompt_tokens, SMALLEST_CAP)
    request = replace(
        request,
        max_tokens=min(request.max_tokens, model.max_tokens or room, room),
        temperature=model.temperature if request.temperature is None else request.temperature,
    )
    usage = Usage()
    for last_try in (False, True):
        buffer = _ask(provider, model, request, on_delta or (lambda piece: None), on_try)
        written = buffer.reasoning + buffer.text + "".join(call.arguments for call in buffer.calls)
        usage += Usage(
            1,
            buffer.prompt_tokens or prompt_tokens,
            buffer.completion_tokens or estimate_tokens(written),
        )
        message = recover(buffer, request)
        if message.content or message.calls or (buffer.cut_off and buffer.calls):
            return Reply(message, buffer.cut_off, usage)
        if last_try:
            break
        if buffer.cut_off:
            cap = min(model.max_tokens or 4 * request.max_tokens, room)
            request = replace(request, think=False, max_tokens=cap)
        else:
            request = _resampled(request)
    who = f"{model.id} at {model.host}"
    if buffer.cut_off:
        raise EmptyReply(
            f"{who} spent its cap of {request.max_tokens:,} tokens on reasoning and gave no "
            "answer. Raise its `maxTokens`, or choose a model that reasons less."
        )
    kind = ToolsUnsupported if request.tools else EmptyReply
    raise kind(f"{who} gave an empty reply twice. Reword the step, or choose another model.")


def _resampled(request: Request) -> Request:
    if request.temperature is None:
        return request
    return replace(request, temperature=max(request.temperature, FRESH_TEMPERATURE))


def _ask(
    provider: Provider,
    model: Model,
    request: Request,
    on_delta: Callable[[str], None],
    on_try: Callable[[Request], None],
) -> ReplyBuffer:
    failures = 0
    while True:
        buffer = ReplyBuffer(on_delta)
        on_try(request)
        try:
            provider.ask(model, request, buffer)
            if not buffer.finished:
                raise unreachable(model, "its reply broke off")
            return buffer
        except RepeatingReply:
            buffer.cut_off = True
            return buffer
        except Transient as fault:
            if failures >= len(fault.waits):
                raise fault.error from None
            time.sleep(fault.waits[failures])
            failures += 1
            if isinstance(fault.error, ToolsUnsupported):
                request = _resampled(request)
        except BAD_JSON_SHAPE as error:
            raise ModelUnavailable(
                f"{model.host} sent a reply that is not in the form of {model.provider} "
                f"({type(error).__name__}). Check the model's `provider` and `baseUrl`."
            ) from error


def recover(buffer: ReplyBuffer, request: Request) -> Message:
    reasoning, text = split_reasoning(_valid(buffer.text), bool(buffer.reasoning))
    tools = {tool.name: tool for tool in request.tools}
    calls = [] if buffer.cut_off else buffer.calls
    if tools and not buffer.cut_off:
        text, printed = find_calls(text, tools)
        if not (text.strip() or calls or printed):
            printed = find_calls(buffer.reasoning + reasoning, tools, trailing=True)[1]
        # A server that half parsed a printed call leaves an empty one beside it.
        names = {call.name for call in printed}
        calls = [
            call
            for call in calls
            if call.name not in names or call.arguments.strip() not in ("", "{}")
        ] or printed
    used = {call.id for message in request.messages for call in message.calls}
    read = tuple(_read(call, _fresh_id(call.id, used), tools.get(call.name)) for call in calls)
    return Message("assistant", text.strip(), read, provider_state=_valid(buffer.state))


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
