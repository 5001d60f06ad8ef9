"""Several plans in one folder."""

import random

import pytest
from planning import approved, files, run, step

from dsh_notebook import BadInput, open_plan

UNCHANGED = step("Touch", "inputs: a", "outputs: a", sh="touch a")


def append(word):
    return step(f"Add {word}", "inputs: a", "outputs: a", sh=f"echo {word} >> a")


def write(word):
    return step("Write", "inputs: none", "outputs: a", sh=f"echo {word} > a")


def run_all(*plans):
    for number, steps in enumerate(plans):
        view = run(*steps, name=f"Plan {number}")
        assert view.status == "done", view.reason


def attempts(folder):
    return sum(path.read_text().count('"verified"') for path in folder.glob(".plan-*/*.jsonl"))


def test_another_plans_result_is_not_taken_for_the_users_edit(folder):
    first = [write("one"), step("Copy", "inputs: a", "outputs: b", sh="cp a b")]
    run_all(first, [write("two")])
    assert open_plan("Plan 0").view().status == "ready"
    run_all(first)
    assert (files(folder), attempts(folder)) == ({"a": "one\n", "b": "one\n"}, 3)


@pytest.mark.parametrize("first", [write("mine"), append("x")])
def test_plans_that_edit_one_file_in_turn_give_the_same_again(folder, first):
    (folder / "a").write_text("mine\n")
    plans = [first], [append("y"), append("z")], [append("end")], [UNCHANGED]
    run_all(*plans)
    before = files(folder), attempts(folder)
    assert before[0]["a"].endswith("y\nz\nend\n")
    for _ in range(2):
        run_all(*plans)
        assert (files(folder), attempts(folder)) == before


def test_a_new_version_passes_through_every_plan_once_the_user_says_so(folder):
    (folder / "a").write_text("old\n")
    run_all([append("x")], [append("y")])
    (folder / "a").write_text("new\n")
    for number, word in enumerate("xy"):
        plan = approved(append(word), name=f"Plan {number}")
        assert plan.run().reason.startswith(["You changed a", "Another plan changed a"][number])
        assert plan.resume().status == "done"
    assert files(folder) == {"a": "new\nx\ny\n"}


def test_the_users_edit_stays_under_another_plans(folder):
    run_all([write("draft")])
    (folder / "a").write_text("mended\n")
    for _ in range(2):
        run_all([write("draft")], [append("y")])
        assert files(folder) == {"a": "mended\ny\n"}


def test_a_plan_never_edits_its_own_result_unasked(folder):
    (folder / "a").write_text("mine\n")
    run_all([append("x")], [append("y")], [append("z")])
    open_plan("Plan 1").forget()
    assert run(append("x"), name="Plan 0").status == "paused"
    assert files(folder) == {"a": "mine\nx\ny\nz\n"}


@pytest.mark.parametrize("second", [append("y"), write("two")])
def test_undo_leads_back_to_the_original_and_a_stop_point_is_passed_once(folder, second):
    (folder / "a").write_text("mine\n")
    first = step("Write", "inputs: none", "outputs: a", "stop: yes", sh="echo one > a")
    assert run(first, name="Plan 0").status == "paused"
    for _ in range(3):
        run_all([first], [second])
    for number in (1, 0):
        open_plan(f"Plan {number}").undo()
    assert files(folder) == {"a": "mine\n"}


def test_a_plan_that_reads_a_file_before_it_writes_it_gets_the_new_version(folder):
    fetch = step("Fetch", "inputs: source", "outputs: a", sh="cp source a")
    copy = step("Copy", "inputs: a", "outputs: b", sh="cp a b")
    back = step("Back", "inputs: b", "outputs: a", sh="cat b b > a")
    for version in "12":
        (folder / "source").write_text(version)
        run_all([fetch], [copy, back])
        assert files(folder)["a"] == version * 2


def test_the_users_edit_of_a_shared_file_is_still_theirs(folder):
    run_all([write("one")], [write("two")])
    (folder / "a").write_text("mine")
    run_all([write("one")], [write("two")])
    assert files(folder) == {"a": "mine"}


@pytest.mark.parametrize(("way_out", "result"), [("undo", "x\n"), ("forget", "x\nx\n")])
def test_a_renamed_plan_does_not_repeat_its_edit_unasked(folder, way_out, result):
    (folder / "a").write_text("mine\n")
    run(append("x"), name="Old")
    with pytest.raises(BadInput, match='"Old" has already done this step to a'):
        run(append("x"), name="New", objective="Other words.")
    getattr(open_plan("Old"), way_out)()
    if run(append("x"), name="New").status == "paused":
        assert (way_out, files(folder)) == ("forget", {"a": "mine\nx\n"})
        open_plan("New").resume()
    assert files(folder) == {"a": f"mine\n{result}"}


def test_the_same_step_on_new_data_is_no_repeat(folder):
    add = step("Add", "inputs: all, new", "outputs: all", sh="cat new >> all")
    (folder / "all").write_text("0")
    for month in "12":
        (folder / "new").write_text(month)
        run(add, name=f"Month {month}")
    assert files(folder)["all"] == "012"


@pytest.mark.parametrize("seed", range(6))
def test_run_all_gives_what_running_every_step_in_turn_would(folder, seed):
    chance = random.Random(seed)
    # The first plan writes `a`. Each later one adds to it or writes it anew, and all keep a copy.
    adds = [False, *(chance.random() < 0.7 for _ in range(chance.randint(1, 3)))]
    words = [f"w{number}" for number in range(len(adds))]
    for _ in range(4):
        words[chance.randrange(len(words))] += "x"
        expected = {}
        for number, word in enumerate(words):
            text = expected.get("a", "") * adds[number] + f"{word}\n"
            expected |= {"a": text, f"copy{number}": text}
        for _ in range(2):
            before = attempts(folder)
            for number, word in enumerate(words):
                sign, reads = (">>", "a") if adds[number] else (">", "none")
                change = step(
                    "Change", f"inputs: {reads}", "outputs: a", sh=f"echo {word} {sign} a"
                )
                copy = step("Copy", "inputs: a", f"outputs: copy{number}", sh=f"cp a copy{number}")
                plan = approved(change, copy, name=f"Plan {number}")
                if plan.run().status == "paused":
                    plan.resume()
            assert files(folder) == expected
        assert attempts(folder) == before
