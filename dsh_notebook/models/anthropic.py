"""Anthropic's messages API."""

import contextlib
import json
from urllib.parse import quote

from msgspec.structs import replace

from dsh_notebook.models.provider import BufferedCall, ReplyBuffer
from dsh_notebook.models.transport import Json, events, probe
from dsh_notebook.models.types import Message, Model, ModelError, Request


def ask(model: Model, request: Request, buffer: ReplyBuffer) -> None:
    blocks: dict[int, Json] = {}
    for event in events(model, "/v1/messages", _body(model, request)):
        delta = event.get("delta", {})
        match event.get("type"):
            case "message_start":
                usage = event["message"].get("usage", {})
                counts = (count for key, count in usage.items() if key.endswith("input_tokens"))
                buffer.prompt_tokens = sum(count or 0 for count in counts)
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block = blocks[event["index"]]
                for key in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = block.get(key, "") + delta[key]
                buffer.add(delta.get("text"), delta.get("thinking"))
                if piece := delta.get("partial_json"):
                    buffer.on_delta(piece)
            case "message_delta":
                reason = delta.get("stop_reason")
                if reason == "refusal":
                    raise ModelError(f"{model.id} at {model.host} declined. Reword the step.")
                buffer.finished = bool(reason)
                buffer.cut_off = reason in ("max_tokens", "model_context_window_exceeded")
                buffer.completion_tokens = event.get("usage", {}).get("output_tokens", 0)
    for block in blocks.values():
        if block["type"] == "tool_use":
            arguments = block.pop("partial_json", "") or "{}"
            buffer.calls.append(BufferedCall(block["id"], block["name"], arguments))
            with contextlib.suppress(ValueError):
                block["input"] = json.loads(arguments)
    if any("thinking" in block["type"] for block in blocks.values()):
        buffer.state["blocks"] = [block for block in blocks.values() if block.get("text") != ""]


def _body(model: Model, request: Request) -> Json:
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:  # all results of a round go in one turn
            turns[-1]["content"] += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": role, "content": blocks})
    body: Json = {
        "model": model.model,
        "max_tokens": request.max_tokens,
        "stream": True,
        "cache_control": {"type": "ephemeral"},
        "messages": turns,
    }
    if request.system:
        body["system"] = request.system
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if model.temperature is not None:  # the newest models refuse one, so only the user may ask
        body["temperature"] = model.temperature
    if not request.think:
        body["output_config"] = {"effort": "low"}
    return body


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        content = message.content or "(no output)"
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": content}]
    signed = message.provider_state.get("blocks", [])
    signed_calls = [block["id"] for block in signed if block["type"] == "tool_use"]
    if signed and signed_calls == [call.id for call in message.calls]:
        return list(signed)
    text: list[Json] = [{"type": "text", "text": message.content}]
    return (text if message.content.strip() else []) + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.calls
    ]


def describe(model: Model) -> Model:
    found = probe(model, f"{model.base_url}/v1/models/{quote(model.model, safe='')}")[1]
    return replace(model, window=found.get("max_input_tokens") or 0)
