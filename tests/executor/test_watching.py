"""What is seen while a step's code runs: unread inputs, lost data, and typed figures."""

import json

import pandas as pd
import pytest
from mock_model import call, status
from planning import REPORT, approved, files, plan, prompt, run, step
from scripting import kept, sales, scripts

from dsh_notebook import load_plan
from dsh_notebook.sandbox import staging

SUM = step("Total", "inputs: sales.csv", "outputs: total.json")
READ = 'import json\nimport pandas as pd\ndf = pd.read_csv("sales.csv")\n'
SAVE = '\njson.dump({"total": float(total)}, open("total.json", "w"))\n'
RIGHT = f'{READ}total = df["amount"].sum(){SAVE}'
MADE_UP = f'import json, pandas\ntotal = pandas.DataFrame({{"a": [15, 27]}})["a"].sum(){SAVE}'
COERCED = f'{READ}total = pd.to_numeric(df["amount"], errors="coerce").sum(){SAVE}'
CLEANED = f'{READ}total = pd.to_numeric(df["amount"].str.replace(",", "")).sum(){SAVE}'
GROUPED = sales('"1,234,567"', '"2,000,000"', '"3,000"', 5)
COERCION = 'to_numeric() turned 3 of 4 values of "amount" into missing ones. Examples: "1,234,567"'


@pytest.fixture(params=["tools", "script"])
def mode(request, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    tools = request.param == "tools"
    configure(
        models={"m": {"baseUrl": model.url, "provider": "openai", "tools": tools}}, defaultModel="m"
    )
    return request.param


def replies(mode, *codes):
    if mode == "tools":
        return [*(call("run_python", code=code) for code in codes), REPORT]
    return [f"```python\n{code}\n```" for code in codes]


def told(model, number):
    return model.requests[number]["messages"][-1]["content"]


def total(folder):
    return json.loads((folder / "total.json").read_text())["total"]


def guarded(body, fallback="total = 0"):
    return f"import csv, json\ntry:\n    {body}\nexcept Exception as e:\n    {fallback}{SAVE}"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (MADE_UP, "sales.csv was never read"),
        (guarded("total = len(open('data.csv').read())"), "FileNotFoundError"),
        (guarded("total = len(json.load(open('sales.csv')))"), "JSONDecodeError"),
        (
            guarded("total = sum(int(r['Amount']) for r in csv.DictReader(open('sales.csv')))"),
            "KeyError: 'Amount'",
        ),
        (
            guarded(
                "total = int(open('sales.csv').read(6))",
                "open('total.json', 'w').write(f'Error: {e}'); raise SystemExit",
            ),
            "ValueError",
        ),
    ],
)
def test_outputs_from_no_input_fail_the_step(folder, model, mode, code, cause):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    model.script = scripts(code)
    view = run(SUM)
    assert view.status == "stopped"
    assert "come from no input" in view.steps[0].failure
    assert cause in view.steps[0].failure
    assert cause in told(model, 1)
    assert "total.json" not in files(folder)


def test_a_model_that_is_told_reads_the_input(folder, model, mode):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    model.script = replies(mode, MADE_UP, RIGHT)
    [view] = run(SUM).steps
    assert (view.status, view.attempts, view.warnings, total(folder)) == ("ok", 1, (), 6)


def test_opening_the_input_afterwards_mends_nothing(folder, model):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    looks = [call("bash", command="head sales.csv"), call("read", file_path="sales.csv")]
    model.script = [call("run_python", code=MADE_UP), *looks, REPORT, REPORT]
    assert run(SUM).status == "stopped"
    assert "come from no input" in told(model, 4)


def test_a_script_that_crashed_does_not_vouch_for_the_next(folder, model, mode):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    model.script = replies(mode, f'{READ}df["nothing"]', MADE_UP)
    assert run(SUM).status == "stopped"


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ("inputs: none", f"import json\ntotal = 0{SAVE}"),
        ("timeout: 1m", f"import json\ntotal = 0{SAVE}"),  # the whole folder
        ("inputs: *.csv", f"import glob, json\ntotal = len(glob.glob('*.csv')){SAVE}"),
        ("inputs: notes.md", f"import json\ntotal = 7{SAVE}"),
        ("inputs: sales.csv", guarded("total = open('sales.csv').read().count('Moon')")),
        (
            "inputs: sales.csv",
            guarded(
                "total = json.load(open('sales.csv'))", "total = len(open('sales.csv').read())"
            ),
        ),
    ],
)
def test_steps_that_are_right_pass_without_a_word(folder, model, inputs, code):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    (folder / "notes.md").write_text("There were seven.")
    model.script = scripts(code)
    [view] = run(step("Count", inputs, "outputs: total.json")).steps
    assert (view.status, view.report.warnings, len(model.requests)) == ("ok", (), 2)


def test_nothing_is_said_where_reads_cannot_be_traced(folder, model, monkeypatch):
    monkeypatch.setattr(staging, "_records_reads", lambda _: False)
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    model.script = scripts(RIGHT)
    [view] = run(SUM).steps
    assert (view.status, view.warnings) == ("ok", ())


@pytest.mark.parametrize(
    ("code", "result"),
    [
        (f"import json\ntotal = df['n'].sum(){SAVE}", "done"),
        (f"import json\ndf = (\n    df\n)\ntotal = df['n'].sum(){SAVE}", "done"),
        (
            f"import duckdb, json\ntotal = len(duckdb.sql('select n from df')){SAVE}",
            "done",
        ),
        (f"import json\ndf = {{'n': [15, 27]}}\ntotal = sum(df['n']){SAVE}", "stopped"),
        (MADE_UP, "stopped"),
        (guarded("total = df['N'].sum()"), "stopped"),
    ],
)
def test_a_variable_is_an_input_too(folder, model, code, result):
    model.script = scripts(code)
    text = plan(step("Total", "vars: df", "inputs: none", "outputs: total.json"))
    handle = load_plan(text, ".", variables={"df": pd.DataFrame({"n": [1, 2]})})
    handle.approve()
    view = handle.run()
    assert view.status == result, view.reason


@pytest.mark.parametrize(
    ("rows", "look", "result"),
    [(50, [], "stopped"), (50, [call("read", file_path="sales.csv")], "done"), (2, [], "done")],
)
def test_a_typed_result_needs_data_that_the_model_saw(folder, model, rows, look, result):
    (folder / "sales.csv").write_text(sales(*range(rows)))
    model.script = [*look, call("write", file_path="total.json", content="{}"), REPORT]
    assert run(SUM).status == result


def test_a_kept_script_that_hides_an_error_on_new_data_goes_back_to_the_model(folder, model):
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    body = "total = sum(int(r['amount']) for r in csv.DictReader(open('sales.csv')))"
    model.script = scripts(guarded(body))
    handle = approved(SUM)
    handle.run()
    assert kept(folder)
    (folder / "sales.csv").write_text(sales(1, 2, "3.0"))
    model.script = scripts(RIGHT)
    assert (handle.run().status, total(folder)) == ("done", 6)


@pytest.mark.parametrize("python", [None, RIGHT])
def test_an_unread_table_is_a_warning(folder, model, python):
    for name in ("sales.csv", "returns.csv"):
        (folder / name).write_text(sales(1, 2, 3))
    model.script = scripts(RIGHT)
    fields = ("inputs: sales.csv, returns.csv", "outputs: total.json")
    [view] = run(step("Total", *fields, python=python)).steps
    assert (view.status, view.warnings[0]) == ("ok", "The input returns.csv was never opened.")


def test_a_model_hears_of_a_large_loss_and_mends_it(folder, model, mode):
    (folder / "sales.csv").write_text(GROUPED)
    model.script = replies(mode, COERCED, CLEANED)
    [view] = run(SUM).steps
    assert COERCION in told(model, 1)
    assert (view.warnings, total(folder)) == ((), 3_237_572)
    assert list(kept(folder).values()) == [CLEANED]


@pytest.mark.parametrize(
    "answer",
    [
        ["That is meant."],
        [COERCED],
        [f"{READ}open('total.json', 'w'); raise SystemExit(1)", "I give up."],
        [MADE_UP],
        [status(400)],
    ],
)
def test_hearing_of_a_loss_never_costs_the_result(folder, model, mode, answer):
    (folder / "sales.csv").write_text(GROUPED)
    if mode == "tools" and answer == [MADE_UP]:
        answer = ["import os; os.remove('total.json')"]
    is_code = isinstance(answer[0], str) and "import" in answer[0]
    then = replies(mode, answer[0])[:1] if is_code else answer
    model.script = [*replies(mode, COERCED)[:1], *then, *([REPORT] if answer == [COERCED] else [])]
    [view] = run(SUM).steps
    assert (view.status, view.attempts, total(folder)) == ("ok", 1, 5)
    assert [warning[: len(COERCION)] for warning in view.warnings] == [COERCION]
    assert prompt(model.requests[-1]).count(COERCION) == 1
    assert list(kept(folder).values()) == [COERCED]


def test_the_user_hears_when_a_model_gives_up_a_loss_that_may_be_meant(folder, model, mode):
    (folder / "sales.csv").write_text("region,amount\n" + "North,2\n" * 4)
    model.script = replies(mode, RIGHT.replace('df["', 'df.drop_duplicates()["'), RIGHT)
    [warning] = run(SUM).steps[0].warnings
    assert warning.endswith("told this: drop_duplicates() dropped 3 of 4 rows.")


def test_a_small_loss_costs_no_request_and_a_kept_script_is_watched(folder, model, mode):
    (folder / "sales.csv").write_text(sales(*range(19), "unknown"))
    model.script = replies(mode, COERCED)
    handle = approved(SUM)
    assert "1 of 20 values" in handle.run().steps[0].warnings[0]
    assert "to_numeric()" not in prompt(model.requests[-1])
    (folder / "sales.csv").write_text(sales(*range(18), "unknown", "unknown"))
    [view] = handle.run().steps
    assert (view.report.reused, "2 of 20 values" in view.warnings[0]) == (True, True)


def test_a_lost_secret_is_masked(folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-" * 12)
    code = "import os, pandas as pd\npd.to_numeric([os.environ['TOKEN']], errors='coerce')"
    [warning] = run(step("Try", "inputs: none", "secrets: TOKEN", python=code)).steps[0].warnings
    assert "1 of 1" in warning
    assert "s3cret" not in warning


TOTALS = "region,total\nNorth,37.62\nSouth,1204.5\n"
WRITE_UP = step("Report", "inputs: totals.csv", "outputs: report.md", say="Mention the 15% tax.")


def typed(text):
    return call("write", file_path="report.md", content=text)


def scripted(text):
    lines = [
        "import csv",
        "t = [float(r['total']) for r in csv.DictReader(open('totals.csv'))]",
        f"text = {text}; print(text); open('report.md', 'w').write(text)",
    ]
    return call("run_python", code="\n".join(lines))


@pytest.mark.parametrize(
    ("calls", "marked"),
    [
        ([typed("North: $73.62. South: $1,204.50, before 15% tax.")], "73.62"),
        ([typed("1. North has $38\n2. South has 1.2 thousand, in 2 rows")], ""),
        ([call("run_python", code="print(1242.12)"), typed("In all $1,242.")], ""),
        ([typed("In all 999."), call("read", file_path="report.md"), typed("All: 999.")], "999"),
        ([scripted("f'In all {sum(t):,.2f}, and {t[0] / sum(t):.1%} north.'")], ""),
        ([scripted("'Twice {:>75.0f}, or %75d'.format(t[0] * 2) % (t[0] * 2)")], ""),
        ([scripted("'North has {:.2f}'.format(73.6189)")], "73.62"),
        ([scripted("f'In all {sum(t):,.2f}, up 12.5% on the year.'")], "12.5%"),
    ],
)
def test_figures_that_the_model_made_up_are_marked(folder, model, calls, marked):
    (folder / "totals.csv").write_text(TOTALS)
    model.script = [*calls, REPORT]
    [view] = run(WRITE_UP).steps
    assert view.status == "ok"
    listed = [warning.rpartition(": ")[2] for warning in view.warnings]
    assert listed == ([f"{marked}."] if marked else [])


def test_the_reviewer_sees_the_code_and_runs_its_own(folder, model, mode, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    (folder / "sales.csv").write_text(sales(1, 2, 3))
    test = """import os
print("found", open("total.json").read(), os.getenv("TOKEN"))
open("total.json", "w").write("spoilt")"""
    model.script = [*replies(mode, RIGHT), replies(mode, test)[0], "VERDICT: OK"]
    fields = ("inputs: sales.csv", "outputs: total.json", "important: yes", "secrets: TOKEN")
    view = run(step("Total", *fields, "agree: 1"))
    assert (view.status, total(folder)) == ("done", 6)
    assert RIGHT in prompt(model.requests[-2])
    assert 'found {"total": 6.0} None' in prompt(model.requests[-1])
    assert "PermissionError" in prompt(model.requests[-1])


@pytest.mark.skipif(pd.__version__ < "3", reason="earlier versions make the change")
@pytest.mark.parametrize(
    "change",
    [
        'df["amount"].fillna(5, inplace=True)',
        'df["amount"].replace(float("nan"), 5, inplace=True)',
        'df["amount"][df["amount"].isna()] = 5',
    ],
)
def test_an_assignment_with_no_effect_fails_a_model_and_warns_a_user(folder, model, mode, change):
    (folder / "sales.csv").write_text(sales(1, "", 3))
    void, filled = (
        RIGHT.replace("total =", f"{line}\ntotal =") for line in (change, "df = df.fillna(5)")
    )
    model.script = replies(mode, void, filled)
    assert (run(SUM).status, total(folder)) == ("done", 9)
    assert "changed only a copy" in told(model, 1)
    (mine,) = run(step("Mine", "inputs: sales.csv", "outputs: total.json", python=void)).steps
    assert ["only a copy" in warning for warning in mine.warnings] == [True]
