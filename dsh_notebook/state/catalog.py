"""Where plans are kept: their files in a folder, and the index in the user's home."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.filenames import from_os, locate, to_os
from dsh_notebook.plan.checks import Checks
from dsh_notebook.plan.model import Plan
from dsh_notebook.plan.parser import parse_plan, slugify
from dsh_notebook.state.journal import Journal, journals_in
from dsh_notebook.state.records import PlanStatus
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import home, read_text, save
from dsh_notebook.text import short_list


class PlanEntry(msgspec.Struct, frozen=True):
    """One row of `list`."""

    slug: str
    name: str
    folder: Path
    status: PlanStatus


def plan_file(folder: Path, slug: str) -> Path:
    return locate(folder, f"PLAN-{slug}.md")


def slug_in(folder: Path, plan: Plan) -> str:
    """The plan's slug, made longer where another name already has it."""
    longer = f"{plan.slug}-{digest_of(plan.name)[:6]}"
    taken = Journal(folder, plan.slug).name() not in ("", plan.name)
    return longer if taken or Journal(folder, longer).name() == plan.name else plan.slug


def find_journal(folder: Path, wanted: str) -> Journal:
    """The plan with this name or slug, or else the one that was used last."""
    journals = journals_in(folder)
    if not journals:
        raise BadInput(f"There is no plan in {folder} yet. Run a %%plan cell or a plan file first.")
    if not wanted:
        return max(journals, key=_last_used)
    wanted = from_os(wanted)
    slug = slugify(wanted.removeprefix("PLAN-").removesuffix(".md"))
    named = [j for j in journals if j.name() == wanted] or [j for j in journals if j.slug == slug]
    if not named:
        known = short_list([journal.slug for journal in journals], 20)
        raise BadInput(f"There is no plan `{wanted}` here. There is: {known}.")
    return named[0]


def _entry(journal: Journal) -> Path:
    return home() / "plans" / f"{digest_of([from_os(journal.folder), journal.slug])}.json"


def _last_used(journal: Journal) -> int:
    entry = _entry(journal)
    return (entry if entry.exists() else journal.path).stat().st_mtime_ns


def remember(journal: Journal) -> None:
    save(_entry(journal), msgspec.json.encode([from_os(journal.folder), journal.slug]))


def forget(journal: Journal) -> None:
    _entry(journal).unlink(missing_ok=True)


class _StepSnapshot(msgspec.Struct):
    outputs: list[str] = []


class _Snapshot(msgspec.Struct):
    status: PlanStatus
    name: str = ""
    steps: dict[str, _StepSnapshot] = {}


def written_by_others(journal: Journal) -> Iterator[tuple[str, str]]:
    """The files that the folder's other plans have made, each with that plan's name."""
    for path in journal.folder.glob(".plan-*/state.json"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            other = msgspec.json.decode(path.read_bytes(), type=_Snapshot)
            steps = other.steps.values() if path.parent != journal.root else ()
            yield from ((name, other.name) for step in steps for name in step.outputs)


def _status(journal: Journal) -> PlanStatus:
    try:
        content = (journal.root / "state.json").read_bytes()
        status = msgspec.json.decode(content, type=_Snapshot).status
    except (OSError, ValueError, msgspec.DecodeError):
        status = journal.refresh().status.status
    return "paused" if status == "running" and not journal.is_locked() else status


def list_plans() -> list[PlanEntry]:
    """The user's plans in every folder, the latest first, each as its last run left it."""
    plans = []
    for entry in sorted((home() / "plans").glob("*.json"), key=lambda p: -p.stat().st_mtime_ns):
        with suppress(OSError, msgspec.DecodeError, DshError):
            folder, slug = msgspec.json.decode(entry.read_bytes(), type=tuple[str, str])
            journal = Journal(Path(to_os(folder)), slug)
            if name := journal.name():  # else its folder has moved or gone
                plans.append(PlanEntry(slug, name, journal.folder, _status(journal)))
    return plans


def saved_plan(journal: Journal, source: str, checks: Checks) -> Plan:
    if source and journal.locate(source).is_file():
        plan = parse_plan(read_text(journal.locate(source)), checks)
        if plan.name == journal.name():
            return replace(plan, slug=journal.slug)
    plan = parse_plan(read_text(plan_file(journal.folder, journal.slug)), checks)
    return replace(plan, slug=journal.slug, name=journal.name() or plan.name)
