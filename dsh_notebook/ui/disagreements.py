"""Two solutions that differ, side by side."""

from collections.abc import Sequence

from dsh_notebook.engine.views import DisagreementView, SolutionView
from dsh_notebook.i18n import join, msg
from dsh_notebook.state.records import Excerpt
from dsh_notebook.text import one_line
from dsh_notebook.ui.tree import Node, node, optional

_CELL_CHARACTERS = 80


def side_by_side(view: DisagreementView, buttons: Sequence[Node] = ()) -> Node:
    panes = (
        _pane(number, solution, buttons[number - 1] if buttons else None)
        for number, solution in enumerate(view.solutions, 1)
    )
    title = msg("Step {step} has two results. Which is right?", step=view.step)
    return node(".box", node(".title", title), node(".panes", *panes))


def _pane(number: int, solution: SolutionView, button: Node | None) -> Node:
    title = node("span.title", msg("Solution {number}", number=number))
    return node(
        ".pane",
        node(".line", title, node("span.muted", solution.solver)),
        *map(_excerpt, solution.excerpts),
        *(node(".callout.warn", join(" ", ["⚠", warning])) for warning in solution.warnings),
        optional(".buttons", button),
        *(node("pre.code", code.source.strip("\n")) for code in solution.code),
    )


def _excerpt(excerpt: Excerpt) -> Node:
    extent = ""
    if not excerpt.total:
        extent = msg("no rows") if excerpt.header else msg("nothing")
    elif not excerpt.differing:
        extent = msg("all of its {total:,} rows are in the other too", total=excerpt.total)
    elif len(excerpt.rows) < excerpt.total:
        extent = msg("{n:,} of {total:,} rows differ", n=excerpt.differing, total=excerpt.total)

    def row(tag: str, cells: Sequence[str]) -> Node:
        return node(
            "tr", *(node(f"{tag}.cell", one_line(c, _CELL_CHARACTERS) or " ") for c in cells)
        )

    header = row("th", excerpt.header) if excerpt.header else None
    rows = node("tbody", header, *(row("td", cells) for cells in excerpt.rows))
    return node(
        ".excerpt",
        node(".line", node("span.mono", excerpt.title), optional("span.muted", extent)),
        node("table.grid", rows) if excerpt.rows or not excerpt.total else None,
    )
