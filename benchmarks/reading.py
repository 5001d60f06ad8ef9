"""Previews of large files."""

import os
import random
import sqlite3
import statistics
import warnings
from contextlib import closing
from pathlib import Path

import psutil
from measuring import afresh, peak_mb, timed, workplace
from targets import HEADER, ratio, size

BLOCK_ROWS = 20_000
NAMES = ["id", "city", "note", "a", "b", "c"]


def block():
    rng, cities = random.Random(1), ["Oslo", "Bern", "Rome"]
    return [
        (n, rng.choice(cities), rng.randbytes(12).hex(), rng.random(), rng.random(), n % 97)
        for n in range(BLOCK_ROWS)
    ]


def write_csv(path, mb):
    text = "".join(",".join(map(str, row)) + "\n" for row in block())
    with path.open("w") as file:
        file.write(",".join(NAMES) + "\n")
        while file.tell() < mb * 10**6:
            file.write(text)


def write_parquet(path, mb):
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Row groups of a million rows, as pyarrow writes them by default.
    table = pa.table(dict(zip(NAMES, zip(*block(), strict=True), strict=True)))
    group = pa.concat_tables([table] * min(50, mb))
    with pq.ParquetWriter(path, table.schema, compression="none", use_dictionary=False) as file:
        while path.stat().st_size < mb * 10**6:
            file.write_table(group)


def write_sqlite(path, mb):
    rows = block()
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"CREATE TABLE facts ({', '.join(NAMES)})")
        while path.stat().st_size < mb * 10**6:
            with database:
                database.executemany("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?)", rows)


def write_workbook(path, mb):
    import openpyxl

    book, rows = openpyxl.Workbook(write_only=True), block()
    sheet = book.create_sheet("Facts")
    sheet.append(NAMES)
    for number in range(mb * 15_500):
        sheet.append(rows[number % BLOCK_ROWS])
    book.save(path)


def first_preview(path):
    """Milliseconds, and the peak memory of this process and its reader together."""
    from dsh_notebook.files.previews import preview

    took, text = timed(lambda: preview(path.name, path, 2_000))
    assert '"city" (text' in text, text
    readers = (
        Path(f"/proc/{child.pid}/status").read_text() for child in psutil.Process().children()
    )
    return took, peak_mb() + sum(map(peak_mb, readers))


def read_excel(path, engine):
    import pandas as pd

    warnings.simplefilter("ignore")
    return timed(lambda: pd.read_excel(path, engine=engine))[0]


def previews(options):
    """The first preview of a file in a fresh process, starting its reader included."""
    yield HEADER
    small, large = (6, 30) if options.quick else (10, 1_000)
    writers = {"csv": write_csv, "parquet": write_parquet, "sqlite": write_sqlite}
    with workplace() as folder:
        afresh(write_workbook, book := folder / "book.xlsx", 2 if options.quick else 50)
        ours, what = (
            afresh(first_preview, book)[0],
            f"A {book.stat().st_size / 1e6:.0f} MB workbook",
        )
        yield ratio(f"{what}, against `pd.read_excel`", ours, afresh(read_excel, book, None), 0.2)
        yield ratio("Against its calamine engine", ours, afresh(read_excel, book, "calamine"), 0)
        for ending, write in writers.items():
            paths = [folder / f"{mb}.{ending}" for mb in (large, small)]
            for path in paths:
                afresh(write, path, int(path.stem))
            os.sync()
            rounds = [[afresh(first_preview, path) for path in paths] for _ in range(5)]
            times = [statistics.median(each[side][0] for each in rounds) for side in (0, 1)]
            yield ratio(f"{large:,} MB of {ending}, against {small} MB", *times, 2)
            yield size("Its peak memory", max(each[0][1] for each in rounds), 200)
            for path in paths:
                path.unlink()
