"""Bringing verified outputs into the folder, together, and losing nothing that was there."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.files.folder import obstacle
from dsh_notebook.files.open_files import sign_of_use
from dsh_notebook.plan.model import Plan
from dsh_notebook.state import ownership
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.lock import locked_edits
from dsh_notebook.state.ownership import Author, FileStatus
from dsh_notebook.state.records import Before, Commit, Entry, FileOwner, Move, Record, step_of
from dsh_notebook.state.store import bytes_digest, copy_durably, digest_of, move_whole
from dsh_notebook.text import short_list

Answer = Literal["keep", "replace"]


class Conflict(Exception):
    """A commit would replace the user's edits: each file's name, and its digest."""

    def __init__(self, edits: dict[str, str]) -> None:
        self.edits = edits


class Committer:
    """Commits units in the written order.

    `answer` is what the user said of the conflicts that the last run paused for.
    """

    def __init__(self, plan: Plan, journal: Journal, answer: Answer | None = None) -> None:
        self._plan = plan
        self._journal = journal
        self._numbers = {step.key: step.number for step in plan.steps}
        self._asked = journal.state.status.conflicts
        self._answer = answer
        self._writers: dict[int, dict[str, str]] = {}
        self.removed: list[str] = []  # these two are of files that the plan no longer makes
        self.restored: list[str] = []

    def _number(self, unit: str) -> int:
        """Of its step; 0 for a step that has left the plan."""
        return self._numbers.get(step_of(unit), 0)

    def commit(self, unit: str) -> None:
        """Put a unit's outputs in place, also where an earlier step has since written over them."""
        journal, state = self._journal, self._journal.state
        finish_moves(journal)  # of a commit that an error cut short
        record, earlier = state.records[unit], state.commits.get(unit)
        names = [name for name in record.outputs if not earlier or self._is_missing(name, unit)]
        if earlier and not names:
            return
        found = {name: journal.digest_in_folder(name) for name in names}
        edits = {n: d for n, d in found.items() if d and self._is_conflict(n, d, record)}
        if edits and not (self._answer and edits.items() <= self._asked.items()):
            raise Conflict(edits)

        entry = self._take_back(state.owned[unit] - record.outputs.keys(), unit)
        moves, before = list(entry.moves), dict(earlier.before) if earlier else {}
        before |= {move.name: Before(move.old, state.owners[move.name]) for move in moves}
        for name in names:
            old, new = state.owners.get(name), record.outputs[name]
            keep = self._answer == "keep" and name in edits
            if keep and old and self._number(old.unit) > self._number(unit):
                continue  # it is an edit of a later step's output
            is_earlier = old and 0 < self._number(old.unit) < self._number(unit)
            original = found[name]
            if old and ownership.file_status(journal, name) is not FileStatus.NEW_ORIGINAL:
                original = old.original
                if name in edits and is_earlier:
                    self._adopt_edit(name, old.unit, entry.records)
            if found[name] and (keep or found[name] == new):  # no move will back it up
                journal.store.copy(journal.locate(name))
            entry.owners[name] = FileOwner(
                new, unit, original, name in record.in_place and not keep
            )
            if old and not self._number(old.unit) and name not in edits:
                before.setdefault(name, Before(original))  # `undo` brings no deleted step back
            elif name not in before or name in edits or is_earlier:
                before[name] = Before(found[name], old)
            if not keep:
                moves.append(Move(name, found[name], new))
        entry.commits[unit] = Commit(state.runs, before)
        text = f"{unit}: {short_list(names) or 'no files'}"
        apply_moves(journal, replace(entry, event="commit", text=text, moves=tuple(moves)))

    def retire(self, unit: str) -> None:
        """Take back what was made by a step that left the plan, or for an item that is gone."""
        entry = self._take_back(self._journal.state.owned[unit], unit)
        apply_moves(self._journal, replace(entry, records={unit: None}, commits={unit: None}))

    def is_for_other_values(self, name: str) -> bool:
        """Whether the file is as a run with other values of the parameters left it."""
        owner = self._journal.state.owners.get(name)
        if not (owner and self._plan.is_for_other_values(owner.unit)):
            return False
        return self._journal.digest_in_folder(name) == owner.digest

    def was_edited_before(self, name: str, digest: str) -> bool:
        """Whether the file is as an edit in place left it, by a step that is now forgotten."""
        return (name, digest) in self._forgotten_edits

    @cached_property
    def _forgotten_edits(self) -> set[tuple[str, str]]:
        return ownership.forgotten_edits(self._journal.folder) | locked_edits(self._journal)

    def _is_missing(self, name: str, unit: str) -> bool:
        owner = self._journal.state.owners.get(name)
        is_replaced_later = owner and self._number(owner.unit) > self._number(unit)
        return not (is_replaced_later or ownership.is_in_folder(self._journal, unit, name))

    def _is_conflict(self, name: str, found: str, record: Record) -> bool:
        journal, owner = self._journal, self._journal.state.owners.get(name)
        if found == record.outputs[name]:
            return False
        if not owner:
            is_repeat = name in record.in_place and self.was_edited_before(name, found)
            if is_repeat or found == self._asked.get(name):
                return True
        elif owner.in_place and self.is_for_other_values(name):
            return record.outputs[name] != owner.digest  # it would drop their edit
        elif found == owner.original and ownership.other_owners(journal, name, found):
            return False  # the plan that made the original has put it back
        expected = owner.digest if owner else record.seen.get(name)
        return ownership.changed_by(journal, name, expected, found) is Author.USER

    def _adopt_edit(self, name: str, unit: str, records: dict[str, Record | None]) -> None:
        """An edited output that a later step builds on stays that step's input once replaced."""
        if record := records.get(unit) or self._journal.state.records.get(unit):
            outputs = record.outputs | {name: self._journal.digest_in_folder(name)}
            adopted = tuple(dict.fromkeys([*record.adopted, name]))
            records[unit] = replace(record, outputs=outputs, adopted=adopted)

    def _take_back(self, names: Iterable[str], unit: str) -> Entry:
        """Give files that a unit no longer makes to an earlier step, or else back to the user."""
        journal, state = self._journal, self._journal.state
        owners, moves, last_copies = dict[str, FileOwner | None].fromkeys(names), [], []
        for name in owners:
            old, found = state.owners[name], journal.digest_in_folder(name)
            if writer := self._last_writers(self._number(unit)).get(name):
                record = state.records[writer]
                target = record.outputs[name]
                owners[name] = FileOwner(target, writer, old.original, name in record.in_place)
                if found in (old.digest, None):
                    moves.append(Move(name, found, target))
            elif found != old.original and ownership.can_take_back(journal, self._plan, name):
                moves.append(Move(name, found, old.original))
                (self.restored if old.original else self.removed).append(name)
                if found and not any(step.may_write(name) for step in self._plan.steps):
                    last_copies.append(found)  # no step makes it again, so it is never pruned
        return Entry(
            event="retired",
            text=unit,
            owners=owners,
            moves=tuple(moves),
            originals=tuple(last_copies),
        )

    def _last_writers(self, number: int) -> dict[str, str]:
        """Each name's last writer before this step. Commits go in order, so that is settled."""
        if number not in self._writers:
            state = self._journal.state
            units = sorted(
                (u for u in state.commits if 0 < self._number(u) < number), key=self._number
            )
            self._writers = {number: {n: u for u in units for n in state.records[u].outputs}}
        return self._writers[number]


def apply_moves(journal: Journal, entry: Entry) -> None:
    """The only way in which the folder changes. All that can fail precedes the journal's entry."""
    finish_moves(journal)
    moves = tuple(move for move in entry.moves if move.old != move.new)
    for move in entry.moves:
        if problem := obstacle(journal.folder, move.name):
            raise DshError(problem)
    for move in moves:
        _require_unused(journal, move)
    try:
        for move in moves:
            if move.old:
                journal.store.back_up(journal.locate(move.name), move.name)
        for move in moves:
            _write_temporary(journal, move)
        journal.append(replace(entry, moves=moves))
    except (OSError, DshError):
        for move in moves:
            if _temporary(journal, move).exists():
                _temporary(journal, move).unlink()
        raise
    finish_moves(journal, prepared=True)


def finish_moves(journal: Journal, prepared: bool = False) -> None:
    """Make the moves that the journal announced, also after a crash among them."""
    if not journal.state.unfinished:
        return
    for move in journal.state.unfinished:
        target, temporary = journal.locate(move.name), _temporary(journal, move)
        if journal.digest_in_folder(move.name) != move.old:  # made, or the user has been here since
            temporary.unlink(missing_ok=True)
            continue
        if not prepared:
            _require_unused(journal, move)
        if move.new is None:
            target.unlink()
            continue
        if not prepared and bytes_digest(temporary) != move.new:
            _write_temporary(journal, move)
        try:
            move_whole(temporary, target)
        except OSError as error:  # name the user's file, not the temporary one
            raise OSError(error.errno, error.strerror, move.name) from error
    journal.append(Entry(event="landed"))


def repair_store(journal: Journal) -> bool:
    """Make lost copies anew from the files in the folder. Returns whether there were any."""
    lost = [
        name
        for name, owner in journal.state.owners.items()
        if owner.digest
        and not journal.store.holds(owner.digest)
        and journal.digest_in_folder(name) == owner.digest
    ]
    for name in lost:
        journal.store.copy(journal.locate(name))
    return bool(lost)


def _require_unused(journal: Journal, move: Move) -> None:
    if sign := move.old and sign_of_use(journal.locate(move.name)):
        raise DshError(
            f"{move.name} is in use ({sign}), so nothing was changed. Close it, in this "
            "notebook too. If its program has crashed, open it there and close it."
        )


def _temporary(journal: Journal, move: Move) -> Path:
    return journal.store.root / f".{digest_of(move.name)}.tmp"


def _write_temporary(journal: Journal, move: Move) -> None:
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
    copy_durably(store.path(move.new), _temporary(journal, move), mode)
