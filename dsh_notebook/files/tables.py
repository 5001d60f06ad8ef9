"""Reading CSV and TSV files as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from dsh_notebook.errors import BadInput
from dsh_notebook.files.texts import open_text

MAX_LINE_CHARACTERS = 4_000_000
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 500_000
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")
_END = "\0end of the file\0"


class Table(NamedTuple):
    header: list[str]  # as written, padding included
    rows: Iterator[list[str]]  # blank ones too, which `data` leaves out
    delimiter: str
    skipped: list[list[str]]  # the rows above the header

    def data(self) -> Iterator[list[str]]:
        rows = filter(is_filled, self.rows)
        if self.delimiter == "|":  # a Markdown table has a rule under its header
            return (row for row in rows if "".join(row).strip("-: "))
        return rows


def is_filled(row: list[str]) -> bool:
    return bool("".join(row).strip())


@contextmanager
def open_delimited(name: str, path: Path, usual: str) -> Iterator[Table]:
    """Find the delimiter and the header, then stream the rows. Raises BadInput."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    with open_text(name, path, newline="") as file:
        lines, sample, size = _lines(name, file), [], 0
        for line in lines:
            sample.append(line)
            size += len(line)
            if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) > 3):
                break
        if any("\0" in line for line in sample[:1]):
            raise BadInput(f"{name} is not UTF-8 text (it has zero bytes). Save it as UTF-8.")
        if any(line.startswith("```") for line in sample[:1]):
            raise BadInput(f"{name} starts with ```. Save the table without the code fence.")
        delimiter, skip = _layout(sample, usual)
        rows = _rows(name, chain(sample, lines), delimiter)
        skipped = list(islice(rows, skip))
        for row in rows:
            if is_filled(row):
                yield Table(row, rows, delimiter, skipped)
                return
            skipped.append(row)
        raise BadInput(f"{name} is empty: it has no header and no rows.")


def _lines(name: str, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise BadInput(
                f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters. "
                "A table has one row on each line."
            )
        yield line


def _rows(name: str, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    # An open quote swallows the end mark. The csv module's strict mode would notice it too, but
    # would also refuse the padding in `"a" , "b"`.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    start = 1
    with suppress(csv.Error):
        for row in reader:
            if row and row[-1].endswith(_END):
                if row == [_END]:
                    return
                break
            yield row
            start = reader.line_num + 1
    raise BadInput(f'{name} has a quote (") in the row on line {start} that is never closed.')


def _layout(sample: list[str], usual: str) -> tuple[str, int]:
    """The delimiter that gives the most rows of one width, and the rows above the header."""
    named = re.fullmatch(r'"?sep=(.)"?[,;\t ]*\s*', sample[0], re.IGNORECASE) if sample else None
    start = 1 if named else 0
    best, layout = (0, 0), None
    for delimiter in [named[1]] if named else ["\t", ";", ",", "|"]:
        rows = _sample_rows(sample[start:], delimiter)
        widths = [len(row) for row in rows if is_filled(row)]
        counts = Counter(width for width in widths if width > 1)
        if not counts:
            continue
        width, count = counts.most_common(1)[0]
        if count == 1:
            width = max(counts)
        below = widths[widths.index(width) :]
        skip = _header_row(rows, width)
        # Delimiters that only some cells hold, or that the header lacks, part nothing.
        if below.count(1) * (3 if skip else 2) > len(below) or len(rows[skip]) == 1:
            continue
        if skip and not named and delimiter != "\t" and _is_one_column(sample, rows, skip, usual):
            continue
        if (count, width) > best:
            best, layout = (count, width), (delimiter, start + skip)
    if layout:
        return layout
    delimiter = named[1] if named else usual
    return delimiter, start + _title_of_one_column(_sample_rows(sample[start:], delimiter))


def _is_one_column(sample: list[str], parted: list[list[str]], header: int, usual: str) -> bool:
    """`tags` above `red;blue` is a header, and no title above a table that `;` parts."""
    above, below = list(dropwhile(lambda row: not is_filled(row), parted[:header])), parted[header:]
    is_set_apart = any(len(row) != 1 or row[0].startswith("#") for row in above)
    has_figures = any(re.search(r"\d", cell) for row in below for cell in row)
    widths = {len(row) for row in below if is_filled(row)}
    is_wide = len(widths) == 1 and min(widths) > 2
    if not above or is_set_apart or has_figures or is_wide:
        return False
    return all(len(row) <= 1 for row in _sample_rows(sample, usual))


def _sample_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the real reading reports it
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return rows


def _header_row(rows: list[list[str]], width: int) -> int:
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    for number in filled:
        row = rows[number]
        cells = [cell for cell in row if cell.strip()]
        is_note = (
            not is_filled(row[1:])
            or (len(row) != width and row[0].startswith("#"))
            or (len(row) < width and len(cells) * 2 <= width)
            or (len(cells) < width and row[0] and _stands_apart(filled, number))
            or _names_groups(rows[number : number + 3], width)
        )
        if not is_note:
            # Numbers alone are no header, and neither is a last row that has any.
            is_data = (any if number == filled[-1] else all)(map(_NUMBER.fullmatch, cells))
            return filled[0] if is_data else number
    return filled[0]


def _stands_apart(filled: list[int], number: int) -> bool:
    """Whether a blank row follows this one, with an unbroken table under it."""
    below = filled[filled.index(number) + 1 :]
    return len(below) > 1 and below[0] > number + 1 and below[1] == below[0] + 1


def _names_groups(rows: list[list[str]], width: int) -> bool:
    """Whether the first row is one of merged cells, above a full row of names, above numbers."""
    if len(rows) < 3 or not rows[0][0] or all(rows[0][:-1]) or len(rows[1]) != width:
        return False
    has_names = all(cell and not _NUMBER.fullmatch(cell) for cell in rows[1])
    return has_names and any(map(_NUMBER.fullmatch, rows[2]))


def _title_of_one_column(rows: list[list[str]]) -> int:
    """In one column a title shows only as a comment, or set apart from a name over numbers."""
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    first = next((number for number in filled if not rows[number][0].startswith("# ")), 0)
    if filled and first > filled[0] and not _NUMBER.fullmatch(rows[first][0]):
        return first
    for place, number in enumerate(filled[1:6], 1):
        if _NUMBER.fullmatch(rows[number][0]):
            header = filled[place - 1]
            return header if place > 1 and header > filled[place - 2] + 1 else 0
    return 0
