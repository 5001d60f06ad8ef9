"""The edits that bring a notebook's cells in line with a plan, in the browser or in a file."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import pairwise

from msgspec import Struct

from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.ui.hints import MAGIC, Hints, hints_for
from dsh_notebook.ui.layout import result_digest
from dsh_notebook.ui.plan_cells import (
    PLAN_CELL,
    Cell,
    cells_with_same_title,
    cells_with_text,
    plan_texts,
)
from dsh_notebook.ui.results import (
    OUT_OF_DATE,
    Attachments,
    is_withdrawn,
    out_of_date,
    reinstated,
    result,
    result_warnings,
    withdrawn,
)
from dsh_notebook.ui.text import escape_md, printable
from dsh_notebook.ui.words import typed_words

SHOWN_TYPE = "application/vnd.dsh.shown+json"
DISPLACED = (
    "Another text has been loaded under this plan's name. "
    "Run the cell with this text to go back to it, or give one of the two another title."
)
_EDITED = "*The next cell is your edit of an earlier result. It is left alone, and is not current.*"


class ShownPlan(Struct, frozen=True):
    """A plan's view, with the text that identifies its cell."""

    view: PlanView
    text: str
    replaces: tuple[str, ...] = ()  # texts that a command rewrote, which its cell may still hold


class Edit(Struct, frozen=True):
    """Change the cell `id` if its source is still `old`, or insert one after the cell `after`."""

    id: str
    old: str | None
    cell: Cell | None  # None deletes it
    after: str = ""


class CardEdit(Struct, frozen=True):
    """Put `bundle` in the place of a plan's saved card, among the outputs of the cell `id`."""

    id: str
    plan: str
    bundle: dict[str, str]


Change = Edit | CardEdit


def edits(
    shown: ShownPlan, cells: Sequence[Cell], origin: str, own: str = ""
) -> tuple[str, list[Change]]:
    """The cell that holds the plan (or else `origin`, which showed it), and the edits.

    `own` is the cell that the text came from. It keeps its results while it is being edited.
    """
    slug, others = shown.view.slug, conflicting_cells(shown, cells, own)
    holder = _holding(cells, shown.text, origin)
    found: list[Change] = []
    if holder is None and shown.replaces:
        found = [rewritten(cells, shown.text, shown.replaces, origin)]
        holder = found[0].id
    elif not shown.replaces and any(cell["id"] == own for cell in cells):
        holder = own
    for cell in (cell for cell in cells if cell["id"] in others):
        found += outdated_card(cell, slug, DISPLACED)
    if holder is None and others:
        return origin, [*found, *outdated_results(cells, slug, None, DISPLACED)]
    found += outdated_results(cells, slug, others, DISPLACED)
    results = list(_results(shown.view, cells, holder or origin, others))
    if holder is None and all(cell["id"] != origin for cell in cells):  # the user deleted it
        results = [edit for edit in results if not is_addition(edit)]
    return holder or origin, [*found, *results]


def conflicting_cells(shown: ShownPlan, cells: Sequence[Cell], own: str) -> list[str]:
    """The cells, other than `own`, that hold another text under this plan's name."""
    return [
        name for name in cells_with_same_title(cells, shown.text, *shown.replaces) if name != own
    ]


def apply(changes: Sequence[Change], cells: list[Cell]) -> None:
    for edit in changes:
        ids = [cell["id"] for cell in cells]
        if isinstance(edit, CardEdit):
            _replace_card(cells[ids.index(edit.id)], edit)
        elif edit.cell is None:
            del cells[ids.index(edit.id)]
        elif edit.id not in ids:
            cells.insert(ids.index(edit.after) + 1 if edit.after in ids else len(ids), edit.cell)
        elif edit.old is not None:
            cell = cells[ids.index(edit.id)]
            cell.update(edit.cell, metadata=cell["metadata"] | edit.cell["metadata"])


def _replace_card(cell: Cell, edit: CardEdit) -> None:
    kept = []
    for output in cell["outputs"]:
        mark = _metadata(output)
        if mark.get("plan") != edit.plan:
            kept.append(output)
        elif mark.get("part") == "card":
            kept.append({**output, "data": edit.bundle})
    cell["outputs"] = kept


def _holding(cells: Sequence[Cell], text: str, origin: str) -> str | None:
    """The id of the `%%plan` cell with this text."""
    found = cells_with_text(cells, text)
    return origin if origin in found else next(iter(found), None)


def rewritten(cells: Sequence[Cell], text: str, replaces: Sequence[str], origin: str) -> Edit:
    """Put a command's new text in the plan's cell, or below it if the user has edited that."""
    text = text.rstrip("\n")
    holding = {_holding(cells, earlier, origin) for earlier in replaces}
    for cell in cells:
        if cell["id"] in holding and (match := PLAN_CELL.match(cell["source"])):
            line = " ".join(["%%plan", *_harmless(match["options"])])
            new = {"source": f"{line}\n{text}", "metadata": {}}
            return Edit(cell["id"], cell["source"], new)
    return inserted(f"%%plan\n{text}", origin)


def _harmless(options: str) -> Iterator[str]:
    """The options that approve nothing, as what a model wrote must never approve itself."""
    for before, word in pairwise(["", *typed_words(options)]):
        is_value = before in ("--dask", "--set") and not word.lstrip("\"'\\").startswith("-")
        if is_value or word.partition("=")[0] in ("--background", "--dask", "--set"):
            yield word


def inserted(source: str, after: str) -> Edit:
    name = _id(after, source)
    blank: Cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    return Edit(name, None, blank | {"id": name, "source": source}, after)


def _results(
    view: PlanView, cells: Sequence[Cell], holder: str, others: Collection[str]
) -> Iterator[Edit]:
    by_id, plan_cells = {cell["id"]: cell for cell in cells}, plan_texts(cells)
    theirs = {cell["id"] for cell in cells if _metadata(cell).get("under") in others}
    hints = hints_for(view, MAGIC)
    before = {later["id"]: cell["id"] for cell, later in pairwise(cells)}
    after, current = holder, set()
    for step in view.steps:
        name, edited = _id(view.slug, step.step.name), None
        apart = _id(view.slug, step.step.name, holder)
        if name in theirs or apart in by_id:
            name = apart
        while name in by_id and not _is_unedited(by_id[name]):
            name, edited = _id(view.slug, name), by_id[name]
        old = by_id.get(name)
        current.add(name)
        attachments: Attachments | None = None
        made = {"result": result_digest(step)} if step.status == "ok" else _earlier_result(old)
        if old and (cloned := _cloned_result(old, step, hints)):
            source = cloned
        elif step.status == "ok":
            source, attachments = result(step, hints)
        elif old or edited:
            earlier = old["source"].removesuffix(f"\n\n{_EDITED}") if old else ""
            source = withdrawn(step, earlier, hints)
        else:
            continue
        if edited:
            if old is None and _metadata(edited).get("digest") == _id(edited["id"], source):
                after = edited["id"]  # what the user edited is still the result
                continue
            source, after = f"{source}\n\n{_EDITED}", before.get(edited["id"], after)
        if (
            old is None
            or old["source"] != source
            or _metadata(old).get("result") != made.get("result")
        ):
            # It stays where it is, which may be under another cell with the same text.
            under = _metadata(old).get("under", "") if old else ""
            new = _result_cell(
                name, source, view.slug, under if under in plan_cells else holder, made
            )
            new |= {} if attachments is None else {"attachments": attachments}
            yield Edit(name, old["source"] if old else None, new, after)
        after = edited["id"] if edited else name
    for left in cells:
        owner = _metadata(left)
        ours = owner.get("plan") == view.slug or owner.get("under") == holder
        if ours and left["id"] not in current | theirs and _is_unedited(left):
            yield Edit(left["id"], left["source"], None)


def _cloned_result(cell: Cell, step: StepView, hints: Hints) -> str:
    """The result that came with a clone, if it is this one. It tells more than lock.json does."""
    mark, source = _metadata(cell), cell["source"].removesuffix(f"\n\n{_EDITED}")
    if not (step.report and step.report.from_lock and mark.get("result") == result_digest(step)):
        return ""
    if is_withdrawn(source):  # as while the clone waited for approval
        source = reinstated(source, mark["verdict"]) if "verdict" in mark else ""
    return source if all(warning in source for warning in result_warnings(step, hints)) else ""


def _earlier_result(cell: Cell | None) -> dict[str, str]:
    """What a cell that is marked out of date keeps, for its result to be put back."""
    if not (cell and (mark := _metadata(cell)).get("result")):
        return {}
    verdict = mark.get("verdict") or "".join(cell["source"].split("\n\n")[1:2])
    return {"result": mark["result"], "verdict": verdict}


def is_addition(edit: Edit) -> bool:
    """Whether the edit only adds a result, rather than correcting one."""
    return edit.old is None and not (edit.cell and edit.cell["source"].endswith(_EDITED))


def outdated_results(
    cells: Sequence[Cell], plan: str, under: Collection[str] | None, why: str
) -> Iterator[Edit]:
    """Mark the results of the `%%plan` cells `under` as stale; with None, all of the plan's."""
    ids = [cell["id"] for cell in cells]
    for place, cell in enumerate(cells):
        mark, name, source = _metadata(cell), cell["id"], cell["source"]
        if mark.get("plan") != plan or (under is not None and mark.get("under") not in under):
            continue
        title, holder = source.partition("\n")[0], mark.get("under", "")
        if _is_unedited(cell):
            earlier = source.removesuffix(f"\n\n{_EDITED}")
            new = out_of_date(title, escape_md(why), earlier) + source[len(earlier) :]
            if new != source:
                yield Edit(
                    name, source, _result_cell(name, new, plan, holder, _earlier_result(cell))
                )
        elif name.startswith("dsh-") and (notice := _id(plan, name)) not in ids:
            title = title if title.startswith("#### ") else "#### Result"
            new = f"{out_of_date(title, escape_md(why), '')}\n\n{_EDITED}"
            yield Edit(notice, None, _result_cell(notice, new, plan, holder), ids[place - 1])


def saved_cards(cell: Cell) -> dict[str, str]:
    """The text of the cards among a cell's outputs, by their plan."""
    return {
        _metadata(output)["plan"]: "".join(output["data"].get("text/plain", ""))
        for output in cell.get("outputs", ())
        if _metadata(output).get("part") == "card"
    }


def plan_of_card(output: Cell) -> str:
    """Empty for an output that is no card."""
    return _metadata(output)["plan"] if _metadata(output).get("part") == "card" else ""


def results_class(view: PlanView) -> str:
    """A class for a saved card that says which results it shows, if the plan is done."""
    if not (view.approved and view.status == "done"):
        return ""
    shown = (view.name, view.objective, ascii(view.params), *map(result_digest, view.steps))
    return f"{_id(*shown)}-results"


def shown_results(output: Cell) -> str:
    found = re.match(r"<div [^>]*(dsh-\w+-results)", output.get("data", {}).get("text/html", ""))
    return found[1] if found else ""


def outdated_card(cell: Cell, plan: str, why: str) -> list[CardEdit]:
    bundle = card_notice(why)
    is_current = saved_cards(cell).get(plan) in (None, bundle["text/plain"])
    return [] if is_current else [CardEdit(cell["id"], plan, bundle)]


def card_notice(why: str) -> dict[str, str]:
    """The output that replaces a stale card."""
    return {
        "text/markdown": f"{OUT_OF_DATE} {escape_md(why)}",
        "text/plain": f"○ Out of date. {printable(why)}",
    }


def _result_cell(
    name: str, source: str, plan: str, under: str, made: Mapping[str, str] = {}
) -> Cell:
    mark = {"plan": plan, "under": under, "digest": _id(name, source), **made}
    return {"id": name, "cell_type": "markdown", "source": source, "metadata": {"dsh": mark}}


def _metadata(cell_or_output: Cell) -> dict[str, str]:
    return dict(cell_or_output.get("metadata", {}).get("dsh", {}))


def _is_unedited(cell: Cell) -> bool:
    """Whether we wrote exactly this cell. A pasted copy has another id, so it is the user's."""
    return bool(_metadata(cell).get("digest") == _id(cell["id"], cell["source"]))


def _id(*parts: str) -> str:
    return "dsh-" + sha256(ascii(parts).encode()).hexdigest()[:16]
