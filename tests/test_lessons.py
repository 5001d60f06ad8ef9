"""Every shipped notebook runs under nbclient, with no model."""

import json
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from lessons import NOTEBOOKS, execute, read, with_the_draft_approved
from mock_model import MockModel, call
from planning import worker

IOWA = pd.read_csv(NOTEBOOKS / "1-drafting/iowa-electricity.csv")


@pytest.fixture
def lesson(tmp_path):
    def run(name, change=lambda notebook: notebook):
        folder = shutil.copytree(NOTEBOOKS / name, tmp_path / name)
        return folder, str(execute(change(read(folder)), folder).cells)

    return run


def totals(path):
    return dict(pd.read_csv(path).to_numpy().tolist())


def test_drafting_writes_a_plan_and_runs_nothing(lesson):
    folder, shown = lesson("1-drafting")
    assert "outputs: sources.csv" in shown
    assert not (folder / "sources.csv").exists()


def test_the_draft_runs_once_approved(lesson):
    folder, _ = lesson("1-drafting", with_the_draft_approved)
    assert totals(folder / "sources.csv") == dict(IOWA.groupby("source").net_generation.sum())
    assert (folder / "sources.png").read_bytes().startswith(b"\x89PNG")


def test_checks(lesson):
    folder, shown = lesson("2-checks")
    assert "share.json was not written" in shown
    made = IOWA[IOWA.year == "2017-01-01"].set_index("source").net_generation
    share = json.loads((folder / "share.json").read_text())["percent"]
    assert share == round(100 * made.Renewables / made.sum(), 1)


def test_documents(lesson):
    folder, shown = lesson("3-documents")
    assert list(totals(folder / "overview.csv")) == ["eighth", "first", "third"]
    assert "(recorded)" in shown


def test_a_lesson_runs_under_papermill_and_its_html_shows_the_results(folder):
    shutil.copytree(NOTEBOOKS / "3-documents", folder, dirs_exist_ok=True)
    subprocess.check_call([sys.executable, "-m", "papermill", "lesson.ipynb", "out.ipynb"])
    export = [sys.executable, "-m", "nbconvert", "--to=html", "--no-input", "--stdout", "out.ipynb"]
    html = subprocess.check_output(export, encoding="utf-8")
    assert "2 of 2 steps verified" in html
    assert "<td>eighth</td>" in html


def test_access(lesson):
    folder, shown = lesson("4-access")
    denied = ["write a file", "list the folder above", "open a network socket"]
    assert all(f"denied: {what}" in shown for what in denied)
    assert (folder / "count.txt").read_text() == "51"
    assert not (folder / "stray.txt").exists()


def test_delegation(lesson):
    folder, _ = lesson("5-delegation")
    assert list(pd.read_csv(folder / "renewables.csv").source) == ["Renewables"] * 17


def test_plugins(lesson):
    folder, shown = lesson("6-plugins")
    assert totals(folder / "yearly.csv") == dict(IOWA.groupby("year").net_generation.sum())
    assert f"it adds up to {IOWA.net_generation.sum()}" in shown


def test_the_quick_start(folder, monkeypatch):
    monthly = """d = pd.read_csv('seattle-weather.csv')
d.groupby(d.date.str[5:7].astype(int).rename('month')).precipitation.sum().to_csv('monthly.csv')"""
    top = "pd.read_csv('monthly.csv').nlargest(3, 'precipitation').to_csv('wettest.csv')"
    shutil.copy(NOTEBOOKS / "seattle-weather.csv", folder)
    notebook = nbformat.read(NOTEBOOKS / "quickstart.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("%%plan\n", "%%plan --yes\n")
    act = worker(lambda text: call("run_python", code=top if "Wettest" in text else monthly))
    with MockModel(act) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        shown = str(execute(notebook, folder).cells)
    assert "The totals agree: True" in shown
    assert "Wettest months: [11, 12, 3]" in shown
