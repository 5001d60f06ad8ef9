import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from planning import until
from processes import is_gone

from dsh_notebook.sandbox.sessions import SessionProcess

pytestmark = pytest.mark.usefixtures("spawn")
ENTRY = """
import os, subprocess, sys, urllib.request
IMPORTED_IN = os.getpid()
def evaluate(channel):
    while True:
        channel.send(eval(channel.receive()))
"""


@pytest.fixture(autouse=True)
def entries(tmp_path, folder, monkeypatch):
    (tmp_path / "entries").mkdir()
    (tmp_path / "entries" / "entry.py").write_text(ENTRY)
    monkeypatch.syspath_prepend(tmp_path / "entries")
    return tmp_path / "entries"


@pytest.fixture
def session():
    with SessionProcess("entry:evaluate") as session:
        yield session


def ask(session, expression):
    session.channel.send(expression)
    return session.channel.receive(timeout=30)


def test_messages_pass_whatever_is_printed(session, capfd):
    assert ask(session, "[print('stray'), os.write(2, b'more'), input.__name__]") == [
        None,
        4,
        "input",
    ]
    assert ask(session, "{'text': '销\\n售' * 500_000}") == {"text": "销\n售" * 500_000}
    assert ask(session, "sys.stdin.read()") == ""
    assert ask(session, "os.getpid()") == session.pid
    assert session.output() == "stray\nmore"
    assert capfd.readouterr() == ("", "")


def test_threads_may_send_at_once(session):
    texts = [letter * 300_000 for letter in "abcd"]
    with ThreadPoolExecutor(4) as threads:
        threads.map(session.channel.send, map(repr, texts))
        assert sorted(session.channel.receive(30) for _ in texts) == texts


def test_timeout_then_end(session):
    for timeout in (0, 0.05):
        with pytest.raises(TimeoutError):
            session.channel.receive(timeout)
    with pytest.raises(EOFError):
        ask(session, "1 / 0")
    session.close()
    assert "ZeroDivisionError" in session.output()
    for use in (session.channel.receive, lambda: session.channel.send(1)):
        with pytest.raises(EOFError):
            use()


def test_close_kills_and_wakes_a_reader(session):
    child = psutil.Process(ask(session, "subprocess.Popen(['sleep', '99']).pid"))
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(session.channel.receive)
        session.close()
        assert isinstance(reading.exception(30), EOFError)
    assert not psutil.pid_exists(session.pid)
    until(lambda: is_gone(child.pid))
    session.close()


def test_only_a_fork_has_imported_ahead(spawn):
    with SessionProcess("entry:evaluate", preload=["colorsys", "no_such_module"]) as session:
        ahead = ask(session, "['colorsys' in sys.modules, IMPORTED_IN != os.getpid()]")
    assert ahead == [spawn == "forked" and sys.platform == "linux"] * 2


def test_environment_is_that_of_the_call(monkeypatch, folder):
    for key in ("one", "two"):
        monkeypatch.setenv("SOME_KEY", key)
        with SessionProcess("entry:evaluate") as session:
            assert ask(session, "[dict(os.environ), os.getcwd()]") == [os.environ, str(folder)]


def test_nothing_is_imported_from_the_folder(folder, monkeypatch):
    for name in ("colorsys", "sitecustomize", "msgspec", "planted"):
        (folder / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.setenv("PYTHONPATH", f"{folder}:.")
    monkeypatch.setattr(sys, "path", ["", str(folder), *sys.path])
    with SessionProcess("entry:evaluate") as session:
        assert ask(session, "__import__('colorsys').ONE_THIRD") == 1 / 3
        assert ask(session, "__import__('importlib.util').util.find_spec('planted')") is None


def test_survives_an_interrupt_and_dies_with_the_kernel(entries):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        code = f"""
import signal, sys
sys.path.append({str(entries)!r})
from dsh_notebook.sandbox.sessions import SessionProcess
session = SessionProcess("entry:evaluate")
signal.signal(signal.SIGINT, lambda *_: None)
print(session.pid)
input()
session.channel.send("urllib.request.urlopen('http://127.0.0.1:{silent.getsockname()[1]}')")
input()
"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([sys.executable, "-uc", code], process_group=0, **pipes) as kernel:
            process = psutil.Process(int(kernel.stdout.readline()))
            os.killpg(kernel.pid, signal.SIGINT)
            kernel.stdin.write(b"\n")
            silent.settimeout(30)
            with silent.accept()[0]:
                kernel.kill()
                until(lambda: is_gone(process.pid))
