"""Taking verified work back: out of the folder, or only out of the record."""

from collections.abc import Sequence

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.plan.model import Step
from dsh_notebook.state.commit import apply_moves
from dsh_notebook.state.history import changes_by, committed_units
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Entry, FileOwner, Move, RunStatus, step_of
from dsh_notebook.state.store import file_digest
from dsh_notebook.text import short_list


def undo(journal: Journal, steps: Sequence[Step], force: bool) -> str:
    state = journal.state
    units = dict.fromkeys(committed_units(journal, steps))
    placed: dict[str, FileOwner | None] = {}
    moves, edited, left = [], [], []
    for name, (before, after) in changes_by(journal, steps).items():
        if name in state.placed and state.placed[name].owner not in units:
            left.append(name)
            continue
        now = file_digest(journal.locate(name))
        if after and not now and name in state.placed and state.placed[name].in_place:
            placed[name] = None  # the user has deleted their file, and it stays deleted
            continue
        if now not in (after, before.digest, None):
            edited.append(name)
        moves.append(Move(name, now, before.digest))
        placed[name] = before.placed
    if edited and not force:
        raise DshError(
            f"Nothing was undone: you have edited {short_list(edited)} since. "
            "`undo --force` reverts that too, and keeps your version among the backups."
        )
    restored = [move.name for move in moves if move.new and move.old != move.new]
    removed = [move.name for move in moves if move.old and not move.new]
    told = f"Undid {short_list([f'step {step.number} ({step.title})' for step in steps])}."
    for verb, names in (("Restored", restored), ("Removed", removed)):
        told += f" {verb} {short_list(names, 20)}." if names else ""
    told += f" Left {short_list(left, 20)}, which another step wrote later." if left else ""
    apply_moves(
        journal,
        Entry(
            event="undo",
            text=told,
            standing=RunStatus("ready", told),
            records=units,
            commits=units,
            placed=placed,
            moves=tuple(moves),
        ),
    )
    return told


def reopen(journal: Journal, redo: Sequence[Step], skip: str) -> bool:
    """Before a run: `redo` is verified no more, and what failed is retried unless in `skip`."""
    state, keys = journal.state, {step.key for step in redo}
    dropped = dict.fromkeys(unit for unit in state.records if step_of(unit) in keys)
    troubles = {
        unit: replace(trouble, skipped=True)
        if step_of(unit) == skip
        else replace(trouble, attempts=0, final=False, skipped=False)
        for unit, trouble in state.troubles.items()
        if trouble.final and (not trouble.skipped or step_of(unit) in keys)
    }
    if dropped or troubles:
        event = "skip" if skip else "again"
        journal.append(Entry(event=event, records=dropped, commits=dropped, troubles={**troubles}))
    return bool(dropped or troubles)
