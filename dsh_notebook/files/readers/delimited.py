"""CSV and TSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, TextIO

from dsh_notebook.errors import BadInput
from dsh_notebook.files.columns import count_cells, may_group_by_dots, number_options, typed_series
from dsh_notebook.files.readers.grids import NUMBER, TAIL_ROWS, Grid, header_row
from dsh_notebook.files.tables import COUNTED_BYTES, Call, Profile, Row, is_filled
from dsh_notebook.files.texts import UTF8_NAMES, encoding_of, open_text, suffix
from dsh_notebook.text import quoted

MAX_LINE_CHARACTERS = 4_000_000
_USUAL_DELIMITERS = {"tsv": "\t", "tab": "\t", "psv": "|"}  # where the rows do not show one
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 500_000
_TAIL_BYTES = 1 << 16
_END = "\0end of the file\0"


def tables(name: str, path: Path) -> Iterator["Delimited"]:
    yield Delimited(name, path)


class Delimited(Grid):
    def __init__(self, name: str, path: Path) -> None:
        """Find the delimiter and the header. Raises BadInput."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        self._file, self._path, self._encoding = name, path, encoding_of(name, path)
        with open_text(name, path, "", self._encoding) as file:
            lines, sample, size = _lines(name, file), [], 0
            for line in lines:
                sample.append(line)
                size += len(line)
                if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) > 3):
                    break
            if any("\0" in line for line in sample[:1]):
                raise BadInput(f"{name} is not text (it has zero bytes). Save it as CSV.")
            if any(line.startswith("```") for line in sample[:1]):
                raise BadInput(f"{name} starts with ```. Save the table without the code fence.")
            self.delimiter, skip = _layout(sample, _USUAL_DELIMITERS.get(suffix(name), ","))
            rows = _rows(name, chain(sample, lines), self.delimiter)
            skipped = list(islice(rows, skip))
            for row in rows:
                if is_filled(row):
                    self.header, self.skipped = row, skipped
                    return
                skipped.append(row)
        raise BadInput(f"{name} is empty: it has no header and no rows.")

    def rows(self) -> Iterator[Row]:
        with open_text(self._file, self._path, "", self._encoding) as file:
            rows = _rows(self._file, _lines(self._file, file), self.delimiter)
            yield from islice(rows, len(self.skipped) + 1, None)

    def data(self) -> Iterator[Row]:
        rows = super().data()
        if self.delimiter == "|":  # a Markdown table has a rule under its header
            return (row for row in rows if "".join(row).strip("-: "))
        return rows

    def end(self) -> tuple[list[Row], int | None]:
        size = self._path.stat().st_size
        if size > COUNTED_BYTES:
            return self._last_lines(size), None
        tail, count = deque[Row](maxlen=TAIL_ROWS), 0
        for row in self.rows():
            tail.append(row)
            count += is_filled(row)
        return list(tail), count

    def _last_lines(self, size: int) -> list[Row]:
        """Read from the middle, a line may be part of a quoted cell. Its width then differs."""
        with self._path.open("rb") as file:
            start = file.read(4)  # with the mark of the byte order
            file.seek((size - _TAIL_BYTES) // 4 * 4)
            text = (start + file.read()).decode(self._encoding, "replace")
        lines = list(io.StringIO(text, newline=""))[1:][-TAIL_ROWS:]
        rows = _sample_rows(lines, self.delimiter)
        return rows if rows and len(rows[-1]) == len(self.header) else []

    def call(self, options: dict[str, Any], sample: list[Row]) -> Call:
        footer = {"engine": "python"} if "skipfooter" in options else {}
        return Call(
            "read_csv", quoted(self._file), self._options(sample, len(sample)) | options | footer
        )

    def _options(self, sample: list[Row], padded_rows: int) -> dict[str, Any]:
        """A space after a delimiter counts as padding if one of so many first rows has it."""
        options: dict[str, Any] = {}
        if self._encoding not in UTF8_NAMES:
            options["encoding"] = self._encoding
        if self.delimiter != ",":
            options["sep"] = self.delimiter
        above, width = len(self.skipped), len(self.header)
        with suppress(csv.Error), open_text(self._file, self._path, "", self._encoding) as file:
            top = islice(csv.reader(file, delimiter=self.delimiter), above, above + 1 + padded_rows)
            if any(cell.startswith(" ") for row in top for cell in row):
                options["skipinitialspace"] = True
        first = next(filter(is_filled, sample), [])
        if len(first) > width and not is_filled(first[width:]):
            options["index_col"] = False  # or a delimiter at each row's end shifts the columns
        if self._has_long_rows(sample):
            options |= {"index_col": False, "usecols": list(range(width))}
        return options

    def _has_long_rows(self, sample: list[Row]) -> bool:
        """If every row is one cell longer, that cell is its name, as R writes it."""
        width, rows = len(self.header), list(filter(is_filled, sample))
        long = [row for row in rows if len(row) > width and is_filled(row[width:])]
        return 0 < len(long) < len(rows)

    def with_doubts(self, profile: Profile, sample: list[Row]) -> Profile:
        may_group = self.delimiter == ";" and "decimal" not in profile.call.options
        line_above = "".join(self.skipped[-1]).strip() if self.skipped else ""
        return profile._replace(
            has_long_rows=self._has_long_rows(sample),
            has_doubtful_dots=may_group
            and may_group_by_dots(count_cells(len(self.header), sample)),
            # One word right above the rows may as well be a header that names only one column.
            doubtful_title=line_above if line_above.isidentifier() else "",
        )

    def load(self) -> Any:
        """A column becomes numbers only if that loses nothing that the file says."""
        import pandas as pd

        sample = self.sample()[0]
        numbers = number_options(count_cells(len(self.header), sample), self.delimiter)
        try:
            frame = pd.read_csv(
                self._path,
                **self._options(sample, padded_rows=3),
                skiprows=len(self.skipped) if any(self.skipped) else 0,
                dtype=str,
                keep_default_na=False,
                na_values=[""],
            )
        except pd.errors.ParserError as error:
            raise BadInput(f"{self._file} is no regular table: {str(error).strip()}") from error
        for name in frame.columns:
            frame[name] = typed_series(frame[name], numbers)
        return frame


def _lines(name: str, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise BadInput(
                f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters. "
                "A table has one row on each line."
            )
        yield line


def _rows(name: str, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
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
        skip = header_row(rows, width)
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


def _is_one_column(sample: list[str], parted: list[Row], header: int, usual: str) -> bool:
    """`tags` above `red;blue` is a header, and no title above a table that `;` parts."""
    above, below = list(dropwhile(lambda row: not is_filled(row), parted[:header])), parted[header:]
    is_set_apart = any(len(row) != 1 or row[0].startswith("#") for row in above)
    has_figures = any(re.search(r"\d", cell) for row in below for cell in row)
    widths = {len(row) for row in below if is_filled(row)}
    is_wide = len(widths) == 1 and min(widths) > 2
    if not above or is_set_apart or has_figures or is_wide:
        return False
    return all(len(row) <= 1 for row in _sample_rows(sample, usual))


def _sample_rows(lines: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # the real reading reports it
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return rows


def _title_of_one_column(rows: list[Row]) -> int:
    """In one column a title shows only as a comment, or set apart from a name over numbers."""
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    first = next((number for number in filled if not rows[number][0].startswith("# ")), 0)
    if filled and first > filled[0] and not NUMBER(rows[first][0]):
        return first
    for place, number in enumerate(filled[1:6], 1):
        if NUMBER(rows[number][0]):
            header = filled[place - 1]
            return header if place > 1 and header > filled[place - 2] + 1 else 0
    return 0
