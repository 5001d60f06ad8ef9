"""What the user is told of a step that is verified all the same."""

import json
import subprocess
import sys

import yaml
from mock_model import call
from planning import approved, backups, files, plan, run, step, worker

from dsh_notebook import open_plan


def test_another_model_is_shown_and_reruns_nothing(folder, model, monkeypatch):
    model.script = worker(lambda _: call("write", file_path="a", content="a"))
    assert run(step("Write", "inputs: none", "outputs: a")).steps[0].warnings == ()
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", "newer")
    view = open_plan().run()
    assert (view.status, view.usage.requests) == ("done", 0)
    assert "Made by mock; the step's model is now newer" in view.steps[0].warnings[0]


def test_another_version_of_a_package_is_shown_and_reruns_nothing(folder, home, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    for name in ("sums", "py_sums-1.0.dist-info"):
        (packages / name).mkdir()
    (packages / "sums/__init__.py").touch()
    (packages / "py_sums-1.0.dist-info/RECORD").write_text("sums/__init__.py,,\n")
    settings = {"interpreters": {"pythonPath": str(tmp_path / "env/bin/python")}}
    (home / "settings.yaml").write_text(yaml.safe_dump(settings))
    code = "import os, sums\nopen('a', 'w').write(os.urandom(8).hex())"
    handle = approved(step("Write", "inputs: none", "outputs: a", python=code))
    assert handle.run().steps[0].warnings == ()
    before = files(folder)
    (packages / "py_sums-1.0.dist-info").rename(packages / "py_sums-2.0.dist-info")
    assert "Made with py_sums 1.0 (now 2.0)" in handle.run().steps[0].warnings[0]
    assert files(folder) == before


def test_an_edited_output_says_so_until_the_edit_is_reverted(folder):
    handle = approved(step("Write", "inputs: none", "outputs: a", sh="echo 1 > a"))
    handle.run()
    (folder / "a").write_text("2\n")
    [view] = handle.run().steps
    assert (view.edited, view.warnings[0].startswith("Edited by you")) == (("a",), True)
    assert "Edited by you: a" in handle.export("make.py")
    assert "Edited by you: a" in files(folder)["make.py"]
    (folder / "a").write_text("1\n")
    assert handle.view().steps[0].edited == ()


def test_warnings_reach_the_json(folder):
    (folder / "out").mkdir()
    (folder / "out/mine").write_text("mine")
    code = "rm out/mine; touch out/new stray"
    (folder / "p.md").write_text(plan(step("Write", "inputs: out", "outputs: out", sh=code)))
    command = [sys.executable, "-m", "dsh_notebook", "run", "p.md", "--yes", "--json"]
    [shown] = json.loads(subprocess.run(command, capture_output=True).stdout)["steps"]
    assert [warning.rpartition(": ")[2] for warning in shown["warnings"]] == ["out/mine.", "stray."]
    assert b"mine" in backups(folder)
