"""What the steps did: `log` and `diff` show it, and `undo` takes it back."""

import difflib
import time
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path

from dsh_notebook.errors import DshError
from dsh_notebook.filenames import from_os
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.state.commit import apply_moves
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import Author, changed_by
from dsh_notebook.state.records import Before, Digest, Entry, FileOwner, Move, RunStatus, step_of
from dsh_notebook.text import one_line, short_list

LARGEST_DIFF_BYTES = 1 << 20
SHOWN_ENTRIES = 200


def log(journal: Journal, step: Step | None) -> str:
    from dsh_notebook.harness.log import read_events
    from dsh_notebook.harness.transcripts import transcript

    if logs := journal.session_logs(step.key) if step else ():
        return "\n\n".join(
            f"=== {from_os(path.relative_to(journal.folder))} ===\n{transcript(read_events(path))}"
            for path in logs
        )
    lines = (
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(entry.time / 1000))}  "
        f"{entry.event:<9} {one_line(entry.text or entry.name, 300)}".rstrip()
        for entry in journal.entries()
        if entry.event not in ("landed", "locked")
        and (
            not step
            or step.key
            in map(step_of, {*entry.records, *entry.commits, *entry.failures, *entry.disagreements})
        )
    )
    return "\n".join(deque(lines, SHOWN_ENTRIES)) or "Nothing has happened yet."


def steps_to_undo(plan: Plan, journal: Journal, first: Step | None) -> list[Step]:
    """A step and all after it, or else the last step of the latest run that committed any."""
    runs: dict[str, int] = {}
    for unit, commit in journal.state.commits.items():
        runs[step_of(unit)] = max(runs.get(step_of(unit), 0), commit.run)
    steps = [s for s in plan.steps if s.key in runs and s.number >= (first.number if first else 0)]
    if not steps:
        raise DshError("No step has changed the folder" + (" from there on." if first else " yet."))
    return steps if first else [max(steps, key=lambda step: (runs[step.key], step.number))]


def committed_units(journal: Journal, steps: Sequence[Step]) -> list[str]:
    numbers = {step.key: step.number for step in steps}
    units = (unit for unit in journal.state.commits if step_of(unit) in numbers)
    return sorted(units, key=lambda unit: numbers[step_of(unit)])


def _changes_by(journal: Journal, units: Collection[str]) -> dict[str, tuple[Before, Digest]]:
    """Each file as it was before these units, and as they left it."""
    state = journal.state
    changes: dict[str, tuple[Before, Digest]] = {}
    for unit in units:
        for name, before in state.commits[unit].before.items():
            if name in state.records[unit].outputs:
                after = state.records[unit].outputs[name]
            elif owner := state.owners.get(name):
                after = owner.digest
            else:
                after = before.owner.original if before.owner else None
            changes[name] = (changes[name][0] if name in changes else before, after)
    return changes


def undo(journal: Journal, units: Sequence[str], what: str, force: bool) -> str:
    """Revert the commits of these units, which `what` names. Returns the text to show."""
    state, dropped = journal.state, dict.fromkeys(units)
    owners: dict[str, FileOwner | None] = {}
    moves, edited, left = [], [], []
    for name, (before, after) in _changes_by(journal, units).items():
        owner, found = state.owners.get(name), journal.digest_in_folder(name)
        if owner and owner.unit not in dropped:
            left.append(name)
        elif after and not found and owner and owner.in_place:
            owners[name] = None  # the user has deleted their file, and it stays deleted
        else:
            is_changed = changed_by(journal, name, after, found) is not Author.NOBODY
            if is_changed and found not in (before.digest, None):
                edited.append(name)
            moves.append(Move(name, found, before.digest))
            owners[name] = before.owner
    if edited and not force:
        raise DshError(
            f"Nothing was undone: you have edited {short_list(edited)} since. "
            "`undo --force` reverts that too, and keeps your version among the backups."
        )
    text = f"Undid {what}."
    if restored := [move.name for move in moves if move.new and move.old != move.new]:
        text += f" Restored {short_list(restored, 20)}."
    if removed := [move.name for move in moves if move.old and not move.new]:
        text += f" Removed {short_list(removed, 20)}."
    if left:
        text += f" Left {short_list(left, 20)}, which another step wrote later."
    entry = Entry(
        event="undo",
        text=text,
        status=RunStatus("ready", text),
        records=dropped,
        commits=dropped,
        owners=owners,
        moves=tuple(moves),
    )
    apply_moves(journal, entry)
    return text


def diff(journal: Journal, units: Sequence[str]) -> str:
    store, parts = journal.store, []
    for name, (before, after) in sorted(_changes_by(journal, units).items()):
        digests = (before.digest, after)
        if not all(store.holds(digest) for digest in digests if digest):
            parts.append(f"--- a/{name}\n+++ b/{name}\nA stored version is damaged or gone\n")
        elif before.digest != after:
            parts.append(file_diff(name, *(store.path(d) if d else None for d in digests)))
    return "".join(parts) or "No file was changed."


def file_diff(name: str, old: Path | None, new: Path | None) -> str:
    sizes = [path.stat().st_size if path else 0 for path in (old, new)]
    labels = (f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null")
    if max(sizes) <= LARGEST_DIFF_BYTES:
        contents = [path.read_bytes() if path else b"" for path in (old, new)]
        if any(contents) and not any(b"\0" in content for content in contents):
            before, after = (c.decode(errors="replace").splitlines(True) for c in contents)
            lines = difflib.unified_diff(before, after, *labels)
            return "".join(line if line.endswith("\n") else line + "\n" for line in lines)
    return f"--- {labels[0]}\n+++ {labels[1]}\n{sizes[0]:,} bytes became {sizes[1]:,} bytes\n"
