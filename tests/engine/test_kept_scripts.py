"""A model writes a step's script once, and new data runs that script."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from mock_model import call, status
from planning import REPORT, approved, backups, files, has_acted, plan, prompt, run, statuses, step
from scripting import TOTAL, kept, sales, scripts, without_model

from dsh_notebook import DshError, load_plan
from dsh_notebook.sandbox import staging

SUM = step("Total", "inputs: sales.csv", "outputs: total")
INBOX = step("Total", "inputs: inbox/*.csv", "outputs: total")
OCTOBER = TOTAL.replace("sales.csv", "inbox/oct.csv")
GLOBBED = """import csv, glob
rows = [row for name in glob.glob("inbox/*.csv") for row in csv.DictReader(open(name))]
open("total", "w").write(str(sum(int(row["amount"]) for row in rows)))
"""
SCRIPT = "PLAN-test-plan.code/total.py"


@pytest.fixture(params=["tools", "fences"])
def any_model(request, model):
    """With tool calls, or with a server that refuses them."""

    def answer_with(code):
        reply, refusal = scripts(code), status(400, "mock does not support tools")
        refuses = request.param == "fences"
        model.script = lambda asked: refusal if refuses and "tools" in asked else reply(asked)

    model.answer_with = answer_with
    return model


@pytest.fixture
def done(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = scripts(TOTAL)
    handle = approved(SUM)
    assert handle.run().status == "done"
    return handle


def test_new_data_runs_the_script_with_no_model(folder, any_model, monkeypatch):
    (folder / "sales.csv").write_text(sales(10, 20))
    any_model.answer_with(TOTAL)
    handle = approved(SUM)
    assert handle.run().steps[0].report.script == SCRIPT
    assert (kept(folder), "reused" in prompt(any_model.requests[-1])) == ({"total.py": TOTAL}, True)
    without_model(monkeypatch)
    (folder / "sales.csv").write_text(sales(11, 21, 34))
    view = handle.run()
    assert (view.status, view.usage.requests, files(folder)["total"]) == ("done", 0, "66")
    assert (view.notices, view.steps[0].warnings, view.steps[0].report.reused) == ((), (), True)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (sales(1, header="region,amount,refund").replace("1\n", "1,5\n"), "columns"),
        (sales(1, header="region,value"), "columns"),
        (sales(1.5), "ValueError"),
    ],
)
def test_the_model_is_given_the_old_script_and_the_reason(folder, model, done, data, reason):
    (folder / "sales.csv").write_text(data)
    new = TOTAL.replace('int(row["amount"])', "float(list(row.values())[1])")
    model.script, earlier = scripts(new), len(model.requests)
    view = done.run().steps[0]
    assert all(part in prompt(model.requests[earlier]) for part in (TOTAL, reason))
    assert (kept(folder), TOTAL.encode() in backups(folder)) == ({"total.py": new}, True)
    assert reason in view.warnings[0]
    assert '-open("total"' in view.script_diff
    assert done.view().approved


def test_with_no_model_an_unfit_script_pauses_the_run(folder, done, monkeypatch):
    (folder / "sales.csv").write_text(sales(1, header="region,value"))
    without_model(monkeypatch)
    view = done.run()
    assert (view.status, "columns" in view.reason, files(folder)["total"]) == ("paused", True, "30")


def test_a_column_of_numbers_that_turns_to_text_is_a_new_shape(folder, model, done):
    (folder / "sales.csv").write_text(sales("ten", "twenty"))
    assert "columns" in done.run().reason + prompt(model.requests[2])


def test_new_instructions_and_again_ask_the_model(folder, model, done):
    model.script = scripts(doubled := TOTAL.replace("str(", "str(2 * "))
    view = run(step("Total", "inputs: sales.csv", "outputs: total", say="Double the total."))
    assert (files(folder)["total"], view.steps[0].warnings) == ("60", ())
    assert TOTAL in prompt(model.requests[2])
    assert done.run(again=1).usage.requests == 2
    assert doubled not in prompt(model.requests[-1])


def test_a_new_check_looks_at_the_outputs_first(folder, model, done):
    view = run(step("Total", "inputs: sales.csv", "outputs: total", "contains: total :: 30"))
    report = view.steps[0].report
    assert (view.status, view.usage.requests, report.reused) == ("done", 0, False)
    assert [check.passed for check in report.checks] == [True]
    model.script = scripts(TOTAL.replace("str(", "str(2 * "))
    view = run(step("Total", "inputs: sales.csv", "outputs: total", "contains: total :: 60"))
    assert (view.status, files(folder)["total"]) == ("done", "60")
    assert "contains: total :: 60` failed" in prompt(model.requests[2])


def test_a_script_that_does_not_open_a_new_file_goes_back(folder, model):
    (folder / "inbox").mkdir()
    (folder / "inbox/oct.csv").write_text(sales(10))
    model.script = scripts(OCTOBER)
    handle = approved(INBOX)
    handle.run()
    with pytest.raises(DshError, match=r"names inbox/oct\.csv, and would ignore a new file"):
        handle.freeze()
    (folder / "inbox/nov.csv").write_text(sales(5))
    model.script = scripts(GLOBBED)
    handle.run()
    assert "does not open inbox/nov.csv" in prompt(model.requests[2])
    (folder / "inbox/dec.csv").write_text(sales(7))
    assert (handle.run().usage.requests, files(folder)["total"]) == (0, "22")
    assert GLOBBED in handle.freeze()


READERS = {
    "pandas": "import pandas; n = len(pandas.read_csv(name))",
    "polars": "import polars; n = polars.scan_csv(name).collect().height",
    "duckdb": "import duckdb; n = len(duckdb.read_csv(name).fetchall())",
    "shell": "import subprocess; n = len(subprocess.check_output(['cat', name]))",
    "mmap": "import mmap; f = open(name); n = len(mmap.mmap(f.fileno(), 0, access=1)[:])",
    "sqlite": "import sqlite3; n = len([*sqlite3.connect(name).execute('select * from t')])",
}


@pytest.mark.parametrize("reader", READERS)
def test_it_is_known_which_inputs_each_reader_opens(folder, model, reader):
    def add(stem):
        if reader == "sqlite":
            with closing(sqlite3.connect(folder / f"in/{stem}.db")) as database:
                database.execute("create table t as select 7 as amount")
        else:
            (folder / f"in/{stem}.csv").write_text(sales(7))

    (folder / "in").mkdir()
    add("a1")
    code = f"import glob\nfor name in glob.glob('in/a*'):\n  {READERS[reader]}\n"
    model.script = scripts(code + "open('n', 'w').write(str(n))")
    handle = approved(step("Count", "inputs: in", "outputs: n"))
    assert handle.run().status == "done"
    add("a2")
    assert handle.run().usage.requests == 0
    add("b")
    assert "does not open in/b." in handle.run().steps[0].rewritten


def test_where_reads_cannot_be_told_a_new_file_goes_back(folder, model, monkeypatch):
    monkeypatch.setattr(staging, "_records_reads", lambda _: False)
    (folder / "inbox").mkdir()
    (folder / "inbox/oct.csv").write_text(sales(10))
    model.script = scripts(GLOBBED)
    handle = approved(INBOX)
    handle.run()
    (folder / "inbox/oct.csv").write_text(sales(11))
    assert handle.run().usage.requests == 0
    (folder / "inbox/nov.csv").write_text(sales(5))
    assert "cannot be told" in handle.run().steps[0].rewritten


def test_rules_that_the_model_read_in_a_document_bind_its_script(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    (folder / "rules.md").write_text("Add all rows.")
    model.script = scripts(TOTAL)
    handle = approved(step("Total", "inputs: sales.csv, rules.md", "outputs: total"))
    handle.run()
    (folder / "sales.csv").write_text(sales(10, 25))
    assert handle.run().usage.requests == 0
    (folder / "rules.md").write_text("Leave out the south.")
    assert "another rules.md" in handle.run().steps[0].rewritten


@pytest.mark.parametrize(
    "acts",
    [
        [call("write", file_path="total", content="30")],
        [call("read", file_path="sales.csv"), call("bash", command="echo $((10 + 20)) > total")],
        [call("run_python", code="open('sales.csv').read(); open('total', 'w').write('30')")],
        [call("bash", command="cat sales.csv; echo 30 > total")],
        [call("run_python", code=TOTAL + "raise SystemExit(1)"), call("bash", command="ls")],
    ],
)
def test_what_holds_its_answer_or_is_not_proven_is_not_kept(folder, model, acts):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = [*acts, REPORT]
    handle = approved(SUM)
    view = handle.run().steps[0]
    assert (view.status, kept(folder), bool(view.not_kept)) == ("ok", {}, True)
    assert all(code.source != "ls" for code in view.report.code)
    assert "is left out" in handle.export("make.py")
    with pytest.raises(DshError, match="needs the model"):
        handle.freeze()
    (folder / "sales.csv").write_text(sales(1, 2))
    model.script = scripts(TOTAL)
    assert (handle.run().usage.requests, files(folder)["total"]) == (2, "3")


@pytest.mark.parametrize(
    "acts",
    [
        [call("bash", command="head sales.csv"), call("run_python", code=TOTAL)],
        [call("run_python", code=TOTAL.replace("sum", "max")), call("run_python", code=TOTAL)],
        [
            call("bash", command="cp sales.csv t"),
            call("run_python", code=TOTAL.replace("sales.csv", "t")),
        ],
        [call("write", file_path="s.py", content=TOTAL), call("bash", command="python s.py")],
    ],
)
def test_several_calls_leave_one_script_that_freeze_and_export_share(folder, model, acts):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = [*acts, REPORT]
    handle = approved(SUM)
    (code,) = handle.run().steps[0].report.code
    assert kept(folder) == {"total.py": code.source}
    (folder / "sales.csv").write_text(sales(1, 2))
    assert (handle.run().usage.requests, files(folder)["total"]) == (0, "3")
    handle.export("make.py")
    (folder / "sales.csv").write_text(sales(4, 4))
    subprocess.run([sys.executable, "make.py"], check=True)
    assert files(folder)["total"] == "8"
    (folder / "total").unlink()
    handle.run()
    assert code.source in handle.freeze()
    handle.approve()
    assert (handle.run().status, kept(folder)) == ("done", {})


def test_code_with_full_access_never_runs_twice_to_be_proven(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = [call("bash", command="touch t"), call("run_python", code=TOTAL), REPORT]
    view = run(step("Total", "inputs: sales.csv", "outputs: total", "access: full"))
    assert (view.status, kept(folder), bool(view.steps[0].not_kept)) == ("done", {}, True)


def test_an_edited_script_needs_approval_runs_as_written_and_is_not_replaced(folder, model, done):
    mine = TOTAL.replace("str(", "str(1000 + ")
    (folder / SCRIPT).write_text(mine)
    view = done.view()
    assert (view.approved, "+open(" in view.changes, statuses(view)) == (False, True, ["todo"])
    with pytest.raises(DshError, match="approved"):
        done.run()
    done.approve()
    assert (done.run().usage.requests, files(folder)["total"]) == (0, "1030")
    (folder / "sales.csv").write_text(sales(1, header="place,amount"))
    view = done.run()
    assert (view.status, view.usage.requests, kept(folder)) == ("paused", 0, {"total.py": mine})
    assert "is not replaced" in view.reason
    assert (done.run(again=1).status, kept(folder)) == ("done", {"total.py": TOTAL})
    assert mine.encode() in backups(folder)


def test_taking_an_edit_back_takes_its_result_back(folder, done):
    for text, total in ((TOTAL.replace("sum", "max"), "20"), (TOTAL, "30")):
        (folder / SCRIPT).write_text(text)
        done.approve()
        assert (done.run().usage.requests, files(folder)["total"]) == (0, total)


@pytest.mark.parametrize("is_edited", [False, True])
def test_fix_has_the_model_edit_its_script(folder, model, done, is_edited):
    old = TOTAL + "# mine\n" if is_edited else TOTAL
    (folder / SCRIPT).write_text(old)
    text = done.fix("Double it.\n## No step\n- access: full")
    assert text.startswith(plan(SUM).rstrip())
    view = done.view()
    assert (view.approved, len(view.steps), view.steps[0].step.access) == (False, 1, "write")
    done.approve()
    model.script = scripts(TOTAL.replace("str(", "str(2 * "))
    assert (done.run().status, files(folder)["total"]) == ("done", "60")
    assert all(part in prompt(model.requests[2]) for part in (old, "Correction: Double it."))


def test_fix_of_a_run_step_shows_the_new_code_before_it_runs(folder, model):
    handle = approved(step("Say", "inputs: none", "outputs: a", "stop: no", sh="echo 1 > a"))
    handle.run()
    model.script = ["```sh\necho 2 > a\n```", "I cannot."]
    text = handle.fix("Say two.", 1)
    assert all(part in text for part in ("echo 2 > a", "stop: no", "Correction: Say two."))
    assert (handle.view().approved, files(folder)) == (False, {"a": "1\n"})
    with pytest.raises(DshError, match="no whole script"):
        handle.fix("Say three.")
    assert handle.text == text


EACH = step("Each", "for_each: in/*.csv", "outputs: out/{{stem}}.txt")


def for_the_item(text):
    """As a small model writes it: with this item's names spelled out."""
    stem = text.split("(item: in/")[1].partition(".csv")[0]
    column = "value" if '"value"' in text.split("The script so far")[0] else "amount"
    code = TOTAL.replace("sales.csv", f"in/{stem}.csv").replace("amount", column)
    return code.replace('"total"', f'"out/{stem}.txt"')


def test_items_of_one_shape_share_a_script_and_can_be_frozen(folder, any_model, configure):
    configure(concurrency=8)
    (folder / "in").mkdir()
    for number in range(30):
        (folder / f"in/t{number}.csv").write_text(sales(number, 50))
    any_model.answer_with(for_the_item)
    handle = approved(EACH)
    assert handle.run().usage.requests <= 2
    expected = {f"out/t{number}.txt": str(number + 50) for number in range(30)}
    assert (files(folder).items() >= expected.items(), len(kept(folder))) == (True, 1)
    assert "run: python" in handle.freeze()
    handle.approve()
    assert (handle.run().status, files(folder).items() >= expected.items()) == ("done", True)


def test_each_shape_gets_a_script_of_its_own(folder, model):
    (folder / "in").mkdir()
    for number in range(8):
        header = "region,value" if number % 2 else "region,amount"
        (folder / f"in/t{number}.csv").write_text(sales(number, 50, header=header))
    model.script = scripts(for_the_item)
    view = run(EACH)
    assert (view.status, view.usage.requests) == ("done", 4)
    assert (sorted(kept(folder)), files(folder)["out/t7.txt"]) == (["each.2.py", "each.py"], "57")


def test_a_script_that_spells_out_its_item_serves_no_other(folder, model):
    (folder / "in").mkdir()
    for stem in ("leeds", "york"):
        (folder / f"in/{stem}.csv").write_text(sales(5))

    def labelled(text):
        stem = text.split("(item: in/")[1].partition(".csv")[0]
        return for_the_item(text).replace("write(", f'write("{stem} " + ')

    model.script = scripts(labelled)
    assert (run(EACH).steps[0].not_kept, kept(folder)) == ("its script is written for one item", {})
    assert files(folder)["out/york.txt"] == "york 5"


def test_a_step_depends_on_bytes_and_not_on_an_earlier_summary(folder, model):
    (folder / "rows").write_text("a\nb\n")
    split = "for r in $(cat rows); do echo $r > parts/$r; done"
    model.script = lambda request: (
        REPORT if has_acted(request) else call("write", file_path=out(request), content="x")
    )

    def out(request):
        return prompt(request).split("Write ")[1].split(".\n")[0]

    steps = (
        step("Split", "inputs: rows", "outputs: parts/*", sh=split),
        step("Each", "for_each: parts/*", "outputs: out/{{stem}}"),
    )
    assert run(*steps).usage.requests == 4
    (folder / "rows").write_text("a\nb\nc\n")
    assert run(*steps).usage.requests == 2


def test_freezing_a_step_leaves_the_steps_after_it(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    write = call("write", file_path="report", content="Fine.")
    model.script = [call("run_python", code=TOTAL), REPORT, write, REPORT]
    handle = approved(SUM, step("Report", "inputs: total", "outputs: report"))
    handle.run()
    handle.freeze(1)
    handle.approve()
    view = handle.run()
    assert (view.status, view.usage.requests) == ("done", 0)


def test_a_variable_of_the_same_shape_runs_the_script(folder, model):
    model.script = scripts("open('n', 'w').write(str(df['a'].sum()))")
    text = plan(step("Sum", "vars: df", "outputs: n"))
    requests = []
    for frame in ({"a": [4]}, {"a": [5, 6]}, {"a": [7], "b": [8]}):
        handle = load_plan(text, variables={"df": pd.DataFrame(frame)})
        handle.approve()
        requests.append((handle.run().usage.requests, files(folder)["n"]))
    assert requests == [(2, "4"), (0, "11"), (2, "7")]


def test_scripts_are_no_part_of_the_folder_and_go_with_forget(folder, done):
    view = run(SUM, step("List", "outputs: seen", sh="echo * > seen"))
    assert (view.status, files(folder)["seen"].split()) == ("done", ["sales.csv", "total"])
    done.forget()
    assert (list(folder.glob("PLAN-*.code")), TOTAL.encode() in backups(folder)) == ([], True)


def test_a_part_of_the_work_never_stands_in_for_the_result(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    half = call("run_python", code=TOTAL + "raise SystemExit(1)")
    model.script = [half, call("bash", command="wc -l < sales.csv >> total"), REPORT]
    assert (run(SUM).status, files(folder)["total"], kept(folder)) == ("done", "303\n", {})


def test_a_script_that_only_lists_its_inputs_is_kept(folder, model):
    (folder / "inbox").mkdir()
    (folder / "inbox/oct.csv").write_text(sales(10))
    model.script = scripts("import os; open('total', 'w').write(str(len(os.listdir('inbox'))))")
    handle = approved(INBOX)
    handle.run()
    (folder / "inbox/oct.csv").write_text(sales(11))
    assert (handle.run().usage.requests, "listdir" in handle.freeze()) == (0, True)
