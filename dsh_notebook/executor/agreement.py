"""Comparing the outputs of two solutions, apart from order, layout and rounding."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path

from dsh_notebook.executor.cells import Value, is_same, is_whole, least_places, value_of
from dsh_notebook.executor.grids import Grid, grids_of, has_digit
from dsh_notebook.files.formats import is_table
from dsh_notebook.files.tables import Row, clipped
from dsh_notebook.state.records import Excerpt
from dsh_notebook.text import one_line

SHOWN_ROWS, SHOWN_COLUMNS, SHOWN_OUTPUTS = 8, 12, 3
MOST_RENAMED = 12  # columns; each is tried against each
_LOOK_AHEAD = 20  # rows, among those that rounding may have put in another order

Column = list[Value]
Difference = tuple[Excerpt, Excerpt]
IsResult = Callable[[str], bool]  # whether a column's name says something, as `North` or `2027` do


def differences(
    first: Mapping[str, Path], second: Mapping[str, Path], is_result: IsResult = has_digit
) -> list[Difference]:
    """Where the files of these names differ. Raises BadInput for one that cannot be compared."""
    found = (
        difference
        for name in {**first, **second}
        if first.get(name) != second.get(name)
        for a, b in _paired(name, first.get(name), second.get(name))
        if (difference := compare(a, b, is_result))
    )
    return list(islice(found, SHOWN_OUTPUTS))


def _paired(name: str, first: Path | None, second: Path | None) -> Iterator[tuple[Grid, Grid]]:
    """Parts go by their names. A workbook's only sheet may have any."""
    a, b = (grids_of(name, path) if path else [] for path in (first, second))
    if len(a) == len(b) == 1 and (is_table(name) or a[0].title == b[0].title):
        yield a[0], b[0]
        return
    named_a, named_b = ({grid.title: grid for grid in grids} for grids in (a, b))
    for title in named_a | named_b:
        yield named_a.get(title, Grid(title, [], [])), named_b.get(title, Grid(title, [], []))


def compare(a: Grid, b: Grid, is_result: IsResult = has_digit) -> Difference | None:
    """The rows of each that the other lacks, or None if they hold the same."""
    if a.is_text or b.is_text:
        pairs = enumerate(zip_longest(a.rows, b.rows))
        lone_a = lone_b = [number for number, (x, y) in pairs if x != y]
    else:
        a, b = _without_row_numbers(a, b), _without_row_numbers(b, a)
        columns_a, columns_b = _columns(a), _columns(b)
        if (order := _column_order(a.header, b.header, columns_a, columns_b, is_result)) is None:
            return _excerpt(a, range(len(a.rows))), _excerpt(b, range(len(b.rows)))
        lone_a, lone_b = _unmatched(columns_a, [columns_b[n] for n in order], a.is_pairs)
    return (_excerpt(a, lone_a), _excerpt(b, lone_b)) if lone_a or lone_b else None


def _without_row_numbers(grid: Grid, other: Grid) -> Grid:
    """pandas writes them unless it is told not to. After sorting or filtering they have gaps."""
    if grid.is_pairs or len(grid.header) < 2 or grid.header[0]:
        return grid
    cells = [row[0] for row in grid.rows]
    is_extra = len(grid.header) > len(other.header) and all(map(str.isdecimal, cells))
    if is_extra or cells == [str(number) for number in range(len(cells))]:
        return grid._replace(header=grid.header[1:], rows=[row[1:] for row in grid.rows])
    return grid


def _columns(grid: Grid) -> list[Column]:
    read = cache(value_of)
    return [[read(row[n]) for row in grid.rows] for n in range(len(grid.header))]


def _column_order(
    header_a: Row, header_b: Row, a: list[Column], b: list[Column], is_result: IsResult
) -> list[int] | None:
    """For each column of `a`, that of `b`: with its name, else with its values, else the next."""
    if len(a) != len(b):
        return None
    named: defaultdict[Value, list[int]] = defaultdict(list)
    for n, name in enumerate(header_b):
        named[_plain(name)].append(n)
    order = {m: same.pop(0) for m, name in enumerate(header_a) if (same := named[_plain(name)])}
    renamed = [m for m in range(len(a)) if m not in order]
    free = sorted(n for left in named.values() for n in left)
    names = [*(header_a[m] for m in renamed), *(header_b[n] for n in free)]
    if renamed and (len(renamed) > MOST_RENAMED or not a[0] or any(map(is_result, names))):
        return None
    for m in renamed if len(renamed) > 1 else ():
        if alike := [n for n in free if not any(_unmatched([a[m]], [b[n]], False))]:
            order[m] = free.pop(free.index(alike[0]))
    return [order[m] if m in order else free.pop(0) for m in range(len(a))]


def _plain(name: str) -> Value:
    value = value_of(name)
    return re.sub(r"[\s_]", "", value.casefold()) if isinstance(value, str) else value


def _unmatched(a: list[Column], b: list[Column], is_pairs: bool) -> tuple[list[int], list[int]]:
    """Given the columns of two tables, the numbers of each one's rows that the other lacks."""
    rows_a, rows_b = list(zip(*a, strict=True)), list(zip(*b, strict=True))
    if Counter(rows_a) == Counter(rows_b):
        return [], []
    pairs = list(zip(a, b, strict=True))
    least = [() if is_pairs else (least_places(x), least_places(y)) for x, y in pairs]
    # Whole numbers, such as years, are never rounded, so they tell rows apart as texts do.
    is_key = [all(map(is_whole, {*x, *y} - {""})) for x, y in pairs]

    def is_match(x: tuple[Value, ...], y: tuple[Value, ...]) -> bool:
        return all(is_same(v, w, *each) for v, w, each in zip(x, y, least, strict=True))

    lone_a, others = [], _grouped(rows_b, is_key)
    for key, group in _grouped(rows_a, is_key).items():
        left = others.get(key, [])
        for m in reversed(group):
            near = range(len(left) - 1, -1, -1)[:_LOOK_AHEAD]
            place = next((p for p in near if is_match(rows_a[m], rows_b[left[p]])), None)
            if place is None:
                lone_a.append(m)
            else:
                del left[place]
    return sorted(lone_a), sorted(n for left in others.values() for n in left)


def _grouped(rows: list[tuple[Value, ...]], is_key: list[bool]) -> dict[object, list[int]]:
    """The rows that may match, in the order of their figures, largest first."""
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for n, row in enumerate(rows):
        cells = zip(row, is_key, strict=True)
        groups[tuple(v if key or isinstance(v, str) else None for v, key in cells)].append(n)
    for group in groups.values():
        if len(group) > 1:
            group.sort(key=lambda n: [v for v in rows[n] if isinstance(v, Decimal)], reverse=True)
    return groups


def _excerpt(grid: Grid, numbers: Sequence[int]) -> Excerpt:
    numbers = [number for number in numbers if number < len(grid.rows)]
    rows = clipped([grid.rows[number][:SHOWN_COLUMNS] for number in numbers[:SHOWN_ROWS]])
    header = [one_line(name, 60) for name in grid.header[:SHOWN_COLUMNS]]
    return Excerpt(grid.title, header if any(header) else [], rows, len(grid.rows), len(numbers))
