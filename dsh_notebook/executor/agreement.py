"""Whether independent attempts gave the same outputs."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import (
    format_of,
    is_table,
    kind_of,
    open_table,
    profiles,
    read_document,
)
from dsh_notebook.files.texts import read_json, read_pieces, suffix
from dsh_notebook.state.store import Store

LARGEST_PARSED_BYTES = 50 << 20


def differences(
    store: Store, first: Mapping[str, str | None], second: Mapping[str, str | None]
) -> list[str]:
    """The outputs that differ in more than layout, or the last digits of a float."""
    return [
        name
        for name in {**first, **second}
        if (a := first.get(name)) != (b := second.get(name))
        and not (a and b and _same(_content(name, store.path(a)), _content(name, store.path(b))))
    ]


def _content(name: str, path: Path) -> object:
    if kind_of(name) in ("picture", "other") or path.stat().st_size > LARGEST_PARSED_BYTES:
        return path
    try:
        if suffix(name) == "json":
            return read_json(name, path)
        if is_table(name, path):
            parts = [p.name for p in profiles(name, path)] if format_of(name).part else [""]
            return [_cells(name, path, part) for part in parts]
        text = "".join((read_pieces if format_of(name).is_text else read_document)(name, path))
    except BadInput:
        return path
    if kind_of(name) == "document":
        return text.split()
    return [line.rstrip() for line in text.splitlines() if line.strip()]  # indents may matter


def _cells(name: str, path: Path, part: str) -> object:
    with open_table(name, path, part) as table:
        rows = [*table.skipped, table.header, *table.rows]
    return [[_number(cell) for cell in row] for row in rows if row]


def _number(cell: str) -> object:
    try:
        if cell.isdecimal() and len(cell) > 15:  # an ID, which a float would round
            return cell
        return float(cell) if cell[:1].strip("0") or cell[1:2] in ("", ".") else cell
    except ValueError:
        return cell


def _same(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return all(_same(x, y) for x, y in zip_longest(a, b, fillvalue=object()))
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, float) and isinstance(b, float) and math.isnan(a):
        return math.isnan(b)
    if isinstance(a, float | int) and isinstance(b, float | int) and a != b:
        return (a % 1 != 0 or b % 1 != 0) and math.isclose(a, b, rel_tol=1e-9)
    return a == b
