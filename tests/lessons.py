"""Runs the lessons in `notebooks/`. As a script, it records their replies anew:

    python tests/lessons.py [LESSON ...]

A change to a prompt calls for that. The model is the one that dsh-notebook is set up with.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nbformat
from mock_model import MockModel, call
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
PARTS = [
    {
        "title": "Rows of 2017",
        "instructions": "Keep the rows whose year starts with 2017.",
        "outputs": ["2017.csv"],
    },
    {
        "title": "Share in 2017",
        "instructions": "In 2017.csv, work out the percentage of net_generation from Renewables.",
    },
]
KEEP = """import pandas as pd
table = pd.read_csv("iowa-electricity.csv")
table[table.year.str.startswith("2017")].to_csv("2017.csv", index=False)"""
SHARE = """import json
import pandas as pd
made = pd.read_csv("2017.csv", index_col="source").net_generation
with open("share.json", "w") as file:
    json.dump({"percent": round(100 * made["Renewables"] / made.sum(), 1)}, file)"""
STAGED_FAILURE = [
    *["I have saved share.json."] * 4,
    json.dumps({"parts": PARTS}),
    call("run_python", code=KEEP),
    "Summary: Kept the three rows of 2017.",
    call("run_python", code=SHARE),
    "Summary: Divided the renewable generation by the total.",
]


def read(folder):
    return nbformat.read(folder / "lesson.ipynb", 4)


def execute(notebook, folder):
    return NotebookClient(
        notebook, timeout=None, resources={"metadata": {"path": folder}}
    ).execute()


def with_the_draft_approved(notebook):
    """Adds what a reader of the first lesson does by hand."""
    draft = next(cell for cell in notebook.cells if cell.source.startswith("%plan draft"))
    goal = draft.source.removeprefix("%plan draft ")
    draft.source = (
        "from dsh_notebook import draft_plan\n"
        f"get_ipython().run_cell_magic('plan', '--yes', draft_plan({goal!r}))"
    )
    return notebook


@contextmanager
def scripted():
    with MockModel(STAGED_FAILURE) as model:
        before = dict(os.environ)
        os.environ.update(model.env, DSH_NOTEBOOK_MODEL="scripted")
        yield
        os.environ.clear()
        os.environ.update(before)


def record(name):
    target = NOTEBOOKS / name / "replay.json"
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(NOTEBOOKS / name, Path(scratch, name))
        (folder / "replay.json").unlink(missing_ok=True)
        notebook, commands = read(folder), ["%dsh record replay.json"]
        if name == "1-drafting":
            notebook = with_the_draft_approved(notebook)
            commands.append("%dsh record replay.json draft")
        for cell in notebook.cells:
            cell.source = cell.source.replace("%dsh replay replay.json", "")
        notebook.cells.append(nbformat.v4.new_code_cell("\n".join(commands)))
        if name == "2-checks":
            with scripted():
                execute(notebook, folder)
        else:
            execute(notebook, folder)
        shutil.copy(folder / "replay.json", target)


if __name__ == "__main__":
    for lesson in sys.argv[1:] or sorted(p.parent.name for p in NOTEBOOKS.glob("*/replay.json")):
        record(lesson)
