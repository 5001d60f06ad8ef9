"""The copy of the folder that a turn works in, and how its changes reach the user's files."""

import os
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.agent.sessions import conversations
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor import verification
from dsh_notebook.filenames import locate
from dsh_notebook.files import folder as disk
from dsh_notebook.files.credentials import is_credential
from dsh_notebook.files.databases import readable
from dsh_notebook.files.open_files import sign_of_use
from dsh_notebook.files.paths import clean_path
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.sandbox.staging import Stage
from dsh_notebook.state.commit import Committer, Conflict, finish_moves
from dsh_notebook.state.history import file_diff, undo
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import Author, changed_by
from dsh_notebook.state.pruning import prune
from dsh_notebook.state.records import Entry, Record, Report
from dsh_notebook.state.store import file_digest
from dsh_notebook.storage import make_private_folder
from dsh_notebook.text import clip, short_list

BACKUPS = ".dsh-agent/backups"
DIFF_CHARACTERS = 20_000  # of each file
COMMIT_WAIT_S = 30
KEPT_TURNS = 20  # that can be undone
# A turn is verified and committed like one unit of a step that may change any ordinary file.
_STEP = Step(number=1, key="turn", title="", line=0, text="", instructions="", access="full")
_PLAN = Plan(name="", slug="", objective="", steps=(_STEP,), text="")


class Workspace:
    def __init__(self, folder: Path, area: Path, inputs: Sequence[str], conversation: str) -> None:
        self.folder = folder
        self.inputs = _inputs(folder, inputs)
        self.changed: list[str] = []  # what a commit would write or remove
        self.left: dict[str, str] = {}  # each file that is not changed after all, and why
        self._journal = _journal(folder)
        self._conversation = conversation
        self._seen = {name: self._journal.digest_in_folder(name) for name in self.inputs}
        self._is_collected = False
        self.stage = Stage(area, {name: readable(locate(folder, name)) for name in self.inputs})

    def touched(self) -> list[str]:
        """The files that the turn wrote or removed."""
        if self._is_collected:
            return sorted({*self.left, *self.changed})
        changes = verification.stage_changes(_STEP, self.stage)
        return sorted([*changes.written, *changes.removed])

    def collect_changes(self) -> None:
        """Find the changes in the stage. Call it once every process has ended."""
        changes, self._is_collected = verification.stage_changes(_STEP, self.stage), True
        never = "hidden files, keys, notebooks and plans are never written"
        self.left = dict.fromkeys(changes.dropped, never)
        for name in sorted([*changes.written, *changes.removed]):
            is_new = file_digest(self.stage.locate(name)) != self._journal.digest_in_folder(name)
            if is_new and self._may_change(name):
                self.changed.append(name)

    def _may_change(self, name: str) -> bool:
        journal, problem = self._journal, disk.obstacle(self.folder, name)
        author = changed_by(journal, name, self._seen.get(name), journal.digest_in_folder(name))
        if not problem and author is not Author.NOBODY:
            problem = (
                "you changed it meanwhile" if name in self._seen else "the model did not see yours"
            )
        if not problem and (sign := sign_of_use(journal.locate(name))):
            problem = f"it is in use ({sign})"
        if problem:
            self.left[name] = problem.rstrip(".")
            if staged := _file(self.stage.locate(name)):
                make_private_folder(journal.store.root.parent)
                journal.store.back_up(staged, f"{name} (the model's version)")
                self.left[name] += f"; the model's version is {BACKUPS}/{file_digest(staged)}"
        return not problem

    def diff(self) -> str:
        diffs = (
            file_diff(name, _file(self._journal.locate(name)), _file(self.stage.locate(name)))
            for name in self.changed
        )
        return "".join(clip(diff, DIFF_CHARACTERS) for diff in diffs)

    def commit(self) -> dict[str, bool]:
        """Change the files that the user has not touched meanwhile. Says which have a backup."""
        journal = self._journal
        make_private_folder(journal.store.root.parent)
        with journal.locked(COMMIT_WAIT_S):
            state = journal.refresh()
            finish_moves(journal)
            if not (names := [name for name in self.changed if self._may_change(name)]):
                return {}
            staged = {name: _file(self.stage.locate(name)) for name in names}
            outputs = {n: journal.store.take(path) if path else None for n, path in staged.items()}
            seen = {name: self._seen.get(name) for name in names}
            unit = f"{_units_of(self._conversation)}{state.runs + 1}"
            expired = dict.fromkeys(list(state.records)[:-KEPT_TURNS])
            # An edit between turns is no conflict: the model has seen it, as the user's file.
            released = [
                name
                for name, owner in state.owners.items()
                if owner.unit in expired or seen.get(name, owner.digest) != owner.digest
            ]
            owners = dict.fromkeys(released)
            journal.append(Entry(event="running", records=expired, commits=expired, owners=owners))
            record = Record({}, outputs, Report(), seen=seen)
            journal.append(Entry(event="verified", records={unit: record}))
            try:
                Committer(_PLAN, journal).commit(unit)
            except Conflict as conflict:
                raise DshError(
                    f"You changed {short_list(conflict.edits)} just now, so nothing was changed."
                ) from None
            prune(journal)
        return {name: bool(digest) for name, digest in seen.items()}


def undo_turn(folder: Path, conversation: str, force: bool) -> str:
    """Revert the conversation's latest turn that changed files."""
    journal = _journal(folder)
    if any(unit.startswith(_units_of(conversation)) for unit in journal.refresh().commits):
        with journal.locked(COMMIT_WAIT_S):
            units = [u for u in journal.refresh().commits if u.startswith(_units_of(conversation))]
            finish_moves(journal)
            return undo(journal, units[-1:], "the last turn that changed files", force)
    raise DshError("No turn of this conversation has changed the folder, so none can be undone.")


def _journal(folder: Path) -> Journal:
    return Journal(folder, "", conversations(folder) / "commits", BACKUPS)


def _units_of(conversation: str) -> str:
    return f"{_STEP.key}/{conversation}/"


def _file(path: Path) -> Path | None:
    return readable(path) if path.is_file() else None


def _inputs(folder: Path, patterns: Sequence[str]) -> list[str]:
    cleaned = [clean_path(pattern, "input") for pattern in patterns] or ["."]
    names = []
    if "." in cleaned:
        try:
            names = disk.find_whole(folder)
        except BadInput as error:
            raise BadInput("This folder is too large to copy. Name files with --inputs.") from error
    for pattern in (pattern for pattern in cleaned if pattern != "."):
        found = [] if os.path.isabs(pattern) else disk.find(folder, pattern)
        if not (found := [name for name in found if not disk.leads_out(folder, name)]):
            raise BadInput(f"--inputs: no file inside {folder} matches {pattern}.")
        is_named = found == [literal_name(pattern)]
        names += [n for n in found if is_named or not is_credential(n, locate(folder, n))]
    return names
