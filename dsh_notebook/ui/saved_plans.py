"""Plans that a notebook shows, but that have not been loaded in its kernel."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.api import peek_plan
from dsh_notebook.errors import DshError
from dsh_notebook.plan.parser import slugify
from dsh_notebook.ui.cells import (
    CardEdit,
    Change,
    ShownPlan,
    edits,
    is_addition,
    outdated_card,
    outdated_results,
    saved_cards,
)
from dsh_notebook.ui.plan_cells import Cell, plan_texts, title_of
from dsh_notebook.ui.results import is_withdrawn

NOT_LOADED = "The plan's cell could not be loaded. Mend it, and run it again."
_CLAIM = re.compile(r"^[✓✎] (\d+)\. ", re.MULTILINE)


def plans_in(cells: Sequence[Cell]) -> set[str]:
    """The slugs of the plans that have a result cell or a saved card."""
    marks = [cell["metadata"].get("dsh", {}) for cell in cells]
    return {mark["plan"] for mark in marks if "plan" in mark} | {
        plan for cell in cells for plan in saved_cards(cell)
    }


def stored_plan(
    folder: Path, slug: str, variables: Mapping[str, object], patches: Sequence[Path] = ()
) -> ShownPlan | None:
    """A plan read from disk, without the steps that depend on variables this kernel lacks."""
    if slug not in (path.name.removeprefix(".plan-") for path in folder.glob(".plan-*")):
        return None
    try:
        plan = peek_plan(folder, slug, variables, patches)
        view = plan.view()
    except (DshError, OSError):
        return None
    unknown: set[int] = set()
    for step in view.steps:
        if unknown.intersection(step.needs) or any(v not in variables for v in step.step.vars):
            unknown.add(step.step.number)
    known = tuple(step for step in view.steps if step.step.number not in unknown)
    return ShownPlan(replace(view, steps=known), plan.text)


def corrections(shown: ShownPlan, cells: Sequence[Cell]) -> list[Change]:
    """Mark stale results and cards. Only a live card adds or restores a result."""
    view = shown.view
    changes = [
        change
        for change in edits(shown, cells, "")[1]
        if isinstance(change, CardEdit)
        or not (change.cell is None or is_withdrawn(change.old or "") or is_addition(change))
    ]
    stale = {step.step.number: step for step in view.steps if step.status != "ok"}
    for cell in cells:
        claimed = map(int, _CLAIM.findall(saved_cards(cell).get(view.slug, "")))
        if step := next((stale[number] for number in claimed if number in stale), None):
            why = f"Step {step.step.number}: {step.note or 'It has to run again.'}"
            changes += outdated_card(cell, view.slug, f"{why} Run the plan's cell.")
    return changes


def after_failed_load(cells: Sequence[Cell], failed: str) -> list[Change]:
    """Mark the results of the `%%plan` cell with the id `failed` as stale."""
    others = plan_texts(cells)
    slug = slugify(title_of(others.pop(failed, "")))
    marks = (cell["metadata"].get("dsh", {}) for cell in cells)
    ours = {
        (mark["plan"], mark.get("under"))
        for mark in marks
        if mark.get("under") == failed
        or (mark.get("plan") == slug and mark.get("under") not in others)
    }
    changes: list[Change] = []
    for plan, under in ours:
        changes += outdated_results(cells, plan, [under], NOT_LOADED)
    for plan in {plan for plan, _ in ours}:
        for cell in (cell for cell in cells if cell["id"] not in others):
            changes += outdated_card(cell, plan, NOT_LOADED)
    return changes
