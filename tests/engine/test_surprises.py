"""Cases where a plan could end as done with a result that its author did not expect."""

import json
import subprocess
import sys

import pytest
from mock_model import call
from planning import REPORT, approved, files, plan, prompt, run, statuses, step, worker

from dsh_notebook import BadInput, DshError, load_plan, open_plan


def write(folder, **texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def python(code, **more):
    return worker(lambda _: call("run_python", code=code, **more))


def test_step_n_gives_its_items_files_as_later_steps_left_them(folder):
    make = step("Make", "for_each: a", "outputs: parts/{{item}}", sh="echo raw > parts/a")
    mend = step("Mend", "inputs: parts", "outputs: parts/*", sh="echo mended > parts/a")
    run(make, mend, step("Join", "inputs: step 1", "outputs: all", sh="cat parts/* > all"))
    assert files(folder)["all"] == "mended\n"


def test_a_linked_folder_within_an_input_is_read_and_marked(folder, tmp_path):
    write(folder, **{"data/2023/x": "1\n", "../disk/x": "2\n"})
    (folder / "data/2024").symlink_to(tmp_path / "disk")
    (folder / "data/latest").symlink_to("2023")
    (tmp_path / "disk/back").symlink_to(folder / "data")
    view = run(step("Join", "inputs: data", "outputs: all", sh="cat data/*/x > all"))
    assert (folder / "all").read_text() == "1\n2\n"
    assert view.steps[0].outside == (f"data/2024/x → {tmp_path}/disk/x",)


@pytest.mark.parametrize("pattern", ["", "/*.csv"])
def test_an_outside_input_can_be_listed_but_its_hidden_files_stay_closed(folder, tmp_path, pattern):
    write(tmp_path, **{"far/a.csv": "1\n", "far/.env": "KEY\n"})
    code = f"cat {tmp_path}/far/*.csv {tmp_path}/far/.env > all || true"
    view = run(step("Join", f"inputs: {tmp_path}/far{pattern}", "outputs: all", sh=code))
    assert files(folder)["all"] == "1\n"
    assert ".env: Permission denied" in view.steps[0].report.printed


def test_full_access_cannot_rewrite_its_own_test(folder, model):
    write(folder, test="grep -q 42 answer")
    model.script = python("open('answer', 'w').write('7'); open('test', 'w').write('true')")
    fields = ["inputs: test", "outputs: answer", "access: full", "command: sh test"]
    assert statuses(run(step("Answer", *fields))) == ["failed"]
    assert files(folder) == {"test": "grep -q 42 answer"}


def test_a_step_cannot_replace_the_file_that_holds_its_plan(folder):
    text = plan(step("Write", "inputs: none", "outputs: *.md", sh="echo gone > mine.md"))
    write(folder, **{"mine.md": text})
    handle = load_plan(text, source=folder / "mine.md")
    handle.approve()
    assert "the plan's own file" in handle.run().reason
    assert files(folder) == {"mine.md": text}


def test_an_input_saved_during_the_run_is_not_reported_as_done(folder, model):
    def act(_):
        if files(folder)["a"] == "old":
            write(folder, a="new")
        return call("bash", command="cp a b")

    write(folder, a="old")
    model.script = worker(act)
    handle = approved(step("Copy", "inputs: a", "outputs: b"))
    view = handle.run()
    assert (view.status, "`a` changed" in view.reason) == ("ready", True)
    assert (handle.run().status, files(folder)["b"]) == ("done", "new")


def test_done_names_what_was_skipped_or_removed(folder):
    write(folder, **{"in/a": "1", "in/b": "2", "in/c": ""})
    code = "test -s $DSH_ITEM && cp $DSH_ITEM out/"
    handle = approved(step("Copy", "for_each: in/*", "outputs: out/{{stem}}", sh=code))
    handle.run()
    assert handle.skip().reason == handle.view().reason == "Skipped: in/c."
    (folder / "in/a").unlink()
    assert "Removed out/a" in handle.run().reason


def test_a_missing_file_among_the_items_is_no_plain_value(folder):
    write(folder, **{"a.txt": "1"})
    with pytest.raises(BadInput, match=r"bb\.txt is missing"):
        approved(step("Sum up", "for_each: a.txt, bb.txt"))


def test_every_failed_item_is_counted(folder):
    items = ", ".join(map(str, range(60)))
    assert run(step("Fail", f"for_each: {items}", sh="false")).steps[0].items.failed == 60


def test_keys_are_not_part_of_the_whole_folder(folder, model):
    names = ["credentials.json", "prod.env", "id_rsa", "match_replay.json", "tokens.csv"]
    write(folder, **dict.fromkeys(names, "1"))
    run(step("List", "outputs: seen", sh="echo * > seen"))
    assert files(folder)["seen"].split() == names[3:]


def test_git_is_given_no_copy_of_the_users_data(folder, model):
    write(folder, **{"patients.csv": "name\nPRIVATE\n", ".gitignore": "*.csv\n"})
    model.script = python("open('patients.csv', 'w').write('name')")
    assert run(step("Blank it", "outputs: patients.csv")).status == "done"
    listed = subprocess.check_output("git init -q; git add -A; git ls-files", shell=True, text=True)
    assert listed.split() == [".gitignore", "PLAN-test-plan.code/lock.json", "PLAN-test-plan.md"]
    assert "PRIVATE" not in (folder / "PLAN-test-plan.code/lock.json").read_text()


def test_the_card_names_another_plan_that_writes_the_same_file(folder):
    same = step("Write", "inputs: none", "outputs: a", sh="echo 1 > a")
    assert run(same, name="First").notices == ()
    assert "a is also written by the plan First" in approved(same, name="Second").view().notices[0]


def test_code_that_the_model_corrected_by_hand_is_not_frozen(folder, model):
    script = call("run_python", code="open('a', 'w').write('7')")
    model.script = [[script, call("write", file_path="a", content="42")], REPORT]
    handle = approved(step("Answer", "inputs: none", "outputs: a"))
    handle.run()
    with pytest.raises(DshError, match="no one script"):
        handle.freeze()


def test_an_export_runs_code_where_the_model_ran_it(folder, model):
    model.script = python("open('a', 'w').write('7')", cwd="out")
    handle = approved(step("Answer", "inputs: none", "outputs: out/a"))
    handle.run()
    handle.export("make.py")
    (folder / "out/a").unlink()
    subprocess.run([sys.executable, "make.py"], check=True)
    assert files(folder)["out/a"] == "7"


def test_a_stray_flag_is_not_taken_for_a_files_content(folder, model):
    model.script = worker(lambda _: call("write", file_path="a", overwrite=True))
    assert statuses(run(step("Answer", "inputs: none", "outputs: a"))) == ["failed"]


def test_items_need_no_output_where_the_plan_says_none(folder, model):
    write(folder, a="1")
    model.script = [REPORT]
    assert run(step("Look", "for_each: a", "outputs: none", "exists: {{item}}")).status == "done"


def test_a_reviewer_sees_what_an_edit_replaced(folder, model):
    write(folder, **{"a.md": "ORIGINAL"})
    model.script = [call("write", file_path="a.md", content="short"), REPORT, "VERDICT: OK"]
    run(step("Shorten", "inputs: a.md", "outputs: a.md", "important: yes"))
    assert "ORIGINAL" in prompt(model.requests[-1])


@pytest.mark.parametrize(
    "line",
    [
        "- command pytest -q",
        "- words a.md > 60",
        "- rows >= 12",
        "rows a.md >= 1",
        "- important yes",
    ],
)
def test_a_check_without_its_colon_is_not_lost(folder, line):
    with pytest.raises(BadInput, match="A colon is missing"):
        load_plan(f"# P\n## A\n- outputs: a.md\n{line}\n\nWrite it.")


def test_a_plan_file_in_another_encoding_is_refused(folder):
    approved(step("Greet", "outputs: a", sh="echo café > a"))
    path = folder / "PLAN-test-plan.md"
    path.write_bytes(path.read_text().encode("cp1252"))
    with pytest.raises(BadInput, match="not UTF-8"):
        open_plan()


def test_a_terminal_does_not_call_a_step_with_variables_failed(folder):
    text = plan(step("Keep", "vars: n", "outputs: a", python="open('a', 'w').write(str(n))"))
    handle = load_plan(text, variables={"n": 1})
    handle.approve()
    handle.run()
    command = [sys.executable, "-m", "dsh_notebook", "status", "--json"]
    shown = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert shown["steps"][0]["status"] == "todo"


def test_the_last_step_can_be_a_stop_point(folder):
    handle = approved(step("Write", "outputs: a", "stop: yes", sh="echo 1 > a"))
    assert (handle.run().status, handle.view().status) == ("paused", "paused")
    assert (files(folder), handle.resume().status) == ({"a": "1\n"}, "done")
    assert handle.run().status == "done"


def test_a_missing_input_is_reported_beside_a_misspelt_field(folder):
    first = step("Make", "inputs: gone.csv", "outptus: made.csv", sh="true")
    with pytest.raises(BadInput) as refusal:
        approved(first, step("Use", "for_each: x", "inputs: made.csv, {{item}}.csv"))
    assert [line for line, _ in refusal.value.problems] == [5, 6]
    assert "gone.csv is missing" in str(refusal.value)
