"""The chat-completions dialect: OpenAI, DeepSeek, OpenRouter, llama.cpp, vLLM and LM Studio."""

import json
from urllib.parse import urlencode

from msgspec.structs import asdict, replace

from dsh_notebook.models import ollama
from dsh_notebook.models.provider import BufferedCall, ReplyBuffer
from dsh_notebook.models.transport import Headers, Json, events, probe
from dsh_notebook.models.types import Message, Model, ModelError, Request

_REASONING_KEYS = ("reasoning_content", "reasoning")
_NO_THINKING: dict[str, Json] = {
    "deepseek": {"thinking": {"type": "disabled"}},
    "openai": {"reasoning_effort": "low"},
    "openrouter": {"reasoning": {"effort": "low"}},
}
_LOCAL_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_OPTIONAL = ("temperature", "stream_options", "chat_template_kwargs", "reasoning_effort")
_VLLM_SLOTS = 8  # it batches requests, and reports no limit


def ask(
    model: Model,
    request: Request,
    buffer: ReplyBuffer,
    headers: Headers = None,
    more_body: Json | None = None,
) -> None:
    body = _body(model, request) | (more_body or {})
    changed: set[str] = set()
    while True:
        try:
            open_calls: dict[int, BufferedCall] = {}
            for event in events(model, "/chat/completions", body, headers):
                _read(model, event, buffer, open_calls)
            return
        except ModelError as error:
            is_plain_refusal = type(error) is ModelError and not buffer.text
            if not (is_plain_refusal and _adapt(body, str(error), changed)):
                raise


def _body(model: Model, request: Request) -> Json:
    messages = [_message(message) for message in request.messages]
    if model.provider == "deepseek" or any("reasoning_content" in sent for sent in messages):
        for sent in messages:
            if sent["role"] == "assistant":
                sent.setdefault("reasoning_content", "")  # DeepSeek refuses a turn without it
    if request.system:
        messages.insert(0, {"role": "system", "content": request.system})
    body: Json = {
        "model": model.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_completion_tokens" if model.provider == "openai" else "max_tokens": request.max_tokens,
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if not request.think:
        body |= _NO_THINKING.get(model.provider, _LOCAL_NO_THINKING)
    return body


def _message(message: Message) -> Json:
    if message.role == "tool":
        content = message.content or "(no output)"
        return {"role": "tool", "tool_call_id": message.call_id, "content": content}
    sent: Json = {"role": message.role, "content": message.content}
    for key in (*_REASONING_KEYS, "reasoning_details"):
        if key in message.provider_state:
            sent[key] = message.provider_state[key]
    if message.calls:
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for call in message.calls
        ]
    return sent


def _adapt(body: Json, refusal: str, changed: set[str]) -> bool:
    """Change the parameter that a refusal names, once. What a model takes is listed nowhere."""
    for name in ("max_tokens", *_OPTIONAL):
        if name in changed or name not in refusal:
            continue
        if name == "max_tokens":
            if "max_completion_tokens" not in refusal or name not in body:
                continue
            body["max_completion_tokens"] = body.pop(name)
        elif name == "reasoning_effort" and "tools" in refusal:
            body[name] = "none"
        elif body.pop(name, None) is None:
            continue
        changed.add(name)
        return True
    return False


def _read(
    model: Model, event: Json, buffer: ReplyBuffer, open_calls: dict[int, BufferedCall]
) -> None:
    if usage := event.get("usage"):
        buffer.prompt_tokens = int(usage.get("prompt_tokens") or 0)
        buffer.completion_tokens = int(usage.get("completion_tokens") or 0)
    if not event.get("choices"):
        return
    choice = event["choices"][0]
    delta = choice.get("delta") or choice.get("message") or {}
    key = next((key for key in _REASONING_KEYS if delta.get(key)), "")
    buffer.add(delta.get("content") or delta.get("refusal"), delta.get(key))
    if key:
        buffer.state[key] = buffer.reasoning
    if (details := delta.get("reasoning_details")) is not None:
        _add_details(buffer.state.setdefault("reasoning_details", []), details)
    for position, piece in enumerate(delta.get("tool_calls") or ()):
        index, call_id = piece.get("index", position), piece.get("id") or ""
        call = open_calls.get(index)
        if call is None or (call_id and call.id and call_id != call.id):
            call = open_calls[index] = BufferedCall(call_id)
            buffer.calls.append(call)
        function = piece.get("function") or {}
        call.name = call.name or function.get("name") or ""
        if arguments := function.get("arguments"):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call.arguments += text
            buffer.on_delta(text)
    finish = choice.get("finish_reason")
    if finish == "content_filter":
        raise ModelError(f"{model.host} withheld the reply (content_filter). Reword the step.")
    if finish in ("stop", "tool_calls", "function_call", "eos", "length"):
        buffer.finished = True
        buffer.cut_off |= finish == "length"


def _add_details(details: list[Json], pieces: list[Json]) -> None:
    """OpenRouter streams a signed reasoning block in pieces, and wants it back whole."""
    for piece in pieces:
        if details and details[-1].get("type") == piece.get("type") == "reasoning.text":
            text = (details[-1].get("text") or "") + (piece.get("text") or "")
            details[-1] |= {key: value for key, value in piece.items() if value} | {"text": text}
        else:
            details.append(piece)


def describe_listed(model: Model) -> Model:
    """What the server's list of models says, as vLLM and OpenRouter fill it in."""
    return _from_listing(model, probe(model, f"{model.base_url}/models")[1])


def _from_listing(model: Model, listing: Json) -> Model:
    row: Json = next((row for row in listing.get("data", ()) if row["id"] == model.model), {})
    if window := row.get("max_model_len"):
        return replace(model, window=window, slots=_VLLM_SLOTS)
    tools = "tools" in row.get("supported_parameters", ["tools"])
    return replace(model, window=row.get("context_length") or 0, tools=tools)


def describe(model: Model) -> Model:
    """Find out which server this is by the pages that it has."""
    status, listing = probe(model, f"{model.base_url}/models")
    if not status or (model := _from_listing(model, listing)).window:
        return model
    root = model.base_url.removesuffix("/v1")
    props = probe(model, f"{root}/props")[1]
    if props.get("role") == "router":
        query = urlencode({"model": model.model, "autoload": "false"})
        props = probe(model, f"{root}/props?{query}")[1]
    if settings := props.get("default_generation_settings"):
        tools = props.get("chat_template_caps", {}).get("supports_tool_calls", True)
        slots = props.get("total_slots") or 1
        return replace(model, window=settings["n_ctx"], slots=slots, tools=tools)
    for row in probe(model, f"{root}/api/v1/models")[1].get("models", ()):
        loaded = {instance["id"]: instance["config"] for instance in row["loaded_instances"]}
        if model.model in (row["key"], *loaded):
            config: Json = loaded.get(model.model) or next(iter(loaded.values()), {})
            return replace(
                model,
                provider="lmstudio",
                window=config.get("context_length", 0),
                slots=config.get("parallel", 1),
                tools=row.get("capabilities", {}).get("trained_for_tool_use", True),
            )
    if "version" in probe(model, f"{root}/api/version")[1]:
        # Ollama's own /v1 cuts long prompts without a word, and cannot be told not to.
        return ollama.describe(replace(model, provider="ollama", base_url=root))
    return model
