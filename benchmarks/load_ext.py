"""Time `%load_ext dsh_notebook` against `%load_ext jupyter_ai_magics`.

    python -m venv peer && peer/bin/pip install jupyter_ai_magics==2.31.7
    python benchmarks/load_ext.py --peer peer/bin/python

Each figure is the median time of the magic's call in a fresh IPython process. The two take
turns, after one uncounted turn that compiles their bytecode. It exits 1 under the target.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

TARGET = 20
TIMER = """
import sys, time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
began = time.perf_counter()
shell.run_line_magic("load_ext", sys.argv[1])
print(time.perf_counter() - began)
"""


def milliseconds(python, extension):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"IPYTHONDIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        printed = subprocess.check_output([python, "-c", TIMER, extension], cwd=folder, env=env)
    return float(printed.split()[-1]) * 1000


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", type=os.path.abspath, required=True, metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    both = [(options.peer, "jupyter_ai_magics"), (sys.executable, "dsh_notebook")]
    times = [[milliseconds(*each) for each in both] for _ in range(options.rounds + 1)][1:]
    theirs, ours = map(statistics.median, zip(*times, strict=True))
    print(
        "| jupyter_ai_magics, ms | dsh_notebook, ms | Faster by | Target |\n|---:|---:|---:|---:|"
    )
    print(f"| {theirs:,.0f} | {ours:.1f} | {theirs / ours:.0f}x | {TARGET}x |")
    return int(theirs < ours * TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
