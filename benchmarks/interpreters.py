"""Time %%run_python and %%run_node against IPython's own magics, in a real kernel.

Each figure is the median time of the magic's call, measured inside the kernel. With gaps, the
two magics take turns and the kernel rests before each call, as when a person runs cells. In turn,
there is no rest. Back to back, each runs several times in a row, so nothing that was started
ahead has time to load; slow and quick calls may then alternate, which only the means show.
"""

import json
import os
import shutil
import statistics
import sys

import nbformat
from measuring import workplace
from nbclient import NotebookClient

BURST = 5
TIMER = """
%load_ext dsh_notebook
import json, time

def take_turns(magics, code, rounds, burst, gap):
    times = [[] for _ in magics]
    for turn in range(-1, rounds):  # the first turn starts the launcher, and is not counted
        for magic, seconds in zip(magics, times):
            for _ in range(burst):
                time.sleep(gap)
                began = time.perf_counter()
                get_ipython().run_cell_magic(*magic, code)
                if turn >= 0:
                    seconds.append(time.perf_counter() - began)
    print(json.dumps(times))
"""
PYTHON = [("python", ""), ("run_python", "")]
NODE = [("script", "node"), ("run_node", "")]
CASES = [(PYTHON, "print(1)", 2), (PYTHON, "import pandas", 8), (NODE, "console.log(1)", 5)]
MORE = [(PYTHON, f"import {name}", 8) for name in ("numpy", "scipy.stats", "matplotlib.pyplot")]


def interpreters(options):
    """`%%run_python` and `%%run_node` against IPython's `%%python` and `%%script node`."""
    rounds = 2 if options.quick else 15
    paces = {
        "with gaps": (rounds, 1, 0.2),
        "in turn": (rounds, 1, 0),
        "back to back": (max(1, rounds // BURST), BURST, 0),
    }
    rows = [
        (magics, code, target, pace)
        for magics, code, target in CASES + MORE * options.more
        if magics is PYTHON or shutil.which("node")
        for pace in paces
    ]
    calls = [f"take_turns({magics}, {code!r}, *{paces[pace]})" for magics, code, _, pace in rows]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, [TIMER, *calls])])
    # %%python runs the first `python` on PATH, which must be the kernel's.
    with workplace(PATH=os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]):
        NotebookClient(notebook).execute()
    yield "Code", "Pace", "IPython, ms", "Ours, ms", "Faster by", "Target", "By the means"
    for (_, code, target, pace), cell in zip(rows, notebook.cells[1:], strict=True):
        printed = "".join(output.text for output in cell.outputs if output.name == "stdout")
        times = json.loads(printed.splitlines()[-1])
        theirs, ours = (statistics.median(seconds) * 1000 for seconds in times)
        means = statistics.mean(times[0]) / statistics.mean(times[1])
        yield (
            f"`{code}`",
            pace,
            theirs,
            ours,
            f"{theirs / ours:.1f}x",
            f"{target}x",
            f"{means:.1f}x",
        )
