"""How pandas is to read a table, and what its columns hold, judged from its first rows."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any
from unicodedata import normalize

from dsh_notebook.files.tables import Table, is_filled, open_delimited
from dsh_notebook.files.texts import open_text
from dsh_notebook.text import quoted

_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 200_000, 2_000_000
# What pandas reads as missing by default.
MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
_FORMATTED_NUMBER = re.compile(r"[-+−($€£¥ ]*+\d[\d\s.,'’]*+[%$€£¥)]?").fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I).fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?").fullmatch
_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?").fullmatch
_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,]+").fullmatch
_DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?").fullmatch
# A postcode, a telephone number or a name such as 12E3: it only looks like a number.
_CODE = re.compile(r"[-+]?0\d.*|\+\d{7,}|\d+[eE]\d+").fullmatch
_DAY_OR_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}").match
# It can only be a number with a decimal comma.
_DOTS_AND_COMMA = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+|\.\d{3})").fullmatch

Column = Counter[str]


class TableSample:
    """Raises BadInput."""

    def __init__(self, name: str, path: Path, delimiter: str) -> None:
        self._name, self._path, self._delimiter = name, path, delimiter
        with open_delimited(name, path, delimiter) as table:
            sample, self.is_whole = _sample(table)
        self.rows = list(filter(is_filled, sample))
        self.empty_rows = sum(len(row) > 1 and not is_filled(row) for row in sample)
        self.names = _pandas_names(table.header)
        self.columns = _columns(table, self.rows)
        self._numbers = _number_options(self.columns, table.delimiter)
        # The arguments that `pd.read_csv` needs.
        self.options: dict[str, Any] = _layout_options(name, path, table, self.rows) | self._numbers

    @cached_property
    def all_rows(self) -> list[list[str]]:
        """It may take reading the whole file."""
        if self.is_whole:
            return self.rows
        with open_delimited(self._name, self._path, self._delimiter) as table:
            return list(table.data())

    def summed(self) -> list[str]:
        """The columns whose last row is the sum of those above, if half of its figures are."""
        rows = self.all_rows
        ends = enumerate(rows[-1][: len(self.names)] if rows else [])
        figures = [i for i, cell in ends if _FORMATTED_NUMBER(cell.strip()) and not _DATE(cell)]
        sums = [i for i in figures if _ends_in_sum([row[i] for row in rows if i < len(row)])]
        return [self.names[i] for i in sums] if len(sums) * 2 >= len(figures) else []

    @cached_property
    def types(self) -> list[str]:
        texts = self.options.get("dtype", ())
        return [_type(c, {} if i in texts else self._numbers) for i, c in enumerate(self.columns)]

    def load(self) -> object:
        """A DataFrame. A column becomes numbers only if that loses nothing that the file says."""
        import pandas as pd

        options = {key: value for key, value in self.options.items() if key not in self._numbers}
        frame = pd.read_csv(self._path, **options, dtype=str, keep_default_na=False, na_values=[""])
        for name in frame.columns:
            frame[name] = _typed(frame[name], self._numbers)
        return frame


def _typed(cells: Any, numbers: dict[str, object]) -> Any:
    """A Series of texts, as booleans or numbers if each of its values is one."""
    import pandas as pd

    plain = {cell: cell.strip() for cell in cells.dropna().unique() if cell.strip()}
    if plain and all(value.lower() in ("true", "false") for value in plain.values()):
        return cells.map({cell: value.lower() == "true" for cell, value in plain.items()})
    if numbers:
        has_comma = numbers.get("decimal") == ","
        if has_comma and not all(map(_DECIMAL_COMMA, plain.values())):
            return cells
        if "thousands" not in numbers and any("." in value for value in plain.values()):
            return cells
        if has_comma or all(map(_GROUPED, plain.values())):
            marks = str.maketrans({".": "", ",": "."} if has_comma else {",": ""})
            plain = {cell: value.translate(marks) for cell, value in plain.items()}
    if not all(map(FLOAT, plain.values())) or any(map(_CODE, plain.values())):
        return cells
    if not plain or not all(map(_INTEGER, plain.values())):
        return cells.map({cell: float(value) for cell, value in plain.items()}).astype(float)
    if any(len(value) > 20 or abs(int(value)) >= 2**63 for value in plain.values()):
        return cells
    whole = {cell: int(value) for cell, value in plain.items()}
    if max(map(abs, whole.values())) > 2**53:  # which a float, as a gap calls for, would round
        return pd.array([whole.get(cell) for cell in cells], dtype="Int64")
    return cells.map(whole)


def _columns(table: Table, rows: list[list[str]]) -> list[Column]:
    cells = zip_longest(table.header, *rows, fillvalue="")
    return [Counter(column[1:]) for column, _ in zip(cells, table.header, strict=False)]


def has_variants(column: Column) -> bool:
    """Whether values that recur differ only in case or spacing, as `Oslo` and `OSLO ` do."""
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


def _number_options(columns: list[Column], delimiter: str) -> dict[str, object]:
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
    if not any(_DOTS_AND_COMMA(value) for values in dotted for value in values):
        # Where commas part the cells, "1,2" is as likely a list.
        return {} if delimiter == "," else {"decimal": ","}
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


def _ends_in_sum(cells: Sequence[str]) -> bool:
    written = [cell for cell in map(str.strip, cells) if _FORMATTED_NUMBER(cell)]
    for point in ".,":
        try:
            *parts, last = (_amount(cell, point) for cell in written)
        except ValueError:
            continue
        is_telling = sum(map(bool, parts)) > 1 and parts != [1, 2]  # which only numbers the rows
        if is_telling and math.isclose(math.fsum(parts), last, rel_tol=1e-4):  # it may be rounded
            return True
    return False


def _amount(cell: str, point: str) -> float:
    bare = re.sub(r"[^\d.,]", "", cell)
    if not (_GROUPED if point == "." else _DECIMAL_COMMA)(bare):
        raise ValueError(cell)
    size = float(bare.replace(",", "") if point == "." else bare.replace(".", "").replace(",", "."))
    return -size if re.search("[-−(]", cell) else size


def _is_day_first(dates: list[str]) -> bool:
    found = [(int(m[1]), int(m[2])) for date in dates if (m := _DAY_OR_MONTH(date))]
    return any(first > 12 for first, _ in found) and all(second <= 12 for _, second in found)


def _type(column: Column, numbers: dict[str, object]) -> str:
    values = _values(column)
    if not values:
        return "empty"
    if all(map(_DATE, values)):
        return "date as text, day first" if _is_day_first(values) else "date as text"
    if all(value.lower() in ("true", "false") for value in values):
        return "bool"
    plain = values
    if numbers:
        group, point = str(numbers.get("thousands", "")), str(numbers.get("decimal", "."))
        # Beside a decimal comma, a point that groups nothing leaves the value a text.
        marks = str.maketrans({".": "?", point: "."} | ({group: ""} if group else {}))
        plain = [value.translate(marks) for value in values]
    if all(map(_INTEGER, plain)):
        return "int with leading zeros" if any(re.match(r"0\d", v) for v in plain) else "int"
    if all(map(FLOAT, plain)):
        return "float"
    odd = [typed for typed, value in zip(values, plain, strict=True) if not FLOAT(value)]
    if sum(bool(_FORMATTED_NUMBER(value)) for value in values) * 2 > len(values):
        return f"text: numbers, but has {quoted(odd[0][:24])}"
    return "text"
