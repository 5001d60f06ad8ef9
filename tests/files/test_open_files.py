"""Databases and other files that a program has open."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from planning import approved, files, run, step

from dsh_notebook import DshError

COUNT = """import sqlite3
rows = sqlite3.connect({!r}).execute("select count(*) from t").fetchone()[0]
open("n", "w").write(str(rows))"""
DOUBLE = """import sqlite3
db = sqlite3.connect("a.db")
db.execute("insert into t select * from t")
db.commit()"""
VISIT = "import sqlite3; d = sqlite3.connect('a.db'); d.execute('select 1 from t'); d.close()"


def add_rows(database, count):
    database.executemany("insert into t values (?)", [(n,) for n in range(count)])
    database.commit()


def open_database(path):
    """It has one row in its file, and 99 more in its log."""
    database = sqlite3.connect(path)
    database.execute("pragma journal_mode=wal")
    database.execute("create table t (n)")
    add_rows(database, 1)
    database.execute("pragma wal_checkpoint(truncate)")
    add_rows(database, 99)
    return closing(database)


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("pragma integrity_check").fetchone() == ("ok",)
        return database.execute("select count(*) from t").fetchone()[0]


@pytest.mark.parametrize("inputs", ["a.db", "*.db*", ".", "outside"])
def test_an_open_database_is_read_whole(folder, tmp_path, inputs):
    name = str(tmp_path / "a.db") if inputs == "outside" else "a.db"
    inputs = name if inputs == "outside" else inputs
    with open_database(name) as database:
        count = step("Count", f"inputs: {inputs}", "outputs: n", python=COUNT.format(name))
        handle = approved(count)
        assert (handle.run().status, (folder / "n").read_text()) == ("done", "100")
        assert handle.view().status == "done"
        add_rows(database, 5)
        assert handle.view().status == "ready"
        assert (handle.run().status, (folder / "n").read_text()) == ("done", "105")


def test_reading_a_database_leaves_the_notebooks_locks_alone(folder):
    with open_database("a.db") as database:
        run(step("Count", "inputs: a.db", "outputs: n", python=COUNT.format("a.db")))
        # Were our lock gone, this would take itself for the last connection and delete the log.
        subprocess.run([sys.executable, "-c", VISIT], check=True)
        assert (folder / "a.db-wal").exists()
        add_rows(database, 1)
    assert rows_in("a.db") == 101


def test_rows_that_are_not_committed_are_not_read(folder):
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("create table t (n)")
        add_rows(database, 3)
        database.execute("insert into t values (0)")
        run(step("Count", "inputs: a.db", "outputs: n", python=COUNT.format("a.db")))
    assert (folder / "n").read_text() == "3"


def test_an_open_database_is_edited_only_once_it_is_closed(folder):
    with open_database("a.db") as database:
        handle = approved(step("Double", "inputs: a.db", "outputs: a.db", python=DOUBLE))
        view = handle.run()
        assert (view.status, "a.db is in use" in view.reason) == ("paused", True)
        add_rows(database, 1)
    assert rows_in("a.db") == 101
    assert (handle.resume().status, rows_in("a.db")) == ("done", 202)
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("select 1 from t")
        assert handle.view().status == "done"
        with pytest.raises(DshError, match="in use"):
            handle.undo(force=True)
    handle.undo()
    assert rows_in("a.db") == 101


def test_a_database_that_the_step_leaves_open_is_whole(folder):
    code = """import os, sqlite3
db = sqlite3.connect("a.db")
db.executescript("pragma journal_mode=wal; create table t (n); insert into t values (1), (2)")
os._exit(0)"""
    view = run(step("Make", "inputs: none", "outputs: a.db", python=code))
    assert (view.steps[0].warnings, rows_in("a.db")) == ((), 2)


def test_a_duckdb_log_goes_with_its_database(folder):
    (folder / "a.duckdb").write_text("1")
    (folder / "a.duckdb.wal").write_text("2")
    run(step("Join", "inputs: a.duckdb", "outputs: all", sh="cat a.duckdb a.duckdb.wal > all"))
    assert files(folder)["all"] == "12"


def test_a_file_that_is_only_named_like_a_log_is_an_input(folder):
    (folder / "travel").write_text("1")
    (folder / "travel-journal").write_text("Day one")
    run(step("Join", "outputs: all", sh="cat travel* > all"))
    assert files(folder)["all"] == "1Day one"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of any writer")
def test_a_file_that_is_being_written_is_not_replaced(folder):
    sort = step("Sort", "inputs: log", "outputs: log", sh="sort -o log log")
    with open("log", "a") as log:
        print("b\na", file=log, flush=True)
        handle = approved(sort)
        assert "log is in use" in handle.run().reason
        print("c", file=log)
    with open("log"):  # a reader loses nothing
        assert handle.resume().status == "done"
    assert files(folder) == {"log": "a\nb\nc\n"}


@pytest.mark.parametrize("lock", ["~$book.xlsx", ".~lock.book.xlsx#"])
def test_a_workbook_that_is_open_in_a_spreadsheet_is_not_replaced(folder, lock):
    for name in ("book.xlsx", lock):
        (folder / name).write_text("mine")
    handle = approved(step("Write", "inputs: none", "outputs: book.xlsx", sh="echo > book.xlsx"))
    assert (lock in handle.run().reason, files(folder)["book.xlsx"]) == (True, "mine")
    (folder / lock).unlink()
    assert handle.resume().status == "done"


@pytest.mark.parametrize("is_open", [True, False])
def test_an_empty_log_means_in_use_only_while_a_connection_is_open(folder, is_open):
    with open_database("a.db"):
        pass
    with closing(sqlite3.connect("file:a.db?mode=ro", uri=True)) as reader:
        reader.execute("select 1 from t").fetchall()
        if not is_open:
            reader.close()
        assert (folder / "a.db-wal").stat().st_size == 0
        view = run(step("Double", "inputs: a.db", "outputs: a.db", python=DOUBLE))
    assert (view.status, rows_in("a.db")) == (("paused", 100) if is_open else ("done", 200))
