"""Stored copies are checked before they are trusted, and take a bounded space."""

import os
import shutil
import subprocess
import sys

import pytest
from mock_model import call
from planning import approved, backups, files, run, statuses, step, worker

from dsh_notebook import DshError, open_plan
from dsh_notebook.state import pruning

APPEND = step("Append", "inputs: log", "outputs: log", sh="echo added >> log")
MAKE = step("Make", "inputs: none", "outputs: lines", sh="seq 1001 > lines")


def count(word="n"):
    return step("Count", "inputs: lines", "outputs: n", sh=f"wc -l < lines > n # {word}")


def damage(folder, content, replacement=b""):
    [copy] = [p for p in folder.glob(".plan-*/backups/*") if p.read_bytes() == content]
    copy.write_bytes(replacement)


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob(".plan-*/backups/*"))


@pytest.mark.parametrize("same_size", [False, True])
@pytest.mark.parametrize("also_deleted", [False, True])
def test_a_damaged_result_is_not_read(folder, same_size, also_deleted):
    run(MAKE, count())
    whole = (folder / "lines").read_bytes()
    damage(folder, whole, bytes(len(whole) if same_size else 0))
    if also_deleted:
        (folder / "lines").unlink()
    else:
        assert open_plan().output("lines") == whole
    assert run(MAKE, count("again")).status == "done"
    assert (files(folder)["n"], whole in backups(folder)) == ("1001\n", True)


def test_a_damaged_version_that_a_later_step_replaced_is_made_again(folder):
    head = step("Head", "inputs: lines", "outputs: lines", sh="sed -i 3q lines")
    run(MAKE, head)
    damage(folder, "".join(f"{n}\n" for n in range(1, 1002)).encode())
    assert "stored copy of lines is damaged" in open_plan().view().steps[0].note
    assert run(MAKE, head.replace("3q", "2q")).status == "done"
    assert files(folder) == {"lines": "1\n2\n"}


def test_undo_never_restores_a_damaged_copy(folder):
    (folder / "log").write_text("mine\n")
    handle = approved(APPEND)
    handle.run()
    damage(folder, b"mine\n")
    assert "damaged" in handle.diff()
    with pytest.raises(DshError, match="stored version of log is damaged"):
        handle.undo()
    assert (files(folder), handle.view().status) == ({"log": "mine\nadded\n"}, "done")


def test_a_plan_that_edits_in_place_outlives_its_backups(folder):
    (folder / "log").write_text("mine\n")
    handle = approved(APPEND, APPEND.replace("added", "more"))
    handle.run()
    shutil.rmtree(folder / ".plan-test-plan/backups")
    assert (handle.run().status, files(folder)) == ("done", {"log": "mine\nadded\nmore\n"})
    assert "Put your original back" in handle.run(again=True).reason
    (folder / "log").write_text("new\n")
    handle.run()
    assert (handle.resume().status, files(folder)) == ("done", {"log": "new\nadded\nmore\n"})


@pytest.mark.parametrize(("answer", "left"), [("skip", "added\n"), ("resume", "added\nadded\n")])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_forgotten_plan_asks_before_it_edits_again(folder, answer, left, is_damaged):
    (folder / "log").write_text("")
    run(APPEND)
    if is_damaged:
        journal = folder / ".plan-test-plan/journal.jsonl"
        journal.write_bytes(journal.read_bytes().replace(b'"verified"', b"???"))
    open_plan().forget()
    handle = approved(APPEND)
    assert "already edited in place" in handle.run().reason
    assert files(folder) == {"log": "added\n"}
    assert (getattr(handle, answer)().status, handle.run().status) == ("done", "done")
    assert files(folder) == {"log": left}


def test_a_forgotten_plan_starts_on_a_new_version_unasked(folder):
    (folder / "log").write_text("")
    run(APPEND)
    open_plan().forget()
    (folder / "log").write_text("new\n")
    assert (run(APPEND).status, files(folder)) == ("done", {"log": "new\nadded\n"})


def test_daily_results_take_a_bounded_space_and_prune_frees_it(folder):
    size = 10_000_000
    (folder / "table").write_bytes(os.urandom(size))
    handle = approved(step("Copy", "inputs: table", "outputs: out", sh="cp table out"))
    for day in range(12):
        with (folder / "table").open("a") as table:
            print(day, file=table)
        assert handle.run().status == "done"
    assert stored_bytes(folder) < 7.1 * size
    command = [sys.executable, "-m", "dsh_notebook", "prune"]
    assert subprocess.check_output(command, text=True) == "Freed 40.0 MB.\n"
    assert stored_bytes(folder) < 2.1 * size
    assert handle.view().status == "done"
    handle.undo()
    assert (folder / "out").read_bytes().endswith(b"\n10\n")


def test_failed_outputs_are_not_kept(folder):
    failing = step("Make", "outputs: out", "contains: out :: never", sh="echo BAD $RANDOM > out")
    assert statuses(run(failing)) == ["failed"]
    assert not any(b"BAD" in content for content in backups(folder))


def test_the_users_own_files_go_only_when_asked_for(folder):
    made = step("Make", "inputs: log", "outputs: made", sh="cat log log > made")
    own = {b"first\n", b"second\n", b"my edit"}
    (folder / "log").write_text("first\n")
    handle = approved(APPEND, made)
    handle.run()
    (folder / "made").write_text("my edit")
    for text in ("second\n", "third\n", "fourth\n"):
        (folder / "log").write_text(text)
        view = handle.run()
        while view.status == "paused":
            view = handle.resume()
    assert "20 bytes of your own earlier files stay" in handle.prune()
    assert own <= backups(folder)
    assert b"second\nadded\n" * 2 not in backups(folder)
    assert handle.prune(originals=True) == "Freed 20 bytes."
    assert not own & backups(folder)
    store = folder / ".plan-test-plan/backups"
    index = (store / "index.tsv").read_text().splitlines()
    assert all((store / line.split("\t")[1]).exists() for line in index)
    handle.undo(1)
    assert files(folder)["log"] == "fourth\n"


def test_backups_from_before_forget_are_never_taken_for_results(folder):
    (folder / "out").write_text("mine\n")
    write = step("Write", "inputs: none", "outputs: out", sh="echo WORD > out")
    run(write)
    open_plan().forget()
    for word in ("mine", "a", "b", "c"):
        run(write.replace("WORD", word))
    open_plan().prune()
    assert b"mine\n" in backups(folder)


def test_prune_keeps_the_transcripts_of_the_present_results(folder, model):
    model.script = worker(lambda _: call("write", file_path="a", content="a"))
    handle = approved(step("Write", "inputs: none", "outputs: a"))
    for _ in range(3):
        handle.run(again=True)
    logs = sorted(folder.glob(".plan-*/sessions/*/*"))
    handle.prune()
    assert (len(logs), list(folder.glob(".plan-*/sessions/*/*"))) == (3, logs[-1:])


def test_a_long_journal_is_compacted_and_loses_nothing(folder, monkeypatch):
    monkeypatch.setattr(pruning, "_SPARE_ENTRIES", 10)
    (folder / "log").write_text("0\n")
    handle = approved(APPEND)
    for day in range(1, 12):
        if handle.run().status == "paused":
            handle.resume()
        (folder / "log").write_text(f"{day}\n")
    assert "compacted" in handle.log()
    assert len(handle.log().splitlines()) < 35
    handle.run()
    handle.resume()
    handle.prune()
    assert {f"{day}\n".encode() for day in range(12)} <= backups(folder)
    handle.undo()
    assert files(folder) == {"log": "11\n"}
