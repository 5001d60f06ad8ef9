import os
import signal
import socket

import pytest
import yaml
from hypothesis import settings
from mock_model import MockModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Started with `&` or nohup, we would pass these on as ignored to the processes that tests signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def dead_address():
    """A loopback port of our own that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, dead_address):
    """Keep every test away from the developer's own settings and model servers."""
    for name in list(os.environ):
        if name.startswith("DSH_NOTEBOOK_"):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", str(path))
    monkeypatch.setenv("OLLAMA_HOST", dead_address)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.getbasetemp() / "no-weights"))
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, which is also the current directory."""
    path = tmp_path / "folder"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def model(monkeypatch):
    with MockModel(window=8192) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def configure(home):
    def save(**runner):
        (home / "settings.yaml").write_text(yaml.safe_dump({"plan-runner": runner}))

    return save
