import json

import msgspec
import pytest
from mock_model import Raw, status
from model_requests import calls, configured, request, results

from dsh_notebook.models import ollama
from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import find_model
from dsh_notebook.models.types import ContextOverflow, ModelSettings, ModelUnavailable, Usage

SHOWN = {
    "embedder": {"capabilities": ["embedding"]},
    "far": {"capabilities": ["completion", "tools"], "remote_host": "https://cloud.test:443"},
    "plain": {"capabilities": ["completion"], "parameters": "stop  x\nnum_ctx    2048"},
    "qwen3:8b": {"capabilities": ["completion", "tools"]},
}


def lines(*messages, reason="stop"):
    done = {"done": True, "done_reason": reason, "prompt_eval_count": 90, "eval_count": 12}
    events = [*({"message": message} for message in messages), done]
    return Raw("".join(json.dumps(event) + "\n" for event in events))


@pytest.fixture
def server(serve, monkeypatch):
    def show(body):
        shown = SHOWN.get(body["model"].removesuffix(":latest"), {})
        return shown | {"model_info": {"qwen3.context_length": 131072}}

    tags = [{"name": name, "remote_host": row.get("remote_host")} for name, row in SHOWN.items()]
    pages = {"/api/tags": {"models": tags}, "/api/show": show, "/api/version": {"version": "1"}}
    mock = serve(pages=pages)
    monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{mock.port}")
    return mock


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9", "http://127.0.0.1:9"),
        ("::1", "http://[::1]:11434"),
        ("[::]:9", "http://127.0.0.1:9"),
        ("box", "http://box:11434"),
        ("https://box/ollama", "https://box/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, given, address):
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert ollama.address() == address


def test_the_default_is_a_local_chat_model_with_tools(server):
    model = find_model("", {})
    assert (model.model, model.tools, model.window) == ("qwen3:8b", True, 32768)
    assert server.requests == []


def test_a_model_that_ollama_passes_on_is_used_only_when_named(server):
    models = {"far": ModelSettings(provider="ollama")}
    assert find_model("", models).model == "qwen3:8b"
    assert find_model("far", models).host == "cloud.test:443"
    server.stop()
    assert configured(provider="ollama", model="big:120b-cloud").host == "ollama.com"


def test_the_environment_may_name_a_pulled_model(server, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", "plain:latest")
    model = find_model("", {})
    assert (model.provider, model.tools, model.window) == ("ollama", False, 2048)


def test_rows_written_for_dsh_work(server, dead_address, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", dead_address)
    rows = {"qwen3:8b": {"provider": "ollama", "window": 65536, "description": "small"}}
    models = msgspec.convert(rows, dict[str, ModelSettings])
    model = find_model("qwen3:8b", models, ollama_url=server.root)
    assert (model.base_url, model.window) == (server.root, 65536)


def test_its_openai_address_is_switched_to_the_native_api(server):
    model = configured(server.url)
    assert (model.provider, model.base_url) == ("ollama", server.root)


def test_the_window_is_constant_and_nothing_may_be_cut(server):
    made = {"tool_calls": [{"function": {"name": "run_python", "arguments": {"code": "1"}}}]}
    server.script = [lines({"thinking": "hm"}, made), lines({"content": "Do"}, reason="length")]
    model = find_model("", {}, default_window=8192)
    reply = complete(model, request())
    assert (calls(reply), reply.usage) == ([("run_python", {"code": "1"})], Usage(1, 90, 12))
    assert complete(model, request("Go.", *results(reply))).cut_off
    for sent in server.requests:
        assert sent["options"] == {"num_ctx": 8192, "num_predict": 100}
        assert (sent["truncate"], sent["shift"], "format" in sent) == (False, False, False)
    asked, answered = server.requests[1]["messages"][2:]
    assert (asked["thinking"], answered["tool_name"]) == ("hm", "run_python")
    with pytest.raises(ContextOverflow, match="8,192"):
        complete(model, request("Go.", *results(reply, "x " * 50000)))
    assert len(server.requests) == 2


@pytest.mark.parametrize("code", [200, 500])
def test_its_own_parse_fault_is_retried(server, code):
    fault = Raw({"error": "error parsing tool call: raw='print(1)'"}, code)
    server.script = [fault, lines({"content": "Fine"})]
    assert complete(find_model("", {}), request()).message.content == "Fine"


def test_a_model_that_is_not_pulled_says_how_to_get_it(server):
    server.script = [status(404, "model 'mock' not found")]
    with pytest.raises(ModelUnavailable, match="ollama pull mock"):
        complete(configured(provider="ollama"), request())
