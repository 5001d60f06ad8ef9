import random
import struct
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from samples import QUARTER, database, memo, pdf, shop, workbook

from dsh_notebook.errors import BadInput
from dsh_notebook.files import isolation
from dsh_notebook.files.formats import load_value, read_document
from dsh_notebook.files.previews import preview
from dsh_notebook.files.read_warnings import read_warnings

pytestmark = pytest.mark.usefixtures("folder")


def parquet():
    pd.DataFrame({"n": range(50), "word": "x"}).to_parquet("a.parquet")
    return "a.parquet", Path("a.parquet")


MAKERS = {
    **{e: lambda e=e: workbook(f"a.{e}", QUARTER) for e in ("xlsx", "xls", "ods")},
    "sqlite": lambda: shop("a.sqlite"),
    "parquet": parquet,
    "pdf": lambda: pdf("a.pdf", "Text"),
    "docx": lambda: memo("a.docx", "Text"),
}


@pytest.mark.parametrize("ending", MAKERS)
def test_a_damaged_file_is_refused_by_name(ending):
    name, path = MAKERS[ending]()
    whole, chance = path.read_bytes(), random.Random(1)
    path.write_bytes(whole[: len(whole) // 3])
    with pytest.raises(BadInput, match=f"{name} cannot be read"):
        read_warnings(name, path)
    for _ in range(8):
        spoiled = bytearray(whole)
        for place in chance.sample(range(len(whole)), 6):
            spoiled[place] = chance.randrange(256)
        path.write_bytes(spoiled)
        assert preview(name, path)


@pytest.mark.parametrize("ending", ["xlsx", "docx"])
def test_an_archive_that_unpacks_to_gigabytes_is_refused(ending):
    name, path = MAKERS[ending]()
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, zipfile.ZipFile(path).start_dir + 24, 3 * 10**9)
    path.write_bytes(data)
    assert "unpacks to 3.0 GB, and the limit is 1.0 GB" in preview(name, path)


def test_a_reader_is_stopped_at_its_limit_of_memory(monkeypatch):
    monkeypatch.setattr(isolation, "MAX_MEMORY_BYTES", 200_000_000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["BZ1000000"] = "corner"
    book.save("a.xlsx")
    with pytest.raises(BadInput, match=r"a\.xlsx cannot be read: it takes over 200\.0 MB"):
        load_value("a.xlsx", Path("a.xlsx"))
    assert "3 sheets" in preview(*workbook("b.xlsx", QUARTER))


def test_a_reader_is_stopped_at_its_limit_of_time(monkeypatch):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n"
    file = database("a.db", f"CREATE VIEW v AS {endless}")
    assert '"v"' in preview(*file)
    monkeypatch.setattr(isolation, "MAX_SECONDS", 0.2)
    with pytest.raises(BadInput, match=r"takes over 0\.2 seconds"):
        list(read_document(*file))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.xls", "<html><table>", "is HTML or XML, not a workbook"),
        ("a.xlsx", "\xd0\xcf\x11\xe0\0", "locked with a password"),
        ("a.docx", "Dear all", "is plain text, not a Word document"),
        ("a.doc", "\0", "Save it as PDF or docx"),
        ("a.jsonl", '{"a": 1}\n{"a":\n', "no whole JSON value on line 2"),
        ("a.csv", 'a,b\n1,"x\n', "never closed"),
    ],
)
def test_the_cause_is_named(name, data, cause):
    Path(name).write_text(data, "latin-1")
    with pytest.raises(BadInput, match=cause):
        read_warnings(name, Path(name))
