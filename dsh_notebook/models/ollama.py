"""Ollama's native API, the only one through which its window can be set and kept whole."""

import json
import os
import re
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from dsh_notebook.models.provider import BufferedCall, ReplyBuffer
from dsh_notebook.models.transport import Json, events, probe
from dsh_notebook.models.types import Message, Model, Request

PORT = 11434
CLOUD = "ollama.com"
_CLOUD_TAGS = (":cloud", "-cloud")


def address() -> str:
    """Read OLLAMA_HOST as Ollama does: it may lack the scheme or the port, or be a bind address."""
    given = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    scheme, _, rest = given.rpartition("://")
    host, slash, path = rest.partition("/")
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    host = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:|$)", "127.0.0.1", host)
    if not scheme and not re.search(r":\d+$", host):
        host += f":{PORT}"
    return f"{scheme or 'http'}://{host}{slash}{path}"


def ask(model: Model, request: Request, buffer: ReplyBuffer) -> None:
    options: Json = {"num_ctx": model.window, "num_predict": request.max_tokens}
    if request.temperature is not None:
        options["temperature"] = request.temperature
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {
        "model": model.model,
        "messages": system + [_message(message) for message in request.messages],
        "options": options,
        "truncate": False,
        "shift": False,
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    if not request.think:
        body["think"] = False
    for event in events(model, "/api/chat", body):
        message = event.get("message") or {}
        buffer.add(message.get("content"), message.get("thinking"))
        for call in message.get("tool_calls") or ():
            arguments = json.dumps(call["function"].get("arguments") or {})
            buffer.calls.append(
                BufferedCall(call.get("id", ""), call["function"]["name"], arguments)
            )
        if event.get("done"):
            buffer.finished = True
            buffer.cut_off = event.get("done_reason") == "length"
            buffer.prompt_tokens = event.get("prompt_eval_count", 0)
            buffer.completion_tokens = event.get("eval_count", 0)
    if buffer.reasoning:
        buffer.state["thinking"] = buffer.reasoning


def _message(message: Message) -> Json:
    sent: Json = {"role": message.role, "content": message.content}
    if message.role == "tool":
        sent |= {"tool_name": message.tool, "tool_call_id": message.call_id}
    if thinking := message.provider_state.get("thinking"):
        sent["thinking"] = thinking
    if message.calls:
        sent["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return sent


def describe(model: Model) -> Model:
    """The window given here is the trained maximum, or the one that the Modelfile sets."""
    shown = _show(model, model.model)
    info = shown.get("model_info") or {}
    window = next((size for key, size in info.items() if key.endswith(".context_length")), 0)
    if chosen := re.search(r"^num_ctx\s+(\d+)", shown.get("parameters", ""), re.MULTILINE):
        window = min(int(chosen[1]), window or int(chosen[1]))
    host = CLOUD if model.model.endswith(_CLOUD_TAGS) else model.host  # known even while it is down
    return replace(
        model,
        window=window,
        tools="tools" in shown.get("capabilities", ["tools"]),
        host=urlsplit(shown.get("remote_host", "")).netloc or host,
    )


def local_models(server: Model) -> list[str]:
    """The chat models that run on the server itself: those with tools first, then the newest."""
    abilities = {
        row["name"]: row.get("capabilities")
        or _show(server, row["name"]).get("capabilities", ["completion"])
        for row in probe(server, f"{server.base_url}/api/tags")[1].get("models") or ()
        if not row.get("remote_host") and not row["name"].endswith(_CLOUD_TAGS)
    }
    names = [name for name, able in abilities.items() if "completion" in able]
    return sorted(names, key=lambda name: "tools" not in abilities[name])


def parameter_count(model: Model) -> int:
    return int(_show(model, model.model)["model_info"]["general.parameter_count"])


def _show(server: Model, name: str) -> Json:
    return probe(server, f"{server.base_url}/api/show", {"model": name})[1]
