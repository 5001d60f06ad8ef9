"""From characters with places to text in reading order: columns of prose, and rows of tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dsh_notebook.files.documents import CELL_BREAK

# Distances are in heights of a line's text.
_WORD_GAP, _CELL_GAP, _SAME_LINE, _PARAGRAPH_GAP = 0.25, 0.75, 0.45, 1.7
_PROSE_WIDTH, _PROSE_LINES = 9, 3
_LIST_MARK = re.compile(r"[^\w\s]|\(?(?:\d{1,2}|[a-z]|[ivx]+)[.)]|\[[x ]\]").fullmatch


class Box(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float  # it grows down the page
    height: float
    is_placed: bool = False  # it was moved here, in a file that otherwise writes its spaces


Line = list[Box]
Span = tuple[float, float]  # of a table's column


class PageLayout:
    """Use one for all pages, so that a table keeps its columns where it goes on."""

    def __init__(self) -> None:
        self._known: list[list[Span]] = []

    def text(self, characters: Sequence[Box]) -> str:
        blocks = _blocks(_joined(characters))
        text = "\n\n".join("\n".join(self._render(_lines(block))) for block in blocks if block)
        # Beyond 16 bits, PDFium gives a character in two halves.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _render(self, lines: list[Line]) -> Iterator[str]:
        start = 0
        while start < len(lines):
            end, columns = _table_at(lines, start)
            if len(columns) > 1:
                columns = self._continued(columns, end - start)
            line, above = lines[start][0], lines[start - 1][0]
            if start and line.baseline - above.baseline > _PARAGRAPH_GAP * above.height:
                yield ""
            yield from (_row(line, columns) for line in lines[start:end])
            start = end

    def _continued(self, columns: list[Span], rows: int) -> list[Span]:
        """Those of an earlier table, if this is more of it with some columns empty."""
        for known in self._known:
            places = [_overlapped(column, known) for column in columns]
            fits = all(len(p) == 1 for p in places) and len({p[0] for p in places}) == len(places)
            if fits and len(columns) < len(known):
                by_place = {p[0]: column for p, column in zip(places, columns, strict=True)}
                return [by_place.get(place, (span[0], span[0])) for place, span in enumerate(known)]
        if rows > 1:
            self._known = [columns, *self._known[:2]]
        return columns


def _joined(boxes: Sequence[Box]) -> list[Box]:
    """Runs of text: each box joins the one before it, if it follows closely on its line."""
    runs: list[Box] = []
    for before, box in pairwise([*boxes[:1], *boxes]):
        if not runs or not _follows(box, runs[-1]):
            runs.append(box)
            continue
        last = runs[-1]
        larger = max(last, box, key=lambda each: each.height)
        mark = ""
        if box.left - last.right > _WORD_GAP * larger.height and box.text[0] != " ":
            mark = " "
        elif box.text[0].isdigit() and _is_raised(box, before):
            mark = "^"  # or a footnote's number would lengthen a figure
        left, right = min(last.left, box.left), max(last.right, box.right)
        runs[-1] = last._replace(
            text=last.text + mark + box.text,
            left=left,
            right=right,
            baseline=larger.baseline,
            height=larger.height,
        )
    return runs


def _is_raised(box: Box, before: Box) -> bool:
    return box.height < 0.9 * before.height and box.baseline < before.baseline - box.height / 4


def _follows(box: Box, last: Box) -> bool:
    height = max(last.height, box.height)
    if abs(box.baseline - last.baseline) >= _SAME_LINE * height:
        return False
    if box.left > last.right - height:
        return box.left < last.right + (_WORD_GAP if box.is_placed else _CELL_GAP) * height
    return _is_right_to_left(last)


def _is_right_to_left(box: Box) -> bool:
    return any("\u0590" <= char <= "\u08ff" or "\ufb1d" <= char <= "\ufefc" for char in box.text)


def _blocks(runs: list[Box]) -> Iterator[list[Box]]:
    """Part the page where prose stands in columns. A file draws those one after the other."""
    for place, (last, first) in enumerate(pairwise(runs), 1):
        if first.left <= last.right or last.baseline - first.baseline < first.height:
            continue
        beside = [run.left for run in runs[place : place + 12] if run.left > last.right]
        gutter = min(beside) - first.height / 4
        crossing = [run.baseline for run in runs if run.left < gutter < run.right]
        top = max((y for y in crossing if y < first.baseline), default=float("-inf"))
        bottom = min((y for y in crossing if y >= first.baseline), default=float("inf"))
        band = [run for run in runs if top < run.baseline < bottom]
        left = [run for run in band if run.left < gutter]
        right = [run for run in band if run.left >= gutter]
        if _is_prose(left) and _is_prose(right) and _is_drawn_first(left, right, band):
            above = [run for run in runs if run.baseline <= top]
            below = [run for run in runs if run.baseline >= bottom]
            for part in (above, left, right, below):
                yield from _blocks(part)
            return
    yield runs


def _is_prose(runs: list[Box]) -> bool:
    long = [run for run in runs if run.right - run.left > _PROSE_WIDTH * run.height]
    share = sum(len(run.text) for run in long) * 2 > sum(len(run.text) for run in runs)
    return len(long) >= _PROSE_LINES and share


def _is_drawn_first(left: list[Box], right: list[Box], band: list[Box]) -> bool:
    """A table of long cells goes back and forth between the sides, once for each row."""
    on_left = set(left)
    returns = sum(a not in on_left and b in on_left for a, b in pairwise(band))
    return returns * _PROSE_LINES < min(len(left), len(right))


def _lines(runs: list[Box]) -> list[Line]:
    lines: list[Line] = []
    for run in sorted(runs, key=lambda run: run.baseline):
        first = lines[-1][0] if lines else None
        if first and run.baseline - first.baseline < _SAME_LINE * min(first.height, run.height):
            lines[-1].append(run)
        else:
            lines.append([run])
    return [_cells(line) for line in lines]


def _cells(line: Line) -> Line:
    cells = [
        run._replace(text=run.text.strip()) for run in _joined(sorted(line, key=lambda r: r.left))
    ]
    if len(cells) == 2 and _LIST_MARK(cells[0].text):
        return [cells[1]._replace(text=f"{cells[0].text} {cells[1].text}", left=cells[0].left)]
    return cells


def _overlapped(span: Span, columns: list[Span]) -> list[int]:
    return [n for n, (left, right) in enumerate(columns) if span[0] < right and left < span[1]]


def _table_at(lines: list[Line], start: int) -> tuple[int, list[Span]]:
    """Where the lines that share their columns with this one end, and those columns."""
    columns = [(cell.left, cell.right) for cell in lines[start]]
    end = start + 1
    while len(columns) > 1 and end < len(lines):
        line, above = lines[end], lines[end - 1][0]
        spans = [(cell.left, cell.right) for cell in line]
        places = [_overlapped(span, columns) for span in spans]
        used = [place for found in places for place in found]
        is_far = line[0].baseline - above.baseline > 4 * above.height
        if is_far or len(set(used)) < len(used) or any(len(found) > 1 for found in places):
            break
        if len(line) == 1 and not used:
            break
        for span, found in zip(spans, places, strict=True):
            if found:
                left, right = columns[found[0]]
                columns[found[0]] = min(left, span[0]), max(right, span[1])
            else:
                columns.append(span)
        columns.sort()
        end += 1
    return end, _under_headings(columns, lines[start:end])


def _under_headings(columns: list[Span], lines: list[Line]) -> list[Span]:
    """Figures that are aligned right may not reach back to a heading that is aligned left."""
    headed, filled = (
        {n for line in part for cell in line for n in _overlapped((cell.left, cell.right), columns)}
        for part in (lines[:1], lines[1:])
    )
    merged: list[Span] = []
    for place, column in enumerate(columns):
        if place not in headed and place - 1 in headed - filled:
            merged[-1] = merged[-1][0], column[1]
        else:
            merged.append(column)
    return merged


def _row(line: Line, columns: list[Span]) -> str:
    cells = [""] * len(columns)
    for cell in line:
        place = max(n for n, (left, _) in enumerate(columns) if n == 0 or left <= cell.left)
        cells[place] = f"{cells[place]} {cell.text}".lstrip()
    return CELL_BREAK.join(cells) if any(cells[1:]) else cells[0]
