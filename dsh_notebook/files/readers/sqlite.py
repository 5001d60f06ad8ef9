"""SQLite databases, read by the standard library."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import Any

from dsh_notebook.files.columns import count_cells, describe_column, value_kind
from dsh_notebook.files.tables import (
    COUNTED_BYTES,
    Call,
    Column,
    Profile,
    Row,
    Table,
    clipped,
    exact_frame,
)
from dsh_notebook.text import quoted

_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_CHARACTERS = 5_000, 50_000, 2_000_000
_LONGEST_JOIN = 400  # characters
_MOST_STEPS = 200  # of 100,000 instructions each, for one query of a preview: a view may be slow
# In which full-text search and R-trees keep their indexes.
_SHADOW_TABLES = "data idx content docsize config segments segdir stat node parent rowid"


def tables(name: str, path: Path) -> Iterator["SqliteTable"]:
    # `immutable` takes no lock and makes no log file. An open database is given as a snapshot.
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.text_factory = lambda data: data.decode(errors="replace")
        found = database.execute(
            "SELECT name, type, rootpage FROM sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY type, rowid"
        ).fetchall()
        virtual = [table for table, kind, page in found if kind == "table" and not page]
        is_small = path.stat().st_size <= COUNTED_BYTES
        shadows = {f"{table}_{part}" for table in virtual for part in _SHADOW_TABLES.split()}
        for table, kind, _ in found:
            if table not in shadows:
                yield SqliteTable(name, database, table, kind == "view", is_small)


class SqliteTable(Table):
    def __init__(
        self, file: str, database: sqlite3.Connection, name: str, is_view: bool, is_small: bool
    ) -> None:
        self._file, self._database, self.name = file, database, name
        self._is_view, self._is_small = is_view, is_small
        self._identifier = _identifier(name)
        self._select = f"SELECT * FROM {self._identifier}"
        self._problem = ""
        try:
            self.header = [c[0] for c in database.execute(f"{self._select} LIMIT 0").description]
        except sqlite3.OperationalError as error:  # it needs an extension, or a dropped table
            self.header, self._problem = [], str(error)

    def rows(self) -> Iterator[Row]:
        return map(_texts, self._database.execute(self._select)) if self.header else iter(())

    def data(self) -> Iterator[Row]:
        return self.rows()  # a row of nulls is a row

    def count(self, limit: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM {self._identifier} LIMIT ?)"
        return int(self._database.execute(query, [limit]).fetchone()[0])

    def _quickly(self, query: str, most: int = 1) -> list[tuple[Any, ...]] | None:
        """The first rows of a query, or None if it fails or takes long."""
        steps = count()
        self._database.set_progress_handler(lambda: next(steps) > _MOST_STEPS, 100_000)
        rows, size = [], 0
        try:
            for row in islice(self._database.execute(query), most):
                rows.append(row)
                size += sum(len(value) for value in row if isinstance(value, str | bytes))
                if size > _SAMPLE_CHARACTERS:
                    break
        except sqlite3.OperationalError:
            return None
        finally:
            self._database.set_progress_handler(None, 0)
        return rows

    def profile(self) -> Profile:
        most = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.header), 1))
        values = self._quickly(self._select, most) if self.header else []
        rows = list(map(_texts, values or []))
        # Counting reads every page, so in a large file only a small table is counted.
        limit = -1 if self._is_small else most + 1
        counted = self._quickly(
            f"SELECT count(*) FROM (SELECT 1 FROM {self._identifier} LIMIT {limit})"
        )
        total = counted[0][0] if counted and counted[0][0] != limit else None
        last = rows[-1:]
        if total != len(rows):
            by_rowid = f"{self._select} ORDER BY rowid DESC LIMIT 1"
            last = [] if self._is_view else list(map(_texts, self._quickly(by_rowid) or []))
        notes = ["It is a view."] if self._is_view else []
        if self._problem:
            notes.append(f"It cannot be read here: {self._problem}.")
        if joined := self._joined():
            notes.append(
                f"Read it joined to the tables that it refers to with {self._call(joined)}"
            )
        return Profile(
            self.name,
            self.header,
            self._columns(values or [], rows),
            self._call(f"SELECT * FROM {self._sql(self.name)}"),
            head=clipped(rows),
            rows=total,
            sampled=0 if total == len(rows) else len(rows),
            first=clipped(rows, 3),
            last=clipped(last)[0] if last and len(rows) > 3 else [],
            notes=tuple(notes),
        )

    def _call(self, query: str) -> Call:
        return Call("read_sql", f"{quoted(query)}, sqlite3.connect({quoted(self._file)})", {})

    def _sql(self, name: str) -> str:
        """A name as a query needs it: in quotes, unless it is plain and no keyword."""
        is_plain = name.isidentifier() and self._quickly(f"SELECT {name} FROM (SELECT 1 AS {name})")
        return name if is_plain else _identifier(name)

    def _joined(self) -> str:
        """A query for each row with the rows that its foreign keys lead to."""
        keys = self._database.execute(
            "SELECT * FROM pragma_foreign_key_list(?)", [self.name]
        ).fetchall()
        own, taken = self._sql(self.name), set(self.header)
        selected, joins = [f"{own}.*"], []
        for _, _, table, source, target, *_ in reversed(keys):
            about = self._database.execute(
                "SELECT name, pk FROM pragma_table_info(?)", [table]
            ).fetchall()
            primary = [column for column, is_key in about if is_key]
            # Only a table's one primary key is sure to keep each row once.
            is_only = sum(key[2] == table for key in keys) == 1 and table != self.name
            if not is_only or len(primary) != 1 or target not in (None, primary[0]):
                continue
            other = self._sql(table)
            joins.append(
                f"LEFT JOIN {other} ON {own}.{self._sql(source)} = {other}.{self._sql(primary[0])}"
            )
            for column in (column for column, is_key in about if not is_key):
                alias = f" AS {self._sql(f'{table}_{column}')}" if column in taken else ""
                selected.append(f"{other}.{self._sql(column)}{alias}")
                taken.add(column)
        query = f"SELECT {', '.join(selected)} FROM {own} {' '.join(joins)}"
        return query if len(selected) > 1 and len(query) <= _LONGEST_JOIN else ""

    def _columns(self, values: list[tuple[Any, ...]], rows: list[Row]) -> list[Column]:
        if not self.header:
            return []
        about = self._database.execute(f"PRAGMA table_xinfo({self._identifier})").fetchall()
        declared = {row[1]: row[2].lower() for row in about}
        keys = {row[1]: ["primary key"] for row in about if row[5]}
        for row in self._database.execute(f"PRAGMA foreign_key_list({self._identifier})"):
            target = f"{row[2]}.{row[4]}" if row[4] else row[2]
            keys.setdefault(row[3], []).append(f"refers to {target}")
        columns = []
        for place, cells in enumerate(count_cells(len(self.header), rows)):
            name, held = self.header[place], [row[place] for row in values]
            column = describe_column(name, cells, value_kind(held, cells), missing=[""])
            kind = column.kind if rows else declared.get(name) or "any type"
            notes = (*column.notes, *keys.get(name, ()))
            columns.append(column._replace(kind=kind, missing=held.count(None), notes=notes))
        return columns

    def load(self) -> Any:
        rows = self._database.execute(self._select).fetchall() if self.header else []
        return exact_frame(self.header, rows)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _texts(row: tuple[Any, ...]) -> Row:
    return [
        "" if value is None else f"<{len(value)} bytes>" if type(value) is bytes else str(value)
        for value in row
    ]
