"""`--set`, `fix`, and running a notebook again, here and in a clone."""

import json
import shlex
import subprocess
import sys

import pytest
from scenes import RAIN, SAYING, TOTALS, WEATHER, copying, weather_model, worker, write_notebook
from scripting import clone, tracked

ODD = "a 'b' $month {month} {prefix} #十月?"
SCRIPT = "PLAN-weather-report.code/monthly-totals.py"


@pytest.fixture(autouse=True)
def model(folder, monkeypatch):
    with weather_model(folder, monkeypatch) as mock:
        yield mock


def dsh(*words, code=0):
    command = [sys.executable, "-m", "dsh_notebook", *words]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stdout + done.stderr
    return done.stdout + done.stderr


def notebook(folder, *sources):
    write_notebook(folder / "a.ipynb", "%load_ext dsh_notebook", *sources)


def results(folder):
    cells = json.loads((folder / "a.ipynb").read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if "dsh" in cell["metadata"]]


def test_values_follow_a_run_and_printed_commands_keep_theirs(folder):
    (folder / "plan.md").write_text(
        SAYING.replace("said", "out/said").replace("s: out/said", "s: out/*")
    )
    assert f"Saying (month = {ODD}): done" in dsh(
        "run", "plan.md", "--yes", "--set", f"month={ODD}"
    )
    shown = dsh("status", "plan.md")
    assert f"For `month = {ODD}`" in shown
    run = next(part for part in shown.split(" · ") if "dsh-notebook undo" in part).replace(
        " undo ", " run "
    )
    dsh("run", "plan.md")
    assert (folder / "out/said").read_text() == "jan"
    dsh(*shlex.split(run)[1:])
    assert (folder / "out/said").read_text() == ODD
    assert "Did you mean `month`" in dsh("run", "--set", "mnth=1", code=2)
    assert "NAME=VALUE" in dsh("run", "--set", "month", code=2)


def test_a_notebooks_plans_each_take_the_values_that_they_declare(folder):
    notebook(folder, f"%%plan --set month=feb\n{SAYING}", "%%plan\n" + copying("Copy", "said", "c"))
    before = tracked(folder)
    assert "parameter `year`" in dsh("run", "a.ipynb", "--yes", "--set", "year=1", code=2)
    assert tracked(folder) == before
    dsh("run", "a.ipynb", "--yes", "--set", f"month={ODD}")
    assert (folder / "c").read_text() == ODD
    dsh("run", "a.ipynb")
    said, _ = results(folder)
    assert ((folder / "c").read_text(), "**For** month = feb" in said) == ("feb", True)


def test_a_value_reaches_a_plan_file_that_a_notebook_runs(folder):
    (folder / "plan.md").write_text(SAYING)
    notebook(folder, "%plan approve plan.md", "%plan run plan.md")
    assert "`year`" in dsh("run", "a.ipynb", "--set", "month=may", "--set", "year=1", code=2)
    assert (folder / "said").read_text() == "may"


def test_fix_rewrites_the_file_and_yes_approves_only_the_users_words(folder, model):
    (folder / "plan.md").write_text(WEATHER)
    dsh("run", "plan.md", "--yes")
    assert "no step 2027" in dsh("fix", "2027", "is", "missing", code=2)
    assert "Say what" in dsh("fix", "1", code=2)

    model.script = worker(TOTALS.replace("+= float", "+= 2 * float"))
    shown = dsh("fix", "1", "--yes", "Double", "it?")
    assert "Correction: Double it?" in (folder / "plan.md").read_text()
    assert "11,343.0" in (folder / "monthly.csv").read_text()
    assert '│ +    totals[row["month"]] += 2 * float' in shown

    model.script = ['```python\nopen("count.txt", "w").write("four")\n```']
    shown = dsh("fix", "--plan", "plan.md", "--yes", "In words.", code=1)
    assert all(part in shown for part in ("Corrected step 2", '│ +open("count', "does not approve"))
    assert (folder / "count.txt").read_text() == "4"
    dsh(*shlex.split(shown.rpartition("then: dsh-notebook ")[2]))
    assert (folder / "count.txt").read_text() == "four"


def test_a_run_that_changes_nothing_leaves_the_notebook_as_it_was(folder, tmp_path, monkeypatch):
    later = "print(open('note').read())"
    (folder / "note").write_text("first")
    notebook(folder, f"%%plan\n{WEATHER}", "%plan run", later)
    dsh("run", "a.ipynb", "--yes")
    before, shown = tracked(folder), results(folder)
    assert str(folder) not in (folder / "a.ipynb").read_text()
    dsh("run", "a.ipynb")
    assert tracked(folder) == before

    copy = clone(folder, tmp_path / "clone", monkeypatch)
    assert "match lock.json" in dsh("run", "a.ipynb", "--yes")
    assert tracked(copy) == before
    (copy / "note").write_text("second")
    dsh("run", "a.ipynb")
    assert (copy / "a.ipynb").read_bytes() == before["a.ipynb"].replace(b'"first', b'"second')

    (copy / "rain.csv").write_text(RAIN + "12,3\n")
    assert f"with no model: {SCRIPT}" in dsh("run", "a.ipynb")
    totals, count = results(copy)
    assert all(part in totals for part in ("| 12 | 3.0 |", f"with no model: {SCRIPT}"))
    assert (count != shown[1], "[kept script]" in (copy / "a.ipynb").read_text()) == (True, True)
