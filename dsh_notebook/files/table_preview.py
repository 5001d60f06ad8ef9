"""What a small model needs to know of a table to write the right pandas code at once."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.files.table_sample import FLOAT, MISSING, Column, TableSample, has_variants
from dsh_notebook.text import one_line, quoted, short_list

_COUNTED_BYTES = 5_000_000
_FEW_VALUES = 6


def preview_table(name: str, path: Path, limit: int) -> str:
    table, size = TableSample(name, path), path.stat().st_size
    names, types, columns, rows = table.names, table.types, table.columns, table.rows
    is_whole, is_counted = table.is_whole, table.is_whole or size <= _COUNTED_BYTES
    extent = f"{len(table.all_rows)} rows" if is_counted else f"{size / 1e6:,.0f} MB"
    head = f"Table, {extent}, {len(names)} columns."
    if table.options:
        arguments = "".join(f", {key}={quoted(value)}" for key, value in table.options.items())
        head += f" Read it with pd.read_csv({quoted(name)}{arguments})"
    head += _odd_rows(table, is_counted)

    label = "Columns" if is_whole else f"Columns (judged from the first {len(rows)} rows)"
    first = _first_rows(names, rows[:3])
    for shows_values, shows_types in ((True, True), (False, True), (False, False)):
        entries = (
            _entry(*column, shows_values) if shows_types else quoted(column[0])
            for column in zip(names, types, columns, strict=True)
        )
        text = f"{head}\n{label if shows_types else 'Columns'}: {', '.join(entries)}"
        if len(text) + (len(first[-1]) if shows_values else 0) <= limit:
            break
    else:
        return _cut_names(head, names, limit)
    if not shows_types:
        counts = ", ".join(f"{count} {kind}" for kind, count in Counter(types).most_common())
        gaps = sum(not MISSING.isdisjoint(column) for column in columns)
        line = f"\nTypes{'' if is_whole else ' (from a sample)'}: {counts}; {gaps} have gaps."
        text += line if len(text) + len(line) <= limit else ""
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
