"""How pandas is to read a table, and what its columns hold, judged from its first rows."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from dsh_notebook.plans.files.tables import Table, is_filled, open_table
from dsh_notebook.plans.files.texts import open_text
from dsh_notebook.text import quoted

_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 200_000, 2_000_000
# What pandas reads as missing by default.
MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum|summe|gesamt|合计|总计|合計", re.I).fullmatch
_DRESSED_NUMBER = re.compile(r"[-+−($€£¥ ]*+\d[\d\s.,'’]*+[%$€£¥)]?").fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I).fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?").fullmatch
_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?").fullmatch
_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,]+").fullmatch
_DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?").fullmatch

Column = Counter[str]


class Money(NamedTuple):
    sign: str
    point: str  # the decimal mark


class TableSample:
    """Raises BadInput."""

    def __init__(self, name: str, path: Path) -> None:
        self._name, self._path = name, path
        with open_table(name, path) as table:
            sample, self.is_whole = _sample(table)
        self.rows = list(filter(is_filled, sample))
        self.has_empty_rows = any(len(row) > 1 and not is_filled(row) for row in sample)
        self.names = _pandas_names(table.header)
        self.columns = _columns(table, self.rows)
        self._numbers = _number_options(self.columns)  # pandas reads a row of totals too
        if self.is_whole and self.totals_label:
            self.columns = _columns(table, self.rows[:-1])
        # The arguments that `pd.read_csv` needs.
        self.options: dict[str, Any] = _layout_options(name, path, table, self.rows) | self._numbers

    @cached_property
    def end(self) -> tuple[int, list[str]]:
        """The number of rows, and the last. It may take reading the whole file."""
        if self.is_whole:
            return len(self.rows), self.rows[-1] if self.rows else []
        with open_table(self._name, self._path) as table:
            return deque(enumerate(chain([table.header], table.data())), maxlen=1)[0]

    @property
    def totals_label(self) -> str:
        label = next(filter(str.strip, self.end[1]), "")
        return label if len(self.rows) >= 3 and _TOTAL(label.strip()) else ""

    @cached_property
    def types(self) -> list[str]:
        texts = self.options.get("dtype", ())
        return [_type(c, {} if i in texts else self._numbers) for i, c in enumerate(self.columns)]

    def respelled(self) -> list[str]:
        """The columns whose names are spelled in several ways."""
        columns = zip(self.names, self.types, self.columns, strict=True)
        return [name for name, kind, cells in columns if kind == "text" and has_variants(cells)]

    def marked_numbers(self) -> list[str]:
        """The columns of numbers with a decimal comma or grouped digits."""
        return [
            name
            for name, kind, cells in zip(self.names, self.types, self.columns, strict=True)
            if self._numbers and kind in ("int", "float") and {",", "."} & {*"".join(cells)}
        ]

    def amounts(self) -> dict[str, Money]:
        """The columns that hold sums of one currency, such as $1,200.50."""
        found = zip(self.names, map(_money, self.columns), strict=True)
        return {name: money for name, money in found if money}

    def day_first_dates(self) -> dict[str, str]:
        """The columns that pandas would read month first, each with its true format."""
        found = zip(self.names, map(_day_first_format, self.columns), strict=True)
        return {name: form for name, form in found if form}

    def load(self) -> object:
        import pandas as pd

        frame = pd.read_csv(self._path, **self.options)
        return frame.dropna(how="all").reset_index(drop=True) if self.has_empty_rows else frame


def _columns(table: Table, rows: list[list[str]]) -> list[Column]:
    cells = zip_longest(table.header, *rows, fillvalue="")
    return [Counter(column[1:]) for column, _ in zip(cells, table.header, strict=False)]


def has_variants(column: Column) -> bool:
    """Whether names that recur are written in several ways, as `Oslo` and `OSLO ` are."""
    names = [value for value in column if value not in MISSING and len(value.strip()) > 2]
    plain = {normalize("NFKC", name).strip().casefold() for name in names}
    return len(plain) < len(names) and len(plain) * 3 <= column.total()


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
    return [value.strip() for value in column if value not in MISSING]


def _number_options(columns: list[Column]) -> dict[str, object]:
    """How numbers are written, where the values leave no doubt."""
    with_commas = [values for values in map(_values, columns) if any("," in v for v in values)]

    def only(this: Callable[[str], object], other: Callable[[str], object]) -> list[list[str]]:
        return [v for v in with_commas if all(map(this, v)) and not all(map(other, v))]

    decimal, grouped = only(_DECIMAL_COMMA, _GROUPED), only(_GROUPED, _DECIMAL_COMMA)
    if grouped and not decimal:
        return {"thousands": ","} | _kept_as_text(columns, ",", _GROUPED)
    dotted = [v for v in map(_values, columns) if any("." in value for value in v)]
    has_points = any(all(map(FLOAT, v)) and not all(map(_DECIMAL_COMMA, v)) for v in dotted)
    if not decimal or grouped or has_points:
        return {}
    has_groups = any(all(map(_DECIMAL_COMMA, values)) for values in dotted)
    if not has_groups:
        return {"decimal": ","}
    return {"decimal": ",", "thousands": "."} | _kept_as_text(columns, ".", _DECIMAL_COMMA)


def _kept_as_text(
    columns: list[Column], mark: str, is_number: Callable[[str], object]
) -> dict[str, object]:
    """pandas drops the mark of thousands wherever it stands, so 01.02.24 would become 10224."""
    kinds = {
        position: "str"
        for position, column in enumerate(columns)
        if any(mark in v and _DIGITS_AND_MARKS(v) and not is_number(v) for v in _values(column))
    }
    return {"dtype": kinds} if kinds else {}


def _day_first_format(column: Column) -> str:
    values = _values(column)
    if not (found := values and re.fullmatch(r"\d\d?([-/.])\d\d?\1\d{4}", values[0])):
        return ""
    form = found[1].join(["%d", "%m", "%Y"])
    try:
        days = [datetime.strptime(value, form).day for value in values]
    except ValueError:
        return ""
    return form if found[1] == "." or max(days) > 12 else ""


def _money(column: Column) -> Money | None:
    values = _values(column)
    signs = set(re.findall("[$€£¥]", "".join(values)))
    if len(signs) != 1:
        return None
    sign = signs.pop()
    bare = [re.sub(r"^\((.*)\)$", r"-\1", "".join(v.replace(sign, "").split())) for v in values]
    has_point, has_comma = all(map(_GROUPED, bare)), all(map(_DECIMAL_COMMA, bare))
    if has_point and has_comma and re.search("[.,]" if sign == "€" else "[.]", "".join(bare)):
        return None  # $1.200 and €1,200 may be either
    return Money(sign, ".") if has_point else Money(sign, ",") if has_comma else None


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
    if all(map(FLOAT, plain)):
        return "float"
    odd = [typed for typed, value in zip(values, plain, strict=True) if not FLOAT(value)]
    if sum(bool(_DRESSED_NUMBER(value)) for value in values) * 2 > len(values):
        return f"text: numbers, but has {quoted(odd[0][:24])}"
    return "text"
