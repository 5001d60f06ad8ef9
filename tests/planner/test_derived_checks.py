"""The checks on values in a draft, and goals that name no output."""

import json

import pytest
from mock_model import call
from planning import plan, prompt, step

from dsh_notebook import draft_plan, load_plan
from dsh_notebook.plan.checks import describe
from dsh_notebook.plan.parser import parse_plan

FUEL = "depot,grade,litres\nNorth,diesel,1.5\nNorth,petrol,4\nSouth,diesel,2\n"
GOAL = "Total the litres per depot in fuel.csv."
SUM = {
    "title": "Sum",
    "instructions": "Total the litres per depot.",
    "inputs": "fuel.csv",
    "outputs": "totals.csv",
}
GROUPS = {"does": "sum", "of": "litres", "by": ["depot"]}
REPORT = {"title": "Report", "instructions": "Say what the totals are.", "outputs": "report.md"}
RECONCILES = 'assert: totals["litres"].sum() == approx(fuel["litres"].sum(), abs=0.5)'


@pytest.fixture(autouse=True)
def fuel(folder):
    (folder / "fuel.csv").write_text(FUEL)


@pytest.fixture
def outliner(model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")

    def draft(goal, *steps):
        model.script = [json.dumps({"name": "Job", "steps": steps})]
        return parse_plan(draft_plan(goal))

    return draft


def kinds(drafted):
    return {check.kind for each in drafted.steps for check in each.checks} - {"exists", "columns"}


@pytest.mark.parametrize(
    ("file", "key", "column", "goal"),
    [
        ("fuel.csv", "depot", "litres", GOAL),
        ("油 料.csv", "仓库", "升 数", "算一下油 料.csv里每个仓库的升 数合计"),
    ],
)
def test_totals_get_checks_that_a_right_script_passes(
    folder, model, outliner, file, key, column, goal
):
    (folder / file).write_text(FUEL.replace("depot", key).replace("litres", column))
    drafted = outliner(goal, SUM | GROUPS | {"inputs": [file], "of": column, "by": key})
    assert kinds(drafted) == {"unique", "assert"}
    code = f"pd.read_csv({file!r}).groupby({key!r})[{column!r}].sum().to_csv('totals.csv')"
    model.script = [f"```python\nimport pandas as pd\n{code}\n```"]
    handle = load_plan(drafted.text.replace("- outputs:", "- agree: 1\n- outputs:"))
    handle.approve()
    assert any(result.confirms for result in handle.run().steps[0].report.checks)


@pytest.mark.parametrize(
    ("goal", "said", "extra_row", "expected"),
    [
        ("Total the litres of diesel per depot.", {}, "", {"unique"}),
        ("Total the litres per depot, where over 3.", {}, "", {"unique"}),
        ("Total the litres for the top two depots.", {}, "", {"unique"}),
        ("Total the recent litres per depot.", {"only": "recent"}, "", {"unique"}),
        ("Average the litres per depot.", {"does": "mean"}, "", {"unique"}),
        ("Total the cost per depot.", {}, "", {"unique"}),
        (GOAL, {}, "South,diesel,2\n", {"unique"}),
        (GOAL, {}, "South,diesel,-2\n", {"unique"}),
        (GOAL, {}, ",diesel,7\n", {"unique"}),
        ("Total the litres per depot and grade.", {}, "", set()),
        ("Total the litres per depot and month.", {"by": ["depot", "month"]}, "", set()),
        (GOAL, {"of": ["x"], "by": {"a": 1}, "does": 3}, "", set()),
        (GOAL, {"does": "", "checks": ["assert: len(totals) <= len(fuel)"]}, "", set()),
        (GOAL, {"does": "", "checks": ["values: totals.csv :: depot in litres"]}, "", set()),
    ],
)
def test_a_check_that_may_not_hold_is_not_made(folder, outliner, goal, said, extra_row, expected):
    (folder / "fuel.csv").write_text(FUEL + extra_row)
    assert kinds(outliner(goal, SUM | GROUPS | said)) == expected


@pytest.mark.parametrize(
    ("first", "inputs", "is_checked"),
    [("sum", "totals.csv", True), ("filter", "totals.csv", False), ("sum", "fuel.csv", False)],
)
def test_a_report_is_held_to_the_results_that_it_quotes(outliner, first, inputs, is_checked):
    drafted = outliner(GOAL, SUM | {"does": first}, REPORT | {"inputs": inputs, "does": "text"})
    checks = [*map(describe, drafted.steps[1].checks)]
    assert ("numbers: report.md :: totals.csv" in checks) == is_checked
    assert ("numbers" in kinds(drafted)) == is_checked


@pytest.mark.parametrize(
    ("said", "output"),
    [
        ({"outputs": [], "title": "各仓库 合计"}, "各仓库-合计.csv"),
        ({"outputs": ["result"]}, "result.csv"),
        ({"outputs": [], "does": "chart"}, "sum.png"),
    ],
)
def test_a_step_with_no_file_to_write_gets_one(outliner, said, output):
    assert outliner("各仓库用了多少油？", SUM | said).steps[0].outputs == (output,)


@pytest.mark.parametrize(
    ("goal", "check", "is_kept"),
    [
        (GOAL, RECONCILES, True),
        (GOAL, "assert: approx(fuel.litres.sum()) == totals.total.sum()", True),
        (GOAL, "assert: (totals.litres > 0).all()", True),
        ("Total the litres of petrol per depot.", RECONCILES, False),
        (GOAL, "assert: len(totals) <= len(fuel)", False),
        (f"{GOAL} Check len(totals) <= len(fuel)", "assert: len(totals) <= len(fuel)", True),
        (GOAL, "assert: totals.litres.sum( ==", False),
        (GOAL, "numbers: totals.csv :: fuel.csv", False),
    ],
)
def test_a_check_from_a_tool_call_stays_only_if_it_is_founded(model, goal, check, is_kept):
    begin = call("plan_begin", name="Job", objective="Fuel.")
    model.script = [[begin, call("plan_add_step", **SUM, checks=check)], "Done"]
    assert (check in draft_plan(goal)) == is_kept
    assert ("is left out" in prompt(model.requests[-1])) != is_kept


def test_checks_follow_an_output_to_its_new_name(model):
    fields = ["inputs: fuel.csv", "outputs: totals.csv", RECONCILES, "rows: totals.csv >= 1"]
    change = "outputs: sums.csv\nrows: sums.csv <= 9"
    model.script = [call("plan_change_step", title="Sum", fields=change), "Done"]
    [revised] = parse_plan(draft_plan("Call it sums.csv", revise=plan(step("Sum", *fields)))).steps
    assert [*map(describe, revised.checks)] == [
        RECONCILES.replace("totals", "sums"),
        "rows: sums.csv >= 1",
        "rows: sums.csv <= 9",
    ]


def test_a_remark_after_the_outline_is_ignored(model, outliner):
    model.script = [json.dumps({"name": "Job", "steps": [SUM]}) + '\n\nIt groups by ["depot"].']
    assert parse_plan(draft_plan(GOAL)).steps[0].outputs == ("totals.csv",)
