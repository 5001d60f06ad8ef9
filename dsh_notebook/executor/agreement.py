"""Comparing the outputs of two solutions, apart from order, layout and rounding."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.cells import Value, is_same, least_places, value_of
from dsh_notebook.files.formats import (
    format_of,
    is_table,
    kind_of,
    open_table,
    profiles,
    read_document,
)
from dsh_notebook.files.tables import Row, clipped
from dsh_notebook.files.texts import read_json, read_pieces, suffix
from dsh_notebook.state.records import Excerpt
from dsh_notebook.text import byte_size, one_line

LARGEST_COMPARED_BYTES = 50 << 20
MOST_COMPARED_CELLS = 5_000_000
SHOWN_ROWS, SHOWN_COLUMNS, SHOWN_OUTPUTS = 8, 12, 3
_LOOK_AHEAD = 20  # rows, among those that rounding may have put in another order


class Grid(NamedTuple):
    """A table, or any other content as one."""

    title: str
    header: Row
    rows: list[Row]
    is_ordered: bool = False  # as the lines of a text are
    is_mixed: bool = False  # its columns hold figures of different kinds


def is_data(name: str) -> bool:
    """Whether two ways of making such a file can be expected to give the same content."""
    return is_table(name) or suffix(name) in ("json", "geojson")


def differences(
    first: Mapping[str, Path], second: Mapping[str, Path]
) -> list[tuple[Excerpt, Excerpt]]:
    """Where the files of these names differ. Raises BadInput for one that cannot be compared."""
    found = (
        difference
        for name in {**first, **second}
        if first.get(name) != second.get(name)
        for a, b in _paired(name, _grids(name, first.get(name)), _grids(name, second.get(name)))
        if (difference := compare(a, b))
    )
    return list(islice(found, SHOWN_OUTPUTS))


def layout_of(name: str, path: Path) -> Row:
    """The columns of a file with one table, or the keys of a JSON object."""
    if is_table(name, path):
        found = profiles(name, path)
        return [column for column in found[0].header if column] if len(found) == 1 else []
    content = read_json(name, path)
    return list(content) if isinstance(content, dict) else []


def _paired(name: str, a: list[Grid], b: list[Grid]) -> Iterator[tuple[Grid, Grid]]:
    """Sheets go by their names where both files have the same ones, and otherwise in order."""
    if {grid.title for grid in a} == {grid.title for grid in b}:
        a, b = (sorted(grids, key=lambda grid: grid.title) for grids in (a, b))
    return zip_longest(a, b, fillvalue=Grid(name, [], []))


def _grids(name: str, path: Path | None) -> list[Grid]:
    if path is None:
        return []
    if path.stat().st_size > LARGEST_COMPARED_BYTES:
        raise BadInput(f"{name} is larger than {byte_size(LARGEST_COMPARED_BYTES)}.")
    if is_table(name, path):
        parts = [p.name for p in profiles(name, path)] if format_of(name).part else [""]
        return [_table(name, path, part) for part in parts]
    if is_data(name):
        return [_json_grid(name, read_json(name, path))]
    if kind_of(name) == "document":
        words = "".join(read_document(name, path, marks=False)).split()
        lines = [" ".join(words[n : n + 12]) for n in range(0, len(words), 12)]
    elif format_of(name).is_text:
        text = "".join(read_pieces(name, path))
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]  # indents may matter
    else:
        lines = [f"{byte_size(path.stat().st_size)}, digest {path.name[:12]}"]
    return [Grid(name, [], [[line] for line in lines], is_ordered=True)]


def _table(name: str, path: Path, part: str) -> Grid:
    with open_table(name, path, part) as table:
        most = MOST_COMPARED_CELLS // max(len(table.header), 1)
        header, rows = table.header, list(islice(table.rows, most + 1))
    if len(rows) > most:
        raise BadInput(f"{name} has more than {MOST_COMPARED_CELLS:,} cells.")
    width = max(map(len, (header, *rows)))
    header, *rows = ([*row, *[""] * (width - len(row))] for row in (header, *rows))
    if width > 1 and not header[0] and _are_row_numbers([row[0] for row in rows]):
        header, rows = header[1:], [row[1:] for row in rows]
    # Figures in the first line, as in a file with no header, are values too.
    if header and all(isinstance(value_of(cell), Decimal) for cell in header):
        header, rows = [""] * len(header), [header, *rows]
    return Grid(f"{name}#{part}" if part else name, header, rows)


def _are_row_numbers(cells: Sequence[str]) -> bool:
    """As pandas writes them unless it is told not to."""
    return cells == [str(number) for number in range(len(cells))]


def _json_grid(name: str, content: object) -> Grid:
    """A list of flat records is a table. Anything else is one row for each value, with its path."""
    if isinstance(content, list) and content and all(map(_is_record, content)):
        header = list({key: None for record in content for key in record})
        return Grid(
            name, header, [[_cell(record.get(key)) for key in header] for record in content]
        )
    return Grid(name, ["", ""], list(_leaves("", content)), is_mixed=True)


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and not any(isinstance(v, dict | list) for v in value.values())


def _leaves(path: str, value: object) -> Iterator[Row]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _leaves(f"{path} / {key}" if path else key, each)
    elif isinstance(value, list) and value:
        # Names may come in any order. In a list of figures or of parts, the place is the label.
        is_names = all(isinstance(each, str) for each in value)
        for number, each in zip(count(1), value, strict=False):
            yield from _leaves(path if is_names else f"{path}[{number}]", each)
    else:
        yield [path, _cell(value)]


def _cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def compare(a: Grid, b: Grid) -> tuple[Excerpt, Excerpt] | None:
    """The rows of each that the other lacks, or None if they hold the same."""
    if a.is_ordered or b.is_ordered:
        pairs = enumerate(zip_longest(a.rows, b.rows))
        lone_a = lone_b = [number for number, (x, y) in pairs if x != y]
    elif len(a.header) != len(b.header):
        return _excerpt(a, range(len(a.rows))), _excerpt(b, range(len(b.rows)))
    else:
        columns_a, columns_b = _columns(a), _columns(b)
        order = _column_order(a.header, b.header, columns_a, columns_b)
        lone_a, lone_b = _unmatched(columns_a, [columns_b[n] for n in order], a.is_mixed)
    return (_excerpt(a, lone_a), _excerpt(b, lone_b)) if lone_a or lone_b else None


def _columns(grid: Grid) -> list[list[Value]]:
    return [[value_of(row[n]) for row in grid.rows] for n in range(len(grid.header))]


def _column_order(
    header_a: Row, header_b: Row, a: list[list[Value]], b: list[list[Value]]
) -> list[int]:
    """For each column of `a`, that of `b`: with its name, else with its values, else the next."""
    names_a, names_b = (
        ["".join(filter(str.isalnum, name.casefold())) for name in header]
        for header in (header_a, header_b)
    )
    order: dict[int, int] = {}
    for fits in (
        lambda m, n: names_a[m] == names_b[n],
        lambda m, n: not any(_unmatched([a[m]], [b[n]], False)),
        lambda m, n: True,
    ):
        for m in sorted({*range(len(a))} - order.keys()):
            free = sorted({*range(len(b))} - {*order.values()})
            if (found := next((n for n in free if fits(m, n)), None)) is not None:  # type: ignore[no-untyped-call]
                order[m] = found
    return [order[m] for m in range(len(a))]


def _unmatched(
    a: list[list[Value]], b: list[list[Value]], is_mixed: bool
) -> tuple[list[int], list[int]]:
    """Given the columns of two tables, the numbers of each one's rows that the other lacks."""
    rows_a, rows_b = list(zip(*a, strict=True)), list(zip(*b, strict=True))
    if Counter(rows_a) == Counter(rows_b):
        return [], []
    least = [
        () if is_mixed else (least_places(x), least_places(y)) for x, y in zip(a, b, strict=True)
    ]
    # Whole numbers, such as years, are never rounded, so they tell rows apart as texts do.
    is_key = [
        all(isinstance(v, str) or v == v.to_integral_value() for v in (*x, *y))
        for x, y in zip(a, b, strict=True)
    ]

    def grouped(rows: list[tuple[Value, ...]]) -> dict[object, list[int]]:
        """The rows that may match, in the order of their figures, largest first."""
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for n, row in enumerate(rows):
            key = tuple(
                v if k or isinstance(v, str) else None for v, k in zip(row, is_key, strict=True)
            )
            groups[key].append(n)
        for group in groups.values():
            group.sort(key=lambda n: [v for v in rows[n] if isinstance(v, Decimal)], reverse=True)
        return groups

    def is_match(x: tuple[Value, ...], y: tuple[Value, ...]) -> bool:
        return all(is_same(v, w, *each) for v, w, each in zip(x, y, least, strict=True))

    lone_a, others = [], grouped(rows_b)
    for key, group in grouped(rows_a).items():
        left = others.get(key, [])
        for m in reversed(group):
            near = range(len(left) - 1, -1, -1)[:_LOOK_AHEAD]
            place = next((p for p in near if is_match(rows_a[m], rows_b[left[p]])), None)
            if place is None:
                lone_a.append(m)
            else:
                del left[place]
    return sorted(lone_a), sorted(n for left in others.values() for n in left)


def _excerpt(grid: Grid, numbers: Sequence[int]) -> Excerpt:
    numbers = [number for number in numbers if number < len(grid.rows)]
    rows = clipped([grid.rows[number][:SHOWN_COLUMNS] for number in numbers[:SHOWN_ROWS]])
    header = [one_line(name, 60) for name in grid.header[:SHOWN_COLUMNS]]
    return Excerpt(grid.title, header if any(header) else [], rows, len(grid.rows), len(numbers))
