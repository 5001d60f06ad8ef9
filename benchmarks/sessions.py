"""A fresh confined session against smolagents in a fresh process, and steps side by side.

`--peer` names a Python that has smolagents. Both sides ask one loopback server that answers at
once, run one piece of Python, and finish. Our time is a whole `run(again=True)` of a one-step
plan: staging, the session, the confined call, the checks, the journal and the commit.
"""

import statistics
import subprocess
from pathlib import Path

import psutil
from measuring import peak_mb, set_concurrency, timed, workplace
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


def script(request):
    if request.get("stream"):
        return REPORT if has_acted(request) else call("run_python", code=CODE)
    code = "final_answer(42)" if has_acted(request) else "print(6 * 7)"
    message = {"role": "assistant", "content": f"<code>\n{code}\n</code>"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    return Raw({"choices": [{"message": message}], "usage": usage})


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
    yield row("One session, ms", statistics.median(theirs), statistics.median(ours))
    yield row("Its peak memory, MB", peak_mb(status.decode()), session_peak_mb(server, plan))


def side_by_side(server, latency):
    server.latency = latency
    steps = [step(f"Step {n}", "inputs: none", f"outputs: out{n}") for n in range(8)]

    def write_own_output(request):
        name = request["messages"][1]["content"].rpartition("Write ")[2].partition(".")[0]
        return REPORT if has_acted(request) else call("write", file_path=name, content="x")

    server.script, times = write_own_output, []
    for concurrency in (1, 8):
        set_concurrency(concurrency)
        plan = approved(*steps, name=f"Width {concurrency}")
        took, view = timed(plan.run)
        assert view.status == "done"
        times.append(took)
    yield row("Eight steps, one by one against eight at once, ms", *times)


def row(what, baseline, ours):
    return what, baseline, ours, f"{baseline / ours:.1f}x"


def sessions(options):
    """Eight model steps at 1 s of latency (0.1 s with `--quick`) and, with `--peer`, one session
    against smolagents."""
    yield "", "Baseline", "Ours", "Ratio"
    with MockModel(script, slots=8) as server, workplace(**server.env):
        if options.peer:
            yield from against_peer(server, options.peer)
        yield from side_by_side(server, 0.1 if options.quick else 1)
