"""A real MCP server, written with the official SDK, called from a step."""

import os
import socket
import subprocess
import sys

import pytest
from harnessing import insert, offered, results
from mock_model import call
from planning import REPORT, approved, run, step, until
from processes import is_gone

from dsh_notebook.tools.mcp import tool_name

SERVER = """
import os, socket, sys, time
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b

@server.tool()
def pass_word(ctx: Context) -> str:
    return os.environ.get("WORD") or ctx.request_context.request.headers["x-word"]

@server.tool()
def hang(mark: str) -> str:
    open(mark, "w").write(str(os.getpid()))
    time.sleep(600)

if sys.argv[1:]:
    import uvicorn
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
"""
FULL = step("Add", "outputs: a", "access: full")
WRITE = call("write", file_path="a", content="a")


def serve(**config):
    insert({"id": "sums", "name": "mcp", "config": {"serverName": "sums", **config}})


@pytest.fixture
def script(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    return str(tmp_path / "server.py")


@pytest.fixture(params=["stdio", "http"])
def server(request, script):
    os.environ["MY_WORD"] = "sesame"
    if request.param == "stdio":
        yield serve(command=sys.executable, args=[script], env={"WORD": "${MY_WORD}"})
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, script, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            yield serve(url=url, headers={"X-Word": "${MY_WORD}"}, failOnStartupError=True)
            process.kill()


def test_a_full_step_calls_it(model, server):
    calls = [
        call("mcp__sums__add", a=2, b=40),
        call("mcp__sums__add"),
        call("mcp__sums__pass_word"),
    ]
    model.script = [[*calls, WRITE], REPORT]
    view = run(FULL)
    assert view.status == "done", view.reason
    total, refusal, word, _ = results(model.requests[1])
    assert (total, word) == ("42", "sesame")
    assert "required" in refusal
    assert "Add two numbers." in str(model.requests[0]["tools"])


def test_below_full_it_is_not_even_started(model, tmp_path):
    serve(command="touch", args=[str(tmp_path / "started")])
    model.script = [WRITE, REPORT]
    assert run(step("Add", "outputs: a")).status == "done"
    assert not (tmp_path / "started").exists()


def test_a_server_that_does_not_start_is_left_out_or_stops_the_step(model):
    serve(command="/no/such/server")
    model.script = [WRITE, REPORT]
    handle = approved(FULL)
    assert handle.run().status == "done"
    assert "did not start" in handle.log(1)
    assert not any(name.startswith("mcp") for name in offered(model.requests[0]))
    serve(command="/no/such/server", failOnStartupError=True)
    assert "did not start" in handle.run(again=True).reason


@pytest.mark.parametrize("busy_with", ["a call", "starting"])
def test_stopping_the_step_ends_a_busy_server(model, script, tmp_path, busy_with):
    mark = tmp_path / "pid"
    if busy_with == "a call":
        serve(command=sys.executable, args=[script])
    else:
        serve(command="sh", args=["-c", 'echo $$ > "$0"; exec sleep 20', str(mark)])
    model.script = [call("mcp__sums__hang", mark=str(mark))]
    handle = approved(FULL)
    handle.run(background=True)
    pid = until(lambda: mark.exists() and mark.read_text())
    handle.stop()
    handle.wait()
    until(lambda: is_gone(pid), 10)


def test_names_fit_and_stay_distinct():
    names = [tool_name("s", name) for name in ("a.b", "a_b", "x" * 80, "x" * 81)]
    assert len(set(names)) == 4
    assert names[1] == "mcp__s__a_b"
    assert max(map(len, names)) == 64


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is best effort")
def test_a_busy_server_ends_with_a_killed_runner(model, script, folder, tmp_path):
    mark = tmp_path / "pid"
    serve(command=sys.executable, args=[script])
    model.script = [call("mcp__sums__hang", mark=str(mark))]
    approved(FULL)
    with subprocess.Popen([sys.executable, "-m", "dsh_notebook", "run"]) as runner:
        pid = until(lambda: mark.exists() and mark.read_text())
        runner.kill()
    until(lambda: is_gone(pid), 10)
