"""Any output as grids of text, which is the form in which outputs are compared."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.cells import value_of
from dsh_notebook.files.formats import (
    format_of,
    is_table,
    kind_of,
    open_table,
    profiles,
    read_document,
)
from dsh_notebook.files.tables import Row
from dsh_notebook.files.texts import read_json, read_pieces, suffix
from dsh_notebook.text import byte_size

LARGEST_COMPARED_BYTES = 50 << 20
MOST_COMPARED_CELLS = 5_000_000
_WORDS_IN_A_LINE = 12


class Grid(NamedTuple):
    title: str
    header: Row
    rows: list[Row]
    is_text: bool = False  # its rows are lines, whose order counts
    is_pairs: bool = False  # each row is a key and its value, and the values are of any kind


def is_data(name: str) -> bool:
    """Whether two ways of making such a file can be expected to give the same content."""
    return is_table(name) or suffix(name) in ("json", "geojson")


def grids_of(name: str, path: Path) -> list[Grid]:
    """Raises BadInput for a file that is unreadable, or too large."""
    if path.stat().st_size > LARGEST_COMPARED_BYTES:
        raise BadInput(f"{name} is larger than {byte_size(LARGEST_COMPARED_BYTES)}.")
    if is_table(name, path):
        parts = [p.name for p in profiles(name, path)] if format_of(name).part else [""]
        return [_table(name, path, part) for part in parts]
    if is_data(name):
        parts_of_json = list(_json_parts(name, "", read_json(name, path)))
        pairs = [part for part in parts_of_json if isinstance(part, list)]
        tables = [part for part in parts_of_json if isinstance(part, Grid)]
        return [Grid(name, ["", ""], pairs, is_pairs=True), *tables] if pairs else tables
    if kind_of(name) == "document":
        words = "".join(read_document(name, path, marks=False)).split()
        starts = range(0, len(words), _WORDS_IN_A_LINE)
        lines = [" ".join(words[start : start + _WORDS_IN_A_LINE]) for start in starts]
    elif format_of(name).is_text:
        text = "".join(read_pieces(name, path))
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]  # indents may matter
    else:
        lines = [f"{byte_size(path.stat().st_size)}, digest {path.name[:12]}"]
    return [Grid(name, [], [[line] for line in lines], is_text=True)]


def layout_of(name: str, path: Path) -> Row:
    """The columns of a file with one table, or the keys of a JSON object."""
    if is_table(name, path):
        found = profiles(name, path)
        return [column for column in found[0].header if column] if len(found) == 1 else []
    content = read_json(name, path)
    return list(content) if isinstance(content, dict) else []


def is_empty(name: str, path: Path) -> bool:
    """Whether a table has no rows, or JSON no values."""
    if is_table(name, path):
        # A file of one line with a figure in it has no header.
        tables = profiles(name, path)
        return not any(p.head or any(map(has_digit, p.header)) for p in tables)
    values = (row[-1] for grid in grids_of(name, path) for row in grid.rows)
    return is_data(name) and all(value_of(value) in ("", "[]", "{}") for value in values)


def has_digit(text: str) -> bool:
    return any(map(str.isdecimal, text))


def _table(name: str, path: Path, part: str) -> Grid:
    with open_table(name, path, part) as table:
        most = MOST_COMPARED_CELLS // max(len(table.header), 1)
        header, rows = table.header, list(islice(table.rows, most + 1))
    if len(rows) > most:
        raise BadInput(f"{name} has more than {MOST_COMPARED_CELLS:,} cells.")
    width = max(map(len, (header, *rows)))
    for row in (header := list(header), *rows):
        row += [""] * (width - len(row))
    return Grid(f"{name}#{part}" if part else name, header, rows)


def _json_parts(name: str, path: str, value: object) -> Iterator[Grid | Row]:
    """A table for each list of flat records, and each other value with its path."""
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _json_parts(name, f"{path} / {key}" if path else key, each)
    elif not (isinstance(value, list) and value):
        yield [path, _cell(value)]
    elif all(map(_is_record, value)):
        header = list({key: None for record in value for key in record})
        rows = [[_cell(record.get(key)) for key in header] for record in value]
        yield Grid(f"{name}#{path}" if path else name, header, rows)
    else:
        # Names may come in any order. In a list of figures or of parts, the place is the label.
        are_names = all(isinstance(each, str) for each in value)
        for number, each in enumerate(value, 1):
            yield from _json_parts(name, path if are_names else f"{path}[{number}]", each)


def _is_record(value: object) -> bool:
    if not (isinstance(value, dict) and value):
        return False
    return not any(isinstance(each, dict | list) for each in value.values())


def _cell(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
