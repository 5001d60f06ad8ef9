"""The result is that of the plan as it is now written."""

import pytest
from planning import approved, backups, files, plan, run, statuses, step

from dsh_notebook import BadInput, load_plan
from dsh_notebook.state.commit import Committer

JOIN = step("Join", "inputs: parts/*", "outputs: all", sh="cat parts/* > all")
FILTER = step("Filter", "inputs: d", "outputs: d", sh="grep keep d > t; mv t d")
COPY = step("Copy", "inputs: d", "outputs: copy", sh="cp d copy")


def part(title, name):
    return step(title, "inputs: none", f"outputs: parts/{name}", sh=f"echo 1 > parts/{name}")


@pytest.mark.parametrize("title", ["First", "Retitled"])
def test_a_renamed_output_is_not_counted_twice(folder, title):
    run(part("First", "a"), JOIN)
    handle = load_plan(plan(part(title, "b"), JOIN))
    assert "removes parts/a" in handle.view().notices[0]
    handle.approve()
    view = handle.run()
    assert (view.status, view.notices, "Removed parts/a" in view.reason) == ("done", (), True)
    assert files(folder) == {"parts/b": "1\n", "all": "1\n"}


def test_a_deleted_step_takes_its_work_with_it(folder):
    (folder / "d").write_text("keep\ndrop\n")
    run(FILTER, COPY)
    handle = approved(COPY)
    assert "puts back your own version of d" in handle.view().notices[0]
    assert "Restored d" in handle.run().reason
    assert files(folder) == {"d": "keep\ndrop\n", "copy": "keep\ndrop\n"}


def test_a_plan_is_not_done_while_it_has_work_to_take_back(folder):
    run(part("First", "a"), part("Second", "b"))
    handle = approved(part("First", "a"))
    assert (handle.view().status, statuses(handle.view())) == ("ready", ["ok"])
    assert (handle.run().status, files(folder)) == ("done", {"parts/a": "1\n"})


def test_the_users_edit_outlives_its_step(folder):
    run(part("First", "a"), part("Second", "b"), JOIN)
    (folder / "parts/b").write_text("mine\n")
    handle = approved(part("First", "a"), JOIN)
    assert (handle.view().notices, handle.run().status) == ((), "done")
    assert files(folder) == {"parts/a": "1\n", "parts/b": "mine\n", "all": "1\nmine\n"}


def test_a_named_input_that_a_deleted_step_made_becomes_the_users_file(folder):
    run(step("Fetch", "inputs: none", "outputs: d", sh="echo 1 > d"), COPY)
    handle = approved(COPY)
    assert (handle.view().notices, handle.run().status) == ((), "done")
    assert (handle.run().status, files(folder)) == ("done", {"d": "1\n", "copy": "1\n"})


def test_a_glob_that_only_a_deleted_step_filled_is_refused_with_the_cause(folder):
    run(part("First", "a"), JOIN)
    with pytest.raises(BadInput, match="parts/a was made by a step that is no longer in the plan"):
        approved(JOIN)


def test_a_file_that_another_plan_also_made_stays(folder):
    run(part("First", "a"), part("Second", "b"))
    run(part("Second", "b"), name="Other")
    assert run(part("First", "a")).status == "done"
    assert files(folder) == {"parts/a": "1\n", "parts/b": "1\n"}


def test_the_backup_of_a_removed_file_is_not_pruned(folder):
    run(part("First", "a"), step("Once", "inputs: none", "outputs: b", sh="echo only > b"))
    handle = approved(part("First", "a"))
    handle.run()
    handle.prune()
    assert ("b" in files(folder), b"only\n" in backups(folder)) == (False, True)


def test_undo_brings_no_retitled_step_back(folder):
    run(part("First", "a"))
    handle = approved(part("Retitled", "a"))
    handle.run()
    handle.undo()
    assert files(folder) == {}


def test_what_a_finished_run_of_the_first_release_left_behind_stays(folder, monkeypatch):
    run(part("First", "a"), part("Second", "b"))
    with monkeypatch.context() as patch:  # it took nothing back
        patch.setattr(Committer, "retire", lambda *_: None)
        run(part("First", "a"))
    handle = approved(part("First", "a"))
    assert (handle.view().status, handle.view().notices) == ("done", ())
    handle.run()
    assert run(part("First", "a"), JOIN).status == "done"
    assert files(folder) == {"parts/a": "1\n", "parts/b": "1\n", "all": "1\n1\n"}


def test_steps_that_change_places_are_committed_again(folder):
    a, b = (step(name, "inputs: none", "outputs: out", sh=f"echo {name} > out") for name in "ab")
    run(a, b)
    handle = approved(b, a)
    assert handle.view().status == "ready"
    assert (handle.run().status, files(folder)) == ("done", {"out": "a\n"})
