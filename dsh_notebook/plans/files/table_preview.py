"""What a small model needs to know of a table to write the right pandas code at once."""

import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any
from unicodedata import normalize

from dsh_notebook.plans.files.tables import Table, is_filled, open_table
from dsh_notebook.plans.files.texts import open_text

_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 200_000, 2_000_000
_COUNTED_BYTES = 5_000_000
_FEW_VALUES = 6
# What pandas reads as missing by default.
_MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum|summe|gesamt|合计|总计|合計", re.I).fullmatch
_DRESSED_NUMBER = re.compile(r"[-+−($€£¥ ]*+\d[\d\s.,'’]*+[%$€£¥)]?").fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
_FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I).fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?").fullmatch
_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?").fullmatch
_DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?").fullmatch

Column = Counter[str]


def preview_table(name: str, path: Path, limit: int) -> str:
    with open_table(name, path) as table:
        sample, is_whole = _sample(table)
        rows = list(filter(is_filled, sample))
        if is_whole or path.stat().st_size <= _COUNTED_BYTES:
            every = chain([table.header], rows, table.data())
            [(count, last)] = deque(enumerate(every), maxlen=1)
            size = f"{count} rows"
        else:
            size, last = f"{path.stat().st_size / 1e6:,.0f} MB", []
    has_totals = is_whole and _totals_label(rows, last)
    names, columns = _pandas_names(table.header), _columns(table, rows[:-1] if has_totals else rows)
    numbers = _number_options(columns)
    options = _layout_options(name, path, table, rows) | numbers
    head = f"Table, {size}, {len(names)} columns."
    has_empty_rows = _has_empty_rows(sample)
    if options or has_empty_rows:
        arguments = "".join(f", {key}={_python(value)}" for key, value in options.items())
        head += f" Read it with pd.read_csv({_python(name)}{arguments})"
        head += '.dropna(how="all")' * has_empty_rows
    head += _odd_rows(rows, last)

    types = [_type(column, numbers) for column in columns]
    label = "Columns" if is_whole else f"Columns (judged from the first {len(rows)} rows)"
    first = _first_rows(names, rows[:3])
    for shows_values, shows_types in ((True, True), (False, True), (False, False)):
        entries = (
            _entry(*column, shows_values) if shows_types else _python(column[0])
            for column in zip(names, types, columns, strict=True)
        )
        text = f"{head}\n{label if shows_types else 'Columns'}: {', '.join(entries)}"
        if len(text) + (len(first[-1]) if shows_values else 0) <= limit:
            break
    else:
        return _cut_names(head, names, limit)
    if not shows_types:
        counts = ", ".join(f"{count} {kind}" for kind, count in Counter(types).most_common())
        gaps = sum(not _MISSING.isdisjoint(column) for column in columns)
        line = f"\nTypes{'' if is_whole else ' (from a sample)'}: {counts}; {gaps} have gaps."
        text += line if len(text) + len(line) <= limit else ""
    return text + next((part for part in reversed(first) if len(text + part) <= limit), "")


def read_options(name: str, path: Path) -> dict[str, Any]:
    """The arguments of `pd.read_csv` that the preview advises."""
    with open_table(name, path) as table:
        rows = list(filter(is_filled, _sample(table)[0]))
    return _layout_options(name, path, table, rows) | _number_options(_columns(table, rows))


def untidiness(name: str, path: Path) -> tuple[str, list[str]]:
    """The label of a last row of totals, and the columns whose names are spelled in many ways."""
    with open_table(name, path) as table:
        rows = list(filter(is_filled, _sample(table)[0]))
        [last] = deque(chain([table.header], rows, table.data()), maxlen=1)
    columns = zip(_pandas_names(table.header), _columns(table, rows), strict=True)
    varying = [
        name for name, cells in columns if _type(cells, {}) == "text" and _has_variants(cells)
    ]
    return _totals_label(rows, last), varying


def marked_numbers(name: str, path: Path) -> dict[str, bool]:
    """For each column, whether it holds numbers with a decimal comma or grouped digits."""
    with open_table(name, path) as table:
        columns = _columns(table, list(filter(is_filled, _sample(table)[0])))
    numbers = _number_options(columns)
    return {
        name: _type(cells, numbers) in ("int", "float")
        and bool(numbers)
        and bool({",", "."} & {*"".join(cells)})
        for name, cells in zip(_pandas_names(table.header), columns, strict=True)
    }


def load_table(name: str, path: Path) -> object:
    """The DataFrame that the preview's advice gives."""
    import pandas as pd

    frame = pd.read_csv(path, **read_options(name, path))
    with open_table(name, path) as table:
        has_empty_rows = _has_empty_rows(_sample(table)[0])
    return frame.dropna(how="all").reset_index(drop=True) if has_empty_rows else frame


def _columns(table: Table, rows: list[list[str]]) -> list[Column]:
    cells = zip_longest(table.header, *rows, fillvalue="")
    return [Counter(column[1:]) for column, _ in zip(cells, table.header, strict=False)]


def _has_empty_rows(rows: list[list[str]]) -> bool:
    return any(len(row) > 1 and not is_filled(row) for row in rows)


def _totals_label(rows: list[list[str]], last: list[str]) -> str:
    label = next(filter(str.strip, last), "")
    return label if len(rows) >= 3 and _TOTAL(label.strip()) else ""


def _has_variants(column: Column) -> bool:
    """Whether names that recur are written in several ways, as `Oslo` and `OSLO ` are."""
    names = [value for value in column if value not in _MISSING and len(value.strip()) > 2]
    plain = {normalize("NFKC", name).strip().casefold() for name in names}
    return len(plain) < len(names) and len(plain) * 3 <= column.total()


def _odd_rows(rows: list[list[str]], last: list[str]) -> str:
    """Rows that pandas will take for data although they seem to be none."""
    if len(rows) < 3:
        return ""
    notes = ""
    tops = (column for column in zip(*rows[:4], strict=False) if all(map(_FLOAT, column[1:])))
    over_numbers = [column[0] for column in tops]
    if over_numbers and not any(top in _MISSING or re.search(r"\d", top) for top in over_numbers):
        notes += "\nThe first row has no numbers: it may hold units or be a second header."
    if label := _totals_label(rows, last):
        notes += f"\nThe last row is labelled {_python(label)}: leave it out of calculations."
    return notes


def _python(value: object) -> str:
    if not isinstance(value, str):
        return repr(value)
    return json.dumps(value, ensure_ascii=False) if value.isprintable() else json.dumps(value)


def _sample(table: Table) -> tuple[list[list[str]], bool]:
    rows, cells, characters = [], 0, 0
    for row in table.rows:
        rows.append(row)
        cells += max(len(row), len(table.header))
        characters += sum(map(len, row))
        if cells > _SAMPLE_CELLS or characters > _SAMPLE_CHARACTERS:
            return rows, False
    return rows, True


def _pandas_names(header: list[str]) -> list[str]:
    names, seen = [], Counter[str]()
    for position, cell in enumerate(header):
        name = cell or f"Unnamed: {position}"
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def _layout_options(
    name: str, path: Path, table: Table, rows: list[list[str]]
) -> dict[str, object]:
    options: dict[str, object] = {}
    if table.delimiter != ",":
        options["sep"] = table.delimiter
    if any(table.skipped):  # pandas skips empty lines by itself
        options["skiprows"] = len(table.skipped)
    with open_text(name, path, newline="") as file:
        raw = io.StringIO(file.read(1 << 16), newline="")
    reader = csv.reader(raw, delimiter=table.delimiter)
    top = [row for row, _ in zip(reader, range(len(table.skipped) + 4), strict=False)]
    if any(cell.startswith(" ") for row in top[len(table.skipped) :] for cell in row):
        options["skipinitialspace"] = True
    if rows and len(rows[0]) > len(table.header) and not is_filled(rows[0][len(table.header) :]):
        options["index_col"] = False  # or a delimiter at each row's end shifts the columns
    return options


def _values(column: Column) -> list[str]:
    return [value.strip() for value in column if value not in _MISSING]


def _number_options(columns: list[Column]) -> dict[str, object]:
    """How numbers are written, where the values leave no doubt."""
    with_commas = [values for values in map(_values, columns) if any("," in v for v in values)]

    def only(this: Callable[[str], object], other: Callable[[str], object]) -> list[list[str]]:
        return [v for v in with_commas if all(map(this, v)) and not all(map(other, v))]

    decimal, grouped = only(_DECIMAL_COMMA, _GROUPED), only(_GROUPED, _DECIMAL_COMMA)
    if grouped and not decimal:
        return {"thousands": ","}
    dotted = [v for v in map(_values, columns) if any("." in value for value in v)]
    has_points = any(all(map(_FLOAT, v)) and not all(map(_DECIMAL_COMMA, v)) for v in dotted)
    if not decimal or grouped or has_points:
        return {}
    has_groups = any(all(map(_DECIMAL_COMMA, values)) for values in dotted)
    if not has_groups:
        return {"decimal": ","}
    # With `thousands="."` pandas would read 01.02.2024 as a number.
    dates = {i: "str" for i, column in enumerate(columns) if _type(column, {}) == "date as text"}
    return {"decimal": ",", "thousands": "."} | ({"dtype": dates} if dates else {})


def _type(column: Column, numbers: dict[str, object]) -> str:
    values = _values(column)
    if not values:
        return "empty"
    if all(map(_DATE, values)):
        return "date as text"
    if all(value.lower() in ("true", "false") for value in values):
        return "bool"
    plain = values
    if numbers:
        group, point = str(numbers.get("thousands", "")), str(numbers.get("decimal", "."))
        plain = [value.replace(group, "").replace(point, ".") for value in values]
    if all(map(_INTEGER, plain)):
        return "int with leading zeros" if any(re.match(r"0\d", v) for v in plain) else "int"
    if all(map(_FLOAT, plain)):
        return "float"
    odd = [typed for typed, value in zip(values, plain, strict=True) if not _FLOAT(value)]
    if sum(bool(_DRESSED_NUMBER(value)) for value in values) * 2 > len(values):
        return f"text: numbers, but has {_python(odd[0][:24])}"
    return "text"


def _entry(name: str, kind: str, column: Column, shows_values: bool) -> str:
    notes = [kind]
    values = [value for value, _ in column.most_common() if value not in _MISSING]
    repeats = len(values) <= _FEW_VALUES and len(values) * 2 <= column.total()
    if shows_values and kind == "text" and repeats and max(map(len, values)) <= 24:
        notes = [f"text: {' | '.join(map(_python, values))}"]
    if kind == "text" and _has_variants(column):
        notes.append("the same names in varying case or spacing")
    if values and (missing := sum(column[value] for value in _MISSING)):
        notes.append(f"{missing} missing")
    return f"{_python(name)} ({', '.join(notes)})"


def _first_rows(names: list[str], rows: Sequence[list[str]]) -> list[str]:
    """No rows, one row, two rows and so on, each as the preview's last part."""
    parts, text = [""], "\nFirst rows:"
    for row in rows:
        cells = (" ".join(cell.split()) for cell in row[: len(names)])
        text += "\n" + " | ".join(cell if len(cell) <= 40 else f"{cell[:39]}…" for cell in cells)
        parts.append(text)
    return parts


def _cut_names(head: str, names: list[str], limit: int) -> str:
    text = f"{head}\nColumns:"
    for shown, name in enumerate(names):
        entry = f" {_python(name)},"
        if len(text) + len(entry) + 40 > limit:
            return f"{text} and {len(names) - shown} more (print df.columns)"
        text += entry
    return text.removesuffix(",")
