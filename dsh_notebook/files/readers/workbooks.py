"""Excel and OpenDocument workbooks, read by calamine."""

import datetime
from collections import Counter, deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import python_calamine as calamine

from dsh_notebook.errors import BadInput
from dsh_notebook.files.columns import (
    FLOAT,
    MISSING,
    Cells,
    Numbers,
    pandas_names,
    parsed_kind,
)
from dsh_notebook.files.readers.archives import OLE_SIGNATURE, check_archive
from dsh_notebook.files.readers.grids import TAIL_ROWS, Grid, header_row
from dsh_notebook.files.tables import COUNTED_BYTES, Call, Profile, Row, is_filled
from dsh_notebook.text import quoted, short_list

_TOP_ROWS = 200  # among which the header is looked for


def tables(name: str, path: Path) -> Iterator["Sheet"]:
    return _Workbook(name, path).sheets()


class _Workbook:
    def __init__(self, name: str, path: Path) -> None:
        check_archive(name, path, "a workbook")
        self.name, self.path = name, path
        self.is_small = path.stat().st_size <= COUNTED_BYTES
        with path.open("rb") as file:  # so that its content tells the format
            try:
                self._book = calamine.CalamineWorkbook.from_filelike(file)
            except calamine.CalamineError:  # it has tried each format, and kept no cause
                file.seek(0)
                if file.read(4) != OLE_SIGNATURE:
                    raise
                raise BadInput(
                    f"{name} cannot be read: it is locked with a password, or damaged. "
                    "Save it again, without a password."
                ) from None

    def sheets(self, compares: bool = True) -> Iterator["Sheet"]:
        """Those that hold any cell, one at a time, since each is in memory as a whole."""
        for about in self._book.sheets_metadata:
            if about.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            try:  # merged cells take a second pass
                cells = self._book.get_sheet_by_name(about.name, load_merged_cells=self.is_small)
                merged = cells.merged_cell_ranges if self.is_small else []
            except calamine.MergedCellsNotSupported:
                cells, merged = (
                    self._book.get_sheet_by_name(about.name, load_merged_cells=False),
                    [],
                )
            is_hidden = about.visible != calamine.SheetVisibleEnum.Visible
            sheet = Sheet(self, cells, merged, is_hidden, compares)
            if sheet.header:
                yield sheet

    @cached_property
    def total_labels(self) -> set[str]:
        sheets = self.sheets(compares=False) if self.is_small else ()
        return {label for sheet in sheets for label in sheet.profile().left_out}


class Sheet(Grid):
    def __init__(
        self,
        book: _Workbook,
        cells: calamine.CalamineSheet,
        merged: list[tuple[tuple[int, int], tuple[int, int]]],
        is_hidden: bool,
        compares: bool,
    ) -> None:
        self._book, self._cells, self._merged = book, cells, merged
        self._is_hidden, self._compares = is_hidden, compares
        self.name, self.header = cells.name, []
        if cells.start is None:
            return
        self.offset = cells.start[1]
        top = [list(map(_text, row)) for row in islice(self._all(), cells.start[0] + _TOP_ROWS)]
        filled = [[i for i, cell in enumerate(row) if cell.strip()] for row in top]
        if not any(filled):
            return
        # The table's own extent: that of most rows. A title or a remark may lie outside it.
        extents = Counter((row[0], row[-1] + 1) for row in filled if len(row) > 1)
        usual = [extent for extent, n in extents.items() if n * 5 >= extents.total()] or extents
        left = min((extent[0] for extent in usual), default=0)
        right = max((extent[1] for extent in usual), default=1)
        inside = [row[left:right] if is_filled(row[left:right]) else [] for row in top]
        place = header_row(inside, right - left) if extents else _top_of_one_column(top)
        self.skipped, self.header = top[:place], top[place]

    def _all(self) -> Iterator[list[Any]]:
        """From the sheet's first row, and from its first column that has a cell."""
        return self._cells.iter_rows(preserve_errors=True)

    def _body(self) -> Iterator[list[Any]]:
        return islice(self._all(), len(self.skipped) + 1, None)

    def rows(self) -> Iterator[Row]:
        return (list(map(_text, row)) for row in self._body())

    def cells_of(self, position: int) -> Iterator[str]:
        return (_text(row[position]) for row in self._body())

    def end(self) -> tuple[list[Row], int]:
        tail, count = deque[list[Any]](maxlen=TAIL_ROWS), 0
        for row in self._body():
            tail.append(row)
            count += any(not isinstance(cell, str) or cell.strip() for cell in row)
        return [list(map(_text, row)) for row in tail], count

    def is_total_elsewhere(self, label: str) -> bool:
        return self._compares and label in self._book.total_labels

    def texts(self, columns: list[Cells]) -> list[Cells]:
        return [Counter({c: n for c, n in cells.items() if type(c) is str}) for cells in columns]

    def kind(self, cells: Cells, texts: Cells, numbers: Numbers) -> str:
        kinds = {cell.kind for cell in cells if isinstance(cell, _Typed) and cell not in MISSING}
        strings = [cell for cell in texts if cell not in MISSING]
        written = parsed_kind(texts, numbers) if strings else ""
        are_numbers = written in ("int", "float")  # pandas converts them
        if not kinds:
            return f"{written}, stored as text" if are_numbers else written
        if kinds <= {"int", "float"}:
            number = "float" if "float" in {*kinds, written} else "int"
            if are_numbers:
                return f"{number}, partly stored as text"
            kinds = {number}
        listed = " and ".join(sorted(kinds))
        if not strings:
            return listed
        odd = min(strings, key=lambda cell: bool(FLOAT(cell)))
        return f"mixed: {listed}, and text such as {quoted(odd[:24])}"

    def call(self, options: dict[str, Any], sample: list[Row]) -> Call:
        return Call("read_excel", quoted(self._book.name), self._options(options))

    def _options(self, options: dict[str, Any]) -> dict[str, Any]:
        if self.offset:
            last = self.offset + len(self.header) - 1
            options = {"usecols": f"{_letters(self.offset)}:{_letters(last)}"} | options
        if "dtype" in options:  # a header cell that is a number stays one in pandas
            names = dict(zip(pandas_names(self.header, self.offset), self.header, strict=True))
            options["dtype"] = {_label(n, names[n]): kind for n, kind in options["dtype"].items()}
        return {"sheet_name": self.name, **options, "engine": "calamine"}

    def profile(self) -> Profile:
        profile = super().profile()
        notes, columns = list(profile.notes), profile.columns
        spanned = {
            left - self.offset
            for (top, left), (bottom, _) in self._merged
            if len(self.skipped) < top < bottom
        }
        if names := [quoted(c.name) for place, c in enumerate(columns) if place in spanned]:
            notes.append(f"Merged cells in {short_list(names, 3)} fill only their first row.")
        if any(isinstance(cell, _Typed) for cell in self.header):
            notes.append("Column names that are numbers or dates are not strings: write df[2024].")
        top = islice(self._body(), profile.sampled or None)
        errors = Counter(c.value for row in top for c in row if isinstance(c, calamine.CellError))
        if errors:
            listed = short_list(list(errors), 3)
            notes.append(f"Cells with errors ({listed}) are read as missing: {errors.total()}.")
        return profile._replace(notes=tuple(notes), is_hidden=self._is_hidden)

    def load(self) -> Any:
        import pandas as pd

        options = self._options({"skiprows": len(self.skipped)})
        with self._book.path.open("rb") as file:  # each cell keeps the type that it has there
            frame = pd.read_excel(
                file, **options, dtype=object, keep_default_na=False, na_values=[""]
            )
        return frame.infer_objects()


class _Typed(str):
    """The text of a cell that is not stored as text."""

    __slots__ = ()
    kind = ""


class _Int(_Typed):
    kind = "int"


class _Float(_Typed):
    kind = "float"


class _Bool(_Typed):
    kind = "bool"


class _Date(_Typed):
    kind = "datetime"


class _Time(_Typed):
    kind = "time"


def _text(cell: object) -> str:
    match cell:
        case str():
            return cell
        case bool():
            return _Bool(cell)
        case float() if not cell.is_integer() or abs(cell) >= 1e18:
            return _Float(f"{cell:.15g}")  # as Excel shows it
        case int() | float():
            return _Int(int(cell))
        case datetime.date():
            return _Date(cell)
        case datetime.time() | datetime.timedelta():
            return _Time(cell)
    return _Typed("#N/A")  # pandas reads any error as missing


def _label(name: str, cell: str) -> object:
    return int(cell) if isinstance(cell, _Int) and name == cell else name


def _top_of_one_column(rows: list[Row]) -> int:
    """In one column, a title shows only by the blank row under it."""
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    is_title = len(filled) > 2 and filled[1] > filled[0] + 1 and filled[2] == filled[1] + 1
    is_name = is_title and not any(isinstance(cell, _Typed) for cell in rows[filled[1]])
    return filled[1] if is_name else filled[0]


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
