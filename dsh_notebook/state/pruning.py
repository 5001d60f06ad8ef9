"""Freeing the space of results and session logs that the plan no longer needs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.filenames import from_os
from dsh_notebook.state.journal import SHOWN_SESSIONS, Journal
from dsh_notebook.state.records import State, step_of

# Each run keeps this much of the latest earlier results, and as much of their session logs.
KEPT_BYTES = 50_000_000
_BLOCK_BYTES = 4_096  # what even an empty file takes
# The journal is compacted once it has this many entries, and this many more for each record.
_SPARE_ENTRIES, _ENTRIES_PER_RECORD = 2_000, 12


class Pruned(NamedTuple):
    freed_bytes: int
    spare_originals_bytes: int  # of the user's own earlier files, which no run needs


def prune(journal: Journal, kept_bytes: int = KEPT_BYTES, originals: bool = False) -> Pruned:
    """Call it under the lock. The user's own files go only with `originals`."""
    state, store = journal.state, journal.store
    stored = os.listdir(store.root) if store.root.is_dir() else []
    unneeded = set(filter(_is_stored_file, stored)) - _needed(state)
    if kept_bytes:  # the run has just promised a backup of these
        unneeded -= state.replaced_in_run
    backups = [digest for digest in reversed(store.backups()) if digest in unneeded]
    own = {digest for digest in backups if digest not in state.results} | state.originals & unneeded
    earlier = [store.path(digest) for digest in dict.fromkeys(backups) if digest not in own]
    # What was never in the folder is of an attempt that failed, or of a copy that was cut off.
    dropped = unneeded.difference(own, backups) | {p.name for p in _beyond(kept_bytes, earlier)}
    if originals:
        dropped, own = dropped | own, set()
    logs = list(_beyond(kept_bytes, _earlier_logs(journal)))
    freed = _size([*map(store.path, dropped), *logs])
    store.remove(dropped)
    for log in logs:
        log.unlink()
    is_long = state.entries > _SPARE_ENTRIES + _ENTRIES_PER_RECORD * len(state.records)
    if is_long and stored and not state.unfinished:
        before = journal.size
        journal.compact()
        freed += before - journal.size
    return Pruned(freed, _size(map(store.path, own)))


def _needed(state: State) -> set[str | None]:
    """The digests that running again or `undo` may read from the store."""
    befores = [before for commit in state.commits.values() for before in commit.before.values()]
    owners = [*state.owners.values(), *(before.owner for before in befores if before.owner)]
    digests = {digest for record in state.records.values() for digest in record.outputs.values()}
    for disagreement in state.disagreements.values():
        digests.update(d for solution in disagreement.solutions for d in solution.outputs.values())
    digests.update(before.digest for before in befores)
    digests.update(digest for owner in owners for digest in (owner.digest, owner.original))
    digests.update(digest for move in state.unfinished for digest in (move.old, move.new))
    return digests


def _is_stored_file(name: str) -> bool:
    is_digest = len(name) == 32 and not name.strip("0123456789abcdef")
    return is_digest or (name.startswith(".") and name.endswith(".tmp"))


def _earlier_logs(journal: Journal) -> list[Path]:
    """The logs from before the run that gave a step's oldest present result, the latest first."""
    since: dict[str, int] = {}
    for unit, record in journal.state.records.items():
        since[step_of(unit)] = min(record.since, since.get(step_of(unit), record.since))
    earlier = []
    for folder in (journal.root / "sessions").glob("*"):
        logs, step = sorted(folder.glob("*.jsonl")), from_os(folder.name)
        if step in since:  # a log's name starts with its time, in microseconds
            earlier += [log for log in logs if log.name < str(since[step] * 1000)]
        else:
            earlier += logs[:-SHOWN_SESSIONS]
    return sorted(earlier, key=lambda log: log.name, reverse=True)


def _beyond(budget: int, paths: Iterable[Path]) -> Iterator[Path]:
    """Those that do not fit, when they are kept in this order."""
    for path in paths:
        size = max(path.stat().st_size, _BLOCK_BYTES)
        if size > budget:
            yield path
        else:
            budget -= size


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
