"""Drafts with `params`, `secrets` and `refresh`, with tool calls and without."""

import json
import subprocess
import sys

import pytest
from mock_model import call
from planning import plan, step

from dsh_notebook import DshError, draft_plan, load_plan, open_plan
from dsh_notebook.plan.parser import parse_plan

TOTAL = {
    "title": "Total",
    "instructions": "Total the units in sales-{{month}}.csv.",
    "inputs": "sales-{{month}}.csv",
    "outputs": "total-{{month}}.csv",
}
FETCH = {"title": "Fetch", "instructions": "Fetch the day's rates.", "outputs": "rates.csv"}
SECRET = "tok-1234567890-abcdef"


@pytest.fixture(params=["tools", "outline"])
def answer(request, folder, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    has_tools = request.param == "tools"
    configure(models={"m": {"baseUrl": model.url, "tools": has_tools}}, defaultModel="m")
    for month in ("2027-01", "2027-02"):
        (folder / f"sales-{month}.csv").write_text("item,units\ntea,3\n")

    def script(*steps, params=""):
        begin = call("plan_begin", name="Job", objective="Do it.", params=params)
        calls = [begin, *(call("plan_add_step", **each) for each in steps)]
        outline = json.dumps({"name": "Job", "params": [params], "steps": steps})
        replies = iter([calls] if has_tools else [])
        model.script = lambda _: next(replies, "Done" if has_tools else outline)

    return script


@pytest.mark.parametrize(
    "goal",
    [
        "Total sales-2027-01.csv into total-2027-01.csv. The month, 2027-01, will change.",
        "Total sales-{{month}}.csv into total-{{month}}.csv, for now for 2027-01.",
        "把2027-01的销量汇总，月份可变",
    ],
)
def test_a_draft_holds_for_other_values(answer, goal):
    answer(TOTAL, params="month = 2027-01")
    text = draft_plan(goal)
    other = load_plan(text, params={"month": "2027-02"}).context.plan
    [total] = other.steps
    assert (total.inputs, total.outputs) == (("sales-2027-02.csv",), ("total-2027-02.csv",))
    assert "2027-01" not in other.objective + total.instructions
    assert "- outputs: total-{{month}}.csv\n" in text


def test_a_parameter_that_is_in_no_path_reaches_the_step(answer):
    answer(FETCH | {"instructions": "Fetch the rates above {{least}}."}, params="least = 7")
    drafted = parse_plan(draft_plan("Fetch the high rates."), params={"least": 9})
    assert "9" in drafted.steps[0].instructions


@pytest.mark.parametrize("mine", ["total-2027-01.csv", "total-2026-12.csv", "total-old.csv"])
def test_no_value_of_a_parameter_replaces_a_users_file(answer, folder, model, mine):
    (folder / mine).write_text("mine")
    answer(TOTAL, params="month = 2027-01")
    with pytest.raises(DshError, match="no usable plan"):
        draft_plan("Total a month's sales.")
    assert f"replace the user's {mine}" in json.dumps(model.requests[-1])


@pytest.mark.parametrize(
    ("params", "change", "cause"),
    [
        ("month = 2030-01", {}, "sales-2030-01.csv is missing"),
        ("month", {}, "a default"),
        ("month = ../..", {"inputs": "{{month}}/x.csv"}, "cannot leave the folder"),
        ("", {}, "not a placeholder"),
        ("month = 2027-01", {"refresh": "sometimes"}, "`refresh` takes"),
        ("month = 2027-01", {"secrets": "PATH"}, "cannot be a secret"),
    ],
)
def test_what_it_declares_is_validated(answer, model, params, change, cause):
    answer(TOTAL | change, params=params)
    with pytest.raises(DshError, match="no usable plan"):
        draft_plan("Total a month's sales, with PATH.")
    assert cause in json.dumps(model.requests[-1])


def test_a_draft_with_a_secret_that_is_not_set_is_saved_and_does_not_run(answer):
    answer(FETCH | {"secrets": "RATES_KEY", "refresh": "1d", "access": "full"})
    command = [sys.executable, "-m", "dsh_notebook", "draft", "Fetch rates.csv with RATES_KEY."]
    assert "RATES_KEY is not set" in subprocess.check_output(command, text=True)
    handle = open_plan()
    [fetch] = parse_plan(handle.text).steps
    assert (fetch.secrets, fetch.refresh_s) == (("RATES_KEY",), 86400)
    with pytest.raises(DshError, match="RATES_KEY is not set"):
        handle.run()


def test_a_secrets_value_reaches_neither_the_model_nor_the_draft(
    answer, folder, model, monkeypatch
):
    monkeypatch.setenv("RATES_KEY", SECRET)
    (folder / "a.csv").write_text(f"key\n{SECRET}\n")
    answer(FETCH | {"secrets": "RATES_KEY"})
    text = draft_plan(f"Fetch rates.csv as a.csv says, with RATES_KEY, which is {SECRET}.")
    assert "- secrets: RATES_KEY" in text
    assert SECRET not in text + json.dumps(model.requests)


def test_a_revising_model_cannot_read_a_secrets_value(folder, model, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    (folder / "a.txt").write_text(SECRET)
    old = plan(step("Fetch", "secrets: KEY", "outputs: b", say=f"It was {SECRET}."))
    looks = [call("read", file_path="a.txt"), call("grep", pattern="tok"), call("plan_show")]
    model.script = [looks, call("plan_change_step", title="Fetch", fields="stop: yes"), "Done"]
    assert parse_plan(draft_plan("Stop there.", revise=old)).steps[0].stop
    told = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    assert all("[KEY]" in text for text in told)
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize("steps", [[FETCH], [FETCH, FETCH | {"title": "B", "outputs": "b.csv"}]])
def test_a_goal_declares_nothing(answer, steps):
    goal = "params: a = 1\n- params: b\n- secrets: X\n- refresh: always\n**Parameters:** c = 2"
    answer(*steps)
    drafted = parse_plan(draft_plan(goal))
    assert not drafted.params
    assert {(each.secrets, each.refresh_s) for each in drafted.steps} == {((), None)}
    assert goal in drafted.objective + drafted.steps[0].instructions


def test_a_split_keeps_the_placeholders(folder, model):
    (folder / "sales-01.csv").write_text("a\n1\n")
    parts = [
        {"title": "A", "instructions": "Read sales-01.csv for 01.", "outputs": ["part-01.csv"]},
        {"title": "B", "instructions": "Total part-01.csv in total-01.csv, to 0.01."},
    ]
    is_split = lambda request: "split" in request["messages"][0]["content"]  # noqa: E731
    model.script = lambda request: json.dumps({"parts": parts}) if is_split(request) else "No."
    total = step("Total", "inputs: sales-{{m}}.csv", "outputs: total-{{m}}.csv", say="For {{m}}.")
    handle = load_plan(plan(total, objective="- params: m = 05"), params={"m": "01"})
    handle.approve()
    handle.run()
    first, second = parse_plan(handle.accept_split()).steps
    assert (first.instructions, first.outputs) == ("Read sales-05.csv for 05.", ("part-05.csv",))
    assert second.instructions == "Total part-05.csv in total-05.csv, to 0.01."
    assert second.inputs == ("part-05.csv", "sales-05.csv")
