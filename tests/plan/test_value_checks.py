"""The checks on values, in plans that really run."""

import ast
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import approved, plan, prompt, run, statuses, step
from scripting import clone

from dsh_notebook import DshError, load_plan
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.plan.checks import CHECKS, available_checks, describe, parse_check, run_check
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.placeholders import fill_step

TOTALS = "region,amount\nNorth,37.62\nSouth,5\n"
RECONCILES = "assert: totals.amount.sum() == approx(sales.amount.sum())"


@pytest.fixture(autouse=True)
def sales(folder):
    (folder / "sales.csv").write_text("region,amount\nNorth,30\nNorth,7.62\nSouth,5\n")


def writing(outputs, *fields):
    code = "\n".join(f"open({name!r}, 'w').write({text!r})" for name, text in outputs.items())
    return step("Make", f"outputs: {', '.join(outputs)}", *fields, python=code)


def results(view):
    assert view.status == "done", view.steps[0].failure
    return view.steps[0].report.checks


def cause(*steps):
    [failed] = run(*steps).steps
    assert failed.status == "failed"
    return failed.failure


def refusal(*steps, **head):
    with pytest.raises(DshError) as raised:
        load_plan(plan(*steps, **head))
    return str(raised.value)


@pytest.mark.parametrize(
    ("line", "passed", "detail"),
    [
        ("unique: t.csv :: ID", False, "'1' as 'ID' in data rows 1 and 3"),
        ("unique: t.csv :: id, topic", True, "3 rows"),
        ("unique: t.csv :: name", False, "lacks the columns 'name'"),
        ("values: t.csv :: topic in a, b, `c, d`", True, "holds only"),
        ("values: t.csv :: topic in a, B", False, "holds 'b', 'c, d', in 2 of 3 rows"),
        ("values: t.csv :: `paid in` in 1, 2", False, "holds ''"),
        ('values: t.csv :: `paid in` in 1, 2, ""', True, "holds only"),
        ("rows: t.csv == 3", True, "has 3 data rows"),
        ("rows: t.csv == 2", False, "needs exactly 2"),
        ("rows: t.csv == 0", False, "needs exactly 0"),
        ("rows: t.csv ≤ 3", True, "has 3 data rows"),
        ("words: t.csv <= 2", False, "needs at most 2"),
        ("count: *.csv == 2", False, "it must be exactly 2"),
        ("count: *.png <= 1", True, ": 0."),
    ],
)
def test_a_check_of_a_table(folder, line, passed, detail):
    (folder / "t.csv").write_text('id,topic,paid in\n1,a,1.0\n2,b,2\n 1,"c, d"\n')
    kind, text = line.split(": ", 1)
    [check] = parse_check(CHECKS[kind], text, 1)
    result = run_check(check, {"t.csv": folder / "t.csv"}, None, CHECKS)
    assert (result.passed, detail in result.detail, result.confirms) == (passed, True, False)
    assert parse_check(CHECKS[kind], describe(check).split(": ", 1)[1], 1) == [check]


def test_only_an_assert_that_ties_an_output_to_an_input_confirms():
    checks = [
        RECONCILES,
        'assert: totals.set_index("region").amount == approx(sales.groupby("region").amount.sum())',
        "assert: sum.total == approx(sum(sales.amount), abs=0.5) and sum['total'] > 0",
        "assert: len(totals) == 2 and len(sales) == 3",
        "assert: sum.total >= totals.amount.max()",
    ]
    outputs = {"totals.csv": TOTALS, "sum.json": '{"total": 43}'}
    found = results(run(writing(outputs, "inputs: sales.csv", *checks)))
    assert [result.confirms for result in found] == [True, True, True, False, False]


def test_a_failed_assert_says_what_it_found():
    expected = {
        RECONCILES: "`totals.amount.sum()` is 37; `approx(sales.amount.sum())` is 42.62",
        "assert: (sales.amount > 6).all()": "`sales.amount` is {2: 5.0}.",
        "assert: totals.amount > 0": "Series, and it must be True or False. End it with `.all()`",
        "assert: totals.total.sum() > 0": "The columns of totals.csv are 'region', 'amount'",
        "assert: len(sales) == 3 and sales.region.is_unique": "is_unique` failed: It is false.",
        "assert: exit(0)": "ended with no result",
    }
    wrong = {"totals.csv": "region,amount\nNorth,37\n"}
    found = cause(writing(wrong, "inputs: sales.csv", *expected))
    assert [text for text in expected.values() if text not in found] == []


def test_tables_of_each_format_are_read_as_their_previews_advise(folder):
    (folder / "de.csv").write_bytes(
        "Ort;PLZ;Betrag\nKöln;01067;1.200,50\nUlm;89073;3,25\n".encode("cp1252")
    )
    frame = pd.DataFrame({"n": [1, 2]})
    with pd.ExcelWriter(folder / "a b.xlsx") as book:
        frame.to_excel(book, sheet_name="March", index=False)
        (frame * 0).to_excel(book, sheet_name="April", index=False)
    with closing(sqlite3.connect(folder / "app.db")) as database:
        frame.to_sql("orders", database, index=False)
    for name in ("x.jsonl", "y.jsonl"):
        frame.to_json(folder / name, orient="records", lines=True)
    (folder / "broken.xlsx").write_text("never loaded")
    checks = [
        "assert: de.Betrag.sum() == 1203.75 and de.PLZ[0] == '01067' and len(none) == 0"
        ' and read("a b.xlsx#March").n.sum() == app.n.sum() == read("*.jsonl").n.sum() / 2',
        "unique: a b.xlsx#March :: n",
        "values: app.db#orders :: n in 1, 2",
    ]
    assert len(results(run(writing({"none.csv": "a,b\n"}, *checks)))) == 3


def test_an_assert_is_confined_whatever_its_step_may_do(folder, tmp_path):
    (tmp_path / "private").write_text("x")
    checks = [f"assert: open({str(tmp_path / 'private')!r}).read() == 'x'"]
    checks += ["assert: open('totals.csv', 'w').write('x') == 1"]
    found = cause(writing({"totals.csv": TOTALS}, "inputs: none", *checks))
    assert found.count("It raised") == 2


def test_a_file_edited_in_place_is_named_as_the_step_left_it():
    edit = {"sales.csv": TOTALS}
    found = cause(writing(edit, "inputs: sales.csv", "assert: len(sales) == 3"))
    assert '`read("sales.csv", before=True)` is as it was' in found
    kept = 'assert: sales.amount.sum() == approx(read("sales.csv", before=True).amount.sum())'
    found = results(run(writing(edit, "inputs: sales.csv", kept, "assert: len(sales) == 2")))
    assert [result.confirms for result in found] == [True, False]


def test_an_assert_has_the_steps_variables():
    text = plan(writing({"totals.csv": TOTALS}, "vars: main", "assert: len(totals) == main[0]"))
    handle = load_plan(text, variables={"main": [2]})
    handle.approve()
    assert results(handle.run())[0].confirms


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("assert: len(totals) = 2", "no Python expression"),
        ("assert: len(totals) == 2, 'two'", "no message after a comma"),
        ("assert: len(total) == 2", "Did you mean `totals`?"),
        ("assert: sales['price'].sum() > 0", "sales.csv has no column 'price'"),
        ("assert: len(read('other.csv')) > 0", "other.csv is not among this step's files"),
        ("assert: len(read(name)) > 0", "`read` takes one name in quotes"),
        ("assert: len(twin) > 0", "is the stem of twin.csv, twin.json"),
        ("assert: len(totals) == {{n}}", "is not a placeholder"),
        ("assert len(totals) == 2", "A colon is missing"),
        ("asert: len(totals) == 2", "Did you mean `assert`?"),
        ("values: totals.csv :: region", "One column, `in` and its values"),
        ("unique: totals.csv", "needs `::`"),
        ("numbers: totals.csv :: other.csv", "`other.csv` is neither an input nor an output"),
        ("rows: totals.csv < 3", "needs `>=`, `==` or `<=`"),
    ],
)
def test_a_mistake_is_refused_with_its_line_before_approval(line, message):
    outputs = dict.fromkeys(["totals.csv", "twin.csv", "twin.json"], "")
    found = refusal(writing(outputs, "inputs: sales.csv", line))
    assert found.startswith("Line 7: ") and message in found


def test_files_that_are_yet_to_come_may_be_named(folder):
    first = writing({"totals.csv": TOTALS}, "inputs: sales.csv")
    checks = ["assert: len(north) < len(totals)", "assert: len(read('out/north.csv')) == 1"]
    second = step(
        "Split",
        "inputs: step 1",
        "outputs: out/*.csv",
        *checks,
        sh="head -2 totals.csv > out/north.csv",
    )
    assert statuses(run(first, second)) == ["ok", "ok"]


@pytest.mark.parametrize(
    "line",
    ["- values: keep them as they are", "Numbers: as in sales.csv", "- value: in euros per tonne"],
)
def test_prose_that_starts_like_a_check_stays_prose(line):
    [read] = parse_plan(f"# P\n## S\n- outputs: a.md\n{line}\n").steps
    assert (read.instructions, read.checks) == (line, ())


@given(st.text(alphabet="'\"\\)(+ #{}a\n_", min_size=1))
def test_an_item_never_becomes_python_syntax(item):
    line = """assert: f({{item}}, "<{{item}}>", r'{{item}}', '{{n}}')"""
    text = plan(step("S", "for_each: a", line), objective="params: n = x') or ('")
    filled = fill_step(parse_plan(text).steps[0], item=item, index=1, out="out.md")
    call = ast.parse(filled.checks[0].target, mode="eval").body
    assert [argument.value for argument in call.args] == [item, f"<{item}>", item, "x') or ('"]


def test_items_and_parameters_reach_the_checks(folder):
    (folder / "sales.csv").rename(folder / "it's [1].csv")
    checks = [
        "assert: len(read({{item}})) == int({{n}}) == len(read('out/{{stem}}.csv'))",
        "numbers: out/{{stem}}.csv :: {{item}}",
        "rows: out/{{stem}}.csv <= {{n}}",
    ]
    copy = step(
        "Copy", "for_each: *.csv", "outputs: out/{{stem}}.csv", *checks, sh='cp "$DSH_ITEM" out'
    )
    assert statuses(run(copy, objective="params: n = 3")) == ["ok"]
    named = step("S", "outputs: a.csv", "assert: len(a_{{n}}) > 0")
    assert "cannot be part of a name" in refusal(named, objective="params: n = 3")


def test_a_changed_bound_is_checked_again():
    assert statuses(run(writing({"t.csv": TOTALS}, "rows: t.csv <= 2"))) == ["ok"]
    assert "needs at most 1" in cause(writing({"t.csv": TOTALS}, "rows: t.csv <= 1"))


@pytest.mark.parametrize(
    ("text", "sources", "confirms"),
    [
        ("North sold $7.6 and 30.", "sales.csv", True),
        ("North sold the most.", "sales.csv", False),
        ("A report on 2027.", "sales.csv", False),
        ("North sold 37.62.", "totals.csv, sales.csv", False),
    ],
)
def test_numbers_confirms_only_figures_that_come_from_inputs(text, sources, confirms):
    outputs = {"report.md": text, "totals.csv": TOTALS}
    made = writing(outputs, "inputs: sales.csv", f"numbers: report.md :: {sources}")
    assert results(run(made, objective="Sales of 2027"))[0].confirms == confirms


@pytest.fixture
def fenced(model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")
    return model


def block(*lines):
    return "\n".join(["```python", "import pandas as pd", *lines, "```"])


def test_a_model_is_told_of_a_figure_with_two_digits_swapped(folder, fenced):
    (folder / "totals.csv").write_text(TOTALS)
    write = "open('report.md', 'w').write(f'North sold ${%s}.')"
    read = "top = pd.read_csv('totals.csv').amount.max()"
    fenced.script = [block(read, write % "73.62"), block(read, write % "top")]
    fields = ["inputs: totals.csv", "outputs: report.md", "numbers: report.md :: totals.csv"]
    assert results(run(step("Report", *fields)))[0].confirms
    assert 'each figure in report.md is taken from "totals.csv"' in prompt(fenced.requests[0])
    assert "report.md states 73.62, which neither totals.csv" in prompt(fenced.requests[1])


SUM = step("Sum", "inputs: sales.csv", "outputs: totals.csv", "agree: 1", RECONCILES)
READ, SAVE = "df = pd.read_csv('sales.csv')", "df.to_csv('totals.csv', index=False)"


def test_an_assert_follows_its_step_through_a_retry_and_a_freeze(fenced):
    grouped = "df = df.groupby('region', as_index=False).sum()"
    fenced.script = [block(READ, "df = df.head(1)", SAVE), block(READ, grouped, SAVE)]
    handle = approved(SUM)
    assert results(handle.run())[0].confirms
    assert RECONCILES.removeprefix("assert: ") in prompt(fenced.requests[0])
    assert "is 30; `approx(sales.amount.sum())` is 42.62" in prompt(fenced.requests[1])
    handle.freeze(1)
    assert f"- {RECONCILES}\n" in handle.text and "run: python" in handle.text


def test_a_clone_is_checked_against_its_inputs_and_can_be_exported(folder, tmp_path, monkeypatch):
    made = writing({"totals.csv": TOTALS}, "inputs: sales.csv", RECONCILES, "rows: totals.csv == 2")
    results(run(made))
    copy, handle = clone(folder, tmp_path / "clone", monkeypatch), approved(made)
    assert results(handle.run())[0].confirms
    handle.export("make.py")
    (copy / "totals.csv").unlink()
    subprocess.run([sys.executable, "make.py"], check=True)
    assert (copy / "totals.csv").read_text() == TOTALS


def test_a_plugin_may_keep_its_own_check_of_such_a_name():
    plugins = Registry({})
    plugins.checks["unique"] = lambda path, text: (True, "mine")
    kinds = available_checks(plugins)
    [check] = parse_check(kinds["unique"], "a", 1)
    assert run_check(check, {"a": Path("a")}, None, kinds).detail == "a: mine"


def test_a_script_that_copies_the_expected_value_confirms_nothing(fenced):
    forced = "df['amount'] *= 42.62 / df.amount.sum()"
    fenced.script = [block(READ, "df = df.head(2)", *lines, SAVE) for lines in ([], [forced])]
    view = run(SUM)
    assert not results(view)[0].confirms and "42.62" in view.steps[0].not_kept
