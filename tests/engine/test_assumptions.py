"""A kept script serves only data that is as it takes for granted."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from mock_model import call
from planning import REPORT, approved, files, plan, step
from samples import memo, workbook
from scripting import TOTAL, sales, scripts, without_model

from dsh_notebook import load_plan

READ = 'import pandas as pd\ndf = pd.read_csv("sales.csv")\n'
SCRIPT = "PLAN-test-plan.code/total.py"


def table(rows=6, status=("paid", "void"), date="2026-10-{:02}", total="", title=""):
    lines = [f"{date.format(n + 1)},{status[n % len(status)]},{200 + n}" for n in range(rows)]
    ending = [f"{total},,{sum(200 + n for n in range(rows))}"] if total else []
    return "\n".join([*([title, ""] if title else []), "day,status,amount", *lines, *ending, ""])


def write(expression):
    return f'{READ}open("total", "w").write(str({expression}))'


CASES = {
    "values of status": (
        write('df[df.status == "paid"].amount.sum()'),
        [table(), table(9, ("paid",)), table(status=("paid", "void", "part"))],
    ),
    "numbers of rows": (
        write("df.head(6).amount.sum()"),
        [table(), table(status=("void",)), table(9)],
    ),
    "labels of total rows": (
        write('df[df.day != "Total"].amount.sum()'),
        [table(total="Total"), table(9, total="Total"), table(total="Grand total")],
    ),
    "forms of dates": (
        write('pd.to_datetime(df.day, errors="coerce").max()'),
        [table(), table(9), table(date="{}/11/2026")],
    ),
    "titles above the header": (
        write('f"October: {len(df)}"').replace('csv")', 'csv", skiprows=2)'),
        [
            table(title="Sales in October"),
            table(9, title="Sales in October"),
            table(title="Sales in May"),
        ],
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_new_data_that_breaks_an_assumption_goes_to_the_model(folder, model, monkeypatch, kind):
    code, (first, alike, different) = CASES[kind]
    (folder / "sales.csv").write_text(first)
    model.script = scripts(code)
    handle = approved(step("Total", "inputs: sales.csv", "outputs: total", say="Leave out void."))
    assert handle.run().steps[0].not_kept == ""
    without_model(monkeypatch)
    (folder / "sales.csv").write_text(alike)
    assert handle.run().status == "done"
    (folder / "sales.csv").write_text(different)
    view = handle.run()
    assert (view.status, kind in view.reason) == ("paused", True)


def test_a_key_that_goes_from_json_is_noticed(folder, model):
    code = "import json; rows = json.load(open('a.json'))\n"
    model.script = scripts(
        code + "open('total', 'w').write(str(sum(r.get('net', 0) for r in rows)))"
    )
    handle, requests = None, []
    for rows in ([{"net": 40}], [{"net": 50, "more": 1}], [{"amount": 60}]):
        (folder / "a.json").write_text(json.dumps(rows))
        handle = handle or approved(step("Total", "inputs: a.json", "outputs: total"))
        requests.append(handle.run().usage.requests)
    assert requests == [2, 0, 2]


@pytest.mark.parametrize(
    ("code", "first", "then"),
    [
        ("df.a.sum()", {"df": {"a": [15, 25]}, "top": 3}, {"df": {"a": ["15", "25"]}, "top": 3}),
        ("df.a.head(3).sum()", {"df": {"a": [15]}, "top": 3}, {"df": {"a": [15]}, "top": 1}),
    ],
)
def test_a_variable_that_turns_to_text_or_is_not_read_goes_back(folder, model, code, first, then):
    model.script = scripts(f"open('n', 'w').write(str({code}))")
    for values in (first, then):
        variables = values | {"df": pd.DataFrame(values["df"])}
        handle = load_plan(plan(step("Sum", "vars: df, top", "outputs: n")), variables=variables)
        handle.approve()
        assert handle.run().usage.requests == 2


@pytest.mark.parametrize("name", ["rules.json", "rules.yaml", "rules.csv"])
def test_settings_that_the_script_does_not_open_bind_it(folder, model, name):
    (folder / "sales.csv").write_text(sales(10, 20))
    (folder / name).write_text('{"sign": 1}')
    model.script = scripts(TOTAL)
    handle = approved(step("Total", f"inputs: sales.csv, {name}", "outputs: total"))
    handle.run()
    (folder / name).write_text('{"sign": -1}')
    assert name in handle.run().steps[0].rewritten


@pytest.mark.parametrize(
    "part", ['f"October: {len(df)}"', "(pd.to_datetime(df.day).dt.month == 10).sum()"]
)
def test_a_value_in_another_form_binds_the_script(folder, model, part):
    (folder / "2026-10.csv").write_text(table(30))
    model.script = scripts(write(part).replace("sales.csv", "2026-10.csv"))
    monthly = step("Total", "inputs: {{month}}.csv", "outputs: total")
    view = approved(monthly, objective="params: month = 2026-10").run()
    assert "another value of month" in view.steps[0].warnings[-1]


@pytest.mark.parametrize("edit", ["# a comment\n", "import sys\n"])
def test_an_edit_does_not_let_a_script_ignore_a_new_file(folder, model, edit):
    (folder / "in").mkdir()
    (folder / "in/a.csv").write_text(sales(10))
    model.script = scripts(code := TOTAL.replace("sales.csv", "in/a.csv"))
    handle = approved(step("Total", "inputs: in/*.csv", "outputs: total"))
    handle.run()
    (folder / SCRIPT).write_text(edit + code)
    (folder / "in/b.csv").write_text(sales(5))
    handle.approve()
    view = handle.run()
    assert (view.status, "does not open in/b.csv" in view.reason) == ("paused", True)


def test_a_fix_that_is_taken_back_gives_up_no_script(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = scripts(TOTAL)
    handle = approved(one := step("Total", "inputs: sales.csv", "outputs: total"))
    handle.run()
    (folder / SCRIPT).write_text(TOTAL.replace("sum", "max"))
    handle.fix("Double it.")
    view = approved(one).run()
    assert (view.usage.requests, files(folder)["total"]) == (0, "20")


def test_again_with_the_server_away_leaves_the_script_usable(
    folder, model, monkeypatch, dead_address
):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = [call("run_python", code=TOTAL), REPORT]
    handle = approved(step("Total", "inputs: sales.csv", "outputs: total"))
    handle.run()
    monkeypatch.setenv("DSH_NOTEBOOK_BASE_URL", f"http://{dead_address}/v1")
    handle = approved(step("Total", "inputs: sales.csv", "outputs: total"))
    assert handle.run(again=True).status == "paused"
    assert handle.run().status == "done"


def save_as(name, amounts):
    rows = [["code", "ok", "amount"], *([f"00{n}", "yes", a] for n, a in enumerate(amounts))]
    frame, ending = pd.DataFrame(rows[1:], columns=rows[0]), name.partition(".")[2]
    if ending in ("xlsx", "xls", "ods"):
        workbook(name, {"One": rows, "Two": rows})
    elif ending == "db":
        with closing(sqlite3.connect(name)) as database:
            frame.to_sql("t", database, index=False, if_exists="replace")
    elif ending in ("json", "jsonl"):
        frame.to_json(name, orient="records", lines=ending == "jsonl")
    elif ending == "docx":
        memo(name, str(amounts))
    else:
        getattr(frame, f"to_{ending}")(name)


@pytest.mark.parametrize(
    "ending",
    ["csv", "xlsx", "xls", "ods", "db", "parquet", "feather", "json", "jsonl", "html", "docx"],
)
def test_a_script_serves_new_data_in_every_format(folder, model, ending):
    name = f"data.{ending}"
    model.script = scripts(f"open('n', 'w').write(str(len(open({name!r}, 'rb').read())))")
    requests = []
    for amounts in ([41, 57], [63, 78, 95]):
        save_as(name, amounts)
        view = approved(step("Size", f"inputs: {name}", "outputs: n")).run()
        requests.append((view.status, view.usage.requests))
    assert requests == [("done", 2), ("done", 0)]
