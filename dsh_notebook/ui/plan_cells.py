"""Finding the `%%plan` cells that hold a plan, or a different plan with its title."""

import re
from collections.abc import Sequence
from textwrap import dedent
from typing import Any

from dsh_notebook.plan.markdown import headings

Cell = dict[str, Any]  # as nbformat 4.5 has it

PLAN_CELL = re.compile(r"\s*%%plan\b(?P<options>[^\n]*)\n(?P<text>.*)", re.DOTALL)


def text_in(source: str) -> str | None:
    """The plan that a cell with this source would load."""
    match = PLAN_CELL.match(source) and PLAN_CELL.match(dedent(source))
    return match["text"] if match else None


def plan_texts(cells: Sequence[Cell]) -> dict[str, str]:
    """By the id of their cell."""
    texts = {cell["id"]: text_in(cell["source"]) for cell in cells if cell["cell_type"] == "code"}
    return {name: text for name, text in texts.items() if text is not None}


def is_same(text: str, other: str) -> bool:
    """Indentation counts, since it changes what code does."""
    return _lines(text) == _lines(other)


def title_of(text: str) -> str:
    return next((title for _, level, title in headings(_lines(text)) if level == 1), "")


def cells_with_text(cells: Sequence[Cell], *texts: str) -> list[str]:
    """The cells that hold one of these texts."""
    found = plan_texts(cells).items()
    return [name for name, held in found if any(is_same(held, text) for text in texts)]


def cells_with_same_title(cells: Sequence[Cell], text: str, *earlier: str) -> list[str]:
    """The cells with this plan's title, but with neither its text nor an earlier one."""
    title, same = title_of(text), cells_with_text(cells, text, *earlier)
    found = plan_texts(cells).items()
    return [name for name, held in found if name not in same and title_of(held) == title]


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.removeprefix("\ufeff").strip().splitlines()]
