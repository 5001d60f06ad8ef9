"""Bringing verified outputs into the folder, together, and losing nothing that was there."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from dsh_notebook.errors import DshError
from dsh_notebook.files.folder import obstacle
from dsh_notebook.files.open_files import sign_of_use
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.forgotten import forgotten_edits
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import (
    is_displaced,
    is_superseded,
    origin,
    placed_by_others,
)
from dsh_notebook.state.records import (
    Before,
    Commit,
    Entry,
    FileOwner,
    Move,
    Record,
    step_of,
)
from dsh_notebook.state.store import copy_durably, digest_of, file_digest, move_whole
from dsh_notebook.text import short_list

Answer = Literal["keep", "replace"]


class Conflict(Exception):
    """A commit would replace the user's edits: each file's name, and its digest."""

    def __init__(self, edits: dict[str, str]) -> None:
        self.edits = edits


class Committer:
    """Commits units in the written order.

    `answer` is what the user said of the edits that the last run asked about.
    """

    def __init__(self, plan: Plan, journal: Journal, answer: Answer | None) -> None:
        self._journal = journal
        self._numbers = {step.key: step.number for step in plan.steps}
        self._asked = journal.state.standing.conflicts
        self._answer = answer
        self.withdrawn: list[str] = []  # earlier outputs that it has taken out of the folder
        self.restored: list[str] = []  # files that it has given their earlier content back
        self._writers: dict[int, dict[str, str]] = {}

    def _number(self, unit: str) -> int:
        return self._numbers.get(step_of(unit), 0)

    def commit(self, unit: str) -> None:
        """Put a unit's outputs in place, also where an earlier step has since written over them."""
        finish_moves(self._journal)  # of a commit that an error cut short
        state = self._journal.state
        record, earlier_commit = state.records[unit], state.commits.get(unit)
        names = [n for n in record.outputs if not earlier_commit or self._displaced(n, unit)]
        if earlier_commit and not names:
            return
        now = {name: file_digest(self._journal.locate(name)) for name in names}
        edits = {n: d for n, d in now.items() if d and self._is_edit(n, d, record)}
        if edits and not (self._answer and edits.items() <= self._asked.items()):
            raise Conflict(edits)

        moves, placed = self._withdrawal(state.owned[unit] - record.outputs.keys(), unit)
        before = dict(earlier_commit.before) if earlier_commit else {}
        before |= {move.name: Before(move.old, state.placed[move.name]) for move in moves}
        records: dict[str, Record | None] = {}
        for name in names:
            old, new = state.placed.get(name), record.outputs[name]
            kept = self._answer == "keep" and name in edits
            if kept and old and self._number(old.owner) > self._number(unit):
                continue  # it is an edit of a later step's output
            if old and not is_superseded(self._journal, name):
                original = old.original
                if name in edits and 0 < self._number(old.owner) < self._number(unit):
                    self._adopt_edit(name, old.owner, records)
            else:
                original = now[name]
            if now[name] and (kept or now[name] == new):  # no move will back it up
                self._journal.store.copy(self._journal.locate(name))
            placed[name] = FileOwner(new, unit, original, name in record.in_place and not kept)
            # Putting it back over another plan's version changes nothing for `undo`.
            if name not in before or name in edits or (old and old.owner != unit):
                before[name] = Before(now[name], old)
            if not kept:
                moves.append(Move(name, now[name], new))
        apply_moves(
            self._journal,
            Entry(
                event="commit",
                text=f"{unit}: {short_list(names) or 'no files'}",
                commits={unit: Commit(state.runs, before)},
                records=records,
                placed=placed,
                moves=tuple(moves),
            ),
        )

    def _displaced(self, name: str, unit: str) -> bool:
        placed = self._journal.state.placed.get(name)
        if placed and placed.owner == unit:
            is_older = placed.digest != self._journal.state.records[unit].outputs[name]
            return is_older or is_displaced(self._journal, name)
        return placed is None or self._number(placed.owner) <= self._number(unit)

    def _is_edit(self, name: str, digest: str, record: Record) -> bool:
        placed = self._journal.state.placed.get(name)
        expected = placed.digest if placed else record.seen.get(name)
        is_new = digest != expected or digest == self._asked.get(name)
        if digest == record.outputs[name]:
            return False
        if not placed:
            return is_new or (name in record.in_place and self.was_edited_before(name, digest))
        if not is_new:
            return False
        was_put_back = digest == placed.original and placed_by_others(self._journal, name, digest)
        return origin(self._journal, name, digest) == "the user" and not was_put_back

    def was_edited_before(self, name: str, digest: str) -> bool:
        """Whether the file is as a plan that is now forgotten left it after an edit in place."""
        return (name, digest) in self._forgotten_edits

    @cached_property
    def _forgotten_edits(self) -> set[tuple[str, str]]:
        return forgotten_edits(self._journal.folder)

    def _adopt_edit(self, name: str, owner: str, records: dict[str, Record | None]) -> None:
        """An edited output that a later step builds on stays that step's input once replaced."""
        if record := records.get(owner) or self._journal.state.records.get(owner):
            outputs = record.outputs | {name: file_digest(self._journal.locate(name))}
            adopted = tuple(dict.fromkeys([*record.adopted, name]))
            records[owner] = msgspec.structs.replace(record, outputs=outputs, adopted=adopted)

    def _withdrawal(
        self, names: Iterable[str], unit: str
    ) -> tuple[list[Move], dict[str, FileOwner | None]]:
        """Give back names that a unit no longer makes. An edited file stays as it is."""
        state = self._journal.state
        moves, placed = [], dict[str, FileOwner | None].fromkeys(names)
        for name in placed:
            old = state.placed[name]
            now, target = file_digest(self._journal.locate(name)), old.original
            if writer := self._last_writers(self._number(unit)).get(name):
                record = state.records[writer]
                target = record.outputs[name]
                placed[name] = FileOwner(target, writer, old.original, name in record.in_place)
            if now != old.digest and (now or not writer):
                continue
            moves.append(Move(name, now, target))
            if now and not target:
                self.withdrawn.append(name)
            elif target != now and target == old.original:
                self.restored.append(name)
        return moves, placed

    def _last_writers(self, number: int) -> dict[str, str]:
        """Each name's last writer before this step. Commits go in order, so that is settled."""
        if number not in self._writers:
            state = self._journal.state
            units = sorted(
                (u for u in state.commits if 0 < self._number(u) < number), key=self._number
            )
            self._writers = {number: {n: u for u in units for n in state.records[u].outputs}}
        return self._writers[number]

    def retire(self, unit: str) -> None:
        """Take back what was made by a step that left the plan, or for an item that is gone."""
        moves, placed = self._withdrawal(self._journal.state.owned[unit], unit)
        apply_moves(
            self._journal,
            Entry(
                event="retired",
                text=unit,
                records={unit: None},
                commits={unit: None},
                placed=placed,
                moves=tuple(moves),
            ),
        )


def apply_moves(journal: Journal, entry: Entry) -> None:
    """Make an entry's moves. All that can fail is done before the journal holds the intent."""
    finish_moves(journal)
    moves = tuple(move for move in entry.moves if move.old != move.new)
    for move in entry.moves:
        if problem := obstacle(journal.folder, move.name):
            raise DshError(problem)
    for move in moves:
        _require_free(journal, move)
    try:
        for move in moves:
            if move.old:
                journal.store.back_up(journal.locate(move.name), move.name)
        for move in moves:
            _prepare(journal, move)
        journal.append(msgspec.structs.replace(entry, moves=moves))
    except (OSError, DshError):
        for move in moves:
            if _draft(journal, move).exists():
                _draft(journal, move).unlink()
        raise
    finish_moves(journal, prepared=True)


def _require_free(journal: Journal, move: Move) -> None:
    if sign := move.old and sign_of_use(journal.locate(move.name)):
        raise DshError(
            f"{move.name} is in use ({sign}), so nothing was changed. Close it, in this "
            "notebook too. If its program has crashed, open it there and close it."
        )


def finish_moves(journal: Journal, prepared: bool = False) -> None:
    """Make the moves that the journal announced, also after a crash among them."""
    if not journal.state.unfinished:
        return
    for move in journal.state.unfinished:
        target, draft = journal.locate(move.name), _draft(journal, move)
        if file_digest(target) != move.old:  # it has been made, or the user has been here since
            draft.unlink(missing_ok=True)
            continue
        if not prepared:
            _require_free(journal, move)
        if move.new is None:
            target.unlink()
        else:
            if not prepared and file_digest(draft) != move.new:
                _prepare(journal, move)
            try:
                move_whole(draft, target)
            except OSError as error:  # name the user's file, not the draft
                raise OSError(error.errno, error.strerror, move.name) from error
    journal.append(Entry(event="landed"))


def _draft(journal: Journal, move: Move) -> Path:
    return journal.store.root / f".{digest_of(move.name)}.tmp"


def _prepare(journal: Journal, move: Move) -> None:
    if move.new is None:
        return
    store, target = journal.store, journal.locate(move.name)
    if not store.holds(move.new):
        raise DshError(
            f"The stored version of {move.name} is damaged or gone, so nothing was changed. "
            "Put your own copy in its place, or `forget` the plan to go on from here."
        )
    mode = store.path(move.new).stat().st_mode
    if move.old:
        mode = target.stat().st_mode | mode & 0o111
        store.restrict(move.new, mode)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Flushed, or after a power failure a file that was cut short would pass for the user's edit.
    copy_durably(store.path(move.new), _draft(journal, move), mode)


def repair_store(journal: Journal) -> None:
    """Make lost copies anew from the files in the folder that still have their content."""
    for name, placed in journal.state.placed.items():
        is_lost = placed.digest and not journal.store.holds(placed.digest)
        if is_lost and file_digest(journal.locate(name)) == placed.digest:
            journal.store.copy(journal.locate(name))
