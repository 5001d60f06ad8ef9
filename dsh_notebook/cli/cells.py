"""The edits that bring a notebook's cells in line with a plan, in the browser or in a file."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any

from msgspec import Struct

from dsh_notebook.cli.results import Attachments, result, withdrawn
from dsh_notebook.plans.views import PlanView

Cell = dict[str, Any]  # as nbformat 4.5 has it

SHOWN_TYPE = "application/vnd.dsh.shown+json"
PLAN_CELL = re.compile(r"\s*%%plan\b(?P<options>[^\n]*)\n(?P<text>.*)", re.DOTALL)
_HARMLESS = re.compile(r"\s--background\b|\s--dask[\s=]+[^\s-]\S*")
_EDITED = "*The next cell is your edit of an earlier result. It is left alone, and is not current.*"


class Shown(Struct, frozen=True):
    """A plan as a notebook holds it."""

    view: PlanView
    text: str
    replaces: tuple[str, ...] = ()  # texts that a command rewrote, which its cell may still hold


class Edit(Struct, frozen=True):
    """Change the cell `id` if its source is still `old`, or insert one after the cell `after`."""

    id: str
    old: str | None
    cell: Cell | None  # None deletes it
    after: str = ""


def edits(shown: Shown, cells: Sequence[Cell], origin: str) -> tuple[str, list[Edit]]:
    """The cell that holds the plan (or else `origin`, which showed it), and the edits."""
    holder = _holding(cells, shown.text, origin)
    found: list[Edit] = []
    if holder is None and shown.replaces:
        found = [rewritten(cells, shown.text, shown.replaces, origin)]
        holder = found[0].id
    return holder or origin, found + list(_results(shown.view, cells, holder or origin))


def apply(changes: Sequence[Edit], cells: list[Cell]) -> None:
    for edit in changes:
        ids = [cell["id"] for cell in cells]
        if edit.cell is None:
            del cells[ids.index(edit.id)]
        elif edit.id not in ids:
            cells.insert(ids.index(edit.after) + 1 if edit.after in ids else len(ids), edit.cell)
        elif edit.old is not None:
            cell = cells[ids.index(edit.id)]
            cell.update(edit.cell, metadata=cell["metadata"] | edit.cell["metadata"])


def _holding(cells: Sequence[Cell], text: str, origin: str) -> str | None:
    """The id of the `%%plan` cell with this text."""
    holders: list[str] = [
        cell["id"]
        for cell in cells
        if cell["cell_type"] == "code"
        and (match := PLAN_CELL.match(cell["source"]))
        and match["text"].split() == text.split()
    ]
    return origin if origin in holders else next(iter(holders), None)


def rewritten(cells: Sequence[Cell], text: str, replaces: Sequence[str], origin: str) -> Edit:
    """Put a command's new text in the plan's cell, or below it if the user has edited that."""
    text = text.rstrip("\n")
    holders = {_holding(cells, earlier, origin) for earlier in replaces}
    for cell in cells:
        if cell["id"] in holders and (match := PLAN_CELL.match(cell["source"])):
            # What a model wrote must never approve itself.
            line = match["options"].partition("#")[0]
            new = {"source": f"%%plan{''.join(_HARMLESS.findall(line))}\n{text}", "metadata": {}}
            return Edit(cell["id"], cell["source"], new)
    return inserted(f"%%plan\n{text}", origin)


def inserted(source: str, after: str) -> Edit:
    name = _id(after, source)
    blank: Cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    return Edit(name, None, blank | {"id": name, "source": source}, after)


def _results(view: PlanView, cells: Sequence[Cell], holder: str) -> Iterator[Edit]:
    by_id = {cell["id"]: cell for cell in cells}
    before = {later["id"]: cell["id"] for cell, later in pairwise(cells)}
    after, current = holder, set()
    for step in view.steps:
        name, edited = _id(view.slug, step.step.key), None
        while name in by_id and not _untouched(by_id[name]):
            name, edited = _id(view.slug, name), by_id[name]
        old = by_id.get(name)
        current.add(name)
        attachments: Attachments | None = None
        if step.status == "ok":
            source, attachments = result(step)
        elif old or edited:
            earlier = old["source"].removesuffix(f"\n\n{_EDITED}") if old else ""
            source = withdrawn(step, earlier)
        else:
            continue
        if edited:
            if old is None and edited["metadata"].get("dsh", {}).get("digest") == _id(
                edited["id"], source
            ):
                after = edited["id"]  # what the user edited is still the result
                continue
            source, after = f"{source}\n\n{_EDITED}", before.get(edited["id"], after)
        if old is None or old["source"] != source:
            mark = {"plan": view.slug, "under": holder, "digest": _id(name, source)}
            cell = {"id": name, "cell_type": "markdown", "source": source}
            pictures = {} if attachments is None else {"attachments": attachments}
            new = cell | {"metadata": {"dsh": mark}} | pictures
            yield Edit(name, old["source"] if old else None, new, after)
        after = edited["id"] if edited else name
    for left in cells:
        owner = left["metadata"].get("dsh", {})
        ours = owner.get("plan") == view.slug or owner.get("under") == holder
        if ours and left["id"] not in current and _untouched(left):
            yield Edit(left["id"], left["source"], None)


def _untouched(cell: Cell) -> bool:
    """Whether we wrote exactly this cell. A pasted copy has another id, so it is the user's."""
    return bool(cell["metadata"].get("dsh", {}).get("digest") == _id(cell["id"], cell["source"]))


def _id(*parts: str) -> str:
    return "dsh-" + sha256(ascii(parts).encode()).hexdigest()[:16]
