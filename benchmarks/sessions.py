"""A fresh confined session against smolagents in a fresh process, and steps side by side.

    python benchmarks/sessions.py [--peer PYTHON]

PYTHON is an interpreter that has smolagents. Both sides ask one loopback server that answers at
once, run one piece of Python, and finish. Our time is a whole `run(again=True)` of a one-step
plan: staging, the session, the confined call, the checks, the journal and the commit.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from mock_model import MockModel, Raw, call
from planning import REPORT, approved, has_acted, step

CODE = "open('out', 'w').write('42')"
PEER = """
import sys
from smolagents import CodeAgent, OpenAIServerModel
model = OpenAIServerModel("mock", api_base=sys.argv[1], api_key="none")
assert CodeAgent(tools=[], model=model, verbosity_level=0).run("Work out 6 * 7.") == 42
print(open("/proc/self/status").read())
"""


def peak_mb(status):
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def script(request):
    if request.get("stream"):
        return REPORT if has_acted(request) else call("run_python", code=CODE)
    code = "final_answer(42)" if has_acted(request) else "print(6 * 7)"
    message = {"role": "assistant", "content": f"<code>\n{code}\n</code>"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    return Raw({"choices": [{"message": message}], "usage": usage})


def timed(action):
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


def session_peak_mb(server, plan):
    """Read at the session's last request, when it has done all but end."""
    peaks = []

    def measuring(request):
        for child in psutil.Process().children(recursive=True) if has_acted(request) else ():
            if any(
                link.raddr and link.raddr.port == server.port for link in child.net_connections()
            ):
                peaks.append(peak_mb(Path(f"/proc/{child.pid}/status").read_text()))
        return script(request)

    server.script = measuring
    plan.run(again=True)
    server.script = script
    return max(peaks)


def against_peer(server, peer, rounds=15):
    plan = approved(step("Answer", "inputs: none", "outputs: out", "contains: out :: 42"))
    plan.run()
    ours, theirs = [], []
    for _ in range(rounds):
        took, status = timed(lambda: subprocess.check_output([peer, "-c", PEER, server.url]))
        theirs.append(took)
        took, view = timed(lambda: plan.run(again=True))
        assert (view.status, view.usage.requests) == ("done", 2)
        ours.append(took)
    report("One session, ms", statistics.median(theirs), statistics.median(ours))
    report("Its peak memory, MB", peak_mb(status.decode()), session_peak_mb(server, plan))


def side_by_side(server, home):
    server.latency = 1
    steps = [step(f"Step {n}", "inputs: none", f"outputs: out{n}") for n in range(8)]

    def write_own_output(request):
        name = request["messages"][1]["content"].rpartition("Write ")[2].rstrip(".")
        return REPORT if has_acted(request) else call("write", file_path=name, content="x")

    server.script, times = write_own_output, []
    for concurrency in (1, 8):
        (home / "settings.yaml").write_text(f"plan-runner: {{concurrency: {concurrency}}}")
        plan = approved(*steps, name=f"Width {concurrency}")
        took, view = timed(plan.run)
        assert view.status == "done"
        times.append(took)
    report("Eight steps, one by one against eight at once, ms", *times)


def report(what, baseline, ours):
    print(f"{what}: {baseline:,.1f} against {ours:,.1f} ({baseline / ours:.1f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath)
    peer = parser.parse_args().peer
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as folder,
        MockModel(script, slots=8) as server,
    ):
        os.environ.update(server.env, DSH_NOTEBOOK_HOME=home)
        os.chdir(folder)
        if peer:
            against_peer(server, peer)
        side_by_side(server, Path(home))


if __name__ == "__main__":
    main()
