"""The copy of the folder that a turn works in, and how its changes reach the user's files."""

import os
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.agent.sessions import conversations
from dsh_notebook.errors import BadInput
from dsh_notebook.executor import verification
from dsh_notebook.filenames import locate
from dsh_notebook.files import folder as disk
from dsh_notebook.files.credentials import is_credential
from dsh_notebook.files.databases import readable
from dsh_notebook.files.open_files import sign_of_use
from dsh_notebook.files.paths import clean_path
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.staging import Stage, Stamp, stamp
from dsh_notebook.state.commit import apply_moves, finish_moves
from dsh_notebook.state.history import file_diff
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Entry, Move
from dsh_notebook.state.store import file_digest
from dsh_notebook.storage import make_private_folder
from dsh_notebook.text import clip, short_list

BACKUPS = ".dsh-agent/backups"
DIFF_CHARACTERS = 20_000  # of each file
COMMIT_WAIT_S = 30
# A turn declares no outputs, so it is harvested like a step that may change any ordinary file.
_ANY_FILE = Step(number=1, key="", title="", line=0, text="", instructions="", access="full")


class Workspace:
    def __init__(self, folder: Path, area: Path, inputs: Sequence[str]) -> None:
        self.folder = folder
        self._journal = Journal(folder, "", conversations(folder) / "commits", BACKUPS)
        self.inputs = _inputs(folder, inputs)
        self._seen = {name: self._stamp(name) for name in self.inputs}
        self.stage = Stage(area, {name: readable(locate(folder, name)) for name in self.inputs})
        self.moves: list[Move] = []
        self._gathered = False
        self.left: dict[str, str] = {}  # each file that is not changed after all, and why

    def _stamp(self, name: str) -> Stamp | None:
        path = readable(locate(self.folder, name))
        return stamp(path.stat()) if path.is_file() else None

    def touched(self) -> list[str]:
        """The files that the turn wrote or removed."""
        if self._gathered:
            return sorted({*self.left, *(move.name for move in self.moves)})
        changes = verification.stage_changes(_ANY_FILE, self.stage)
        return sorted([*changes.written, *changes.removed])

    def gather(self) -> None:
        """Take the changes out of the stage. Call it once every process has ended."""
        changes, store = verification.stage_changes(_ANY_FILE, self.stage), self._journal.store
        self._gathered = True
        self.left = dict.fromkeys(
            changes.dropped, "hidden files, keys, notebooks and plans are never written"
        )
        for name in sorted([*changes.written, *changes.removed]):
            path = locate(self.folder, name)
            if file_digest(self.stage.locate(name)) == file_digest(path):
                continue
            make_private_folder(store.root.parent)
            new = store.take(self.stage.locate(name)) if name in changes.written else None
            if self._may_change(name, new):
                self.moves.append(Move(name, store.copy(path) if path.exists() else None, new))

    def _may_change(self, name: str, new: str | None) -> bool:
        problem = disk.obstacle(self.folder, name)
        if not problem and self._stamp(name) != self._seen.get(name):
            problem = (
                "you changed it meanwhile" if name in self._seen else "the model did not see yours"
            )
        if not problem and (sign := sign_of_use(locate(self.folder, name))):
            problem = f"it is in use ({sign})"
        if problem:
            kept = f"; the model's version is {BACKUPS}/{new}" if new else ""
            self.left[name] = problem.rstrip(".") + kept
        return not problem

    def diff(self) -> str:
        diffs = (file_diff(self._journal, move.name, move.old, move.new) for move in self.moves)
        return "".join(clip(diff, DIFF_CHARACTERS) for diff in diffs)

    def commit(self) -> list[str]:
        """Make the changes, except to files that the user has touched, even while being asked."""
        with self._journal.locked(COMMIT_WAIT_S):
            self._journal.refresh()
            finish_moves(self._journal)
            moves = tuple(move for move in self.moves if self._may_change(move.name, move.new))
            names = [move.name for move in moves]
            apply_moves(self._journal, Entry(event="commit", text=short_list(names), moves=moves))
        return names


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
