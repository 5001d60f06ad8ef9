import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from model_requests import RUN_PYTHON, configured, request
from planning import until

from dsh_notebook.errors import BadInput
from dsh_notebook.models import chat
from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import find_model
from dsh_notebook.models.embedded import launch, weights
from dsh_notebook.models.printed_calls import find_calls
from dsh_notebook.models.types import (
    ContextOverflow,
    Message,
    ModelUnavailable,
    ToolCall,
    ToolsUnsupported,
)

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def runtime(monkeypatch, quantised_cache):
    """A folder of the test's own for the servers' addresses. Removing it ends its servers."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        monkeypatch.setenv("DSH_NOTEBOOK_CACHE", quantised_cache)
        monkeypatch.setenv("DSH_NOTEBOOK_THREADS", "1")  # other tests run beside this one
        yield folder
    until(lambda: not servers(folder))


@pytest.fixture
def model(runtime, small_weights):
    return configured(provider="embedded", model=str(small_weights))


@pytest.fixture
def own_copy(runtime, small_weights, tmp_path, monkeypatch):
    """A model's folder that a test may change, and an empty cache."""
    monkeypatch.setenv("DSH_NOTEBOOK_CACHE", str(tmp_path / "cache"))
    unchanged = shutil.ignore_patterns("*.safetensors")
    folder = Path(shutil.copytree(small_weights, tmp_path / "mine", ignore=unchanged))
    (folder / "model.safetensors").symlink_to(small_weights / "model.safetensors")
    return folder


def servers(runtime):
    commands = {p: p.info["cmdline"] or () for p in psutil.process_iter(["cmdline"])}
    return [p for p, words in commands.items() if runtime in " ".join(words) and "-c" not in words]


def story(model, on_delta=None, **options):
    options = {"tools": (), "max_tokens": 12, "temperature": 0} | options
    return complete(model, request("Tell a story.", **options), on_delta)


def post(model, path, /, **body):
    endpoint = launch.start(model)
    with httpx.Client(headers=endpoint.headers, trust_env=False, timeout=100) as client:
        return client.post(endpoint.url + path, json=body).json()


def test_a_hub_name_is_found_in_the_cache(small_weights, hub_cache, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", hub_cache)
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", SMALL)
    model = find_model("", {})
    assert (model.id, model.provider, model.window, model.tools) == (SMALL, "embedded", 8192, False)


def test_what_is_no_model_is_refused(folder):
    with pytest.raises(BadInput, match=r"lacks config\.json"):
        configured(provider="embedded", model=str(folder))
    with pytest.raises(BadInput, match="does not exist"):
        configured(provider="embedded", model="./a.gguf")
    (folder / "a.gguf").write_text("<html>")
    with pytest.raises(BadInput, match="not a GGUF file"):
        configured(provider="embedded", model="a.gguf")


def test_the_converted_model_still_knows_things_far_into_a_prompt(model):
    """Rows in the wrong order, or a wrong tokenizer, leave only fluent nonsense."""
    line = "The code of the red door is 7391, and the code of the blue door is 2648. "
    prompt = line + "It rained all day. " * 10 + "The code of the blue door is"
    assert (
        "2648" in post(model, "/completion", prompt=prompt, n_predict=5, temperature=0)["content"]
    )


def test_one_server_answers_everyone_at_once_within_their_limits(model, runtime):
    order = []

    def ask(number):
        return story(model, lambda piece: order.append(number), max_tokens=24)

    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(ask, range(2)))
    assert [(r.cut_off, r.usage.completion_tokens) for r in replies] == [(True, 24)] * 2
    assert model.slots > 1
    assert order not in (sorted(order), sorted(order, reverse=True))
    assert len({story(model, temperature=1.5).message.content for _ in range(3)}) > 1
    with pytest.raises(ContextOverflow):
        story(model, system="x " * 9000)
    (server,) = servers(runtime)
    assert server.cpu_percent(interval=1) < 10  # idle threads do not spin


def test_output_can_be_constrained_and_has_probabilities(model):
    schema = {"type": "object", "properties": {"colour": {"enum": ["zq", "qz"]}}}
    schema |= {"required": ["colour"], "additionalProperties": False}
    (choice,) = post(
        model,
        "/v1/chat/completions",
        messages=[{"role": "user", "content": "Name a colour."}],
        response_format={"type": "json_schema", "json_schema": {"schema": schema}},
        logprobs=True,
        max_tokens=60,
        temperature=0,
    )["choices"]
    assert json.loads(choice["message"]["content"])["colour"] in ("zq", "qz")
    assert all(token["logprob"] <= 0 for token in choice["logprobs"]["content"])


def test_it_answers_only_with_its_key_and_only_on_this_computer(model, runtime):
    endpoint = launch.start(model)
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    refused = httpx.post(f"{endpoint.url}/v1/chat/completions", json=body, trust_env=False)
    assert refused.status_code == 401
    (server,) = servers(runtime)
    assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert endpoint.key not in " ".join(server.cmdline()) + endpoint.log.read_text()


def test_a_shared_prefix_is_read_once(model, runtime):
    def work(text):
        before = server.cpu_times().user
        complete(model, request(text, system="Rain falls. " * 100, tools=(), max_tokens=1))
        return server.cpu_times().user - before

    story(model, max_tokens=1)
    (server,) = servers(runtime)
    assert work("Name a fruit.") > 3 * max(work("Name a town."), work("Name a town."))


def test_its_memory_does_not_grow_with_every_prompt(model, runtime):
    def size_after(numbers):
        for number in numbers:
            complete(model, request("Go.", system=f"{number} " * 4, tools=(), max_tokens=1))
        return server.memory_info().rss

    story(model, max_tokens=1)
    (server,) = servers(runtime)
    before = size_after(range(5))
    assert size_after(range(5, 30)) < before + 10e6


def test_earlier_prompts_make_room_in_the_window(runtime, small_weights):
    model = configured(provider="embedded", model=str(small_weights), window=256)
    for word in ("Rain", "Snow", "Hail"):
        assert story(model, system=f"{word} falls. " * 50, max_tokens=2).usage.prompt_tokens > 150


def test_generation_stops_when_the_client_is_killed(model, runtime):
    code = f"""
import os
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import *
messages = (Message("user", "Go on for ever: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,"),)
request = Request(system="", messages=messages, max_tokens=8000, temperature=0)
complete({model!r}, request, lambda piece: os.kill(os.getpid(), 9))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    (server,) = servers(runtime)
    assert story(model, max_tokens=1).usage.completion_tokens == 1
    assert server.cpu_percent(interval=1) < 30
    assert servers(runtime) == [server]


def test_a_long_prompt_is_given_up_when_its_client_is_gone(model, runtime):
    endpoint = launch.start(model)
    (server,) = servers(runtime)
    body = json.dumps({"prompt": "Rain falls. " * 2500, "n_predict": 1, "stream": True})
    head = f"Authorization: Bearer {endpoint.key}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", urlsplit(endpoint.url).port)) as client:
        client.sendall(f"POST /completion HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        until(lambda: server.cpu_percent(interval=0.2) > 10)
    until(lambda: server.cpu_percent(interval=0.5) < 5)
    metrics = httpx.get(f"{endpoint.url}/metrics", headers=endpoint.headers, trust_env=False).text
    assert 0 < float(metrics.split("\nllamacpp:n_decode_total ")[1].split()[0]) < 15  # of 30


def test_it_leaves_when_idle_and_returns_when_asked_or_killed(model, runtime, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_IDLE_SECONDS", "0.5")
    first = story(model, max_tokens=3)
    until(lambda: not servers(runtime))
    monkeypatch.delenv("DSH_NOTEBOOK_IDLE_SECONDS")
    assert story(model, max_tokens=3) == first
    (server,) = servers(runtime)
    server.kill()
    assert story(model, max_tokens=3) == first


def test_the_server_outlives_the_step_that_started_it(runtime, small_weights, folder, configure):
    configure(models={"m": {"provider": "embedded", "model": str(small_weights), "maxTokens": 4}})
    plan = "# P\n\n## Count\n- outputs: a.csv\n\nCount to three.\n"
    (folder / "PLAN-p.md").write_text(plan)
    command = [sys.executable, "-m", "dsh_notebook", "run", "PLAN-p.md", "--yes"]
    assert "a.csv" in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    assert len(servers(runtime)) == 1


def test_a_gguf_file_is_a_model(model, small_weights):
    from_file = configured(provider="embedded", model=str(weights.quantised(small_weights)))
    assert story(from_file, max_tokens=3).usage.completion_tokens == 3


def test_two_processes_quantise_once_and_changed_weights_again(own_copy, tmp_path):
    command = [sys.executable, "-m", "dsh_notebook", "download", str(own_copy)]
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sorted("Quantising" in text for text in said) == [False, True]
    (first,) = tmp_path.glob("cache/models/*.gguf")
    (own_copy / "config.json").touch()
    assert story(configured(provider="embedded", model=str(own_copy))).message.content
    (second,) = tmp_path.glob("cache/models/*.gguf")
    assert second != first


@pytest.mark.parametrize("length", [3, 5_000_000])
def test_damaged_weights_are_named_and_leave_nothing(own_copy, small_weights, tmp_path, length):
    (own_copy / "model.safetensors").unlink()
    with (small_weights / "model.safetensors").open("rb") as file:
        (own_copy / "model.safetensors").write_bytes(file.read(length))
    with pytest.raises(ModelUnavailable, match="could not be loaded"):
        story(configured(provider="embedded", model=str(own_copy)))
    assert [path.suffix for path in tmp_path.glob("cache/models/*")] == [".lock"]


def test_a_damaged_gguf_file_is_named(runtime, folder):
    (folder / "a.gguf").write_bytes(b"GGUF and no more")
    with pytest.raises(ModelUnavailable, match=r"could not be loaded.*a\.gguf"):
        story(configured(provider="embedded", model="a.gguf"))


def test_a_template_with_no_place_for_tools_says_so(runtime, small_weights):
    with pytest.raises(ToolsUnsupported, match="tools: false"):
        complete(configured(provider="embedded", model=str(small_weights), tools=True), request())


def test_tools_reach_a_template_that_cannot_show_calls(own_copy, monkeypatch):
    settings = json.loads((own_copy / "tokenizer_config.json").read_text())
    offer = "{% for tool in xml_tools or [] %}{{ tool }}{% endfor %}"
    settings["chat_template"] = offer + settings["chat_template"]
    (own_copy / "tokenizer_config.json").write_text(json.dumps(settings))
    model = configured(provider="embedded", model=str(own_copy), tools=True)
    bodies, events = [], chat.events
    monkeypatch.setattr(chat, "events", lambda *given: bodies.append(given[2]) or events(*given))
    made = [ToolCall(name, "run_python", {"code": f"print('{name}')"}) for name in ("é", "b")]
    later = [
        Message("assistant", "I look.", tuple(made)),
        *(Message("tool", text, call_id=c.id) for c, text in zip(made, ("é", ""), strict=True)),
        Message("user", "Go on."),
    ]
    complete(model, request("Go.", *later, max_tokens=4))
    prompt = post(model, "/apply-template", **bodies[0])["prompt"]
    assert prompt.startswith("{'name': 'run_python', 'description': 'Run code'")
    _, _, _, said, results, _ = prompt.split("<|im_start|>")
    prose, printed = find_calls(said, {"run_python": RUN_PYTHON})
    assert prose.split()[1:3] == ["I", "look."]
    assert [json.loads(call.arguments) for call in printed] == [call.arguments for call in made]
    assert results == (
        "user\n<tool_response>\né\n</tool_response>\n"
        "<tool_response>\n(no output)\n</tool_response>\nGo on.<|im_end|>\n"
    )


def test_a_key_folder_that_others_can_enter_is_refused(model, runtime):
    shared = Path(runtime, f"dsh-notebook-models-{os.getuid()}")
    shared.mkdir()
    shared.chmod(0o777)
    with pytest.raises(ModelUnavailable, match="open to other users"):
        launch.start(model)
