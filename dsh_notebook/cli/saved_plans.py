"""Plans that a notebook shows, but that have not been loaded in its kernel."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.cli.cells import (
    CardEdit,
    Change,
    Shown,
    edits,
    is_mere_addition,
    outdated_card,
    outdated_results,
    saved_cards,
)
from dsh_notebook.cli.plan_cells import Cell, plan_texts, title_of
from dsh_notebook.cli.results import is_withdrawn
from dsh_notebook.errors import DshError
from dsh_notebook.harness.config import load_config
from dsh_notebook.plans.api import PlanHandle
from dsh_notebook.plans.files.plugins import use_plugins
from dsh_notebook.plans.language.format import slugify
from dsh_notebook.plans.record import catalog
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.running.desk import Desk

NOT_LOADED = "The plan's cell could not be loaded. Mend it, and run it again."
_CLAIM = re.compile(r"^[✓✎] (\d+)\. ", re.MULTILINE)


def plans_in(cells: Sequence[Cell]) -> set[str]:
    """The slugs of the plans that have a result cell or a saved card."""
    marks = [cell["metadata"].get("dsh", {}) for cell in cells]
    return {mark["plan"] for mark in marks if "plan" in mark} | {
        plan for cell in cells for plan in saved_cards(cell)
    }


def stored(
    folder: Path, slug: str, variables: Mapping[str, object], patches: Sequence[Path] = ()
) -> Shown | None:
    """The steps that can be judged from the plan's state. None where there is none to read."""
    if slug not in (path.name.removeprefix(".plan-") for path in folder.glob(".plan-*")):
        return None
    try:
        use_plugins(load_config(patches))
        journal = Journal(folder, slug)
        source = journal.refresh().source
        plan = catalog.saved_plan(journal, source)
        # A handle of its own: opening the plan would change it for whoever holds it.
        view = PlanHandle(Desk(plan, folder, source, patches, variables)).view()
    except (DshError, OSError):
        return None
    unknown: set[int] = set()
    for step in view.steps:
        if unknown.intersection(step.needs) or any(v not in variables for v in step.step.vars):
            unknown.add(step.step.number)
    known = tuple(step for step in view.steps if step.step.number not in unknown)
    return Shown(replace(view, steps=known), plan.text)


def corrections(shown: Shown, cells: Sequence[Cell]) -> list[Change]:
    """Take back what no longer holds. Only the plan's own card adds or restores a result."""
    view = shown.view
    changes = [
        change
        for change in edits(shown, cells, "")[1]
        if isinstance(change, CardEdit)
        or not (change.cell is None or is_withdrawn(change.old or "") or is_mere_addition(change))
    ]
    stale = {step.step.number: step for step in view.steps if step.status != "ok"}
    for cell in cells:
        claimed = map(int, _CLAIM.findall(saved_cards(cell).get(view.slug, "")))
        if step := next((stale[number] for number in claimed if number in stale), None):
            why = f"Step {step.step.number}: {step.note or 'It has to run again.'}"
            changes += outdated_card(cell, view.slug, f"{why} Run the plan's cell.")
    return changes


def after_failed_load(cells: Sequence[Cell], failed: str) -> list[Change]:
    """Take back the results of the `%%plan` cell with the id `failed`."""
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
