"""Short descriptions of files, for prompts and result cells."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.cache import cached
from dsh_notebook.files.formats import format_of, is_text_table, open_table, read_document
from dsh_notebook.files.profiles import FLOAT, MISSING, Column, TableSample, has_variants
from dsh_notebook.files.texts import read_json, suffix
from dsh_notebook.text import one_line, quoted, short_list

_PARSED_JSON_BYTES = 5_000_000
_COUNTED_BYTES = 5_000_000
_FEW_VALUES = 6


class TableProfile(NamedTuple):
    """The parts of a table's preview, of which as many are shown as fit."""

    head: str
    names: list[str]
    label: str
    with_values: list[str]  # an entry for each column
    with_types: list[str]
    type_counts: str
    first_rows: list[str]


def preview(name: str, path: Path, limit: int = 1200) -> str:
    """Describe a file in at most `limit` characters. What cannot be read is said, not raised."""
    try:
        text = _describe(name, path, limit)
    except BadInput as error:
        text = str(error)
    except OSError as error:
        text = f"{name} cannot be read: {error.strerror}."
    return text if len(text) <= limit else f"{text[: max(limit - 1, 0)]}…"


def table_head(name: str, path: Path, rows: int) -> tuple[list[str], list[list[str]], bool]:
    """The header, the first rows at its width, and whether more follow. Raises BadInput."""
    with open_table(name, path) as table:
        first = list(islice(table.data(), rows + 1))
    # Cells past the header are shown too, unless they are empty.
    used = (i + 1 for row in first[:rows] for i, cell in enumerate(row) if cell.strip())
    width = max(len(table.header), max(used, default=0))
    header, *body = (
        [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        for row in [table.header, *first[:rows]]
    )
    return header, body, len(first) > rows


def _describe(name: str, path: Path, limit: int) -> str:
    ending, size = suffix(name), path.stat().st_size
    if not size:
        return "Empty file."
    row = format_of(name)
    if is_text_table(name):
        return _fitted(cached(profile_table, name, path), limit)
    if row.pandas_reader:
        return f"Table, {size:,} bytes. Read it with pd.{row.pandas_reader}({name!r})"
    if row.kind == "picture":
        return f"Picture, {size:,} bytes."
    if ending in ("json", "geojson") and size <= _PARSED_JSON_BYTES:
        return _json_preview(read_json(name, path), limit)
    if row.kind not in ("document", "code"):
        with path.open("rb") as file:
            if b"\0" in file.read(8192):
                return f"Binary file, {size:,} bytes."
    head = ""
    for piece in read_document(name, path):
        head += piece
        if len(head) > limit:
            form = "JSON lines, " if ending in ("jsonl", "ndjson") else ""
            note = f"\n… (the start of {form}{size:,} bytes)"
            return head[: max(limit - len(note), 0)] + note
    return head.rstrip()


def _json_preview(value: object, limit: int) -> str:
    for depth in (4, 3, 2, 1):
        if len(text := f"JSON: {_shape(value, depth)}") <= limit:
            break
    return text


def _shape(value: object, depth: int) -> str:
    """The value, with each list cut to its first entry and each long text to its start."""
    if isinstance(value, dict) and value:
        if not depth:
            return f"{{… {len(value)} keys}}"
        pairs = [
            f"{_shape(key, 0)}: {_shape(entry, depth - 1)}"
            for key, entry in islice(value.items(), 40 if len(value) <= 40 else 5)
        ]
        more = f", … {len(value)} keys" if len(value) > len(pairs) else ""
        return f"{{{', '.join(pairs)}{more}}}"
    if isinstance(value, list) and value:
        if not depth:
            return f"[… {len(value)} items]"
        more = f", … {len(value)} items" if len(value) > 1 else ""
        return f"[{_shape(value[0], depth - 1)}{more}]"
    if isinstance(value, str) and len(value) > 60:
        value = f"{value[:59]}…"
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def profile_table(name: str, path: Path) -> TableProfile:
    table, size = TableSample(name, path, format_of(name).delimiter), path.stat().st_size
    names, is_whole = table.names, table.is_whole
    is_counted = is_whole or size <= _COUNTED_BYTES
    extent = f"{len(table.all_rows)} rows" if is_counted else f"{size / 1e6:,.0f} MB"
    head = f"Table, {extent}, {len(names)} columns."
    if table.options:
        arguments = "".join(f", {key}={quoted(value)}" for key, value in table.options.items())
        head += f" Read it with pd.read_csv({quoted(name)}{arguments})"
    columns = list(zip(names, table.types, table.columns, strict=True))
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(table.types).most_common())
    gaps = sum(not MISSING.isdisjoint(column) for column in table.columns)
    return TableProfile(
        head + _odd_rows(table, is_counted),
        names,
        "Columns" if is_whole else f"Columns (judged from the first {len(table.rows)} rows)",
        [_entry(*column, shows_values=True) for column in columns],
        [_entry(*column, shows_values=False) for column in columns],
        f"\nTypes{'' if is_whole else ' (from a sample)'}: {counts}; {gaps} have gaps.",
        _first_rows(names, table.rows[:3]),
    )


def _fitted(profile: TableProfile, limit: int) -> str:
    head, label, first = profile.head, profile.label, profile.first_rows
    text = f"{head}\n{label}: {', '.join(profile.with_values)}"
    if len(text + first[-1]) > limit:
        text = f"{head}\n{label}: {', '.join(profile.with_types)}"
    if len(text) > limit:
        text = f"{head}\nColumns: {', '.join(map(quoted, profile.names))}"
        if len(text) > limit:
            return _cut_names(head, profile.names, limit)
        if len(text + profile.type_counts) <= limit:
            text += profile.type_counts
    return text + next((part for part in reversed(first) if len(text + part) <= limit), "")


def _odd_rows(table: TableSample, is_counted: bool) -> str:
    """Rows that stand out. Only the task can tell whether they count."""
    rows, notes = table.rows, ""
    if table.empty_rows:
        notes += f"\nFurther rows with only empty cells: {table.empty_rows}."
    if len(rows) < 3:
        return notes
    tops = (column for column in zip(*rows[:4], strict=False) if all(map(FLOAT, column[1:])))
    over_numbers = [column[0] for column in tops]
    if over_numbers and not any(top in MISSING or re.search(r"\d", top) for top in over_numbers):
        notes += "\nThe first row has no numbers: it may hold units or be a second header."
    if is_counted and (summed := table.summed()):
        start = one_line(next(filter(str.strip, table.all_rows[-1])), 40)
        notes += (
            f"\nThe last row ({quoted(start)}) equals the sum of the rows above it in "
            f"{short_list([quoted(name) for name in summed], 3)}."
        )
    return notes


def _entry(name: str, kind: str, column: Column, shows_values: bool) -> str:
    notes = [kind]
    values = [value for value, _ in column.most_common() if value not in MISSING]
    repeats = len(values) <= _FEW_VALUES and len(values) * 2 <= column.total()
    if shows_values and kind == "text" and repeats and max(map(len, values)) <= 24:
        notes = [f"text: {' | '.join(map(quoted, values))}"]
    if kind == "text" and has_variants(column):
        notes.append("some values differ only in case or spacing")
    if values and (missing := sum(column[value] for value in MISSING)):
        notes.append(f"{missing} missing")
    return f"{quoted(name)} ({', '.join(notes)})"


def _first_rows(names: list[str], rows: Sequence[list[str]]) -> list[str]:
    """No rows, one row, two rows and so on, each as the preview's last part."""
    parts, text = [""], "\nFirst rows:"
    for row in rows:
        text += "\n" + " | ".join(one_line(cell, 40) for cell in row[: len(names)])
        parts.append(text)
    return parts


def _cut_names(head: str, names: list[str], limit: int) -> str:
    text = f"{head}\nColumns:"
    for shown, name in enumerate(names):
        entry = f" {quoted(name)},"
        if len(text) + len(entry) + 40 > limit:
            return f"{text} and {len(names) - shown} more (print df.columns)"
        text += entry
    return text.removesuffix(",")
