"""Running again does only what changed, and never loses the user's work."""

import json
import shutil

import pytest
from mock_model import call
from planning import approved, backups, files, plan, prompt, run, statuses, step, until, worker

from dsh_notebook import DshError, list_plans, load_plan, open_plan


def ran(handle):
    """The steps that a run carries out."""
    before = handle.log().count(" verified ")
    assert handle.run().status == "done"
    return [line.split()[-1] for line in handle.log().splitlines() if " verified " in line][before:]


def copy(title, source, target, *fields):
    code = f"(cat {source}; echo {title}) > {target}"
    return step(title, f"inputs: {source}", f"outputs: {target}", *fields, sh=code)


def append(title):
    return step(title, "inputs: log", "outputs: log", sh=f"echo {title} >> log")


def test_one_changed_input_reruns_only_what_depends_on_it(folder, model):
    def act(text):
        number = text.split("Task: s")[1].split()[0]
        source = f"in{number}" if int(number) < 5 else f"out{int(number) - 5}"
        return call("bash", command=f"cp {source} out{number}")

    model.script = worker(act)
    for n in range(5):
        (folder / f"in{n}").write_text(str(n))
    sources = [f"in{n}" for n in range(5)] + [f"out{n}" for n in range(5)]
    handle = approved(
        *(step(f"s{n}", f"inputs: {name}", f"outputs: out{n}") for n, name in enumerate(sources))
    )
    assert len(ran(handle)) == 10
    assert handle.run().usage.requests == 0
    (folder / "in2").write_text("new")
    view = handle.view()
    assert (view.status, statuses(view).count("ok")) == ("ready", 8)
    assert view.steps[2].note == "Will run again: `in2` changed."
    assert "step 3" in view.steps[7].note
    model.requests.clear()
    assert ran(handle) == ["s2", "s7"]
    assert model.requests == []
    assert (folder / "out7").read_text() == "new"


def test_what_makes_a_step_stale(folder):
    (folder / "a").write_text("a\n")
    steps = [copy("one", "a", "b"), copy("two", "b", "c")]
    assert ran(approved(*steps)) == ["one", "two"]
    (folder / "a").write_text("a\n")
    assert ran(approved(step("new", "inputs: none", "outputs: n", sh="echo >n"), *steps)) == ["new"]
    (folder / "b").unlink()
    assert ran(approved(*steps)) == ["one"]
    assert ran(approved(steps[0], copy("two", "b", "c", "exists: c"))) == []
    assert ran(approved(steps[0], copy("two", "b", "c", "access: full"))) == ["two"]
    assert ran(approved(*steps, objective="Another goal.")) == ["one", "two"]


def test_again_redoes_verified_work(folder):
    handle = approved(
        *(step(n, "inputs: none", f"outputs: {n}", sh=f"date +%N >{n}") for n in "ab")
    )
    handle.run()
    first = files(folder)
    handle.run(again=2)
    second = files(folder)
    assert (second["a"] == first["a"], second["b"] == first["b"]) == (True, False)
    handle.run(again=True)
    assert files(folder)["a"] != first["a"]


def test_steps_that_edit_in_place_do_not_make_themselves_stale(folder):
    (folder / "log").write_text("mine\n")
    handle = approved(append("one"), append("two"), append("three"))
    handle.run()
    assert ran(handle) == []
    handle.run(again=1)
    assert files(folder) == {"log": "mine\none\ntwo\nthree\n"}
    run(append("one"), append("renamed"), append("three"))
    assert files(folder) == {"log": "mine\none\nrenamed\nthree\n"}


def test_an_edited_output_is_kept_checked_again_and_read(folder):
    (folder / "a").write_text("a\n")
    handle = approved(copy("one", "a", "b", "contains: b :: one"), copy("two", "b", "c"))
    handle.run()
    (folder / "b").write_text("one, edited\n")
    assert ran(handle) == ["two"]
    assert files(folder)["c"] == "one, edited\ntwo\n"
    (folder / "b").write_text("spoilt\n")
    view = handle.run()
    assert statuses(view) == ["failed", "todo"]
    assert "Your edit" in view.reason
    assert files(folder)["b"] == "spoilt\n"


@pytest.mark.parametrize(("answer", "left"), [("resume", "new\none\n"), ("skip", "edited\n")])
def test_replacing_an_edit_pauses_and_asks(folder, answer, left):
    (folder / "a").write_text("a\n")
    handle = approved(copy("one", "a", "b"), copy("two", "b", "c"))
    handle.run()
    (folder / "b").write_text("edited\n")
    (folder / "a").write_text("new\n")
    for _ in range(2):
        view = handle.run()
        assert (view.status, files(folder)["b"]) == ("paused", "edited\n")
        assert "You changed b" in view.reason
    assert getattr(handle, answer)().status == "done"
    assert (files(folder)["b"], files(folder)["c"]) == (left, left + "two\n")
    assert b"edited\n" in backups(folder)
    assert handle.log().count("verified  one") == 2
    assert ran(handle) == []


def test_an_answer_covers_only_the_edit_that_was_asked_about(folder):
    handle = approved(step("one", "inputs: none", "outputs: b", sh="echo made > b"))
    handle.run()
    (folder / "b").write_text("first edit")
    handle.run(again=True)
    (folder / "b").write_text("second edit")
    assert handle.resume().status == "paused"
    assert files(folder) == {"b": "second edit"}


def test_a_file_changed_while_the_step_ran_is_not_replaced(folder, model):
    def act(_):
        if not (folder / "out").exists():
            (folder / "out").write_text("typed meanwhile")
        return call("write", file_path="out", content="made")

    model.script = worker(act)
    handle = approved(step("Write", "outputs: out"))
    assert handle.run().status == handle.run().status == "paused"
    assert files(folder) == {"out": "typed meanwhile"}
    assert handle.resume().usage.requests == 0
    assert files(folder) == {"out": "made"}


def test_only_its_own_unedited_outputs_are_deleted(folder):
    (folder / "out").mkdir()
    (folder / "out/mine").write_text("mine")
    (folder / "names").write_text("a b c")
    code = "mkdir out; for n in $(cat names); do echo $n > out/$n; done"
    handle = approved(step("Make", "inputs: names", "outputs: out", sh=code))
    handle.run()
    (folder / "out/b").write_text("edited")
    (folder / "names").write_text("a")
    handle.run()
    assert files(folder) == {"names": "a", "out/a": "a\n", "out/b": "edited", "out/mine": "mine"}
    assert b"c\n" in backups(folder)


def test_the_original_outlives_retries_reruns_and_forget(folder):
    (folder / "log").write_text("original\n")
    handle = approved(append("one"))
    handle.run()
    handle.run(again=True)
    handle.forget()
    assert b"original\n" in backups(folder)
    assert "\tlog\n" in (folder / ".plan-test-plan/backups/index.tsv").read_text()
    assert (handle.view().approved, statuses(handle.view()), list_plans()) == (False, ["todo"], [])


def test_diff_and_undo(folder):
    (folder / "a.txt").write_bytes(b"old\r\n")
    (folder / "a.txt").chmod(0o600)
    edit = step("Edit", "inputs: a.txt", "outputs: a.txt, b.txt", sh="echo new | tee a.txt > b.txt")
    handle = approved(edit, copy("two", "b.txt", "c.txt"), copy("three", "c.txt", "d.txt"))
    handle.run()
    assert handle.diff() == "--- /dev/null\n+++ b/d.txt\n@@ -0,0 +1,3 @@\n+new\n+two\n+three\n"
    assert "-old\r\n+new\n" in handle.diff(1)
    assert "Removed d.txt" in handle.undo()
    assert statuses(handle.view()) == ["ok", "ok", "todo"]
    assert "Restored a.txt" in handle.undo(1)
    assert list(files(folder)) == ["a.txt"]
    assert (folder / "a.txt").read_bytes() == b"old\r\n"
    assert (folder / "a.txt").stat().st_mode & 0o777 == 0o600
    with pytest.raises(DshError, match="No step has changed"):
        handle.undo()


def test_undoing_a_rerun_brings_back_the_earlier_result(folder):
    (folder / "a").write_text("first\n")
    handle = approved(copy("one", "a", "b"))
    handle.run()
    (folder / "a").write_text("second\n")
    handle.run()
    handle.undo()
    assert files(folder) == {"a": "second\n", "b": "first\none\n"}


def test_undo_asks_before_it_reverts_an_edit(folder):
    handle = approved(step("one", "outputs: a, b", sh="echo > a; echo > b"))
    handle.run()
    (folder / "b").write_text("edited")
    with pytest.raises(DshError, match="you have edited b"):
        handle.undo()
    assert files(folder) == {"a": "\n", "b": "edited"}
    handle.undo(force=True)
    assert files(folder) == {}
    assert b"edited" in backups(folder)


def test_a_moved_folder_keeps_its_work_but_not_its_approval(folder, tmp_path):
    (folder / "a").write_text("a\n")
    run(copy("one", "a", "b"))
    shutil.copytree(folder, tmp_path / "moved")
    handle = open_plan(folder=tmp_path / "moved")
    assert (handle.view().status, handle.view().approved) == ("done", False)
    handle.approve()
    assert ran(handle) == []
    assert str(folder) not in (folder / ".plan-test-plan/state.json").read_text()


def test_damage_to_the_state(folder):
    (folder / "a").write_text("a\n")
    text = approved(copy("one", "a", "b")).text
    open_plan().run()
    state, journal = (folder / ".plan-test-plan" / n for n in ("state.json", "journal.jsonl"))
    state.write_text("{broken")
    journal.write_bytes(journal.read_bytes() + b'{"event":"to')
    assert ran(load_plan(text)) == []
    assert json.loads(state.read_text()).items() >= {"version": 1, "status": "done"}.items()
    journal.write_bytes(journal.read_bytes().replace(b'"verified"', b"???"))
    with pytest.raises(DshError, match=r"damaged.*forget"):
        load_plan(text)
    open_plan().forget()
    assert ran(approved(copy("one", "a", "b"))) == ["one"]


def test_list_shows_plans_of_every_folder(folder, tmp_path):
    run(step("one", "outputs: a", sh="echo > a"), name="Here")
    load_plan(plan(step("one", "outputs: a", sh="echo > a"), name="There"), tmp_path)
    assert {(entry.slug, entry.folder, entry.status) for entry in list_plans()} == {
        ("here", folder, "done"),
        ("there", tmp_path, "ready"),
    }


def test_freeze_keeps_the_code_that_worked(folder, model):
    (folder / "a").write_text("3")
    work = "open('b', 'w').write(str(2 * int(open('a').read())))"
    model.script = [call("run_python", code=code) for code in ("1 / 0", "print(1)", work)] + ["OK"]
    handle = approved(step("Double", "inputs: a", "outputs: b", "exists: b"))
    handle.run()
    assert "ZeroDivisionError" in handle.log(1)
    text = handle.freeze()
    assert f"```python\n{work}\n```" in text
    assert not handle.view().approved
    (folder / "a").write_text("5")
    handle.approve()
    assert handle.run().usage.requests == 0
    assert files(folder)["b"] == "10"


def test_freeze_refuses_code_that_does_not_make_the_outputs(folder, model):
    model.script = [call("bash", command="ls"), call("write", file_path="b", content="6"), "OK"]
    handle = approved(step("Double", "outputs: b"))
    handle.run()
    with pytest.raises(DshError, match="not through a script"):
        handle.freeze()
    assert handle.view().approved


def test_independent_steps_run_side_by_side_and_commit_in_order(folder, model, configure):
    configure(concurrency=3)

    def act(text):
        name = text.split("Task: ")[1][0]
        if name == "a":
            until(lambda: sum("Task: a" not in prompt(r) for r in model.requests) >= 4)
            assert files(folder) == {}
        return call("write", file_path="shared", content=name)

    model.script = worker(act)
    view = run(*(step(name, "inputs: none", "outputs: shared") for name in "abc"))
    assert (view.status, files(folder)) == ("done", {"shared": "c"})


def test_nothing_after_a_failed_step_reaches_the_folder_and_no_work_is_lost(folder, configure):
    configure(concurrency=2)
    later = step("later", "inputs: none", "outputs: b", sh="echo > b")
    view = run(step("first", "inputs: none", "outputs: a", sh="exit 1"), later)
    assert (statuses(view), files(folder)) == (["failed", "todo"], {})
    assert ran(approved(step("first", "inputs: none", "outputs: a", sh="echo >a"), later)) == [
        "first"
    ]
    assert files(folder) == {"a": "\n", "b": "\n"}
