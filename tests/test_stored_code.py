"""The kept scripts, lock.json and journal of format 2 still open. The sample is never made anew."""

import shutil
from pathlib import Path

import pytest
from planning import files, statuses

from dsh_notebook import load_plan

SAMPLE = Path(__file__).parent / "stored" / "2"


@pytest.mark.parametrize("with_state", [True, False])
def test_a_kept_script_serves_new_data_with_no_model(folder, with_state):
    shutil.copytree(SAMPLE / "folder", folder, dirs_exist_ok=True)
    if with_state:
        shutil.copytree(SAMPLE / "state", folder / ".plan-sample")
    text, lock = (folder / "PLAN-sample.md").read_text(), folder / "PLAN-sample.code/lock.json"
    before = lock.read_bytes()
    plan = load_plan(text)
    plan.approve()
    assert (statuses(plan.run()), lock.read_bytes()) == (["ok"] * 3, before)
    (folder / "notes.txt").write_text("one\ntwo\n")
    if plan.run().status == "paused":  # it asks before it replaces the new notes
        plan.resume()
    assert files(folder)["count.txt"] == "3\n"
    plan = load_plan(text, params={"word": "y"})
    assert (plan.run().status, files(folder)["a.txt"]) == ("done", "y\n")
