"""Office files as the inputs and outputs of plans, and in conversations."""

import re
from pathlib import Path

import pytest
from harnessing import results
from mock_model import call
from planning import REPORT, approved, plan, prompt, statuses, step, worker
from samples import QUARTER, memo, pdf, shop, workbook

from dsh_notebook import BadInput, draft_plan, load_plan, open_plan
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.agent.turn import TurnCallbacks
from dsh_notebook.i18n import translate
from dsh_notebook.ui.results import result

pytestmark = pytest.mark.usefixtures("folder")

WRITE = [call("write", file_path="out.md", content="Done."), REPORT]


def follows_the_preview(expression):
    """A model that copies the advised call, and saves this of its result `df`."""

    def act(told):
        advice = re.search(r"with (pd[.].*)", told)[1]
        code = f"df = {advice}\nopen('n.json', 'w').write(str({expression}))"
        return call("run_python", code=f"import pandas as pd, sqlite3\n{code}")

    return worker(act)


def test_a_quarter_is_totalled_over_its_sheets(model):
    workbook("q.xlsx", QUARTER)
    model.script = follows_the_preview("df['amount'].sum()")
    handle = approved(step("Total", "inputs: q.xlsx", "outputs: n.json"))
    [before] = handle.view().steps[0].warnings
    handle.run()
    assert handle.output("n.json") == 120
    assert open_plan().view().steps[0].warnings == (before,)
    assert re.search("Installed for Python: pandas, .*openpyxl", prompt(model.requests[0]))


def test_the_card_names_an_encoding(model):
    Path("a.csv").write_bytes("品名,数量\n苹果,3\n香蕉,4\n".encode("gbk"))
    model.script = follows_the_preview("df['数量'].sum()")
    handle = approved(step("Total", "inputs: a.csv", "outputs: n.json", "columns: a.csv :: 数量"))
    [warning] = handle.run().steps[0].warnings
    assert handle.output("n.json") == 7
    assert warning.startswith("a.csv is read as gb18030.")
    assert "编码" in translate(warning, "zh")


def test_a_model_reads_word_and_is_told_of_scanned_pages(model):
    memo("memo.docx", "The lift is out until Friday.")
    pdf("deed.pdf", "Cover", None)
    model.script = WRITE
    handle = approved(step("Sum up", "inputs: memo.docx, deed.pdf", "outputs: out.md"))
    assert handle.view().steps[0].warnings[0].startswith("Page 2 of deed.pdf has little or no")
    assert "Page 2 of deed.pdf" in result(handle.run().steps[0])[0].replace("\\", "")
    assert "The lift is out until Friday." in prompt(model.requests[0])
    assert "[Page 2 could not be read]" in prompt(model.requests[0])


def test_a_scan_among_items_fails_only_its_own(model):
    pdf("a.pdf", "Text")
    pdf("scan.pdf", *[None] * 5)  # the largest, which the budget would be reckoned from
    model.script = worker(lambda _: call("write", file_path="a.md", content="Done."))
    handle = approved(step("Each", "for_each: *.pdf", "outputs: {{stem}}.md"))
    assert "scan.pdf has no text" in handle.view().steps[0].warnings[0]
    items = handle.run().steps[0].items
    assert (items.ok, list(items.causes)) == (1, ["scan.pdf"])
    assert handle.skip().status == "done"


@pytest.mark.parametrize(
    ("name", "data"),
    [("b.pdf", b""), ("b.docx", b"PK" * 9_000), ("b.txt", b"\xc3\xa9" * 150_000 + b"\xff")],
    ids=["empty", "damaged", "two encodings"],
)
def test_no_item_keeps_the_others_from_running(model, name, data):
    Path("in").mkdir()
    Path("in/a.txt").write_text("Text")
    Path("in", name).write_bytes(data)
    model.script = worker(lambda _: call("write", file_path="a.md", content="Done."))
    items = approved(step("Each", "for_each: in/*", "outputs: {{stem}}.md")).run().steps[0].items
    assert (items.ok, list(items.causes)) == (1, [f"in/{name}"])


def test_an_unreadable_input_is_refused_unless_code_is_to_read_it(model):
    Path("a.xlsx").write_bytes(b"PK\3\4 cut short")
    fields = ("inputs: a.xlsx", "outputs: out.md")
    with pytest.raises(BadInput, match=r"Line 5: Use: a\.xlsx cannot be read.*chunk: no"):
        load_plan(plan(step("Use", *fields)))
    assert not approved(step("Use", *fields, sh="cksum a.xlsx > out.md")).run().steps[0].warnings
    for way_out in ([*fields, "chunk: no"], fields[1:]):
        assert (
            "a.xlsx cannot be read" in approved(step("Use", *way_out)).view().steps[0].warnings[0]
        )


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("rows: out.pdf >= 1", "out.pdf is not read as a table"),
        ("columns: *.json :: a", "not read as a table"),
        ("words: out.png >= 1", "whose text cannot be read"),
        ("keys: out.xlsx :: a", "is not JSON"),
        ("count: out.xlsx#A >= 1", "takes no sheet"),
        ("rows: q.xlsx >= 1", '"January", "February", "March". Name one, as in `q.xlsx#January`'),
        ("rows: q.xlsx#April >= 1", 'has no sheet "April"'),
    ],
)
def test_a_check_that_can_never_pass_is_refused(check, cause):
    workbook("q.xlsx", QUARTER)
    with pytest.raises(BadInput, match=f"Line 7: .*can never pass: .*{re.escape(cause)}"):
        load_plan(plan(step("Use", "inputs: q.xlsx", "outputs: out.*", check, sh="true")))


def test_checks_cells_and_output_read_every_format():
    workbook("in.xlsx", QUARTER)
    workbook("in.ods", {"Ids": [["id"], ["007"]]})
    (
        shop("in.db"),
        memo("in.docx", "Due in May"),
        pdf("in.pdf", [(50, 700, "Sum:"), (300, 700, "34")]),
    )
    Path("in.html").write_text("<table><tr><td>Sum:<td>34</table>")
    checks = [
        "rows: out.xlsx#march >= 3",
        "columns: out.xlsx#March :: item, amount",
        "contains: out.xlsx :: Sales in February",
        "exists: out.xlsx#January",
        "columns: out.ods :: id",
        "rows: out.db#orders >= 3",
        "contains: out.db#customers :: Bern",
        "words: out.docx >= 3",
        "contains: out.pdf :: Sum: 34",
        "contains: out.html :: Sum: 34",
        "contains: out.html :: <table>",
    ]
    copy = 'for f in in.*; do cp "$f" "out.${f#in.}"; done'
    handle = approved(step("Copy", "inputs: in.*", "outputs: out.*", *checks, sh=copy))
    view = handle.run()
    assert statuses(view) == ["ok"], view.steps[0].failure
    assert list(handle.output("out.xlsx")) == list(QUARTER)
    assert list(handle.output("out.xlsx#March")["amount"]) == [20, 40, 60]
    assert list(handle.output("out.ods")["id"]) == ["007"]
    assert list(handle.output("out.db#customers")["city"]) == ["Oslo", "Bern"]
    assert handle.output("out.docx") == Path("in.docx").read_bytes()
    assert handle.output("out.html") == Path("in.html").read_text()
    cell = result(view.steps[0])[0]
    assert all(shown in cell for shown in ("February", "| 007 |", "| 2 | Bern |", "Due in May"))


@pytest.mark.parametrize(
    ("check", "detail"),
    [
        ("rows: b.xlsx#March >= 4", "b.xlsx#March has 3 data rows"),
        ("columns: b.xlsx#March :: id", "Its columns are 'item', 'amount'"),
        ("contains: b.xlsx#March :: January", "does not contain"),
        ("columns: b.xlsx :: item", "Name one"),
    ],
)
def test_a_check_fails_on_the_sheet_that_it_names(check, detail):
    workbook("a.xlsx", QUARTER)
    handle = approved(step("Copy", "inputs: a.xlsx", "outputs: b.xlsx", check, sh="cp a.* b.xlsx"))
    assert detail in handle.run().steps[0].failure


def test_page_marks_are_no_words():
    pdf("a.pdf", "One", "two")
    handle = approved(step("Count", "inputs: a.pdf", "words: a.pdf >= 3", sh="true"))
    assert "has 2 words" in handle.run().steps[0].failure


def test_text_under_a_workbooks_name_is_no_workbook(model):
    code = "import pandas as pd; pd.DataFrame({'n': [1]}).to_excel('a.xlsx', index=False)"
    model.script = [
        call("write", file_path="a.xlsx", content="n\n1\n"),
        call("run_python", code=code),
        REPORT,
    ]
    handle = approved(step("Make", "outputs: a.xlsx"))
    handle.run()
    assert "a.xlsx is plain text, not a workbook" in prompt(model.requests[1])
    assert list(handle.output("a.xlsx")["n"]) == [1]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_printed_frame_shows_all_its_columns(model, library):
    names = [f"measurement_{number}" for number in range(24)]
    code = f"import {library}; print({library}.DataFrame({{n: [1.5] for n in {names}}}).head())"
    model.script = [call("run_python", code=code), *WRITE]
    approved(step("Look", "outputs: out.md")).run()
    assert re.findall(r"measurement_\d+", results(model.requests[1])[0]) == names


def test_the_planner_sees_a_databases_tables(model):
    shop()
    proposal = {"title": "Sum", "instructions": "Sum the orders by city.", "outputs": "n.csv"}
    model.script = [
        call("read", file_path="shop.db"),
        [call("plan_begin", name="Shop", objective="Sum."), call("plan_add_step", **proposal)],
        "Done.",
    ]
    draft_plan("Sum the orders in shop.db")
    for seen in (prompt(model.requests[0]), results(model.requests[1])[0]):
        assert '"customer" (int, refers to customers.id)' in seen


def test_the_agent_reads_through_the_same_readers(model, tmp_path):
    workbook("q.xlsx", QUARTER), memo("memo.docx", "First", "Second")
    Path("a.txt").write_bytes("销售报告：苹果和香蕉".encode("gbk"))
    outside = memo(str(tmp_path / "private.docx"), "Secret")[0]
    reads = [{"file_path": name} for name in ("q.xlsx#March", "a.txt", outside, "none.pdf")]
    reads.append({"file_path": "memo.docx", "offset": 3})
    model.script, said = [[call("read", **given) for given in reads], "Done."], []
    Conversation(callbacks=TurnCallbacks(say=said.append)).send("What is in q.xlsx?")
    assert "Workbook, 3 sheets" in prompt(model.requests[0])
    assert said[0].startswith("Warning: q.xlsx has rows that look like totals")
    sheet, text, denied, absent, word = results(model.requests[1])
    assert "pens\t20" in sheet
    assert "销售报告：苹果和香蕉" in text
    assert "Denied" in denied
    assert "There is no none.pdf" in absent
    assert word.startswith("3: Second")
