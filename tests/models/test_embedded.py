import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from model_requests import configured, request
from planning import until

from dsh_notebook.errors import BadInput
from dsh_notebook.models import embedded
from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import find_model
from dsh_notebook.models.types import ContextOverflow, ModelUnavailable

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def runtime(monkeypatch):
    """A socket folder of the test's own, with a short path. Removing it ends its servers."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        monkeypatch.setenv("RAYON_NUM_THREADS", "1")  # other tests run beside this one
        yield folder
    until(lambda: not servers(folder))


@pytest.fixture
def model(runtime, small_weights):
    return configured(provider="embedded", model=str(small_weights))


def servers(runtime):
    everyone = psutil.process_iter(["cmdline"])
    return [process for process in everyone if runtime in " ".join(process.info["cmdline"] or ())]


def story(model, on_delta=None, **options):
    options = {"tools": (), "max_tokens": 12, "temperature": 0} | options
    return complete(model, request("Tell a story.", **options), on_delta)


def test_nothing_is_downloaded_without_consent(monkeypatch):
    with pytest.raises(ModelUnavailable, match=r"3\.4 GB.*`dsh-notebook download`"):
        find_model("embedded", {})
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", SMALL)
    with pytest.raises(ModelUnavailable, match=f"`dsh-notebook download {SMALL}`"):
        find_model("", {})
    assert not Path(os.environ["HF_HUB_CACHE"]).exists()


def test_a_hub_name_is_found_in_the_cache(small_weights, hub_cache, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", hub_cache)
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", SMALL)
    model = find_model("", {})
    assert (model.id, model.provider, model.window, model.tools) == (SMALL, "embedded", 8192, False)


def test_a_folder_without_weights_is_refused(folder):
    with pytest.raises(BadInput, match=r"lacks config\.json"):
        configured(provider="embedded", model=str(folder))


def test_one_server_answers_everyone_within_their_limits(model, runtime):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(story, [model] * 2)
    assert first == second
    assert (first.cut_off, first.usage.completion_tokens) == (True, 12)
    assert len({story(model, temperature=1).message.content for _ in range(3)}) > 1
    with pytest.raises(ContextOverflow):
        story(model, system="x " * 9000)
    assert len(servers(runtime)) == 1


def test_a_shared_prefix_is_read_once(model, runtime):
    def work(text):
        before = server.cpu_times().user
        complete(model, request(text, system="Rain falls. " * 50, tools=(), max_tokens=1))
        return server.cpu_times().user - before

    story(model, max_tokens=1)
    (server,) = servers(runtime)
    assert work("Name a fruit.") > 3 * max(work("Name a town."), work("Name a town."))


def test_its_memory_does_not_grow_with_every_prompt(model, runtime):
    story(model, max_tokens=1)
    (server,) = servers(runtime)
    sizes = [server.memory_info().rss]

    def has_shrunk():
        return sizes[-1] < max(sizes) * 0.8

    def ask(number):
        if not has_shrunk():
            complete(model, request(str(number), system="", tools=(), max_tokens=1))
            sizes.append(server.memory_info().rss)

    with ThreadPoolExecutor(2) as pool:  # one waits while the server starts afresh
        list(pool.map(ask, range(60)))
    assert max(sizes) < sizes[0] * 2  # sixty prompts, all kept, would take three times the size
    assert servers(runtime) == [server]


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
    story(model, max_tokens=1)
    messages = [{"role": "user", "content": "Rain falls. " * 2500}]
    body = json.dumps({"messages": messages, "max_tokens": 1}).encode()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(embedded.start(model)))
        client.sendall(b"POST / HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        assert b"200" in client.recv(999)
    until(lambda: not servers(runtime))


def test_it_leaves_when_idle_and_returns_when_asked(model, runtime, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_IDLE_SECONDS", "0.3")
    first = story(model, max_tokens=3)
    until(lambda: not servers(runtime))
    assert story(model, max_tokens=3) == first


def test_damaged_weights_are_named(runtime, small_weights, folder):
    for name in "config.json", "tokenizer.json", "tokenizer_config.json":
        shutil.copy(small_weights / name, folder)
    (folder / "model.safetensors").write_text("not weights")
    with pytest.raises(ModelUnavailable, match="could not be loaded"):
        story(configured(provider="embedded", model=str(folder)))


def test_a_socket_folder_that_others_can_enter_is_refused(model, runtime):
    shared = Path(runtime, f"dsh-notebook-models-{os.getuid()}")
    shared.mkdir()
    shared.chmod(0o777)
    with pytest.raises(ModelUnavailable, match="open to other users"):
        embedded.start(model)
