"""Ask a model once, whatever its provider, and get a usable reply or a clear error."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from dsh_notebook.models.faults import Transient, unreachable
from dsh_notebook.models.provider import Circling, Provider, ReplyBuffer
from dsh_notebook.models.providers import PROVIDERS, Providers
from dsh_notebook.models.recovery import recover
from dsh_notebook.models.tokens import estimate_tokens, request_tokens
from dsh_notebook.models.transport import MISSHAPEN
from dsh_notebook.models.types import (
    ContextOverflow,
    EmptyReply,
    Model,
    ModelUnavailable,
    Reply,
    Request,
    ToolsUnsupported,
    Usage,
)

FRESH_TEMPERATURE = 0.7
SMALLEST_CAP = 256  # the prompt's size is a high estimate, so this much room is usually left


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
        draft = _ask(provider, model, request, on_delta or (lambda piece: None), on_try)
        written = draft.reasoning + draft.text + "".join(call.arguments for call in draft.calls)
        usage += Usage(
            1,
            draft.prompt_tokens or prompt_tokens,
            draft.completion_tokens or estimate_tokens(written),
        )
        message = recover(draft, request)
        if message.content or message.calls or (draft.cut_off and draft.calls):
            return Reply(message, draft.cut_off, usage)
        if last_try:
            break
        if draft.cut_off:
            cap = min(model.max_tokens or 4 * request.max_tokens, room)
            request = replace(request, think=False, max_tokens=cap)
        else:
            request = _resampled(request)
    who = f"{model.id} at {model.host}"
    if draft.cut_off:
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
        draft = ReplyBuffer(on_delta)
        on_try(request)
        try:
            provider.ask(model, request, draft)
            if not draft.finished:
                raise unreachable(model, "its reply broke off")
            return draft
        except Circling:
            draft.cut_off = True
            return draft
        except Transient as fault:
            if failures >= len(fault.waits):
                raise fault.error from None
            time.sleep(fault.waits[failures])
            failures += 1
            if isinstance(fault.error, ToolsUnsupported):
                request = _resampled(request)
        except MISSHAPEN as error:
            raise ModelUnavailable(
                f"{model.host} sent a reply that is not in the form of {model.provider} "
                f"({type(error).__name__}). Check the model's `provider` and `baseUrl`."
            ) from error
