"""What every reader of tables gives: rows of text, and a profile for previews."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from dsh_notebook.text import quoted

Row = list[str]
HEAD_ROWS = 12
COUNTED_BYTES = 5_000_000  # a larger file is not read to its end just to count its rows
_SAMPLE_CELLS, _SAMPLE_CHARACTERS = 200_000, 2_000_000
_SHOWN_CHARACTERS = 200


class Name(str):
    """A variable, as the value of an option."""


class Call(NamedTuple):
    """The pandas call that reads a table."""

    function: str
    source: str  # its positional arguments, as Python
    options: dict[str, Any]
    then: str = ""  # a method call on its result

    def __str__(self) -> str:
        options = "".join(f", {key}={_source(value)}" for key, value in self.options.items())
        return f"pd.{self.function}({self.source}{options}){self.then}"


def _source(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_source(k)}: {_source(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    return str(value) if isinstance(value, Name) else quoted(value)


class Column(NamedTuple):
    name: str  # as pandas gives it
    kind: str
    values: tuple[str, ...] = ()  # all of them, if a few texts repeat
    missing: int = 0
    notes: tuple[str, ...] = ()


class Profile(NamedTuple):
    """All that is shown of one table. It stays small, whatever the table's size."""

    name: str  # of the sheet or table; empty where a file holds one
    header: Row  # as written
    columns: list[Column]
    call: Call
    head: list[Row]  # the first rows as written
    rows: int | None  # all that are not blank; None if counting them would be slow
    sampled: int  # the rows that the columns were judged from; 0 for all
    first: list[Row]  # of the rows that the call reads
    last: Row = []  # noqa: RUF012
    left_out: tuple[str, ...] = ()  # a label for each row that the call leaves out
    above: str = ""  # the text above the header
    notes: tuple[str, ...] = ()
    is_hidden: bool = False
    doubtful: tuple[str, ...] = ()  # the labels of rows that may be totals, and stay in
    ends_in_doubt: bool = False  # the very last row is one of them
    doubtful_title: str = ""  # a line above the header that may be the header
    has_long_rows: bool = False  # with filled cells beyond the header
    has_doubtful_dots: bool = False  # `1.200` may be a thousand and more


class Table(ABC):
    name = ""
    delimiter = ""
    header: Row  # as written, padding included
    skipped: Sequence[Row] = ()  # the rows above the header

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """The rows under the header, blank ones too. Each call starts again."""

    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def load(self) -> Any:
        """A DataFrame with every row, and each value as the file has it."""

    def data(self) -> Iterator[Row]:
        """The rows that are not blank."""
        return filter(is_filled, self.rows())

    def count(self, limit: int) -> int:
        return sum(1 for _ in islice(self.data(), limit))

    def sample(self) -> tuple[list[Row], bool]:
        """The first rows, and whether they are all."""
        rows, cells, characters = [], 0, 0
        for row in self.rows():
            rows.append(row)
            cells += max(len(row), len(self.header))
            characters += sum(map(len, row))
            if cells > _SAMPLE_CELLS or characters > _SAMPLE_CHARACTERS:
                return rows, False
        return rows, True


def is_filled(row: Row) -> bool:
    return bool("".join(row).strip())


def clipped(rows: Sequence[Row], most: int = HEAD_ROWS + 1) -> list[Row]:
    return [[cell[:_SHOWN_CHARACTERS] for cell in row] for row in rows[:most]]


def exact_frame(names: Sequence[str], rows: Sequence[Sequence[object]]) -> Any:
    """A DataFrame of typed values, in which a gap does not make whole numbers floats."""
    import pandas as pd

    frame = pd.DataFrame(rows, columns=range(len(names)), dtype=object)
    for position, column in frame.items():
        values = [value for value in column if value is not None]
        is_whole = values and all(type(v) is int and abs(v) < 2**63 for v in values)
        has_gaps = len(values) < len(column)
        frame[position] = (
            column.astype("Int64") if is_whole and has_gaps else column.infer_objects()
        )
    return frame.set_axis(names, axis=1)


def is_summary(sheet: Profile, sheets: list[Profile]) -> bool:
    """Whether its rows are named after other sheets that have the same columns."""
    others = {p.name.casefold() for p in sheets if p is not sheet and p.header == sheet.header}
    return len(others & {row[0].casefold() for row in sheet.head if row}) > 1
