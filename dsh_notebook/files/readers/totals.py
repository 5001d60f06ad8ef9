"""Rows that are no data: totals, subtotals, units, repeated headers, and notes under a table.

They are found by arithmetic and layout, never by their words, since a firm may be called Total.
Where a sum may be chance, the row is named and stays in.
"""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dsh_notebook.files.columns import DATE, FLOAT, FORMATTED_NUMBER, MISSING, amount
from dsh_notebook.files.tables import Row, is_filled
from dsh_notebook.text import one_line, quoted, short_list

_MOST_INNER_ROWS = 40  # that a reading call lists by their numbers
_MOST_SEARCHED_COLUMNS = 8
_CLOSING_ROWS = 3  # a total may have an average or a tax below it
_UNLIKELY_SUM = 20  # in multiples of the greatest common divisor of its terms
_FEW_ROWS = 500  # in a longer table, a row must be large before any column is summed for it
_DOT_GROUPS = re.compile(r"-?\d{1,3}(\.\d{3})+").fullmatch


class ExtraRows(NamedTuple):
    footer: int = 0  # rows at the end, with the blank ones among them
    inner: frozenset[int] = frozenset()  # indexes of the rows under the header
    labels: tuple[str, ...] = ()  # one for each of both kinds that is not blank
    notes: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()  # the labels of rows that may be totals, and stay in
    ends_in_doubt: bool = False


@dataclass
class TotalsFinder:
    header: Row
    names: list[str]
    sample: list[Row]
    tail: list[Row] | None  # the last rows, if the sample is not all
    cells_of: Callable[[int], Iterator[str]] | None  # a whole column; None if that would be slow
    is_report: bool  # a sheet, or a table with a title
    is_total_elsewhere: Callable[[str], bool]

    def find(self) -> ExtraRows:
        ending = self.sample if self.tail is None else self.tail
        end = len(ending)
        while end and (not is_filled(ending[end - 1]) or self._is_note(ending[end - 1])):
            end -= 1
        rows = self.sample[:end] if self.tail is None else self.sample
        repeated = {n for n, row in enumerate(rows) if row == self.header and len(row) > 1}
        units = {0} if _is_units_row(rows) else set()
        skipped = repeated | units
        numbered = {n: row for n, row in enumerate(rows) if is_filled(row) and n not in skipped}
        if len(numbered) < 2 or not end:
            return ExtraRows()
        subtotals = self._subtotals(numbered) if self.tail is None else []
        above = [row for n, row in numbered.items() if n not in subtotals]
        is_total, notes, doubtful, ends_in_doubt = False, [], [], False
        if end - 1 not in subtotals:
            is_total, note = self._last_row(above[:-1], ending[end - 1])
            notes += [note] if note else self._first_row(above)
            last = ending[end - 1]
            figures = [i for i, cell in enumerate(last) if _is_figure(cell)]
            if (
                ends_in_doubt := bool(note)
                and not is_total
                and _stands_out(above[:-1], last, figures)
            ):
                doubtful.append(_label(last))
            for label in self._closing_sums(above[:-1]) if self.tail is None else ():
                notes.append(f"The row {quoted(label)} equals the sum of the rows above it.")
                doubtful.append(label)
        if self.cells_of is None:  # pandas leaves out a footer only with its slow parser
            return ExtraRows(notes=tuple(notes), doubtful=tuple(doubtful))

        start = end - 1 if is_total else self._start_of_notes(ending, end, above)
        while start < len(ending) and not is_filled(ending[start - 1]):
            start -= 1
        if remarks := [_label(row) for row in ending[max(start, end) :] if is_filled(row)]:
            notes.append(f"The call leaves out the notes under the table: {_listed(remarks)}.")
        inner = {*subtotals, *skipped}
        fits = len(inner) <= _MOST_INNER_ROWS
        outcome = "The call leaves them out." if fits else "They are among the rows."
        if subtotals:
            labels = _listed([_label(rows[n]) for n in subtotals])
            notes.append(f"{len(subtotals)} rows ({labels}) are sums of those above. {outcome}")
        if repeated:
            notes.append(f"Rows that repeat the header: {len(repeated)}. {outcome}")
        if units:
            cells = quoted(one_line(" | ".join(rows[0]), 80))
            notes.append(f"Under the header are units or more names: {cells}. {outcome}")
        inner = inner if fits else set()
        left_out = [*(rows[n] for n in sorted(inner)), *filter(is_filled, ending[start:])]
        return ExtraRows(
            len(ending) - start,
            frozenset(inner),
            tuple(map(_label, left_out)),
            tuple(notes),
            tuple(doubtful),
            ends_in_doubt and end == len(ending),
        )

    def _closing_sums(self, rows: list[Row]) -> Iterator[str]:
        """The labels of those among the last rows that sum a column."""
        for end in range(max(len(rows) - _CLOSING_ROWS + 1, 3), len(rows) + 1):
            row = rows[end - 1]
            figures = [i for i, cell in enumerate(row) if _is_figure(cell)]
            searched = figures[:_MOST_SEARCHED_COLUMNS]
            if len(rows) > _FEW_ROWS:
                searched = _large_cells(rows[: end - 1], row, searched)
            sums = [i for i in searched if _is_unlikely(_addends(_column(rows[:end], i)))]
            if sums and _stands_out(rows[: end - 1], row, sums):
                yield _label(row, figures)

    def _is_note(self, row: Row) -> bool:
        is_alone = len(self.header) > 1 and not is_filled(row[1:])
        return is_alone and not (_is_figure(row[0]) or DATE(row[0]))

    def _start_of_notes(self, ending: list[Row], end: int, above: list[Row]) -> int:
        """A lone text may be a row with gaps, unless it stands apart or under figures."""
        if not all(_is_figure(row[0]) or DATE(row[0]) for row in above):
            while end < len(ending) and is_filled(ending[end]):
                end += 1
        return end if any(map(is_filled, ending[end:])) else len(ending)

    def _last_row(self, above: list[Row], last: Row) -> tuple[bool, str]:
        """Whether it surely is a total, and what there is to say of it."""
        figures = [i for i, cell in enumerate(last[: len(self.names)]) if _is_figure(cell)]
        label = _label(last, figures)
        subject = f"The last row ({quoted(label)})"
        if self.tail is not None or len(above) > _FEW_ROWS:
            large = _large_cells(above, last, figures)
            if not large or len(large) * 2 < len(figures):
                return False, ""
            if self.cells_of is None:
                is_odd = _stands_out(above, last, large)
                return False, f"{subject} is large enough to be a total." if is_odd else ""
        terms = {i: found for i in figures if (found := _addends(self._cells(above, last, i)))}
        if len(above) == 1 and figures and self.tail is None:  # a total of one row repeats it
            is_repeat = all(_column(above, i) == [last[i]] for i in figures)
            if is_repeat and _stands_out(above, last, figures):
                is_sure = self.is_total_elsewhere(label)
                ending = ", so the call leaves it out." if is_sure else "."
                return is_sure, f"{subject} repeats the figures of the row above it{ending}"
        # Its other figures may be averages.
        is_unlikely = any(map(_is_unlikely, terms.values()))
        if not terms or (len(terms) * 2 < len(figures) and not is_unlikely):
            return False, ""
        note = f"{subject} equals the sum of the rows above it in "
        note += _listed([self.names[i] for i in terms])
        texts = [cell for cell in last if cell.strip() and not _is_figure(cell)]
        # Two rows add up to a third by chance, as 10, 20 and 30 do.
        is_series = all(len(parts) == 2 and parts[1] == 2 * parts[0] for parts in terms.values())
        has_support = self.is_report or len(terms) > 1 or _has_gap(above, last)
        is_sure = _stands_out(above, last, list(terms)) and (
            is_unlikely
            or not texts
            or (has_support and not is_series)
            or self.is_total_elsewhere(label)
        )
        return is_sure, f"{note}, so the call leaves it out." if is_sure else f"{note}."

    def _cells(self, above: list[Row], last: Row, position: int) -> Iterable[str]:
        if self.tail is not None and self.cells_of:
            return self.cells_of(position)
        return _column([*above, last], position)

    def _first_row(self, rows: list[Row]) -> list[str]:
        if self.tail is not None or len(rows) < 4:
            return []
        figures = [i for i, cell in enumerate(rows[0][: len(self.names)]) if _is_figure(cell)]
        searched = figures[:_MOST_SEARCHED_COLUMNS]
        if len(rows) > _FEW_ROWS and not _large_cells(rows[1:], rows[0], searched):
            return []
        sums = [self.names[i] for i in searched if len(_addends(_column(rows[::-1], i))) > 2]
        if not sums or len(sums) * 2 < len(searched):
            return []
        label = quoted(_label(rows[0], figures))
        return [f"The first row ({label}) equals the sum of the rows below it in {_listed(sums)}."]

    def _subtotals(self, rows: dict[int, Row]) -> list[int]:
        """Rows that each sum the run above them, where such runs make up the whole table."""
        *above, last = rows.values()
        figures = [i for i, cell in enumerate(last) if _is_figure(cell)]
        if not _stands_out(above[:1], last, figures):
            return []
        if len(rows) > _FEW_ROWS:
            figures = _large_cells(above[-2:], last, figures) or _large_cells(
                above[:2], last, figures
            )
        for position in figures[-_MOST_SEARCHED_COLUMNS:]:
            cells = {n: row[position] for n, row in rows.items() if position < len(row)}
            numbers = [n for n, cell in cells.items() if _is_figure(cell)]
            for values in _readings([cells[n] for n in numbers]):
                gaps = {
                    place
                    for place in range(1, len(numbers))
                    if _has_gap([rows[numbers[place - 1]]], rows[numbers[place]])
                }
                for marks in (_run_ends(values, gaps, 1), _run_ends(values, range(len(values)), 2)):
                    found = [numbers[place] for place in marks]
                    others = [row for n, row in rows.items() if n not in found] if found else []
                    if found and all(_stands_out(others, rows[n], [position]) for n in found[:5]):
                        return found
        return []


def _is_units_row(rows: list[Row]) -> bool:
    """Whether the first row has words above figures, and nothing above the other columns."""
    if len(rows) < 3 or not is_filled(rows[0]) or any(map(_is_figure, rows[0])):
        return False
    words = [i for i, cell in enumerate(rows[0]) if cell.strip()]
    below = [row for row in rows[1:6] if is_filled(row)]
    lacks_label = below and _has_gap(below, rows[0])
    is_gap = any(rows[0][i].strip() in MISSING for i in words)
    return (
        bool(lacks_label)
        and not is_gap
        and all(all(map(_is_figure, _column(below, i))) for i in words)
    )


def _run_ends(values: list[float], candidates: Container[int], least: int) -> list[int]:
    ends, total, count = [], 0.0, 0
    for place, value in enumerate(values):
        if place in candidates and count >= least and value and _equal(total, value):
            ends.append(place)
            total, count = 0.0, 0
        else:
            total, count = total + value, count + 1
    has_grand_total = count == 1 and _equal(math.fsum(values[end] for end in ends), total)
    is_plain = len(ends) > 1 and len(values) - len(ends) > 3
    return ends if is_plain and (has_grand_total or not count) else []


def _is_figure(cell: str) -> bool:
    cell = cell.strip()
    return bool(FORMATTED_NUMBER(cell) or FLOAT(cell)) and not DATE(cell)


def _column(rows: Iterable[Row], position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def _readings(figures: Sequence[str]) -> Iterator[list[float]]:
    """The values with a decimal point, and with a decimal comma, where each is possible."""
    if all(map(FLOAT, figures)):
        yield list(map(float, figures))
        if not any(map(_DOT_GROUPS, figures[-1:])):
            return
    for point in ".,":
        try:
            yield [amount(cell.strip(), point) for cell in figures]
        except ValueError:
            continue


def _equal(total: float, value: float) -> bool:
    if total.is_integer() and value.is_integer():
        return total == value
    # The terms or their total may be rounded.
    margin = 0.02 if abs(value) >= 10 else 0
    return math.isfinite(value) and math.isclose(total, value, rel_tol=1e-4, abs_tol=margin)


def _addends(cells: Iterable[str]) -> list[float]:
    """The values other than zero whose sum the last one is; none if it is no such sum."""
    for *parts, last in _readings(list(filter(_is_figure, cells))):
        parts = list(filter(None, parts))
        is_telling = len(parts) > 1 and parts != [1, 2]  # which only numbers the rows
        if is_telling and _equal(sum(parts), last):
            return parts
    return []


def _is_unlikely(terms: list[float]) -> bool:
    """Whether a row would seldom equal their sum by chance, as 50 does that of 10, 25 and 15."""
    cents = [round(abs(term) * 100) for term in terms if math.isfinite(term)]
    divisor = math.gcd(*cents) or 1
    return len(terms) > 2 and abs(sum(terms)) * 100 / divisor >= _UNLIKELY_SUM


def _large_cells(others: list[Row], row: Row, figures: list[int]) -> list[int]:
    return [i for i in figures if _may_be_sum([*_column(others[:_FEW_ROWS], i), row[i]])]


def _may_be_sum(cells: list[str]) -> bool:
    """Whether the last value is large enough for the sum of a column that starts with the rest."""
    for *parts, last in _readings(list(filter(_is_figure, cells))):
        if any(parts) and abs(last) >= max(abs(sum(parts)), 2 * max(map(abs, parts))) * 0.999:
            return True
    return False


def _has_gap(above: Sequence[Row], row: Row) -> bool:
    """Whether it lacks a cell that every row above has."""
    empty = (i for i in range(len(above[0])) if i >= len(row) or not row[i].strip())
    return any(all(i < len(other) and other[i].strip() for other in above) for i in empty)


def _stands_out(above: list[Row], row: Row, sums: list[int]) -> bool:
    """Whether its other cells are unlike data: no date, and a gap or a text that is new."""
    others = {i: cell for i, cell in enumerate(row) if i not in sums and cell.strip()}
    if any(map(DATE, others.values())):
        return False
    is_new = (not _is_figure(c) and c not in _column(above, i) for i, c in others.items())
    return _has_gap(above, row) or any(is_new)


def _label(row: Row, figures: Sequence[int] = ()) -> str:
    texts = (cell for i, cell in enumerate(row) if cell.strip() and i not in figures)
    return one_line(next(texts, "") or next(filter(str.strip, row)), 40)


def _listed(names: Sequence[str]) -> str:
    return short_list([quoted(name) for name in dict.fromkeys(names)], 3)
