import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.sandbox import execution
from dsh_notebook.sandbox.execution import LIMIT, Output
from dsh_notebook.sandbox.interpreters import interpreter_path
from dsh_notebook.sandbox.types import Interpreters
from dsh_notebook.sandbox.windows import FileWorker

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


@pytest.fixture(params=["forked", "cold", "files"])
def spawn(request, monkeypatch):
    """Also through files, as on Windows."""
    monkeypatch.setenv("DSH_NOTEBOOK_SPAWN", request.param)
    if request.param == "files":
        monkeypatch.setattr(execution, "_start", FileWorker)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import sys; print('销售'); print('b', file=sys.stderr); sys.exit(3)"),
        ("sh", "echo 销售; echo b >&2; exit 3"),
        pytest.param(
            "node", "console.log('销售'); console.error('b'); process.exit(3)", marks=needs_node
        ),
    ],
)
def test_streams_and_exit_code(spawn, run, language, code):
    for _ in range(2):  # the second meets a process that was started ahead
        result = run(code, language)
        assert (result.stdout, result.stderr, result.exit_code) == ("销售\n", "b\n", 3)
        assert not (result.ok or result.timed_out or result.cancelled)


def test_code_finds_its_input_at_an_end(spawn, run):
    assert run("cat\nread line\necho after", "sh").stdout == "after\n"
    assert "EOFError" in run("input()\nprint('eaten')").stderr


def test_traceback_shows_the_line_and_nothing_of_ours(spawn, run):
    result = run("# \f\ndef share(n):\r\n    return 1 / n\nshare(0)")
    assert result.exit_code == 1
    assert "return 1 / n" in result.stderr
    assert set(re.findall(r'File "(.*?)"', result.stderr)) == {"<stdin>"}
    assert "def (" in run("def (").stderr


def test_code_larger_than_a_pipe(spawn, run):
    assert run(f"print(len({'x' * 2_000_000!r}))").stdout == "2000000\n"


def test_long_output_keeps_head_and_tail(spawn, run):
    seen = []
    result = run(
        "print('start' + '数' * 1_000_000 + 'the end')", on_output=lambda _, text: seen.append(text)
    )
    assert result.stdout.startswith("start数") and result.stdout.endswith("数the end\n")
    assert "[stdout truncated at 1 MB]" in result.stdout
    assert "\ufffd" not in result.stdout
    assert len(result.stdout.encode()) < LIMIT + 100
    assert "".join(seen) == result.stdout


@given(st.text(), st.integers(1, 7))
def test_characters_survive_any_chunking(text, size):
    output, data = Output("stdout", None), text.encode()
    for start in range(0, len(data), size):
        output.add(data[start : start + size])
    assert output.finish() == text


def test_timeout_keeps_unflushed_output(spawn, run):
    run("pass")
    result = run("import time; print('so far', end=''); time.sleep(99)", timeout_s=1.5)
    assert (result.timed_out, result.cancelled, result.ok) == (True, False, False)
    assert result.stdout == "so far"


def test_default_limit_stops_a_flood(spawn, run):
    assert run(
        "while :; do echo y; done", "sh", interpreters=Interpreters(timeout_ms=300)
    ).timed_out


def test_output_is_live_and_cancel_stops(spawn, run):
    cancel = threading.Event()
    result = run("echo up; exec sleep 99", "sh", cancel=cancel, on_output=lambda *_: cancel.set())
    assert (result.cancelled, result.timed_out, result.stdout) == (True, False, "up\n")


def test_cancelled_code_never_starts(run, folder):
    cancel = threading.Event()
    cancel.set()
    assert run("touch ran", "sh", cancel=cancel).cancelled
    assert not (folder / "ran").exists()


def test_what_cannot_start_is_a_result(spawn, run, folder):
    (folder / "broken").write_text("not a program")
    (folder / "broken").chmod(0o755)
    for result, cause in [
        (run("1", interpreters=Interpreters(python_path="no-python")), "pythonPath"),
        (run("1", interpreters=Interpreters(python_path="true")), "not a Python"),
        (run("1", "node", interpreters=Interpreters(node_path="/no/node")), "nodePath"),
        (run("1", "node", interpreters=Interpreters(node_path="./broken")), "broken"),
        (run("1", cwd=folder / "absent"), "absent"),
    ]:
        assert (result.exit_code, result.ok) == (-1, False)
        assert cause in result.stderr


def test_death_by_signal(spawn, run):
    assert run("import os; os.kill(os.getpid(), 15)").exit_code == -15


def test_a_hangup_is_not_taken_for_a_failure_to_start(run):
    assert run("kill -HUP $$", "sh").exit_code == 129


def test_a_closed_pipe_ends_its_writer_quietly(spawn, run):
    result = run("yes | head -1", "sh")
    assert (result.stdout, result.stderr) == ("y\n", "")


def test_calls_run_side_by_side(spawn, run):
    code = """
        import os, time
        open(os.environ["DSH_ITEM"], "w").close()
        while len(os.listdir()) < 4: time.sleep(0.01)
        print(os.environ["DSH_ITEM"], end="")
    """
    with ThreadPoolExecutor(4) as threads:
        said = threads.map(lambda item: run(code, env={"DSH_ITEM": item}).stdout, "abcd")
    assert "".join(said) == "abcd"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.getenv('COLOUR'), *os.listdir())"),
        pytest.param(
            "node",
            "console.log(process.env.COLOUR, ...require('fs').readdirSync('.'))",
            marks=needs_node,
        ),
    ],
)
def test_environment_and_folder_are_those_of_the_call(
    spawn, run, folder, monkeypatch, language, code
):
    for number, colour in enumerate(["red", "blue", "blue"]):
        monkeypatch.setenv("COLOUR", colour)
        shutil.rmtree(folder / "here", ignore_errors=True)
        (folder / "here" / str(number)).mkdir(parents=True)
        assert run(code, language, cwd=folder / "here").stdout == f"{colour} {number}\n"


def test_a_changed_umask_applies(spawn, run):
    run("pass")
    before = os.umask(0o077)
    try:
        assert run("import os; print(oct(os.umask(0)))").stdout == "0o77\n"
    finally:
        os.umask(before)


def test_default_interpreter_is_our_own():
    assert interpreter_path("python", Interpreters()) == sys.executable


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.12", "3.13", "3.14"])
def test_other_pythons(step, run, version):
    path = shutil.which(f"python{version}")
    if not path or subprocess.run([path, "-V"], capture_output=True).returncode:
        pytest.skip(f"Python {version} is not on PATH")
    code = f"""
        import multiprocessing, sys
        def double(n): return 2 * n
        with multiprocessing.Pool(2) as pool:
            print(*sys.version_info[:2], pool.map(double, [1]), sep=".")
        open({os.fspath(step.folder / "new")!r}, "w")
    """
    result = step.run(code, interpreters=Interpreters(python_path=path))
    if version == "3.8":
        assert result.exit_code == -1 and "3.9 or later" in result.stderr
    else:
        assert result.stdout == f"{version}.[2]\n"
        assert "PermissionError" in result.stderr and '"w")' in result.stderr
