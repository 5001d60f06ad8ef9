"""lock.json lets a clone be done with no model."""

import json
import subprocess

import pytest
from mock_model import call
from planning import REPORT, approved, files, plan, run, statuses, step
from scripting import TOTAL, clone, sales, tracked

from dsh_notebook import BadInput, DshError, load_plan, open_plan

STEPS = (
    step("Append", "inputs: sales.csv", "outputs: sales.csv", sh="echo East,5 >> sales.csv"),
    step("Total", "inputs: sales.csv", "outputs: total", "command: test -s total"),
    step("Note", "inputs: total", "outputs: note", "words: note >= 1"),
)
LOCK = "PLAN-test-plan.code/lock.json"


@pytest.fixture
def finished(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    write = call("write", file_path="note", content="Fine.")
    model.script = [call("run_python", code=TOTAL), REPORT, write, REPORT]
    handle = approved(*STEPS)
    assert handle.run().status == "done"
    return handle


@pytest.fixture
def copy(finished, folder, tmp_path, monkeypatch):
    return clone(folder, tmp_path / "clone", monkeypatch)


def test_a_clone_is_checked_and_done_and_stays_as_it_came(copy):
    before, handle = tracked(copy), approved(*STEPS)
    assert "lock.json" in handle.view().steps[0].note
    for _ in range(2):
        view = handle.run()
        assert (view.status, view.usage.requests, tracked(copy)) == ("done", 0, before)
    assert [len(each.report.checks) for each in view.steps] == [0, 1, 1]
    assert view.steps[1].report.code[0].source == TOTAL


def test_a_run_that_changes_nothing_touches_no_tracked_file(finished, folder):
    before = tracked(folder), (folder / LOCK).stat().st_mtime_ns
    finished.run()
    (folder / "total").unlink()
    assert finished.run().status == "done"
    assert (tracked(folder), (folder / LOCK).stat().st_mtime_ns) == before


def test_a_clone_runs_the_script_on_new_data_once_it_is_approved(copy):
    (copy / "sales.csv").write_text(sales(100))
    handle = load_plan(plan(*STEPS[:2]))
    assert TOTAL in [code.source for code in handle.view().steps[1].scripts.values()]
    handle.approve()
    assert "You changed sales.csv" in handle.run().reason  # it may have the edit already
    assert (handle.resume().status, files(copy)["total"]) == ("done", "105")


@pytest.mark.parametrize(
    "change", ["an output is missing", "the step is reworded", "it is retitled"]
)
def test_a_clone_never_edits_in_place_twice(copy, change):
    steps = list(STEPS)
    if "missing" in change:
        (copy / "total").unlink()
    else:
        steps[0] = steps[0].replace(
            *(("echo", "echo ") if "reworded" in change else ("Append", "Add"))
        )
    view = run(*steps)
    assert files(copy)["sales.csv"].count("East") == 1
    assert (view.status == "done") == ("missing" in change)


def test_undo_in_a_clone_refuses_to_lose_the_edited_file(copy):
    handle = approved(*STEPS)
    handle.run()
    with pytest.raises(DshError, match="damaged or gone"):
        handle.undo(1)
    assert files(copy)["sales.csv"].count("East") == 1


def test_a_pull_brings_a_colleagues_results(finished, folder, tmp_path, monkeypatch):
    run(*STEPS[:2])
    with monkeypatch.context() as there:
        copy = clone(folder, tmp_path / "clone", there)
        (copy / "sales.csv").write_text(sales(100))
        run(*STEPS[:2])
        assert open_plan().resume().status == "done"
    for name, content in tracked(copy).items():
        (folder / name).write_bytes(content)
    view = run(*STEPS[:2])
    assert (view.status, view.steps[1].edited, tracked(folder)) == ("done", (), tracked(copy))


def test_files_that_fail_the_checks_here_are_not_done(copy):
    failing = STEPS[2].replace(">= 1", ">= 5")
    assert statuses(run(*STEPS[:2], failing))[2] != "ok"


def test_a_damaged_lock_is_named(copy):
    (copy / LOCK).write_text((copy / LOCK).read_text()[:-9])
    with pytest.raises(BadInput, match=r"lock\.json is damaged.*Restore it"):
        approved(*STEPS)


@pytest.mark.parametrize("name", ["../outside", "mine", ".plan-test-plan/journal.jsonl"])
def test_a_lock_gives_a_step_no_file_but_its_outputs(copy, name):
    (copy / "mine").write_text("Fine.")
    (copy.parent / "outside").write_text("Fine.")
    lock = json.loads((copy / LOCK).read_text())
    outputs = lock["steps"]["note"]["outputs"]
    outputs[name] = outputs["note"]
    (copy / LOCK).write_text(json.dumps(lock))
    assert statuses(run(*STEPS)) == ["ok", "ok", "todo"]
    assert ((copy / "mine").exists(), (copy.parent / "outside").exists()) == (True, True)


def for_month(month, *steps):
    handle = load_plan(plan(*steps, objective="params: m = 1"), params={"m": month})
    handle.approve()
    return handle.run()


def test_a_clone_knows_the_files_of_other_values(folder, tmp_path, monkeypatch):
    split = step("Split", "inputs: none", "outputs: parts/*", sh="echo 1 > parts/$DSH_PARAM_M")
    join = step("Join", "inputs: parts/*", "outputs: all", sh="ls parts > all")
    for_month("oct", split, join)
    copy = clone(folder, tmp_path / "clone", monkeypatch)
    assert (for_month("nov", split, join).status, files(copy)["all"]) == ("done", "nov\n")
    assert (for_month("oct", split, join).status, files(copy)["all"]) == ("done", "oct\n")


@pytest.mark.parametrize("name", ["sales.csv", "note"])
def test_a_clone_asks_before_it_replaces_a_version_that_the_lock_lacks(copy, name):
    mine = (copy / name).read_bytes().replace(b"\n", b"\r\n") + b"West,1"
    (copy / name).write_bytes(mine)
    steps = (*STEPS[:2], step("Note", "inputs: total", "outputs: note", sh="cp total note"))
    view = run(*steps)
    assert (view.status, f"You changed {name}" in view.reason) == ("paused", True)
    assert (copy / name).read_bytes() == mine


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_a_run_settles_a_merge_conflict_and_repeats_neither_sides_edit(
    folder, tmp_path, monkeypatch, style
):
    def git(*words):
        settings = [
            "user.name=test",
            "user.email=test@example.invalid",
            f"merge.conflictStyle={style}",
        ]
        options = [part for setting in settings for part in ("-c", setting)]
        return subprocess.run(["git", *options, *words], capture_output=True).returncode

    def run_and_commit(month):
        assert for_month(month, append).status == "done"
        assert git("add", ".") == git("commit", "-m", month) == 0

    append = step("Add", "inputs: {{m}}", "outputs: {{m}}", sh="echo added >> $DSH_PARAM_M")
    for name in "abc":
        (folder / name).write_text("")
    git("init")
    run_and_commit("b")
    git("clone", ".", str(tmp_path / "other"))
    with monkeypatch.context() as there:
        there.chdir(tmp_path / "other")
        run_and_commit("a")
    run_and_commit("c")
    assert git("pull", "--no-rebase", str(tmp_path / "other")) != 0
    assert for_month("c", append).status == "done"
    assert len(json.loads((folder / LOCK).read_text())["steps"]) == 3
    assert (for_month("a", append).status, (folder / "a").read_text()) == ("done", "added\n")
