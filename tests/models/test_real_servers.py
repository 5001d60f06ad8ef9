"""Real Ollama and llama.cpp with a small model. `.ci/install-model-servers` installs them."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
from model_requests import configured, request
from msgspec.structs import replace

from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import find_model, is_reachable
from dsh_notebook.models.tokens import request_tokens
from dsh_notebook.models.types import ContextOverflow, ModelUnavailable, ToolsUnsupported

pytestmark = pytest.mark.skipif(
    not (shutil.which("ollama") and shutil.which("llama-server")),
    reason="ollama and llama-server are not on PATH: see .ci/install-model-servers",
)

TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


@contextlib.contextmanager
def running(command, url, environment):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, env=environment) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), direct.open(url):
                    break
                time.sleep(0.1)
            assert process.returncode is None
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def ollama(tmp_path_factory, small_weights):
    """Its address, and the GGUF file that it made of the weights."""
    home = tmp_path_factory.mktemp("ollama")
    url = f"http://127.0.0.1:{free_port()}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    environment |= {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    shutil.copytree(small_weights, home / "weights")  # it follows no link out of a folder
    (home / "Modelfile").write_text(f'FROM ./weights\nTEMPLATE """{TEMPLATE}"""\n')
    with running(["ollama", "serve"], url, environment):
        create = ["ollama", "create", "smol", "-q", "q8_0"]
        subprocess.run(create, cwd=home, env=environment, check=True)
        manifest = next(home.glob(".ollama/models/manifests/*/*/smol/latest"))
        digest = json.loads(manifest.read_text())["layers"][0]["digest"]
        yield url, home / ".ollama/models/blobs" / digest.replace(":", "-")
    shutil.rmtree(home)


def check_a_reply(model):
    asked = request("Tell a story.", tools=(), max_tokens=8, temperature=0)
    pieces = []
    reply = complete(model, asked, pieces.append)
    assert reply.message.content == "".join(pieces).strip()
    assert (reply.cut_off, reply.usage.completion_tokens) == (True, 8)
    assert 10 < reply.usage.prompt_tokens <= request_tokens(asked)
    assert is_reachable(model)


def test_ollama(ollama):
    url, _ = ollama
    model = find_model("", {}, ollama_url=url)
    assert (model.model, model.window, model.tools) == ("smol", 8192, False)
    model = configured(f"{url}/v1", model="smol", window=512)
    assert model.provider == "ollama"
    check_a_reply(model)
    with pytest.raises(ToolsUnsupported):
        complete(model, request())
    # This has more tokens than the estimate says, so the refusal has to be Ollama's own.
    with pytest.raises(ContextOverflow, match="answered"):
        complete(model, request(" qzxjv" * 300, tools=()))
    with pytest.raises(ModelUnavailable, match="ollama pull absent"):
        complete(replace(model, model="absent"), request())


def test_llama_cpp(ollama, monkeypatch):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", ollama[1], "--port", str(port), "-c", "2048", "-np", "2"]
    command += ["--host", "127.0.0.1", "--chat-template", "chatml", "--api-key", "right"]
    with running(command, f"{url}/health", {"PATH": os.environ["PATH"]}):
        monkeypatch.setenv("LLAMA_KEY", "right")
        model = configured(url, api_key_env="LLAMA_KEY")
        assert (model.window, model.slots, model.tools) == (1024, 2, False)
        check_a_reply(model)
        with pytest.raises(ContextOverflow):
            complete(model, request("x " * 2000, tools=()))
        monkeypatch.setenv("LLAMA_KEY", "wrong")
        with pytest.raises(ModelUnavailable, match="LLAMA_KEY"):
            complete(model, request())
