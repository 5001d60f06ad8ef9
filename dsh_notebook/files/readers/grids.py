"""Tables that people lay out freely, as CSV files and sheets are: titles, a header, totals."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from dsh_notebook.files.columns import (
    DATE,
    FLOAT,
    MISSING,
    Cells,
    Numbers,
    conversion,
    count_cells,
    describe_column,
    must_stay_text,
    number_options,
    pandas_names,
    parsed_kind,
    stored_kind,
)
from dsh_notebook.files.readers.totals import ExtraRows, TotalsFinder
from dsh_notebook.files.tables import Call, Column, Profile, Row, Table, clipped, is_filled
from dsh_notebook.text import one_line, quoted

TAIL_ROWS = 30
NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*").fullmatch


class Grid(Table):
    offset = 0  # the empty columns to its left

    @abstractmethod
    def call(self, options: dict[str, Any], sample: list[Row]) -> Call:
        """The reading call, with the options that this format needs besides."""

    @abstractmethod
    def end(self) -> tuple[list[Row], int | None]:
        """The last rows, and how many are not blank, where the sample is not all."""

    def cells_of(self, position: int) -> Iterator[str]:
        return (row[position] for row in self.rows() if position < len(row))

    def is_total_elsewhere(self, label: str) -> bool:
        """Whether another table of the same file surely ends in a total with this label."""
        return False

    def texts(self, columns: list[Cells]) -> list[Cells]:
        """The cells that the file holds as text."""
        return columns

    def extra_rows(self, sample: list[Row], tail: list[Row] | None, count: int | None) -> ExtraRows:
        finder = TotalsFinder(
            self.header,
            pandas_names(self.header, self.offset),
            sample,
            tail,
            None if count is None else self.cells_of,
            is_report=not self.delimiter or any(map(is_filled, self.skipped)),
            is_total_elsewhere=self.is_total_elsewhere,
        )
        return finder.find()

    def profile(self) -> Profile:
        sample, is_whole = self.sample()
        filled = list(filter(is_filled, sample))
        tail, count = (sample, len(filled)) if is_whole else self.end()
        extra = self.extra_rows(sample, None if is_whole else tail, count)
        body = sample[: len(sample) - extra.footer] if is_whole else sample
        body = [row for number, row in enumerate(body) if number not in extra.inner]
        rows = list(filter(is_filled, body))
        ending = rows if is_whole else list(filter(is_filled, tail[: len(tail) - extra.footer]))

        options: dict[str, Any] = {}
        above = len(self.skipped)
        if extra.inner:
            options["skiprows"] = [*range(above), *(above + 1 + n for n in sorted(extra.inner))]
        elif any(self.skipped):  # pandas skips a CSV's empty lines by itself
            options["skiprows"] = above
        if extra.footer:
            options["skipfooter"] = extra.footer
        columns, numbers, as_text, conversions = self._columns(rows)
        options |= numbers
        if as_text:
            options["dtype"] = dict.fromkeys(as_text, "str")
        titles = (" ".join(filter(None, row)) for row in self.skipped if is_filled(row))
        profile = Profile(
            self.name,
            self.header,
            columns,
            self.call(options, sample)._replace(then=_assignment(conversions)),
            head=clipped(filled),
            rows=count,
            sampled=0 if is_whole else len(rows),
            first=clipped(rows, 3),
            last=clipped(ending[-1:])[0] if ending and len(rows) > 3 else [],
            left_out=extra.labels,
            doubtful=extra.doubtful,
            ends_in_doubt=extra.ends_in_doubt,
            above=" / ".join([one_line(t, 60) for t in titles if not t.startswith("sep=")][-4:]),
            notes=(*_odd_rows(self.header, body, rows), *extra.notes),
        )
        return self.with_doubts(profile, sample)

    def with_doubts(self, profile: Profile, sample: list[Row]) -> Profile:
        """Adds those that only this format raises."""
        return profile

    def _columns(self, rows: list[Row]) -> tuple[list[Column], Numbers, list[str], dict[str, str]]:
        """Each column, how numbers are written, and those to keep as text and to convert."""
        cells = count_cells(len(self.header), rows)
        texts = self.texts(cells)
        numbers = number_options(texts, self.delimiter)
        columns, as_text, conversions = [], [], {}
        for name, every, text in zip(
            pandas_names(self.header, self.offset), cells, texts, strict=True
        ):
            is_all_text = every.keys() - MISSING <= text.keys()
            # `assign` takes no name that is a number, as a sheet's may be.
            if is_all_text and type(name) is str and (methods := conversion(text)):
                conversions[name], kind = methods, "float, once the call has converted it"
            elif must_stay_text(text, numbers):
                as_text.append(name)
                kind = stored_kind(every)
            else:
                kind = self.kind(every, text, numbers)
            columns.append(describe_column(name, every, kind))
        return columns, numbers, as_text, conversions

    def kind(self, cells: Cells, texts: Cells, numbers: Numbers) -> str:
        return parsed_kind(cells, numbers)


def _assignment(conversions: dict[str, str]) -> str:
    parts = (f"{quoted(name)}: lambda d: d[{quoted(name)}]{m}" for name, m in conversions.items())
    return f".assign(**{{{', '.join(parts)}}})" if conversions else ""


def _odd_rows(header: Row, body: list[Row], rows: list[Row]) -> Iterator[str]:
    """Rows that stand out. Only the task can tell whether they count."""
    if empty := sum(len(row) > 1 and not is_filled(row) for row in body):
        yield f"Further rows with only empty cells: {empty}."
    if longer := sum(is_filled(row[len(header) :]) for row in rows):
        advice = ' If the commas are decimal marks, add sep=";", decimal=",".'
        yield f"Rows with more cells than the header: {longer}.{advice if len(header) == 1 else ''}"
    if len(rows) < 2:
        return
    if start := _next_table(body):
        names = quoted(one_line(" | ".join(body[start]), 60))
        yield f"After a blank row, another table may start at {names}. The call reads both as one."
    has_values = any(DATE(cell) or ("." in cell and FLOAT(cell)) for cell in header)
    is_like_data = all(_form(a) == _form(b) for a, b in zip(header, rows[0], strict=False))
    if is_like_data and (has_values or all(map(FLOAT, header))):
        yield "The header looks like a row of data. If it is one, add header=None."
    tops = (column for column in zip(*rows[:4], strict=False) if all(map(FLOAT, column[1:])))
    over_numbers = [column[0] for column in tops] if len(rows) > 2 else []
    if over_numbers and not any(top in MISSING or _has_digit(top) for top in over_numbers):
        yield "The first row has no numbers: it may hold units or be a second header."


def _next_table(body: list[Row]) -> int:
    """The index of a row of names that follows a gap, where the first row has numbers."""
    gaps = (n for n in range(1, len(body)) if not is_filled(body[n]) and is_filled(body[n - 1]))
    for number in (n for gap in islice(gaps, 20) for n in range(gap + 1, gap + 5)):
        if number + 1 < len(body) and _is_names(body[number], body[number + 1], 2):
            pairs = zip(body[0], body[number], strict=False)
            if any(NUMBER(top) and cell not in MISSING for top, cell in pairs):
                return number
    return 0


def _form(cell: str) -> str:
    return "date" if DATE(cell) else "number" if FLOAT(cell) else "text"


def _has_digit(text: str) -> bool:
    """As `1,5` has. In a name such as `Q1` or `m2`, a digit is no figure."""
    return bool(re.search(r"(?<![^\W\d])\d", text))


def header_row(rows: Sequence[Row], width: int) -> int:
    """The index of the header: the first row that is no title or note. Some row must be filled."""
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    for number in filled:
        row = rows[number]
        cells = [cell for cell in row if cell.strip()]
        is_note = (
            not is_filled(row[1:])
            or (len(cells) == 1 and width > 2 and not row[-1])
            or (len(row) != width and row[0].startswith("#"))
            or (len(row) < width and len(cells) * 2 <= width)
            or (len(cells) < width and row[0] and _stands_apart(filled, number))
            or _is_above_names(rows[number : number + 3], width)
            or (len(cells) * 2 <= width and _names_follow(rows[number + 1 : number + 12], width))
        )
        if not is_note:
            # Numbers alone are no header, and neither is a last row that has any.
            is_data = (any if number == filled[-1] else all)(map(NUMBER, cells))
            # Unless they head the columns of a cross table, whose corner is empty.
            is_cross = not row[0].strip() and number != filled[-1] and len(cells) == width - 1
            return filled[0] if is_data and not is_cross else number
    return filled[0]


def _stands_apart(filled: list[int], number: int) -> bool:
    """Whether a blank row follows this one, with an unbroken table under it."""
    below = filled[filled.index(number) + 1 :]
    return len(below) > 1 and below[0] > number + 1 and below[1] == below[0] + 1


def _is_names(row: Row, below: Row, least: int) -> bool:
    """Whether a row has this many words and no numbers, above one that has numbers."""
    cells = [cell for cell in row if cell.strip()]
    return len(cells) >= least and not any(map(NUMBER, cells)) and any(map(NUMBER, below))


def _names_follow(rows: Sequence[Row], width: int) -> bool:
    """Whether the first row that is mostly filled is one of names."""
    full = [row for row in rows if sum(bool(cell.strip()) for cell in row) * 2 > width]
    return len(full) > 1 and _is_names(full[0], full[1], width - 1)


def _is_above_names(rows: Sequence[Row], width: int) -> bool:
    """Whether the first row is an incomplete one, above a full row of names, above numbers."""
    if len(rows) < 3 or not rows[0][0] or len(rows[1]) != width:
        return False
    if all(rows[0][:-1]) and len(rows[0]) >= width and not (len(rows[0]) > 2 and _is_note(rows[0])):
        return False
    return _is_names(rows[1], rows[2], width)


def _is_note(row: Row) -> bool:
    """As `Exported,2024-01-02,` is."""
    return not row[-1] and (row[0].endswith((":", "：")) or any(map(DATE, row)))
