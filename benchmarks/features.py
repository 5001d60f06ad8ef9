"""Every command through the magics, the command line and the Python API."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from kernel import running_kernel
from measuring import finished, timed, workplace
from mock_model import MockModel, call
from planning import REPORT, approved, has_acted, plan, prompt, step
from targets import SHOUT, write_notes

import dsh_notebook

COUNT = step(
    "Count", "inputs: step 1", "chunk: no", "outputs: count.json", "keys: count.json :: files"
)
TEXT = plan(SHOUT, COUNT)
CODE = "import os; open('count.json', 'w').write('{\"files\": %d}' % len(os.listdir('out')))"
DRAFT = [
    call("plan_begin", name="Length", objective="Measure a note."),
    call(
        "plan_add_step",
        title="Measure",
        instructions="Count the words in in/0.txt.",
        inputs="in/0.txt",
        outputs="length.txt",
    ),
]
# Each with the words of the command, and the same call in Python.
COMMANDS = [
    ("Check and show a plan", "status plan.md", lambda: load().view()),
    ("Approve", "approve", lambda: latest().approve()),
    ("First run", "run", lambda: finished(latest().run())),
    ("Run with nothing changed", "run", lambda: finished(latest().run())),
    ("Run with one input changed", "run", lambda: finished(latest().run())),
    ("Status", "status", lambda: latest().view()),
    ("Log", "log 2", lambda: latest().log(2)),
    ("Diff", "diff 1", lambda: latest().diff(1)),
    ("Export", "export script.py", lambda: latest().export("script.py")),
    ("Freeze", "freeze", lambda: latest().freeze()),
    ("Undo all", "undo 1", lambda: latest().undo(1)),
    ("List", "list", lambda: dsh_notebook.list_plans()),
    ("Forget", "forget", lambda: latest().forget()),
    ("Draft", "draft Measure a note", lambda: dsh_notebook.draft_plan("Measure a note")),
]
TIMER = """
import time
def timed(cell):
    started = time.perf_counter()
    get_ipython().run_cell(cell).raise_error()
    print(f"\\n{(time.perf_counter() - started) * 1000}")
"""


def load():
    return dsh_notebook.load_plan(TEXT, source=Path("plan.md"))


def latest():
    return dsh_notebook.open_plan()


def script(request):
    if has_acted(request):
        return REPORT
    if "plan_begin" in json.dumps(request.get("tools")):
        return DRAFT
    return call("run_python", code=CODE if "count.json" in prompt(request) else "print(1)")


@contextmanager
def timing_kernel(folder):
    """Gives a function that times a cell inside a real kernel."""

    def run(cell):
        done = kernel.run(f"timed({cell!r})", interactive=False)
        assert done.ok, done.error
        return float(done.printed.split()[-1])

    with running_kernel(folder) as kernel:
        kernel.run(TIMER)
        yield run


def program(words):
    command = [Path(sys.executable).with_name("dsh-notebook"), *words.split()]
    took, done = timed(lambda: subprocess.run(command, capture_output=True, text=True))
    assert done.returncode == 0, done.stdout + done.stderr
    return took


def column(server, front, count):
    with workplace(**server.env) as folder, timing_kernel(folder) as cell:
        write_notes(count)
        Path("plan.md").write_text(TEXT)
        for label, words, function in COMMANDS:
            if "one input" in label:
                Path("in/0.txt").write_text("another note")
            if front == "API":
                yield timed(function)[0]
            else:
                yield program(words) if front == "CLI" else cell(f"%plan {words}")


def commands(options):
    """Milliseconds for each command, once, on a plan of a `run` step with many items and a model
    step that reads them all. The command line's figures include starting Python."""
    sizes = (3, 30) if options.quick else (10, 1_000)
    ways = [(front, count) for count in sizes for front in ("Magics", "CLI", "API")]
    yield "", *(f"{front}, {count:,} items" for front, count in ways)
    with MockModel(script) as server:
        columns = [list(column(server, *way)) for way in ways]
    yield from zip((label for label, _, _ in COMMANDS), *columns, strict=True)


def steps(options):
    """Milliseconds for a chain of `run` steps, each reading the one before, through the API."""
    yield "Steps", "Check and approve", "First run", "Run with nothing changed"
    for count in (10, 50) if options.quick else (10, 100, 1_000):
        chain = [
            step(
                f"Step {n}",
                f"inputs: {n}.txt",
                f"outputs: {n + 1}.txt",
                sh=f"cp {n}.txt {n + 1}.txt",
            )
            for n in range(count)
        ]
        with workplace():
            Path("0.txt").write_text("x")
            took, handle = timed(lambda chain=chain: approved(*chain))
            runs = [timed(lambda handle=handle: finished(handle.run()))[0] for _ in range(2)]
        yield f"{count:,}", took, *runs


def harness(options):
    """Milliseconds for the magics that need no plan, the first time in a kernel and the second.
    An agent's turn makes one tool call."""
    yield "", "First", "Second"
    many = 100 if options.quick else 2_000
    cells = ["%%agent --yes\nSay 1.", "%%delegate --yes\nSay 1."]
    cells += [f"%dsh {name}" for name in ("settings", "config", "plugins", "sessions", "doctor")]
    with (
        MockModel(script) as server,
        workplace(**server.env) as folder,
        timing_kernel(folder) as run,
    ):

        def twice(cell):
            anew = cell.replace("--yes", "--yes --new") if "agent" in cell else cell
            return run(anew), run(anew)

        for cell in cells:
            yield f"`{cell.splitlines()[0]}`", *twice(cell)
        write_notes(many)
        yield f"`%%agent --yes` among {many:,} files", *twice(cells[0])


def dask(options):
    """Milliseconds for each `run` item, here and on two Dask workers of this same machine. The
    difference is what Dask costs an item."""
    from clusters import scheduler, workers

    yield "Items", "Here", "On Dask"
    count = 20 if options.quick else 500
    with workplace() as root, scheduler() as client, workers(client, root / "a", root / "b"):
        write_notes(count)
        times = []
        for where in (None, client):
            handle = dsh_notebook.load_plan(plan(SHOUT), dask=where)
            handle.approve()
            times.append(timed(lambda handle=handle: finished(handle.run(again=True)))[0] / count)
        yield f"{count:,}", *times
