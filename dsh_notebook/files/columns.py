"""What a column holds, and how its numbers are written, judged from the text of its cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile, zip_longest
from typing import Any
from unicodedata import normalize

from dsh_notebook.files.tables import Column, Row
from dsh_notebook.text import quoted

# What pandas reads as missing by default.
MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
FORMATTED_NUMBER = re.compile(r"[-+−($€£¥ ]*+\d[\d\s.,'’]*+[%$€£¥)]?").fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I).fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?").fullmatch
_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?").fullmatch
_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,]+").fullmatch
DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?").fullmatch
# A postcode, a telephone number or a name such as 12E3: it only looks like a number.
_CODE = re.compile(r"[-+]?0\d.*|\+\d{7,}|\d+[eE]\d+").fullmatch
_DAY_OR_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}").match
# It can only be a number with a decimal comma.
_DOTS_AND_COMMA = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+|\.\d{3})").fullmatch

_CURRENCIES, _SPACERS = "$€£¥￥₹", r"\s'’"
_AMOUNT = re.compile(
    rf"[-−(\s{_CURRENCIES}]*+(?P<digits>\d{{1,3}}(?:[{_SPACERS}]\d{{3}})+(?:[.,]\d+)?|\d[\d.,]*+)"
    rf"[)\s{_CURRENCIES}]*"
).fullmatch
_FEW_VALUES = 6

Cells = Counter[str]  # how often a column holds each text
Numbers = dict[str, str]  # `thousands` and `decimal`, as pandas takes them


def count_cells(width: int, rows: Sequence[Row]) -> list[Cells]:
    cells = zip_longest([""] * width, *rows, fillvalue="")
    return [Counter(column[1:]) for column, _ in zip(cells, range(width), strict=False)]


def pandas_names(header: Row, offset: int = 0) -> list[str]:
    names, seen = [], Counter[str]()
    for position, cell in enumerate(header, offset):
        name = cell or f"Unnamed: {position}"
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def _values(column: Cells) -> list[str]:
    return [value.strip() for value in column if value not in MISSING and value.strip()]


def number_options(columns: Sequence[Cells], delimiter: str) -> Numbers:
    """How numbers are written, where the values leave no doubt."""
    with_commas = [values for values in map(_values, columns) if any("," in v for v in values)]

    def only(this: Callable[[str], object], other: Callable[[str], object]) -> list[list[str]]:
        return [v for v in with_commas if all(map(this, v)) and not all(map(other, v))]

    decimal, grouped = only(_DECIMAL_COMMA, _GROUPED), only(_GROUPED, _DECIMAL_COMMA)
    if grouped and not decimal:
        return {"thousands": ","}
    dotted = [v for v in map(_values, columns) if any("." in value for value in v)]
    has_points = any(all(map(FLOAT, v)) and not all(map(_DECIMAL_COMMA, v)) for v in dotted)
    if not decimal or grouped or has_points:
        return {}
    if not any(_DOTS_AND_COMMA(value) for values in dotted for value in values):
        # Where commas part the cells, "1,2" is as likely a list.
        return {} if delimiter == "," else {"decimal": ","}
    return {"decimal": ",", "thousands": "."}


def may_group_by_dots(columns: Sequence[Cells]) -> bool:
    """Whether there are numbers with a dot, and each may be one like `1.200` for 1200."""
    numeric = (values for values in map(_values, columns) if all(map(_DIGITS_AND_MARKS, values)))
    dotted = [value for values in numeric for value in values if "." in value and not DATE(value)]
    return bool(dotted) and all(map(_DECIMAL_COMMA, dotted))


def must_stay_text(column: Cells, numbers: Numbers) -> bool:
    """Whether pandas would turn these texts into numbers, and lose part of what they say."""
    values = _values(column)
    if mark := numbers.get("thousands"):  # it is dropped anywhere, so 01.02.24 would be 10224
        is_number = _GROUPED if mark == "," else _DECIMAL_COMMA
        if any(mark in v and _DIGITS_AND_MARKS(v) and not is_number(v) for v in values):
            return True
    return _are_codes(values)


def conversion(column: Cells) -> str:
    """The methods that make numbers of amounts such as `$1,200` or `1 200,50`, if that is clear."""
    values = _values(column)
    if all(map(FLOAT, values)):
        return ""
    amounts = list(filter(None, takewhile(bool, map(_AMOUNT, values))))
    symbols = {symbol for match in amounts for symbol in re.findall(f"[{_CURRENCIES}]", match[0])}
    if len(amounts) < len(values) or len(symbols) > 1 or any(map(str.isspace, column)):
        return ""
    digits = [re.sub(f"[{_SPACERS}]", "", match["digits"]) for match in amounts]
    extras = {char for match in amounts for char in match[0] if char not in "0123456789.,-"}
    # Without a currency or a fraction, `555 123` and `(12)` may be anything.
    if (
        not extras
        or any(map(str.isdigit, extras))
        or not (symbols or any(re.search("[.,]", value) for value in digits))
    ):
        return ""
    has_point, has_comma = all(map(_GROUPED, digits)), all(map(_DECIMAL_COMMA, digits))
    marks = {*"".join(digits)} & {*".,"}
    is_grouping = marks == {","} and symbols & {*"$£¥"}  # as in `$1,200`
    if not (has_point or has_comma) or (has_point and has_comma and marks and not is_grouping):
        return ""
    signs = "".join(sign for sign in "(−" if sign in extras)
    methods = f'.str.replace("[^0-9{"." if has_point else ","}{signs}-]", "", regex=True)'
    swaps = [(sign, "-") for sign in signs] + ([] if has_point else [(",", ".")])
    return methods + "".join(f'.str.replace("{a}", "{b}")' for a, b in swaps) + ".astype(float)"


def _are_codes(values: Sequence[str]) -> bool:
    is_code = (_CODE(value) or len(value) > 15 for value in values)  # a float holds 15 digits
    return all(FLOAT(value) and "." not in value for value in values) and any(is_code)


def describe_column(name: str, cells: Cells, kind: str, missing: Iterable[str] = MISSING) -> Column:
    """`missing` are the texts that the reading call takes for gaps."""
    gaps = {text: cells[text] for text in missing if cells[text]}
    values = [value for value, _ in cells.most_common() if value not in gaps]
    if not values:
        return Column(name, "empty")
    few: tuple[str, ...] = ()
    notes = []
    if kind == "text":
        repeats = len(values) <= _FEW_VALUES and len(values) * 2 <= cells.total()
        if repeats and max(map(len, values)) <= 24:
            few = tuple(values)
        if _has_variants(values, cells.total()):
            notes.append("some values differ only in case or spacing")
        if word := next((word for word in ("NA", "None") if word in gaps), ""):
            notes.append(f'"{word}" is read as missing unless keep_default_na=False')
    return Column(name, kind, few, sum(gaps.values()), tuple(notes))


def _has_variants(values: list[str], total: int) -> bool:
    """Whether values that recur differ only in case or spacing, as `Oslo` and `OSLO ` do."""
    names = [value for value in values if len(value.strip()) > 2]
    plain = {normalize("NFKC", name).strip().casefold() for name in names}
    return len(plain) < len(names) and len(plain) * 3 <= total


def parsed_kind(column: Cells, numbers: Numbers) -> str:
    """The type of a column whose texts pandas parses."""
    values = _values(column)
    if values and all(value.lower() in ("true", "false") for value in values):
        return "bool"
    plain = values
    if numbers:
        group, point = numbers.get("thousands", ""), numbers.get("decimal", ".")
        # Beside a decimal comma, a point that groups nothing leaves the value a text.
        marks = str.maketrans({".": "?", point: "."} | ({group: ""} if group else {}))
        plain = [value.translate(marks) for value in values]
    odd = [typed for typed, value in zip(values, plain, strict=True) if not FLOAT(value)]
    odd += [value for value in column if value.isspace()]
    if values and not odd:
        return "int" if all(map(_INTEGER, plain)) else "float"
    return _text_kind(values, odd)


def stored_kind(column: Cells) -> str:
    """The type of a column that stays text, whatever it looks like."""
    values = _values(column)
    if _are_codes(values):
        return "text: codes, not numbers"
    odd = [value for value in values if not FLOAT(value)]
    return "numbers stored as text" if values and not odd else _text_kind(values, odd)


def _text_kind(values: list[str], odd: list[str]) -> str:
    if values and all(map(DATE, values)):
        return "date as text, day first" if _is_day_first(values) else "date as text"
    if odd and sum(bool(FORMATTED_NUMBER(value)) for value in values) * 2 > len(values):
        return f"text: numbers, but has {quoted(odd[0][:24])}"
    return "text"


def value_kind(values: Iterable[object], cells: Cells) -> str:
    """The type of a column whose file gives each value a type of its own."""
    kinds = {type(value).__name__ for value in values if value is not None}
    if kinds == {"str"}:
        return stored_kind(cells)
    if "float" in kinds:
        kinds.discard("int")
    return " and ".join(sorted("text" if kind == "str" else kind for kind in kinds))


def _is_day_first(dates: list[str]) -> bool:
    found = [(int(m[1]), int(m[2])) for date in dates if (m := _DAY_OR_MONTH(date))]
    return any(first > 12 for first, _ in found) and all(second <= 12 for _, second in found)


def amount(cell: str, point: str) -> float:
    """The value of a formatted number. Raises ValueError."""
    bare = re.sub(r"[^\d.,]", "", cell)
    if not (_GROUPED if point == "." else _DECIMAL_COMMA)(bare):
        raise ValueError(cell)
    size = float(bare.replace(",", "") if point == "." else bare.replace(".", "").replace(",", "."))
    return -size if re.search("[-−(]", cell) else size


def typed_series(cells: Any, numbers: Numbers) -> Any:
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
