"""A revision changes only what it was asked to, with tool calls and without."""

import json
import subprocess
import sys

import pytest
from mock_model import call
from planning import files, plan, prompt, step

from dsh_notebook import DshError, draft_plan, load_plan
from dsh_notebook.plan.parser import parse_plan

SAY = "Total the units\nfor {{month}}."
CODE = "cp total-$DSH_PARAM_MONTH.csv copy.csv"
OLD = f"""\
# Sales
params: month = 01 <!-- or 02 -->

Sum up {{{{month}}}}.

## 1. Total <!-- mine -->
* **Inputs**: sales-{{{{month}}}}.csv
- outputs: total-{{{{month}}}}.csv
- stop: yes <!-- ask Ann -->
- important: yes
- model: m
- access: full
- secrets: NOT_SET_TOKEN
- refresh: 1d
- timeout: 5m
- agree: 2

{SAY}

- rows: total-{{{{month}}}}.csv ≥ 4
- columns: total-{{{{month}}}}.csv :: item, units
- contains: total-{{{{month}}}}.csv :: tea


## 2. Copy
- inputs: step 1
- outputs: copy.csv
- run: sh

Copy it.

```bash
{CODE}
```
"""


@pytest.fixture(params=["tools", "outline"])
def answer(request, folder, model, configure, monkeypatch):
    """Has the model give these changes in the way that suits it, and then other replies."""
    for name in model.env:
        monkeypatch.delenv(name)
    has_tools = request.param == "tools"
    configure(models={"m": {"baseUrl": model.url, "tools": has_tools}}, defaultModel="m")
    (folder / "sales-01.csv").write_text("item,units\ntea,3\n")

    def as_call(change):
        if change.keys() <= {"title", "instructions", "drop", "new_title"}:
            return call("plan_change_step", **change)
        if "instructions" in change:
            return call("plan_add_step", **change)
        lines = [
            value if key == "checks" else f"{key}: {({True: 'yes', False: 'no'}).get(value, value)}"
            for key, value in change.items()
            if key not in ("title", "drop")
        ]
        drop = change.get("drop", "")
        return call("plan_change_step", title=change["title"], fields="\n".join(lines), drop=drop)

    def script(*changes, params="", then=()):
        if has_tools:
            calls = [call("plan_set_params", params=params)] * bool(params)
            replies = [[*calls, *map(as_call, changes)], "Done"]
        else:
            replies = [json.dumps({"params": params, "steps": changes})]
        rest = iter([*replies, *then])
        model.script = lambda _: next(rest, replies[-1])

    return script


def revised(feedback="Make it 3, with tea, cost and Sums.", old=OLD):
    return draft_plan(feedback, revise=old)


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        ({"instructions": "Add up {{month}}."}, SAY, "Add up {{month}}."),
        ({"instructions": "Add sales-01.csv up."}, SAY, "Add sales-{{month}}.csv up."),
        ({"instructions": "Add up 01, to 0.01."}, SAY, "Add up {{month}}, to 0.01."),
        ({"timeout": "9m"}, "timeout: 5m", "timeout: 9m"),
        ({"stop": False}, "stop: yes", "stop: no"),
        ({"drop": "stop"}, "- stop: yes ", ""),
        ({"drop": "refresh: 1d"}, "- refresh: 1d\n", ""),
        ({"drop": "secrets"}, "- secrets: NOT_SET_TOKEN\n", ""),
        ({"access": "write"}, "access: full", "access: write"),
        ({"checks": "rows: total-{{month}}.csv >= 3"}, "≥ 4", ">= 3"),
        ({"checks": "columns: total-{{month}}.csv :: item, cost"}, "item, units", "item, cost"),
        ({"drop": "contains: total-01.csv :: tea"}, "- contains: total-{{month}}.csv :: tea\n", ""),
        ({"new_title": "Sums"}, "1. Total", "1. Sums"),
        (
            {"checks": "columns: total-{{month}}.csv :: cost"},
            "agree: 2\n",
            "agree: 2\n- columns: total-{{month}}.csv :: cost\n",
        ),
    ],
)
def test_only_what_is_given_changes(answer, change, before, after):
    answer({"title": "total"} | change)
    assert revised() == OLD.replace(before, after)


@pytest.mark.parametrize("title", ["1. Total", "Add it all up"])
def test_a_step_that_is_repeated_with_its_values_keeps_its_title_and_placeholders(answer, title):
    repeated = {"instructions": "Total the units for 01.", "inputs": "sales-01.csv"}
    repeated |= {"outputs": "./total-01.csv", "checks": "rows: total-01.csv >= 4"}
    answer({"title": title, "refresh": "always"} | repeated)
    assert revised() == OLD.replace("refresh: 1d", "refresh: always")


def test_a_changed_check_keeps_the_placeholder_of_its_file(answer):
    answer({"title": "Total", "checks": "rows: total-01.csv >= 3"})
    assert revised() == OLD.replace("≥ 4", ">= 3")


def test_a_run_steps_code_stays_when_its_work_does(answer):
    answer({"title": "Copy", "instructions": "Copy it.", "inputs": "total-01.csv", "stop": True})
    assert revised() == OLD.replace("- run: sh\n", "- run: sh\n- stop: yes\n")


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        ({"instructions": "Sort it."}, "Copy it.", "Sort it."),
        ({"outputs": "sorted.csv"}, "outputs: copy.csv", "outputs: sorted.csv"),
        ({"inputs": "step 1, sales-01.csv"}, "step 1", "step 1, sales-{{month}}.csv"),
    ],
)
def test_a_run_steps_code_follows_its_work(answer, model, change, before, after):
    answer({"title": "Copy"} | change, then=["```sh\nsort *.csv\n```"])
    assert revised("Sort it.") == OLD.replace(before, after).replace(CODE, "sort *.csv")
    assert all(text in prompt(model.requests[-1]) for text in (CODE, "Correction: Sort it."))


@pytest.mark.parametrize("reply", [f"```sh\n{CODE}\n```", "I cannot."])
def test_old_code_is_never_left_under_new_instructions(answer, reply):
    answer({"title": "Copy", "instructions": "Sort it."}, then=[reply])
    with pytest.raises(DshError, match=r"(?s)not changed.*step 2.*fix 2"):
        revised()


def test_code_may_stay_when_it_is_only_given_more(answer):
    answer({"title": "Copy", "secrets": "TEA"}, then=[f"```sh\n{CODE}\n```"])
    assert revised("Give it TEA.") == OLD.replace("- run: sh\n", "- run: sh\n- secrets: TEA\n")


def test_a_new_step_follows_the_others_and_reads_each_values_result(answer):
    say = "Draw the totals as bars."
    answer({"title": "Draw", "instructions": say, "inputs": "total-01.csv", "outputs": "t.png"})
    assert revised().startswith(f"{OLD}\n## Draw\n- inputs: total-{{{{month}}}}.csv\n")


def test_a_run_step_can_be_given_back_to_a_model(answer):
    answer({"title": "Copy", "drop": "run"})
    copy = parse_plan(revised()).steps[1]
    assert (copy.run, copy.instructions) == (None, "Copy it.")


TWO = plan(
    step("Sum", "inputs: sales-01.csv", "outputs: a.csv", "rows: a.csv >= 2"),
    step("Tell", "inputs: a.csv", "outputs: r.md", "exists: r.md, a.csv"),
)


def test_an_output_is_renamed_with_its_checks_and_its_reader(answer):
    answer(
        {"title": "Sum", "outputs": "b.csv"},
        {"title": "Tell", "inputs": "b.csv", "drop": "exists: a.csv"},
    )
    assert revised(old=TWO) == TWO.replace("r.md, a.csv", "r.md").replace("a.csv", "b.csv")


def test_a_revision_that_leaves_a_later_step_without_its_input_is_refused(answer):
    answer({"title": "Sum", "outputs": "b.csv"})
    with pytest.raises(DshError, match=r"Tell: The input a\.csv is missing"):
        revised(old=TWO)


def test_steps_with_one_title_are_told_apart_by_number(answer):
    old = TWO.replace("## Tell", "## Sum")
    answer({"title": "2. Sum", "stop": True})
    assert [each.stop for each in parse_plan(revised(old=old)).steps] == [False, True]
    answer({"title": "Sum", "stop": True})
    with pytest.raises(DshError):
        revised(old=old)


def test_a_step_with_items_keeps_them_and_its_other_checks(answer):
    checks = "command: test -s {{out}}", "contains: {{out}} :: 茶", "words: {{out}} >= {{n}}"
    old = plan(step("摘要", "for_each: *.csv", *checks), objective="params: n = 5")
    answer({"title": "摘要", "checks": "contains: {{out}} :: 米", "drop": "command"})
    expected = old.replace("- command: test -s {{out}}\n", "")
    assert revised("要有米", old) == expected.replace("n}}\n", "n}}\n- contains: {{out}} :: 米\n")


def test_dropping_the_inputs_does_not_show_the_whole_folder(answer):
    answer({"title": "Sum", "drop": "inputs"})
    assert revised(old=TWO) == TWO.replace("inputs: sales-01.csv", "inputs: none")


def test_a_parameter_is_added(answer):
    answer({"title": "Sum", "inputs": "sales-{{month}}.csv"}, params="month = 01")
    expected = TWO.replace("sales-01", "sales-{{month}}")
    assert revised(old=TWO) == expected.replace("plan\n", "plan\n- params: month = 01\n")


@pytest.mark.parametrize("value", ["02", "03"])
def test_a_default_is_changed_only_to_one_that_would_run(answer, folder, value):
    (folder / "sales-02.csv").write_text("item,units\ntea,3\n")
    answer(params=f"month = {value}")
    if value == "02":
        assert revised() == OLD.replace("params: month = 01", "- params: month = 02")
    else:
        with pytest.raises(DshError, match=r"sales-03\.csv is missing"):
            revised()


def test_the_command_revises_with_the_values_that_the_plan_last_had(answer, folder, monkeypatch):
    (folder / "sales-01.csv").rename(folder / "sales-07.csv")
    with monkeypatch.context() as patch:
        patch.setenv("NOT_SET_TOKEN", "for a moment")
        load_plan(OLD, params={"month": "07"})
    answer({"title": "Total", "timeout": "9m"})
    subprocess.run([sys.executable, "-m", "dsh_notebook", "revise", "Give it longer."], check=True)
    assert (folder / "PLAN-sales.md").read_text() == OLD.replace("5m", "9m")
    assert list(files(folder)) == ["sales-07.csv"]
