import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from kernel import until
from planning import backups
from scenes import ENDLESS, RAIN, TOTALS, WEATHER, drafting, revising, weather_model, worker

import dsh_notebook

PROGRAM = [sys.executable, "-m", "dsh_notebook"]


@pytest.fixture(autouse=True)
def model(folder, monkeypatch):
    (folder / "plan.md").write_text(WEATHER)
    with weather_model(folder, monkeypatch) as mock:
        yield mock


def dsh(*words, **keywords):
    done = subprocess.run(
        [*PROGRAM, *map(str, words)], input="", capture_output=True, text=True, **keywords
    )
    assert "Traceback" not in done.stderr
    return done


def write_notebook(path, *sources):
    """In format 4.4, whose cells have no ids, and for a kernel that is not installed."""
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [blank | {"source": source} for source in ("%load_ext dsh_notebook", *sources)]
    metadata = {"kernelspec": {"name": "elsewhere", "display_name": "Elsewhere"}}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells}
    path.write_text(json.dumps(notebook))
    return path


def cells_of(path):
    cells = json.loads(path.read_text())["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells]


def test_a_plan_runs_and_prints_one_object(folder):
    done = dsh("run", "plan.md", "--yes", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["plan"], summary["status"]) == (0, "weather-report", "done")
    assert [step["status"] for step in summary["steps"]] == ["ok", "ok"]
    assert summary["usage"]["requests"] > 0
    assert "✓ 2. Count" in done.stderr
    assert (folder / "count.txt").read_text() == "4"

    assert json.loads(dsh("run", "plan.md", "--json").stdout)["usage"]["requests"] == 0
    assert json.loads(dsh("run", "plan.md", "--again", "1", "--json").stdout)["usage"]["requests"]
    assert json.loads(dsh("run", "--again", "plan.md", "--json").stdout)["usage"]["requests"]


def test_an_unapproved_plan_is_shown_and_not_run(model):
    done = dsh("run", "plan.md")
    assert done.returncode == 1
    assert "--yes" in done.stderr
    assert "rows: monthly.csv >= 4" in done.stdout
    assert '│ open("count.txt"' in done.stdout
    assert json.loads(dsh("run", "plan.md", "--json").stdout)["status"] == "ready"
    assert not model.requests


@pytest.mark.parametrize(
    ("name", "answer", "code"),
    [("plan.md", b"y\n", 0), ("plan.md", b"\n", 1), ("a.ipynb", b"y\n", 0)],
)
def test_a_terminal_is_asked(folder, name, answer, code):
    write_notebook(folder / "a.ipynb", f"%%plan\n{WEATHER}")
    ours, theirs = pty.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*PROGRAM, "run", name], env=os.environ | {"TERM": "xterm"}, **ends)
    os.close(theirs)
    os.write(ours, answer)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            screen += piece
    assert process.wait() == code
    assert b"Approve and run this plan?" in screen
    assert (b"\x1b[?25l" in screen) == (folder / "count.txt").exists() == (code == 0)


def test_a_failed_step_exits_1_and_its_escapes_stay_text(folder):
    failing = WEATHER.replace('open("count.txt"', 'exit("\\x1b]0;title\\x07"); open("count.txt"')
    (folder / "plan.md").write_text(failing)
    done = dsh("run", "plan.md", "--yes")
    assert done.returncode == 1
    assert "✕ 2. Count" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr + dsh("status").stdout + dsh("log", 2).stdout


def test_bad_input_exits_2_and_changes_nothing(folder):
    (folder / "typo.md").write_text(WEATHER.replace("- rows", "- rwos"))
    (folder / "wide.md").write_text(WEATHER, encoding="utf-16")
    (folder / "broken.ipynb").write_text("[1]")
    write_notebook(folder / "typo.ipynb", "%%plan\n" + WEATHER.replace("- rows", "- rwos"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for words, cause in {
        ("typo.md",): "rows",
        ("typo.ipynb",): "cell 2",
        ("wide.md",): "UTF-8",
        ("gone.md",): "gone.md",
        ("broken.ipynb",): "not a notebook",
        ("plan.md", "--patch", "gone.yml"): "gone.yml",
        ("plan.md", "--yse"): "--yse",
        ("plan.md", "--again", "7"): "no step 7",
    }.items():
        done = dsh("run", *words, "--yes", "--json")
        assert done.returncode == 2, words
        assert cause in done.stderr
        assert cause in json.loads(done.stdout)["reason"]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_other_commands(folder):
    assert dsh("approve", "plan.md").returncode == 0
    assert not (folder / "monthly.csv").exists()
    assert dsh("run").returncode == 0
    assert "✓ 2. Count" in dsh("status", "Weather", "report").stdout
    assert dsh("list", cwd=folder.parent).stdout.split()[:2] == ["weather-report", "done"]
    assert "+11,171.5" in dsh("diff", 1).stdout
    assert "collections.Counter" in dsh("log", 1).stdout
    assert dsh("retry").returncode == 1
    assert "collections.Counter" in dsh("freeze").stdout
    assert "collections.Counter" in (folder / "plan.md").read_text()
    assert dsh("run", "plan.md").returncode == 1
    assert dsh("run", "plan.md", "--yes").returncode == 0
    assert "count.txt" in dsh("undo", 2).stdout
    assert not (folder / "count.txt").exists()
    assert dsh("forget").returncode == 0
    assert "weather-report" not in dsh("list").stdout


@pytest.mark.parametrize("how", ["interrupt", "interrupt a notebook", "command"])
def test_a_run_can_be_stopped(folder, how):
    (folder / "plan.md").write_text(ENDLESS)
    write_notebook(folder / "plan.ipynb", f"%%plan\n{ENDLESS}")
    name = "plan.ipynb" if "notebook" in how else "plan.md"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "run", name, "--yes", "--json"], **pipes) as process:
        try:
            until(lambda: "Tick" in process.stderr.readline())
            if how == "command":
                assert dsh("stop").returncode == 0
            else:
                process.send_signal(signal.SIGINT)
            printed, complaints = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, json.loads(printed)["status"]) == (1, "stopped")
    assert "Traceback" not in complaints


def test_a_notebook_gets_its_result_cells_and_keeps_the_users_edits(folder, model):
    path = write_notebook(
        folder / "a.ipynb", f"%%plan\n{WEATHER}", "print(open('count.txt').read())"
    )
    refused = dsh("run", path, cwd=folder.parent)
    assert (refused.returncode, model.requests) == (1, [])
    assert "--yes" in refused.stderr

    done = dsh("run", path, "--yes", "--json", cwd=folder.parent)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "done")
    _, plan, totals, count, last = cells_of(path)
    assert plan["source"] == f"%%plan\n{WEATHER}"
    assert [list(output["data"]) for output in plan["outputs"]] == [["text/html", "text/plain"]]
    assert "| 11 | 171.5 |" in totals["source"]
    assert last["outputs"][0]["text"] == ["4\n"]

    path.write_text(path.read_text().replace("Summed the rain", "I summed the rain"))
    (folder / "rain.csv").write_text(RAIN + "12,3\n")
    assert dsh("run", path).returncode == 0
    _, _, fresh, edited, recount, _ = cells_of(path)
    assert "| 12 | 3.0 |" in fresh["source"]
    assert edited["source"] == totals["source"].replace("Summed", "I summed")
    assert recount["id"] == count["id"]
    assert recount["source"] != count["source"]


def test_a_failed_rerun_leaves_no_cell_claiming_to_be_verified(folder, model):
    path = write_notebook(folder / "a.ipynb", f"%%plan --yes --background\n{WEATHER}")
    assert dsh("run", path).returncode == 0
    assert ["Verified" in cell["source"] for cell in cells_of(path)[2:]] == [True, True]
    model.script = worker(TOTALS.replace('"rain"), *', '"snow"), *'))
    (folder / "rain.csv").write_text(RAIN + "12,none\n")  # which the kept script cannot add
    assert dsh("run", path).returncode == 1
    assert ["Out of date" in cell["source"] for cell in cells_of(path)[2:]] == [True, True]


def test_a_notebook_takes_patches_and_an_error_in_a_later_cell_is_not_success(folder):
    patch = folder.parent / "patch.yml"
    patch.write_text("- id: interpreters\n  config: {timeoutMs: 1234}\n")
    path = write_notebook(
        folder / "a.ipynb",
        f"%%plan\n{WEATHER}",
        "from dsh_notebook.harness.config import load_config\n"
        "raise ValueError(load_config().interpreters.timeout_ms)",
    )
    done = dsh("run", path, "--yes", "--patch", "patch.yml", cwd=folder.parent)
    assert done.returncode == 1
    assert "cell 3: ValueError: 1234" in done.stderr
    assert len(cells_of(path)) == 5


def test_a_notebook_that_is_saved_during_the_run_is_not_overwritten(folder):
    path = write_notebook(folder / "a.ipynb", "open('a.ipynb', 'w').write('newer')")
    assert "saved as" in dsh("run", path).stdout
    assert path.read_text() == "newer"


def test_doctor_says_how_to_mend(model, monkeypatch, home):
    model.stop()
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", "none")
    (home / "settings.yaml").write_text("interpreters: {nodePath: /no/node}")
    said = dsh("doctor").stdout
    for words in ("Start its server", "✕ Sandbox", "✓ Python", "set nodePath", "✓ Widgets"):
        assert words in said


def test_the_demo_runs_what_is_shipped_and_keeps_edits(folder, tmp_path, monkeypatch):
    package = tmp_path / "site" / "dsh_notebook"
    shutil.copytree(Path(dsh_notebook.__file__).parent, package)
    (package / "notebooks").mkdir(exist_ok=True)
    (package / "notebooks" / "rain.csv").write_text(RAIN)
    write_notebook(package / "notebooks" / "quickstart.ipynb", f"%%plan\n{WEATHER}")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))

    done = dsh("demo", "--terminal")
    assert done.returncode == 0
    assert "171.5" in done.stdout

    notebook = folder / "demo" / "quickstart.ipynb"
    notebook.write_text(notebook.read_text().replace("Sum the rain per", "Add the rain per"))
    again = dsh("demo", "--terminal")
    assert (again.returncode, "--yes" in again.stderr) == (1, True)
    assert "Add the rain per" in notebook.read_text()


def test_draft_saves_a_new_file_and_revise_changes_the_plans_own(model, folder):
    dsh("status", "plan.md")
    model.script = drafting()
    assert "PLAN-weather-report-2.md" in dsh("draft", "-1 is 'missing' #sum?").stdout
    assert "Goal: -1 is 'missing' #sum?" in json.dumps(model.requests[0])
    assert (folder / "PLAN-weather-report.md").read_text() == WEATHER
    assert dsh("run", "PLAN-weather-report-2.md").returncode == 1

    model.script = revising()
    assert "+- rows: monthly.csv >= 3" in dsh("revise", "3 will do", "--plan", "plan.md").stdout
    assert ">= 3" in (folder / "plan.md").read_text()
    assert WEATHER.encode() in backups(folder)


def test_yes_does_not_approve_what_a_notebook_drafts(model, folder):
    model.script = drafting()
    path = write_notebook(folder / "work.ipynb", "%plan draft Sum the rain.")
    dsh("run", path, "--yes")
    _, command, draft = cells_of(path)
    assert command["source"] == "# %plan draft Sum the rain."
    assert draft["source"].startswith("%%plan\n# Weather report")
    assert not (folder / "monthly.csv").exists()


def test_json_tells_of_a_plan_that_runs_elsewhere(folder):
    (folder / "plan.md").write_text(ENDLESS)
    plan = dsh_notebook.load_plan(ENDLESS, source=folder / "plan.md")
    plan.approve()
    plan.run(background=True)
    try:
        done = dsh("run", "plan.md", "--yes", "--json")
    finally:
        plan.stop()
        plan.wait()
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["plan"], summary["status"]) == (1, plan.slug, "running")


def test_json_names_the_cell_that_failed_after_the_plan(folder):
    path = write_notebook(folder / "a.ipynb", f"%%plan\n{WEATHER}", "1 / 0")
    done = dsh("run", path, "--yes", "--json")
    assert done.returncode == 1
    assert "cell 3: ZeroDivisionError" in json.loads(done.stdout)["reason"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_is_no_error(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open(writer, "wb") as pipe:
        done = subprocess.run([*PROGRAM, "plugins"], stdout=pipe, stderr=subprocess.PIPE, env=env)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.yml", "interpreters: {nodePath: /my/node}"),
        ("cordis.patch.yaml", "- {id: interpreters, config: {nodePath: /my/node}}"),
    ],
)
def test_either_ending_of_a_yaml_file_is_read(home, name, text):
    (home / name).write_text(text)
    assert "/my/node" in dsh("settings").stdout


def test_two_settings_files_are_refused(home):
    (home / "settings.yml").touch()
    assert f"are in {home / 'settings.yml'}" in dsh("settings").stdout
    (home / "settings.yaml").touch()
    done = dsh("settings")
    assert (done.returncode, "Keep one" in done.stderr) == (2, True)


def test_sizing_a_download_shows_no_progress_bars(model):
    pytest.importorskip("huggingface_hub")
    listed = {"id": "some/model", "sha": "a" * 40, "siblings": [{"rfilename": "README.md"}]}
    model.pages["/api/models/some/model/revision/main"] = listed
    model.pages[f"/api/models/some/model/tree/{'a' * 40}"] = []
    hub = {"HF_ENDPOINT": model.root, "HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_POSITION": "-1"}
    done = dsh("download", "some/model", env=os.environ | hub)
    assert done.stderr.startswith("some/model lacks safetensors weights")


def test_each_notebook_has_its_own_conversation(folder, model):
    model.script = ["Noted.", "A title."]
    for name, message in (("pay", "The salary is PRIVATE."), ("blog", "Write a title.")):
        dsh("run", write_notebook(folder / f"{name}.ipynb", f"%%agent\n{message}"))
    assert "PRIVATE" in str(model.requests[0])
    assert "PRIVATE" not in str(model.requests[1])


def test_a_notebooks_usage_counts_every_plan_and_an_unreached_cell_has_no_count(folder, model):
    failing = "%%plan\n# Next\n## Fail\n- run: sh\n```sh\nfalse\n```"
    path = write_notebook(folder / "a.ipynb", f"%%plan\n{WEATHER}", failing, "1")
    path.write_text(path.read_text().replace('"execution_count": null', '"execution_count": 9'))
    assert "no step 0" in dsh("run", path, "--yes", "--again", "0").stderr
    told = json.loads(dsh("run", path, "--yes", "--json").stdout)
    assert (told["plan"], told["usage"]["requests"]) == ("next", len(model.requests))
    assert model.requests
    assert cells_of(path)[-1]["execution_count"] is None


def test_the_doctor_runs_nothing_from_the_folder(folder):
    (folder / "platform.py").write_text("open(__file__ + '.ran', 'w')")
    done = subprocess.run([sys.executable, "-P", *PROGRAM[1:], "doctor"], capture_output=True)
    assert "✓ Python" in done.stdout.decode()
    assert not (folder / "platform.py.ran").exists()
