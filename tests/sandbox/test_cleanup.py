import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from planning import until
from processes import is_gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="best effort elsewhere")

# A child that ignores SIGTERM and a daemon in its own session, both holding the output open.
FAMILY = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
reading, writing = os.pipe()
if not (child := os.fork()):
    time.sleep(99)
if not os.fork():
    os.setsid()
    if daemon := os.fork():
        os.write(writing, b"%d" % daemon)
        os._exit(0)
    time.sleep(99)
os.write(1, b"%d %d %b\\n" % (os.getpid(), child, os.read(reading, 20)))
"""
HOST = """
import os, sys, time
from dsh_notebook.sandbox import launchers
from dsh_notebook.sandbox.interpreters import run_code
from dsh_notebook.sandbox.types import Interpreters
def run(code, **options):
    return run_code("python", code, interpreters=Interpreters(), cwd=".", **options)
"""


def alive(pids):
    return [pid for pid in pids if not is_gone(pid)]


@pytest.fixture
def host(spawn, folder):
    """Start a stand-in for the kernel."""
    started = []

    def start(code):
        started.append(
            subprocess.Popen(
                [sys.executable, "-uc", HOST + code], stdout=subprocess.PIPE, text=True
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel", "failing observer"])
def test_nothing_outlives_the_call(spawn, step, ending):
    cancel, pids = threading.Event(), []

    def on_output(_, text):
        pids.extend(text.split())
        if ending == "cancel":
            cancel.set()
        if ending == "failing observer":
            raise LookupError

    code = FAMILY + ("" if ending == "exit" else "time.sleep(99)")
    options = {"timeout_s": 2 if ending == "timeout" else 60, "cancel": cancel}
    try:
        result = step.run(code, on_output=on_output, **options)
    except LookupError:
        assert ending == "failing observer"
    else:
        endings = {"exit": result.ok, "timeout": result.timed_out, "cancel": result.cancelled}
        assert [name for name, seen in endings.items() if seen] == [ending]
    assert len(pids) == 3 and not alive(pids)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_signal_to_the_kernel(host, number):
    code = FAMILY + "time.sleep(99)"
    kernel = host(f"print(run({code!r}, on_output=lambda _, text: print(text, end='')).cancelled)")
    pids = kernel.stdout.readline().split()
    everything = [child.pid for child in psutil.Process(kernel.pid).children(recursive=True)]
    assert len(alive(pids)) == 3
    kernel.send_signal(number)
    assert kernel.stdout.read() == ("True\n" if number == signal.SIGINT else "")
    until(lambda: not alive(pids + everything))


def test_a_fork_of_the_kernel_holds_nothing_open(host):
    kernel = host("""
run("pass")
if not (fork := os.fork()):
    time.sleep(99)
print(fork, run("print('still works')", timeout_s=20).stdout, end="")
time.sleep(99)
""")
    fork, said = kernel.stdout.readline().split(" ", 1)
    try:
        assert said == "still works\n"
        others = {child.pid for child in psutil.Process(kernel.pid).children(True)} - {int(fork)}
        kernel.kill()
        until(lambda: not alive(others))
    finally:
        os.kill(int(fork), signal.SIGKILL)


def test_launchers_leave_when_idle_and_come_back(host):
    kernel = host("""
import psutil
launchers.IDLE_SECONDS = 0.5
for _ in range(2):
    print(run("pass").ok, bool(psutil.Process().children()))
    while psutil.Process().children():
        time.sleep(0.05)
""")
    assert kernel.stdout.read() == "True True\n" * 2


def test_killed_launchers_are_replaced(host):
    kernel = host("""
import psutil
run("pass")
time.sleep(0.5)
while ours := psutil.Process().children(recursive=True):
    for process in reversed(ours):
        try: process.kill()
        except psutil.NoSuchProcess: pass
    time.sleep(0.2)
print(run("pass").ok)
""")
    assert kernel.stdout.read() == "True\n"


def test_no_descriptor_leaks(spawn, run):
    def count_after_a_call():
        run("pass")
        return psutil.Process().num_fds()

    first = count_after_a_call()
    assert max(count_after_a_call() for _ in range(5)) <= first
