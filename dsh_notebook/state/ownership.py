"""Who has changed a file: the user, or another plan in the folder.

`changed_by` is the one rule. Staleness, commits, `undo` and the agent all ask it.
"""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import msgspec

from dsh_notebook.files.patterns import literal_name
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Digest, Entry, FileOwner, State, step_of
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import save

_FORGOTTEN = "forgotten.json"


class Author(Enum):
    NOBODY = auto()
    PLAN_IN_PLACE = auto()  # another plan has edited our version in place
    PLAN = auto()  # another plan has written the file anew
    USER = auto()  # also wherever the bytes cannot be traced


class FileStatus(Enum):
    """What a change means for a file that this plan has committed."""

    CURRENT = auto()
    EDITED = auto()  # the user has changed or deleted our output, and their version counts
    NEW_ORIGINAL = auto()  # it is the next version of the file that the plan began with
    OVERWRITTEN = auto()  # our version is to be put back


def changed_by(journal: Journal, name: str, expected: Digest, found: Digest) -> Author:
    if found == expected:
        return Author.NOBODY
    if name not in journal.state.owners:
        return Author.USER
    versions = lineage(journal, name, found)
    if expected in versions:
        return Author.PLAN_IN_PLACE
    is_written_anew = any(not owner.in_place for owner in other_owners(journal, name, versions[-1]))
    # Of a file that we edit in place, any new version is an input, whoever wrote it.
    return (
        Author.PLAN if is_written_anew and not journal.state.owners[name].in_place else Author.USER
    )


def file_status(journal: Journal, name: str) -> FileStatus:
    owner = journal.state.owners[name]
    match changed_by(journal, name, owner.digest, journal.digest_in_folder(name)):
        case Author.USER:
            return FileStatus.NEW_ORIGINAL if owner.in_place else FileStatus.EDITED
        case Author.PLAN:
            return FileStatus.NEW_ORIGINAL if owner.original else FileStatus.OVERWRITTEN
    return FileStatus.CURRENT


def is_in_folder(journal: Journal, unit: str, name: str) -> bool:
    """Whether a unit's output needs no commit: it is there, or the user's edit of it is."""
    owner = journal.state.owners.get(name)
    if not (owner and owner.unit == unit):
        return False
    is_latest = owner.digest == journal.state.records[unit].outputs[name]
    return is_latest and file_status(journal, name) in (FileStatus.CURRENT, FileStatus.EDITED)


def users_edits(journal: Journal, unit: str) -> dict[str, Digest]:
    """The outputs of a committed unit that the user has changed or deleted since."""
    names = journal.state.owned.get(unit, ()) if unit in journal.state.commits else ()
    edited = (name for name in names if file_status(journal, name) is FileStatus.EDITED)
    return {name: journal.digest_in_folder(name) for name in edited}


def edited_outputs(journal: Journal, units: Sequence[str]) -> tuple[str, ...]:
    """The outputs of verified units that hold the user's edit, not what was made."""
    records = journal.state.records
    names = [name for unit in units for name in records[unit].adopted]
    names += [name for unit in units if records[unit].edits for name in users_edits(journal, unit)]
    return tuple(dict.fromkeys(names))


def can_take_back(journal: Journal, plan: Plan, name: str) -> bool:
    """Whether a file that the plan no longer makes is still its own to remove or restore."""
    owner = journal.state.owners[name]
    if changed_by(journal, name, owner.digest, journal.digest_in_folder(name)) is not Author.NOBODY:
        return False
    if other_owners(journal, name, owner.digest):
        return False
    if owner.original or any(step.may_write(name) for step in plan.steps):
        return True
    # Naming it as an input, with no step to make it, makes it the user's own.
    return all(literal_name(pattern) != name for step in plan.steps for pattern in step.inputs)


def release_orphans(journal: Journal, plan: Plan) -> None:
    """Format 1 let a finished run leave the files of deleted steps. They are the user's now."""
    state, steps = journal.state, {step.key for step in plan.steps}
    if (state.status.phase, state.status.plan) != ("done", digest_of(plan.text)):
        return
    units = dict.fromkeys(unit for unit in state.records if step_of(unit) not in steps)
    names = dict.fromkeys(n for n, o in state.owners.items() if step_of(o.unit) not in steps)
    if units or names:
        journal.apply_in_memory(Entry(event="retired", records=units, commits=units, owners=names))


def other_owners(journal: Journal, name: str, digest: Digest) -> list[FileOwner]:
    """The units of the folder's other plans that committed this version."""
    owners = (state.owners.get(name) for state in journal.others()) if digest else ()
    return [owner for owner in owners if owner and owner.digest == digest]


def lineage(journal: Journal, name: str, digest: Digest) -> list[Digest]:
    """A file's version, then those that other plans edited in place to make it."""
    versions = [digest]
    for version in versions:  # it grows meanwhile
        edits = [owner.original for owner in other_owners(journal, name, version) if owner.in_place]
        versions += [original for original in edits if original not in versions][:1]
    return versions


def edits_in_place(state: State) -> dict[str, str]:
    """Each of the user's files that the plan has changed, with its digest afterwards."""
    return {
        name: owner.digest
        for name, owner in state.owners.items()
        if owner.in_place and owner.digest and owner.digest != owner.original
    }


def remember_edits(journal: Journal) -> None:
    """Before `forget`: the files stay edited, and must not be edited twice unasked."""
    if edits := edits_in_place(journal.salvage()):
        path = journal.root / _FORGOTTEN
        save(path, msgspec.json.encode(_read_edits(path) | edits), durable=True)


def forgotten_edits(folder: Path) -> set[tuple[str, str]]:
    """Of all plans in the folder, since a plan may come back under another name."""
    paths = folder.glob(f".plan-*/{_FORGOTTEN}")
    return {edit for path in paths for edit in _read_edits(path).items()}


def _read_edits(path: Path) -> dict[str, str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    return {}
