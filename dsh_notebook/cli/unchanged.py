"""Leaving a notebook as it was, byte for byte, after a run that changed nothing."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from dsh_notebook.ui.cells import plan_of_card, shown_results
from dsh_notebook.ui.plan_cells import Cell


def keep_earlier_cards(
    before: Sequence[Cell], cells: Sequence[Cell], plans: Collection[str]
) -> None:
    """Put back the saved cards of these plans, where they show the same results as the new ones.

    A card names the model and its host, which a clone may lack.
    """
    earlier = {
        (cell["id"], plan_of_card(output), shown_results(output)): output
        for cell in before
        for output in cell.get("outputs", ())
        if plan_of_card(output) in plans and shown_results(output)
    }
    for cell in cells:
        for place, output in enumerate(cell.get("outputs", ())):
            key = (cell["id"], plan_of_card(output), shown_results(output))
            cell["outputs"][place] = earlier.get(key, output)


def is_unchanged(before: Sequence[Cell], cells: Sequence[Cell]) -> bool:
    """Apart from the numbers of the executions, and the pieces in which printed text arrived."""
    return list(map(_content, before)) == list(map(_content, cells))


def _content(cell: Cell) -> Cell:
    outputs: list[Any] = []
    for stream, group in groupby(cell.get("outputs", ()), key=lambda output: output.get("name")):
        if stream:
            outputs.append((stream, "".join(output["text"] for output in group)))
        else:
            outputs += [{**output, "execution_count": None} for output in group]
    return {**cell, "outputs": outputs, "execution_count": bool(cell.get("execution_count"))}
