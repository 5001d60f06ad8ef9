"""What was stored in each format version still opens. The samples are never made anew."""

import shutil
from pathlib import Path

import pytest
from planning import files, statuses

from dsh_notebook import list_plans, open_plan
from dsh_notebook.harness.config import load_config

pytestmark = pytest.mark.parametrize(
    "sample", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name
)


def test_a_plan_stays_verified_and_can_be_read_and_undone(sample, folder):
    shutil.copytree(sample / "folder", folder, dirs_exist_ok=True)
    shutil.copytree(sample / "state", folder / ".plan-sample")
    plan = open_plan()
    view = plan.view()
    assert (view.status, statuses(view), view.steps[2].attempts) == ("done", ["ok"] * 3, 2)
    assert "wc -l < notes.txt" in plan.log(3)
    plan.approve()
    assert plan.run().usage.requests == 0
    assert [entry.status for entry in list_plans()] == ["done"]
    plan.undo(1)
    assert files(folder) == {"notes.txt": "mine\n"}


def test_settings_load(sample, home):
    shutil.copy(sample / "settings.yaml", home)
    config = load_config()
    assert (config.runner.concurrency, config.runner.models["small"].window) == (3, 8192)
    assert config.interpreters.timeout_ms == 5000
