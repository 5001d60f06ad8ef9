import json
import re

import pandas as pd
import pytest
from planning import approved, step

from dsh_notebook.files.formats import kind_of, load_value
from dsh_notebook.files.previews import preview, table_heads

CLEAN = "city,rain,days\nOslo,1.5,3\nBern,2.25,4\nRome,0.5,5\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Rain report\n" + CLEAN,
    "title with a comma": "Rain, 2024\n\n" + CLEAN,
    "title and note": "Rain report\nSource:,Met office\n\n" + CLEAN,
    "padded title": "Rain report;;\n;;\n" + SEMICOLONS,
    "padded note": "Rain report,,\nExported,2024-01-02,\n,,\n" + CLEAN,
    "merged cells": "Weather,,2024\n" + CLEAN,
    "comments": "# by hand, twice\n# in mm\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("3\n", "3\n\n,,\n") + ",,\n",
    "padding": CLEAN.replace(",", ", "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing commas": re.sub(r"(\d)\n", r"\1,\n", CLEAN),
}


@pytest.fixture
def saved(folder):
    def save(name, data):
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return name, folder / name

    return save


def table_head(name, path, rows):
    return table_heads(name, path, rows)[0][1:]


def as_advised(text, name):
    return eval(re.search(rf'pd\.read_csv\("{name}".*', text)[0])


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved, form):
    file = saved("a.csv", SAVED[form])
    header, rows, more = table_head(*file, 3)
    assert (header, more) == (["city", "rain", "days"], False)
    assert [row[0] for row in rows] == ["Oslo", "Bern", "Rome"]
    text = preview(*file)
    assert "3 rows" in text
    assert '"city" (text), "rain" (float), "days" (int)' in text
    frame = as_advised(text, "a.csv").dropna(how="all")
    assert (len(frame), frame["rain"].sum(), frame["days"].sum()) == (3, 4.25, 12)


@pytest.mark.parametrize(
    ("text", "header", "count"),
    [
        (",total\n0,5\n1,6\n", ["", "total"], 2),
        ("name\nAda\nBo; Cy\nDi\n", ["name"], 3),
        ("tags\na|b\nc\nd|e\nf\n", ["tags"], 4),
        ("tags\nred;blue\ngreen;red\n", ["tags"], 2),
        ("genres\nDrama\nAction|Comedy\nAction|Drama\nHorror\nWar|Noir\n", ["genres"], 5),
        ("Staff\n\nname;team\nAda;IT\n", ["name", "team"], 1),
        ("Staff\nname;team;city\nAda;IT;Oslo\n", ["name", "team", "city"], 1),
        ("Export\nday;sum\n2024-01-02;12,50 €\n", ["day", "sum"], 1),
        ("Rain\ncity;mm\nOslo;3\n", ["city", "mm"], 1),
        ("rain\n1,5\n2,5\n", ["rain", ""], 2),
        ("Rain report\n\nrain\n1\n2\n", ["rain"], 2),
        ("a,b\nx,y,z\nx,y,z\n", ["a", "b", ""], 2),
        ("# Source: a survey\nname\nAda\n", ["name"], 1),
        ("# of birds\n1\n2\n", ["# of birds"], 2),
        ("a,b,c\n1\n2\n3\n", ["a", "b", "c"], 3),
        ("Title\ncountry,2023,2024\nPeru,1,2\n", ["country", "2023", "2024"], 1),
        ("Title\ncity,rain\n", ["city", "rain"], 0),
        ('a,b\n"x\n\ny;1;2",2\n', ["a", "b"], 1),
        ("a,b\nx;y;z,1\nx;y;z,2\n", ["a", "b"], 2),
    ],
)
def test_a_header_is_not_taken_for_a_title(saved, text, header, count):
    found, rows, _ = table_head(*saved("a.csv", text), 9)
    assert (found, len(rows)) == (header, count)


def test_a_plain_table_costs_few_words(saved):
    text = "day,sky,mm\n2024-01-01,sun,\n2024-01-02,rain,2.5\n2024-01-03,sun,NA\n2024-01-04,sun,1\n"
    assert preview(*saved("a.csv", text)) == (
        'Table, 4 rows, 3 columns. Read it with pd.read_csv("a.csv")\n'
        'Columns: "day" (date as text), "sky" (text: "sun" | "rain"), "mm" (float, 2 missing)\n'
        "First rows:\n2024-01-01 | sun | \n2024-01-02 | rain | 2.5\n2024-01-03 | sun | NA\n"
        "Last row:\n2024-01-04 | sun | 1"
    )
    assert table_head(*saved("a.csv", text), 1)[1:] == ([["2024-01-01", "sun", ""]], True)


@pytest.mark.parametrize(
    "text",
    [
        "day;n\n01.02.2024;1.234,5\n02.02.2024;2,5\n",
        'day,n\n01.02.2024,"1,234.5"\n02.02.2024,2.5\n',
    ],
)
def test_grouped_numbers_are_read_right(saved, text):
    frame = as_advised(preview(*saved("a.csv", text)), "a.csv")
    assert (frame["n"].sum(), frame["day"][0]) == (1237, "01.02.2024")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("code;n\n{};1.234,5\n{};2,5\n", "01.02.24"),
        ("code;n\n{};1.234,5\n{};2,5\n", "10.0.1.11"),
        ('code,n\n"{}","1,234.5"\n"{}",2.5\n', "1,2,3"),
    ],
)
def test_text_keeps_the_mark_that_groups_numbers(saved, text, code):
    file = saved("a.csv", text.format(code, code))
    frame = load_value(*file)
    assert (frame["n"].sum(), frame["code"][0]) == (1237, code)
    assert '"code" (text' in preview(*file)


def test_a_total_may_be_the_only_grouped_number(saved):
    frame = load_value(*saved("a.csv", 'item,n\na,600.5\nb,700.25\nc,3\nTotal,"1,303.75"\n'))
    assert list(frame["n"]) == [600.5, 700.25, 3, 1303.75]


def test_binary_data_is_loaded_as_bytes(folder):
    (folder / "a.pkl").write_bytes(b"\x80\x04")
    assert load_value("a.pkl", folder / "a.pkl") == b"\x80\x04"


def test_unclear_numbers_are_named_and_not_guessed(saved):
    text = preview(*saved("a.csv", "a;n\nx;1,234\ny;2,500\n"))
    assert 'numbers, but has "1,234"' in text
    assert "decimal=" not in text


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (
            CLEAN + "Total,4.25,12\n",
            '("Total") equals the sum of the rows above it in "rain", "days"',
        ),
        (CLEAN + "Итого,4.25,\n", '("Итого") equals the sum'),
        ('a,b\nx,"$1,200.50"\ny,($0.50)\n,"$1,200"\n', "equals the sum"),
        ("a;b\nx;1,5\ny;2,25\nSumme;3,75\n", "equals the sum"),
        pytest.param("a,b\n" + "x,2\n" * 150_000 + "all,300000\n", "equals the sum", id="long"),
        ("rain\n1,5\n2,5\n", "more cells than the header: 2. If the commas are decimal marks"),
        (CLEAN + ",,\n", "rows with only empty cells: 1"),
        ("a\n01/02/2026\n13/02/2026\n", "day first"),
        (CLEAN.replace("days\n", "days\nname,mm,d\n"), "it may hold units"),
        (CLEAN.replace("2.25", "#REF!"), '"rain" (text: numbers, but has "#REF!")'),
        (f"```csv\n{CLEAN}```\n", "without the code fence"),
    ],
)
def test_what_pandas_would_misread_is_named(saved, text, note):
    assert note in preview(*saved("a.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "firm,n\nShell,5\nBP,7\nTotal,9\n",
        "id,firm\n1,Shell\n2,BP\n3,Total\n",
        "a,b,c\n2,5,1\n2,6,1\n4,7,1\n",
        'kg,bins\n2.125,"3,4"\n,\n',
    ],
)
def test_a_preview_gives_no_orders_and_makes_no_guess(saved, text):
    assert not re.search("last row|dropna|decimal|thousands", preview(*saved("a.csv", text)))


def test_column_names_are_those_that_pandas_gives(saved):
    text = preview(*saved("a.csv", ',a,a,b ,"c\nd"\n0,1,2,3,4\n'))
    assert all(json.dumps(name) in text for name in pd.read_csv("a.csv"))


@pytest.mark.parametrize(("width", "last"), [(80, '"column_79"'), (900, "more (print df.columns)")])
def test_a_wide_table_lists_its_names_first(saved, width, last):
    names = [f"column_{number}" for number in range(width)]
    text = preview(*saved("a.csv", ",".join(names) + "\n" + ",".join("1" * width)))
    assert last in text
    assert len(text) <= 1200


def test_a_huge_table_is_only_sampled(saved):
    name, path = saved("a.csv", "a,b\n" + "1,2\n" * 150_000)
    with path.open("r+b") as file:
        file.truncate(2_000_000_000)
    text = preview(name, path)
    assert "2,000 MB" in text
    assert "judged from the first" in text


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        (
            "a.json",
            '{"n": 1, "rows": [{"x": "a"}, {}]}',
            '{"n": 1, "rows": [{"x": "a"}, … 2 items]}',
        ),
        ("a.json", "{oops", "not valid JSON"),
        ("a.py", "print(1)\n", "print(1)"),
        ("a.txt", "word " * 400, "the start of 2,000 bytes"),
        ("a.csv", "thé à la crème,b\n".encode("cp1252"), 'encoding="cp1252"'),
        ("a.csv", "a,b\n".encode("utf-16"), 'encoding="utf-16"'),
        ("a.bin", b"\0\1\2", "Binary file, 3 bytes"),
        ("a.xlsx", b"PK\0", "It is damaged"),
        ("a.csv", "", "Empty"),
    ],
    ids=range(9),
)
def test_other_previews(saved, name, data, expected):
    text = preview(*saved(name, data), limit=200)
    assert expected in text
    assert len(text) <= 200


def test_kinds():
    names = ["A.CSV", "a.pdf", "a.png", "a.json", "a.py", "a.zip"]
    assert list(map(kind_of, names)) == ["table", "document", "picture", "data", "code", "other"]


@pytest.mark.parametrize("form", SAVED)
def test_a_table_loads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "a").write_bytes(SAVED[form].encode())
    (tmp_path / "b").write_text(CLEAN)
    loaded, clean = load_value("a.csv", tmp_path / "a"), pd.read_csv(tmp_path / "b")
    loaded = loaded.dropna(how="all").reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded, clean, check_dtype=form != "blank rows")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("v,n\n00501,1\n,\n10001,2\n", ["00501", None, "10001"]),
        ("v,n\nNA,1\nNone,2\n", ["NA", "None"]),
        ("v,n\n9007199254740993,1\n,2\n", [9007199254740993, None]),
        ("v,n\n123456789012345678901234,1\n", ["123456789012345678901234"]),
        ("v,n\n+4930123456,1\n", ["+4930123456"]),
        ("v,n\n12E3,1\n", ["12E3"]),
        ('v,n\n"3,4",1\n', ["3,4"]),
        ('v,n,w\n2.125,1,"3,4"\n', [2.125]),
        ("v;n\n2.125;1,5\n", ["2.125"]),
        ("v,n\n0.1,1\n,2\n-1e-05,3\n0,4\n", [0.1, None, -1e-05, 0]),
        ("v,n\nTrue,1\nFalse,2\n", [True, False]),
        ("v,n\n", []),
    ],
)
def test_an_output_is_what_its_file_says(folder, text, values):
    (folder / "a").write_text(text)
    handle = approved(step("Copy", "inputs: a", "outputs: b.csv", sh="cp a b.csv"))
    handle.run()
    frame = handle.output("b.csv")
    assert [None if pd.isna(value) else value for value in frame["v"]] == values
    assert frame["n"].dtype.kind in "if"


def test_a_workbook_keeps_its_texts(folder):
    pd.DataFrame({"v": ["007", "008"], "w": ["NA", "x"], "n": [1, 2]}).to_excel("a.xlsx")
    frame = load_value("a.xlsx", folder / "a.xlsx")
    assert (frame["v"][0], frame["w"][0], frame["n"].dtype.kind) == ("007", "NA", "i")
