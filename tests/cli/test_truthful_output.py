"""Warnings, edits and stale results reach the terminal, and a notebook that it runs."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
from msgspec.structs import replace
from scenes import TOTALS, WEATHER, copying, weather_model, worker, write_notebook

from dsh_notebook import load_plan
from dsh_notebook.notebook.snapshot import as_html
from dsh_notebook.ui.layout import layout, view_digest
from dsh_notebook.ui.tree import as_text

PROGRAM = [sys.executable, "-m", "dsh_notebook"]
FEEDS = f"%%plan\n{copying('First', 'rain.csv', 'a.csv')}"
READS = f"%%plan\n{copying('Second', 'a.csv', 'b.csv')}"


@pytest.fixture(autouse=True)
def model(folder, monkeypatch):
    with weather_model(folder, monkeypatch) as mock:
        yield mock


def dsh(*words):
    done = subprocess.run([*PROGRAM, *words], input="", capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*PROGRAM, *words], stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        screen = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                screen += piece
    return screen.decode()


class Notebook:
    def __init__(self, folder, *sources):
        self.path = folder / "a.ipynb"
        write_notebook(self.path, "%load_ext dsh_notebook", *sources)

    def run(self):
        return dsh("run", "a.ipynb", "--yes")

    def replace(self, old, new):
        self.path.write_text(self.path.read_text().replace(old, new))

    @property
    def cells(self):
        return json.loads(self.path.read_text())["cells"]

    @property
    def results(self):
        return ["".join(cell["source"]) for cell in self.cells if "dsh" in cell["metadata"]]

    @property
    def cards(self):
        outputs = (output for cell in self.cells for output in cell.get("outputs", ()))
        return ["".join(each["data"]["text/plain"]) for each in outputs if "data" in each]

    @property
    def stale(self):
        return ["Out of date" in source for source in self.results]


def test_a_warning_is_told_once_everywhere(folder):
    plan = copying("Copy", "rain.csv", "a.csv", "touch extra.tmp\n")
    (folder / "plan.md").write_text(plan)
    notebook = Notebook(folder, f"%%plan\n{plan}")
    told = [dsh("run", "plan.md", "--yes").stdout, on_a_terminal("run"), dsh("status").stdout]
    told += [notebook.run().stdout, *notebook.cards, *notebook.results]
    assert [len(re.findall(r"⚠.*extra\.tmp", text)) for text in told] == [1] * 6
    assert notebook.results[0].count("Dropped") == 1


def test_an_edited_output_does_not_pass_for_the_model_s(folder, model):
    notebook = Notebook(folder, f"%%plan\n{WEATHER}")
    model.script = worker(TOTALS)
    notebook.run()
    (folder / "monthly.csv").write_text("month,rain\n1,0\n2,0\n3,0\n4,0\n")
    assert "✎ 1. Monthly totals" in notebook.run().stdout
    edited, later = notebook.results
    assert "Edited by you" in edited.split("\n\n")[1]
    assert edited.count("Edited by you") == 1
    assert not [words for words in ("Verified", "mock", "The code that ran") if words in edited]
    assert "[Edited by you]" in notebook.cards[0]
    assert "✓ Verified" in later


def test_approval_is_about_every_file_that_a_model_sees_unasked(folder):
    view = load_plan(WEATHER).view()
    names = tuple(f"<b>{n}.txt" for n in range(5_000))
    more = replace(view, steps=(replace(view.steps[0], undeclared=names), *view.steps[1:]))
    assert set(names) <= set(as_text(layout(more)).split())
    assert "<details" not in (html := as_html(layout(more)))
    assert html.count("&lt;b&gt;") == 5_000
    assert (
        len(
            {
                view_digest(view),
                view_digest(more),
                view_digest(replace(view, notices=("It removes a.",))),
            }
        )
        == 3
    )


@pytest.mark.parametrize("fault", ["a typo", "a missing input", "a wrong option"])
def test_a_cell_that_does_not_load_leaves_no_result_standing(folder, fault):
    notebook = Notebook(folder, FEEDS, READS)
    notebook.run()
    before = notebook.path.read_text()
    if fault == "a missing input":
        (folder / "rain.csv").rename(folder / "away.csv")
    elif fault == "a typo":
        notebook.replace("- inputs: rain", "- inptus: rain")
    else:
        notebook.path.write_text(before.replace("%%plan", "%%plan --yse", 1))
    for _ in range(2):
        assert notebook.run().returncode == 2
        assert notebook.stale == [True, False]
        assert notebook.results[0].count("Its earlier result") == 1
    with suppress(FileNotFoundError):
        (folder / "away.csv").rename(folder / "rain.csv")
    notebook.replace("inptus", "inputs")
    notebook.replace(" --yse", "")
    assert (notebook.run().returncode, notebook.stale) == (0, [False, False])


def test_a_plan_that_is_not_reached_is_out_of_date_once_its_input_changes(folder):
    notebook = Notebook(folder, FEEDS, "assert True", READS)
    notebook.run()
    notebook.replace("assert True", "assert False")
    notebook.run()
    assert notebook.stale == [False, False]
    (folder / "rain.csv").write_text("month,rain\n")
    notebook.run()
    assert notebook.stale == [False, True]
    assert ["Out of date" in card for card in notebook.cards] == [False, True]


def test_a_later_cell_that_changes_an_input_is_noticed(folder):
    notebook = Notebook(folder, FEEDS, "open('rain.csv', 'a').write('12,1');")
    done = notebook.run()
    assert (done.returncode, notebook.stale) == (0, [True])
    assert "out of date" in done.stdout
    assert "[Out of date]" in notebook.cards[0]


def test_two_cells_with_one_title_keep_their_own_results(folder):
    notebook = Notebook(folder, FEEDS, "pass")
    notebook.run()
    notebook.replace('"pass"', json.dumps(FEEDS.replace("a.csv", "c.csv")))
    refused = dsh("run", "a.ipynb")
    assert "Another cell has a different plan with this title" in refused.stdout
    assert (folder / "a.csv").exists()
    for _ in range(2):
        assert "⚠ Another cell" in notebook.run().stdout
        assert notebook.stale == [True, False]
        assert ["c.csv" in source for source in notebook.results] == [False, True]
        assert ["[Done]" in card for card in notebook.cards] == [False, True]


def test_a_hint_works_as_printed_after_another_plan_has_run(folder):
    (folder / "a.md").write_text(copying("7", "rain.csv", "a.csv"))
    (folder / "b.md").write_text(copying("Other", "rain.csv", "b.csv"))
    dsh("run", "a.md", "--yes")
    hint = re.search(r"dsh-notebook (undo [^·\n]+)", dsh("status").stdout)[1]
    dsh("run", "b.md", "--yes")
    assert dsh(*shlex.split(hint)).returncode == 0
    assert [path.name for path in folder.glob("?.csv")] == ["b.csv"]
