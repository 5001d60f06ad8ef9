"""Each sample's preview names a call. The call is run, and must give the clean table."""

import datetime
import json
import re
import sqlite3
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import QUARTER, database, shop, workbook

from dsh_notebook.files.formats import load_value, open_table, shape
from dsh_notebook.files.previews import preview
from dsh_notebook.files.read_warnings import read_warnings

pytestmark = pytest.mark.usefixtures("folder")

HEADER = ["zip", "town", "amount"]
ROWS = [
    ["00501", "Holt", 100],
    ["02134", "Allston", 30.5],
    ["10001", "York", 45],
    ["00501", "Elm", 80],
]
TOTAL = ["Total", None, 255.5]
LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Sales"], [], HEADER, *ROWS],
    "centred title": [[None, "Sales", None], HEADER, *ROWS],
    "stamp": [["Exported:", "today", None], HEADER, *ROWS],
    "total": [HEADER, *ROWS, TOTAL],
    "bare total": [HEADER, *ROWS, [None, None, 255.5]],
    "total apart": [["Sales"], HEADER, *ROWS, [], TOTAL],
    "notes": [HEADER, *ROWS, [], ["Source: the till"], ["Prices with tax"]],
    "all": [[], ["Sales"], [], HEADER, *ROWS, TOTAL, [], ["Source: the till"], []],
    "subtotals": [
        HEADER,
        *ROWS[:2],
        ["North", None, 130.5],
        *ROWS[2:],
        ["South", None, 125],
        TOTAL,
    ],
    "units": [HEADER, [None, None, "USD"], *ROWS],
    "header again": [["Sales"], HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
}


def saved(name, rows, encoding="utf-8", delimiter=","):
    if not name.endswith(".csv"):
        return workbook(name, {"Sales": rows})
    lines = (delimiter.join("" if cell is None else str(cell) for cell in row) for row in rows)
    Path(name).write_bytes("".join(f"{line}\r\n" for line in lines).encode(encoding))
    return name, Path(name)


def advised(file, limit=2000):
    """The result of each call in the preview."""
    calls = re.findall(r"with (pd\..*)", preview(*file, limit))
    return [eval(call, {"pd": pd, "sqlite3": sqlite3}) for call in calls]


def content(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "xls", "ods"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_call_gives_the_clean_table(ending, layout):
    file = saved(f"a.{ending}", LAYOUTS[layout])
    assert content(*advised(file)) == [HEADER, *ROWS]
    assert "4 rows, 3 columns" in preview(*file)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_may_start_anywhere_on_its_sheet(layout):
    rows = [[], *([None, None, *row] for row in LAYOUTS[layout])]
    assert content(*advised(saved("a.xlsx", rows))) == [HEADER, *ROWS]


@pytest.mark.parametrize("ending", ["parquet", "feather", "jsonl", "sqlite"])
def test_typed_formats_keep_their_values(ending):
    frame, name = pd.DataFrame(ROWS, columns=HEADER), f"a.{ending}"
    if ending == "sqlite":
        frame.to_sql("order", sqlite3.connect(name), index=False)
    elif ending == "jsonl":
        frame.to_json(name, orient="records", lines=True)
    else:
        getattr(frame, f"to_{ending}")(name)
    file = name, Path(name)
    assert content(*advised(file)) == content(load_value(*file)) == [HEADER, *ROWS]
    assert '"zip" (text: codes, not numbers), "town" (text), "amount" (' in preview(*file)
    assert preview(*file).endswith("Last row:\n00501 | Elm | 80.0")
    with open_table(*file) as table:
        assert (table.header, next(table.rows)) == (HEADER, ["00501", "Holt", "100.0"])


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    amounts=st.lists(st.integers(1000, 1999), min_size=3, max_size=8),
    title=st.sampled_from([[], [["Stock"]], [["Stock"], []], [[], ["Stock"], ["Week 3"], []]]),
    gap=st.sampled_from([[], [[]]]),
    label=st.sampled_from([None, "", "Total", "合计"]),
    notes=st.sampled_from([[], [[]], [[], ["Checked by Ann"]], [[], ["a"], [], ["b"], []]]),
    form=st.sampled_from([("a.csv", "utf-8-sig", ";"), ("a.csv", "utf-16", "\t"), ("a.xlsx",)]),
)
def test_any_report_reads_as_its_rows(amounts, title, gap, label, notes, form):
    rows = [["part", "count"], *([f"p{place}", amount] for place, amount in enumerate(amounts))]
    total = [] if label is None else [*gap, [label or None, sum(amounts)]]
    assert content(*advised(saved(form[0], title + rows + total + notes, *form[1:]))) == rows


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [["firm", "n"], ["Shell", 5], ["BP", 7], ["Total", 9]],
        [["item", "n"], ["a", 10], ["b", 20], ["c", 30]],
        [["side", "n"], ["east", 3], ["west", 4], ["east", 5], ["west", 12]],
        [["day", "n"], *([f"2024-01-0{day}", n] for day, n in enumerate([3, 4, 5, 12], 1))],
        [["n"], [3], [4], [5], [12]],
        [["who", "team"], ["Ann", "IT"], ["Bo", "HR"], ["Cy", None]],
    ],
)
def test_rows_of_data_are_never_left_out(ending, rows):
    file = saved(f"a.{ending}", rows)
    assert len(*advised(file)) == len(rows) - 1
    assert all("may be totals" in warning for warning in read_warnings(*file))


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_sheets_with_the_same_columns_are_read_as_one(ending):
    file = workbook(f"q.{ending}", {**QUARTER, "Empty": [], "Rates": [["code", "rate"], ["x", 2]]})
    quarter, rates = advised(file)
    assert quarter.groupby("sheet", sort=False)["amount"].sum().to_dict() == {
        "January": 20,
        "February": 40,
        "March": 60,
    }
    assert content(rates) == [["code", "rate"], ["x", 2]]
    assert '"Total"' in read_warnings(*file)[0]


def test_sheets_may_differ_in_their_titles():
    sheets = {"A": [["Sales"], HEADER, *ROWS, TOTAL], "B": [HEADER, *ROWS]}
    [frame] = advised(workbook("a.xlsx", sheets))
    assert (list(frame["sheet"]), frame["amount"].sum()) == ([*"AAAABBBB"], 511)


def test_what_a_sheet_hides_is_named():
    book = openpyxl.Workbook()
    for row in [
        ["region", "day", "stock", "price", 2024],
        ["North", datetime.date(2024, 1, 2), "12", 1.5, "007"],
        [None, datetime.date(2024, 1, 3), 7, "#DIV/0!", "008"],
        ["South", "soon", "3", 2, "009"],
    ]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.create_sheet("Old").append(["a", "b"])
    book["Old"].sheet_state = "hidden"
    book.save("a.xlsx")
    text = preview("a.xlsx", Path("a.xlsx"), 2000)
    for said in (
        'Merged cells in "region"',
        '"day" (mixed: datetime, and text such as "soon")',
        '"stock" (int, partly stored as text)',
        "errors (#DIV/0!)",
        '"Old" (hidden)',
    ):
        assert said in text
    frame = advised(("a.xlsx", Path("a.xlsx")))[0]
    assert (frame["stock"].sum(), frame["price"].sum(), frame[2024][0]) == (22, 3.5, "007")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_block_of_labels_above_a_wide_table_is_no_header(ending):
    rows = [["side", "a", "b", "c"], ["north", 1, 2, 3], ["south", 5, 6, 8]]
    above = [
        ["Period", "Spring", None, None],
        ["Unit", "EUR", None, None],
        [None, 2025, None, 2026],
    ]
    assert content(*advised(saved(f"a.{ending}", above + rows))) == rows


def test_a_second_table_on_a_sheet_is_named():
    file = saved("a.xlsx", [HEADER, *ROWS, [], ["Costs"], ["what", "who", "paid"], ["x", "y", 3]])
    assert 'another table may start at "what | who | paid"' in preview(*file)


def test_every_sheet_is_named_however_many():
    sheets = {f"Sheet {n}": [[f"a{n}", f"b{n}"], [1, 2]] for n in range(40)}
    text = preview(*workbook("a.xlsx", sheets), 2000)
    assert all(f'"{name}"' in text for name in sheets)
    assert not text.endswith("…")


def test_a_total_is_found_past_the_sample():
    header = [f"c{n}" for n in range(100)]
    rows = [[f"r{n}", *[""] * 98, n % 7] for n in range(2_100)]
    file = saved("a.csv", [header, *rows, ["All", *[""] * 98, 6_300]])
    assert len(*advised(file)) == 2_100


def test_the_end_of_a_file_too_large_to_sum_is_shown():
    Path("a.csv").write_text("item,n\n" + f"{'x' * 97},2\n" * 60_000 + "All,120000\n")
    text = preview("a.csv", Path("a.csv"))
    assert 'The last row ("All") is large enough to be a total.' in text
    assert text.endswith("Last row:\nAll | 120000")


@pytest.mark.parametrize(
    ("encoding", "header", "names"),
    [
        ("cp1252", ["article", "quantité"], ["café", "thé à 2 €"]),
        ("cp1252", ["supplier", "quantity"], ["Smith’s", "£5 voucher"]),
        ("gbk", ["品名", "数量"], ["苹果", "香蕉"]),
        ("big5", ["品名", "數量"], ["蘋果", "香蕉"]),
        ("cp932", ["品名", "数量"], ["りんご", "みかん"]),
        ("cp949", ["품명", "수량"], ["사과", "배"]),
        ("cp1251", ["товар", "число"], ["яблоко", "груша"]),
        ("utf-16", ["品名", "n"], ["é", "x"]),
    ],
)
def test_text_in_the_encodings_that_excel_saves(encoding, header, names):
    rows = [header, [names[0], 3], [names[1], 4]]
    file = saved("a.csv", rows, encoding)
    assert content(*advised(file)) == content(load_value(*file)) == rows
    assert re.match(r"a\.csv is read as (?!utf-8)", *read_warnings(*file))


def test_one_accent_far_down_a_file_decides_its_encoding():
    file = saved("a.csv", [["payee", "n"], *[["Acme Ltd", 1]] * 30_000, ["Café Noël", 1]], "cp1252")
    assert advised(file)[0]["payee"].iloc[-1] == "Café Noël"


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["$1,200.50", "($20.00)", None], [1200.5, -20]),
        (["$1,200", "-$3"], [1200, -3]),
        (["1\xa0200,50", "−3,25"], [1200.5, -3.25]),
        (["1.200,50 €", "3 €"], [1200.5, 3]),
        (["1'200.50", "7.25"], [1200.5, 7.25]),
        (["1.200 €", "3 €"], None),
        (["$5", "€5"], None),
        (["555 123", "555 124"], None),
        (["12%", "3.5%"], None),
    ],
)
def test_formatted_amounts_become_numbers_where_that_is_clear(ending, texts, values):
    file = saved(f"a.{ending}", [["who", "paid"], *(["x", t] for t in texts)], delimiter=";")
    assert list(advised(file)[0]["paid"].dropna()) == (values or texts)


def test_a_cell_of_spaces_far_down_is_a_gap():
    rows = [["who", "n"], *[["x", 1]] * 9, ["y", " "]]
    assert advised(saved("a.csv", rows))[0]["n"].sum() == 9


def test_long_numbers_are_not_rounded():
    file = saved("a.csv", [["card", "n"], ["9007199254740993", 1], [None, 2]])
    assert advised(file)[0]["card"][0] == "9007199254740993"


def test_a_database_shows_its_tables_and_how_they_join():
    file = shop()
    text = preview(*file)
    assert '"id" (int, primary key)' in text
    assert '"customer" (int, refers to customers.id), "amount" (float, 1 missing)' in text
    customers, orders, joined = advised(file)
    assert (len(customers), len(orders), len(joined)) == (2, 3, 3)
    assert joined.groupby("city")["amount"].sum().to_dict() == {"Bern": 4, "Oslo": 2.5}
    assert [path.name for path in Path().iterdir()] == ["shop.db"]


def test_a_join_keeps_each_row_once_and_each_name_apart():
    script = """
        CREATE TABLE "group" (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE tags (word TEXT, note TEXT);
        CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, "in group" REFERENCES "group",
            boss REFERENCES staff, tag REFERENCES tags (word), lost REFERENCES gone);
        INSERT INTO "group" VALUES (1, 'IT');
        INSERT INTO tags VALUES ('a', 'x'), ('a', 'y');
        INSERT INTO staff VALUES (1, 'Ann', 1, NULL, 'a', 1), (2, 'Bo', NULL, 1, 'a', 1);
    """
    joined = advised(database("a.db", script))[-1].fillna("")
    assert content(joined[["name", "group_name"]])[1:] == [["Ann", "IT"], ["Bo", ""]]


def test_odd_tables_do_not_spoil_a_database():
    script = """
        PRAGMA journal_mode = WAL;
        CREATE TABLE "a ""b" (k TEXT PRIMARY KEY, picture BLOB, price TEXT) WITHOUT ROWID;
        INSERT INTO "a ""b" VALUES (CAST(x'ff' AS TEXT), x'0001', '2.50');
        CREATE TABLE unused (day DATE);
        CREATE VIRTUAL TABLE search USING fts5(body);
        CREATE VIEW endless AS WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n)
            SELECT max(x) FROM n;
        CREATE VIEW broken AS SELECT * FROM gone;
    """
    text = preview(*database("a.sqlite", script), 3000)
    for said in (
        "<2 bytes>",
        "numbers stored as text",
        '"day" (date)',
        '"endless"',
        "no such table",
    ):
        assert said in text
    assert "search_idx" not in text


def test_an_open_database_is_read_with_its_log():
    connection = sqlite3.connect("a.db", isolation_level=None)
    connection.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)"
    )
    assert "1 rows" in preview("a.db", Path("a.db"))
    connection.execute("INSERT INTO t VALUES (2)")
    assert "2 rows" in preview("a.db", Path("a.db"))
    connection.close()


def test_another_programs_db_is_only_bytes():
    Path("Thumbs.db").write_bytes(b"\xd0\xcf\0\0")
    assert preview("Thumbs.db", Path("Thumbs.db")) == "Binary file, 4 bytes."
    assert not read_warnings("Thumbs.db", Path("Thumbs.db"))


def test_an_index_in_parquet_is_a_column():
    frame = pd.DataFrame(ROWS, columns=HEADER).set_index("zip")
    frame.to_parquet("a.parquet")
    assert content(*advised(("a.parquet", Path("a.parquet")))) == [HEADER, *ROWS]
    pd.testing.assert_frame_equal(load_value("a.parquet", Path("a.parquet")), frame)


def test_a_gap_does_not_round_whole_numbers():
    large = 2**53 + 1
    pq.write_table(pa.table({"n": [large, None]}), "a.parquet")
    database("a.db", f"CREATE TABLE t (n); INSERT INTO t VALUES ({large}), (NULL)")
    Path("a.jsonl").write_text(f'{{"n": {large}}}\n{{}}\n')
    for name in ("a.parquet", "a.db", "a.jsonl"):
        assert load_value(name, Path(name))["n"].tolist() == [large, pd.NA]


def test_json_lines_show_keys_that_come_late():
    lines = [{"id": n} for n in range(3_000)] + [{"id": 0, "tags": ["a"]}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "3001 rows, 2 columns" in preview("a.jsonl", Path("a.jsonl"))


def test_a_shape_changes_with_the_call_and_not_with_the_values():
    def shape_of(rows, **options):
        return json.loads(json.dumps(shape(saved("a.csv", rows, **options)[1])))

    plain = shape_of([HEADER, *ROWS])
    assert plain == shape_of([HEADER, *ROWS[::-1], ["00007", "Rye", 1]])
    others = [
        shape_of([HEADER, *ROWS], delimiter=";"),
        shape_of([HEADER, *ROWS], encoding="utf-16"),
        shape_of([["zip", "city", "amount"], *ROWS]),
        shape_of(LAYOUTS["title"]),
        shape_of(LAYOUTS["total"]),
    ]
    assert plain not in others
    Path("copy").write_bytes(workbook("q.xlsx", QUARTER)[1].read_bytes())
    assert list(shape(Path("copy"), "q.xlsx")) == list(QUARTER)
    assert shape(shop()[1])["orders"]["columns"] == ["customer", "amount"]
    assert shape(Path("copy"), "notes.md") is None
