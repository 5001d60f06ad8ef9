"""What a script takes for granted of its data, beyond the columns.

Each assumption is a set, such as of the statuses in a column. The script serves new data only if
that adds nothing to any set. They are stored as digests.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import literals, variables
from dsh_notebook.executor.answers import figures_in, numbers_in
from dsh_notebook.executor.literals import Role, has_token
from dsh_notebook.files.formats import format_of, is_table, open_table, profiles
from dsh_notebook.files.tables import Profile
from dsh_notebook.files.texts import read_json, suffix
from dsh_notebook.state.records import Assumptions, Code
from dsh_notebook.state.store import digest_of

TEXTS, DATES, KEYS = "columns that hold text", "forms of dates", "keys of JSON"
ROWS, TOTALS, TITLES = "numbers of rows", "labels of total rows", "titles above the header"
DOUBTS = "rows that may be totals"
VALUES = "values of "  # and a column's name
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}")
_ROWS_AROUND = 8  # a row's number also counts the titles and the header above it


class Data:
    """A job's inputs, as the readers give them."""

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        self.inputs = inputs
        self.variables = [
            p for n, p in inputs.items() if variables.is_staged(n) and n != variables.LOADER
        ]
        self.tables: list[tuple[str, Profile]] = []
        for name, path in inputs.items():
            with suppress(BadInput):
                is_one = not variables.is_staged(name) and is_table(name, path)
                self.tables += (
                    [(name, profile) for profile in profiles(name, path)] if is_one else []
                )

    def rows(self, name: str, profile: Profile) -> Iterator[list[str]]:
        part = profile.name if format_of(name).part else ""
        with suppress(BadInput), open_table(name, self.inputs[name], part) as table:
            yield from table.rows

    def json_values(self) -> Iterator[object]:
        """Every value in the JSON inputs, at any depth."""
        for name, path in self.inputs.items():
            with suppress(BadInput):
                is_json = suffix(name) == "json" and not variables.is_staged(name)
                pending = [read_json(name, path)] if is_json else []
                while pending:
                    yield (value := pending.pop())
                    if isinstance(value, dict | list):
                        pending += value.values() if isinstance(value, dict) else value


def assumptions_of(data: Data, code: Code, task: str, columns: Iterable[str] = ()) -> Assumptions:
    """`columns` are those whose values the script names."""
    texts = "\n".join(literals.texts(code))
    kinds = [TEXTS, DATES, KEYS, *(VALUES + column for column in columns)]
    labels = [label for _, table in data.tables for label in table.left_out]
    if labels:  # the script leaves out the last row, which must then be the same kind of row
        kinds.append(DOUBTS)
    if any(has_token(texts, label) for label in labels):
        kinds.append(TOTALS)
    titles = {word for _, table in data.tables for word in re.findall(r"\w{3,}", table.above)}
    if any(has_token(texts, word) and word.casefold() not in task.casefold() for word in titles):
        kinds.append(TITLES)
    numbers = _row_numbers(code) - numbers_in(task)
    counts = [table.rows for _, table in data.tables if table.rows]
    if any(count - 2 <= number <= count + _ROWS_AROUND for count in counts for number in numbers):
        kinds.append(ROWS)
    found = {kind: _observe(data, code, kind) for kind in kinds}
    # Nothing can be taken for granted of a column with no values.
    found[TEXTS] |= {c.name for _, table in data.tables for c in table.columns if c.kind == "empty"}
    if labels:
        found[DOUBTS] |= {*labels}
    return {kind: tuple(sorted(map(digest_of, values))) for kind, values in found.items()}


def broken(assumptions: Assumptions, data: Data, code: Code) -> str:
    """Why the script cannot be trusted with this data. Empty if it can."""
    for kind, digests in assumptions.items():
        if not set(digests).issuperset(map(digest_of, _observe(data, code, kind))):
            return f"The data differs from what the script was written for, in its {kind}."
    return ""


def _row_numbers(code: Code) -> set[float]:
    numbers = set()
    for value, role, _ in literals.literals(code):
        if role is not Role.OPTION and not isinstance(value, str):
            numbers |= figures_in(value)
        elif role is not Role.OPTION:  # a cell's address, or a number in a shell script
            numbers |= set(map(float, re.findall(r"(?<![\w#])[A-Z]{1,2}(\d+)\b", str(value))))
            numbers |= set() if literals.tree_of(code) else figures_in(value)
    return {number for number in numbers if number > 2}


def _observe(data: Data, code: Code, kind: str) -> set[object]:
    tables = [table for _, table in data.tables]
    if kind == TEXTS:  # a sum goes wrong in silence when its column comes to hold text
        columns = (column for table in tables for column in table.columns)
        names = {column.name for column in columns if column.kind not in ("int", "float", "empty")}
        return {*names, *(name for path in data.variables for name in variables.text_columns(path))}
    if kind == DATES:
        rows = ((table, row) for table in tables for row in (*table.first, table.last))
        cells = (pair for table, row in rows for pair in zip(table.header, row, strict=False))
        dates = ((column, _DATE.match(cell)) for column, cell in cells)
        return {(c, re.sub(r"\d+", "n", re.sub(r"\d{4}", "Y", d[0]))) for c, d in dates if d}
    if kind == KEYS:  # the set is of its texts that are no key, so a key that goes adds to it
        objects = [value for value in data.json_values() if isinstance(value, dict)]
        return set[object](literals.texts(code) if objects else ()).difference(*objects)
    if kind == ROWS:
        return {table.rows for table in tables}
    if kind == DOUBTS:
        return {label for table in tables for label in table.doubtful}
    if kind == TOTALS:
        return {table.left_out for table in tables}
    if kind == TITLES:
        return {table.above for table in tables}
    values: set[object] = set()
    for name, table in data.tables:
        if (column := kind.removeprefix(VALUES)) in table.header:
            place = table.header.index(column)
            values.update(cell for row in data.rows(name, table) for cell in row[place : place + 1])
    return values - {""}
