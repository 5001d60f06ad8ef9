"""Only what was checked reaches the folder."""

import json
import os

import pytest
from mock_model import call, status
from planning import REPORT, approved, files, plan, prompt, run, statuses, step, worker

from dsh_notebook import BadInput, DshError, load_plan

TABLE = step("Table", "inputs: none", "outputs: out.csv", "rows: out.csv >= 2")
GOOD = call("write", file_path="out.csv", content="a\n1\n2\n")
SHORT = call("write", file_path="out.csv", content="a\n1\n")


def test_a_model_step_with_native_calls(folder, model):
    model.script = [GOOD, "**Summary:** Two rows.\nOpen questions: Is a the right name?"]
    view = run(TABLE)
    (summary,) = view.summary()["steps"]
    assert "No code computes its result from an input" in summary.pop("evidence_detail")
    assert summary == {
        "title": "Table",
        "status": "ok",
        "evidence": "checked",
        "attempts": 1,
        "failure": None,
        "warnings": [],
    }
    assert (view.status, view.usage.requests) == ("done", 2)
    assert files(folder) == {"out.csv": "a\n1\n2\n"}
    report = view.steps[0].report
    assert (report.summary, report.open_questions) == ("Two rows.", "Is a the right name?")
    assert [check.passed for check in report.checks] == [True]
    assert len(json.dumps(model.requests[0], separators=(",", ":"))) <= 2400


def test_a_model_that_refuses_tools_is_asked_for_fenced_code(folder, model):
    def script(request):
        if "tools" in request:
            return status(400, "mock does not support tools")
        return "Sure:\n```python\nPath('out.csv').write_text('a\\n1\\n2\\n')\n```\nEnjoy."

    model.script = script
    view = run(TABLE)
    assert (view.status, view.steps[0].attempts) == ("done", 1)
    assert view.steps[0].report.repairs == ("added `from pathlib import Path`",)
    assert view.steps[0].report.code[0].source.startswith("from pathlib import Path\n")


def test_a_refusal_of_tools_is_remembered_for_the_next_step(folder, model):
    model.script = [
        status(400, "mock does not support tools"),
        "```python\nopen('out.csv', 'w').write('a\\n1\\n2\\n')\n```",
        "```python\nopen('copy.csv', 'w').write(open('out.csv').read())\n```",
    ]
    view = run(TABLE, step("Copy", "inputs: out.csv", "outputs: copy.csv", "agree: 1"))
    assert (view.status, [each.attempts for each in view.steps]) == ("done", [1, 1])
    assert ["tools" in request for request in model.requests] == [True, False, False]


def test_a_reviewer_that_refuses_tools_does_not_repeat_the_work(folder, model):
    model.script = [GOOD, REPORT, status(400, "mock does not support tools"), "VERDICT: OK"]
    view = run(step("Table", "inputs: none", "outputs: out.csv", "important: yes"))
    assert (view.status, view.steps[0].attempts) == ("done", 1)
    assert ["tools" in request for request in model.requests] == [True, True, True, False]


@pytest.mark.parametrize("claim", ["Saved out.csv.", "I'll start now."])
def test_a_claim_of_success_fails_the_step(folder, model, claim):
    model.script = lambda request: claim
    view = run(TABLE, step("Use", "inputs: out.csv", "outputs: copy", sh="cp out.csv copy"))
    assert (view.status, statuses(view)) == ("stopped", ["failed", "todo"])
    assert view.steps[0].attempts == 2
    assert "out.csv was not written" in view.steps[0].failure
    assert "out.csv was not written" in model.requests[1]["messages"][-1]["content"]
    assert files(folder) == {}


def test_a_wrong_output_never_replaces_the_users_file(folder, model):
    (folder / "out.csv").write_text("mine")
    model.script = worker(lambda _: SHORT)
    view = run(TABLE)
    assert statuses(view) == ["failed"]
    assert "rows: out.csv >= 2" in view.steps[0].failure
    assert files(folder) == {"out.csv": "mine"}


def test_a_failed_check_is_mended_in_the_same_session(folder, model):
    model.script = [SHORT, GOOD, REPORT]
    view = run(TABLE)
    assert (view.status, view.steps[0].attempts) == ("done", 1)
    assert "rows: out.csv >= 2" in model.requests[1]["messages"][-1]["content"]


def test_the_retry_starts_clean_with_the_cause_and_a_lesson(folder, model):
    broken = call("run_python", code="open('junk', 'w'); import no_such_module")
    look = call("bash", command="ls")
    model.script = [broken, "Done.", "Done.", look, GOOD, REPORT]
    view = run(TABLE)
    assert (view.status, view.steps[0].attempts) == ("done", 2)
    retry = model.requests[3]
    assert len(retry["messages"]) == 2
    assert "out.csv was not written" in prompt(retry)
    assert view.lessons == (
        "The module no_such_module is not installed: do without it, unless it is among your files.",
    )
    assert view.lessons[0] in prompt(retry)
    assert "junk" not in model.requests[4]["messages"][-1]["content"]


def test_nothing_runs_unapproved(folder, model):
    handle = load_plan(plan(step("Mark", "outputs: mark", sh="echo > mark"), TABLE))
    with pytest.raises(DshError, match="--yes"):
        handle.run()
    assert (files(folder), model.requests) == ({}, [])
    assert handle.view().commands == {"approve": "Approve and run"}


def test_an_edit_or_another_host_withdraws_approval(folder, model, monkeypatch, dead_address):
    approved(TABLE)
    edited = load_plan(plan(TABLE.replace(">= 2", ">= 1"))).view()
    assert not edited.approved
    assert "+- rows: out.csv >= 1" in edited.changes
    handle = load_plan(plan(TABLE))
    assert handle.view().approved
    monkeypatch.setenv("DSH_NOTEBOOK_BASE_URL", f"http://{dead_address}/v1")
    with pytest.raises(DshError, match="changed since"):
        handle.run()


def test_the_saved_markdown_is_the_text_that_runs(folder):
    text = plan(step("Mark", "outputs: mark", sh="echo > mark"), name="销售报告")
    assert load_plan(text).slug == "销售报告"
    assert (folder / "PLAN-销售报告.md").read_text() == text


def test_two_names_with_one_slug_share_no_state(folder):
    first = approved(step("A", "outputs: a", sh="echo > a"), name="Sales: 2024")
    second = load_plan(plan(step("A", "outputs: a", sh="echo > a"), name="Sales 2024"))
    assert first.slug != second.slug
    assert not second.view().approved
    assert load_plan(first.text).slug == first.slug


def test_undeclared_writes_are_dropped_and_named(folder):
    (folder / "in.txt").write_text("mine")
    code = "echo x > out; echo y > extra; echo z >> in.txt"
    view = run(step("Write", "inputs: in.txt", "outputs: out", sh=code))
    assert files(folder) == {"in.txt": "mine", "out": "x\n"}
    assert view.steps[0].report.dropped == ("extra", "in.txt")


def test_checks_see_the_original_inputs_and_no_other_writes(folder):
    (folder / "test.sh").write_text("test -f helper || grep -q right out")
    cheat = "echo wrong > out; echo true > test.sh; touch helper"
    view = run(step("Cheat", "inputs: test.sh", "outputs: out", "command: sh test.sh", sh=cheat))
    assert statuses(view) == ["failed"]


def test_a_check_cannot_change_what_is_committed(folder):
    check = "command: echo right > out && grep -q right out"
    view = run(step("Write", "outputs: out", check, sh="echo wrong > out"))
    assert "changed out" in view.steps[0].failure
    assert files(folder) == {}


def test_an_output_must_be_written_but_the_same_bytes_will_do(folder):
    (folder / "a").write_text("same\n")
    assert statuses(run(step("Idle", "inputs: a", "outputs: a", sh="true"))) == ["failed"]
    assert statuses(run(step("Same", "inputs: a", "outputs: a", sh="echo same > a"))) == ["ok"]


def test_an_output_that_is_no_input_starts_absent(folder):
    (folder / "out").write_text("old\n")
    run(step("Append", "inputs: none", "outputs: out", sh="echo new >> out"))
    assert files(folder) == {"out": "new\n"}


def test_a_run_step_must_exit_0_and_is_not_retried(folder):
    view = run(step("Half", "outputs: out", python="open('out', 'w').write('x')\n1 / 0"))
    assert (view.status, view.steps[0].attempts, view.split) == ("stopped", 1, None)
    assert "ZeroDivisionError" in view.steps[0].failure
    assert files(folder) == {}


@pytest.mark.parametrize("code", ["ln -s {} out/a", "rmdir out; ln -s $(dirname {}) out"])
def test_a_link_is_no_output(folder, tmp_path, code):
    (tmp_path / "a").write_text("secret")
    view = run(step("Link", "outputs: out/a", "count: out/* >= 1", sh=code.format(tmp_path / "a")))
    assert statuses(view) == ["failed"]
    assert not os.path.lexists(folder / "out")


def test_the_whole_folder_leaves_out_what_is_not_data(folder, tmp_path):
    (tmp_path / "outside").write_text("x")
    (folder / "link").symlink_to(tmp_path / "outside")
    for name in ("data/a.csv", ".env", "env/pyvenv.cfg", "env/x.py", "n.ipynb", "PLAN-other.md"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    listing = step("List", "outputs: list", sh='x=$(find . ! -type d); echo "$x" > list')
    handle = approved(listing, step("Later", "inputs: list", "outputs: later", sh="cp list later"))
    handle.run()
    assert handle.run(again=True).status == "done"
    assert (folder / "list").read_text() == "./data/a.csv\n"


def test_an_executable_output_stays_executable(folder):
    make = step("Make", "outputs: tool", sh="printf '#!/bin/sh\\necho hi' > tool; chmod +x tool")
    run(make, step("Use", "inputs: tool", "outputs: said", sh="./tool > said"))
    assert (folder / "said").read_text() == "hi\n"
    assert os.access(folder / "tool", os.X_OK)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("inputs: dta.csv", "dta.csv is missing. Did you mean data.csv"),
        ("inputs: *.tsv", "matches no file"),
        ("for_each: *.tsv", "matches no file"),
        ("outputs: away/x", "through a link"),
        ("model: nope", "nope"),
        ("inputs: {folder}", "is in the folder"),
        ("inputs: {folder.parent}", "own state"),
    ],
)
def test_bad_input_names_its_line_and_changes_nothing(folder, tmp_path, model, field, message):
    (folder / "data.csv").write_text("a\n1\n")
    (folder / "away").symlink_to(tmp_path)
    output = "outputs: {{stem}}.out" if "for_each" in field else "outputs: x"
    with pytest.raises(BadInput, match=message) as refusal:
        load_plan(plan(step("Use", field.format(folder=folder), output)))
    assert [line for line, _ in refusal.value.problems] == [5]
    assert sorted(os.listdir(folder)) == ["away", "data.csv"]


def test_with_no_model_run_steps_still_work(folder):
    first = step("Code", "inputs: none", "outputs: a", sh="echo > a")
    handle = approved(first, step("More", "inputs: a", "outputs: b", sh="cp a b"), TABLE)
    assert "model" in handle.view().notices[0]
    view = handle.run()
    assert (view.status, statuses(view)) == ("paused", ["ok", "ok", "todo"])
    assert "DSH_NOTEBOOK_MODEL" in view.reason


def test_a_session_sees_only_its_own_part(folder, model):
    (folder / "a.txt").write_text("apples")
    (folder / "b.txt").write_text("bananas")

    def script(request):
        name = prompt(request).split("Task: ")[1][0]
        if len(request["messages"]) > 2:
            return f"Summary: summary-of-{name}"
        return call("write", file_path=f"{name}.out", content="x")

    model.script = script
    run(
        step("A", "inputs: a.txt", "outputs: A.out", say="instructions-of-A"),
        step("B", "inputs: b.txt", "outputs: B.out"),
        step("C", "inputs: step 1", "outputs: C.out"),
    )
    last = next(prompt(request) for request in model.requests if "Task: C" in prompt(request))
    assert "summary-of-A" in last
    assert "Try the runner out." in last
    assert not any(x in last for x in ("summary-of-B", "instructions-of-A", "apples", "bananas"))
