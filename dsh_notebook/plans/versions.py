"""The folder as one step sees it: the user's files, under what earlier steps made of them."""

import os
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from dsh_notebook.plans import folder as disk
from dsh_notebook.plans.journal import Journal
from dsh_notebook.plans.patterns import literal_base, literal_name, matches
from dsh_notebook.plans.schedule import may_write
from dsh_notebook.plans.state import step_of
from dsh_notebook.plans.store import file_digest
from dsh_notebook.plans.types import Plan


class Version(Struct, frozen=True):
    digest: str
    path: Path  # where these bytes are now
    maker: str = ""  # the unit, or nothing for the user
    from_user: bool = True  # it is the user's file, or was made from it in place


def edits_of(journal: Journal, unit: str) -> dict[str, str | None]:
    """The outputs of a committed unit that the user has changed or deleted since."""
    state = journal.state
    return {
        name: now
        for name in (state.owned.get(unit, ()) if unit in state.commits else ())
        if not state.placed[name].in_place
        and (now := file_digest(journal.folder / name)) != state.placed[name].digest
    }


def outputs_of(journal: Journal, unit: str) -> dict[str, Version | None]:
    """What a verified unit hands on. The user's edit of an output stands in for it."""
    record = journal.state.records[unit]
    outputs = {
        name: Version(digest, journal.store.path(digest), unit, name in record.in_place)
        if digest
        else None
        for name, digest in record.outputs.items()
    }
    for name, digest in edits_of(journal, unit).items():
        if digest:
            outputs[name] = Version(digest, journal.folder / name, unit, from_user=False)
    return outputs


class Versions:
    def __init__(self, plan: Plan, journal: Journal, earlier_units: Iterable[str]) -> None:
        self._plan = plan
        self._journal = journal
        self._found: dict[str, dict[str, Version]] = {}
        self.made: dict[str, Version | None] = {}
        for unit in earlier_units:
            self.made.update(outputs_of(journal, unit))

    def get(self, name: str) -> Version | None:
        return self.made[name] if name in self.made else self._users(name)

    def _users(self, name: str) -> Version | None:
        path = self._journal.folder / name
        placed = self._journal.state.placed.get(name)
        # A change to a file that the plan edits in place is the user's next version of it.
        if placed and placed.in_place and file_digest(path) != placed.digest:
            placed = None
        if placed and self._claimed(name, placed.owner):
            original = placed.original
            return Version(original, self._journal.store.path(original)) if original else None
        digest = file_digest(path)
        return Version(digest, path) if digest else None

    def _claimed(self, name: str, owner: str) -> bool:
        """What a step left before it was taken out of the plan is a file like any other."""
        steps = self._plan.steps
        return step_of(owner) in self._step_keys or any(may_write(step, name) for step in steps)

    @cached_property
    def _step_keys(self) -> set[str]:
        return {step.key for step in self._plan.steps}

    @cached_property
    def _known(self) -> list[str]:
        """Names that may have a version although no such file is in the folder now."""
        return sorted({*self.made, *self._journal.state.placed})

    def find(self, pattern: str) -> dict[str, Version]:
        if os.path.isabs(pattern):
            anchor = Path(pattern).anchor
            paths = [Path(anchor, name) for name in disk.find(Path(anchor), pattern[len(anchor) :])]
            return {p.as_posix(): Version(d, p) for p in sorted(paths) if (d := file_digest(p))}
        if pattern not in self._found:
            name = literal_name(pattern)
            if version := self.get(name or pattern):
                self._found[pattern] = {name or pattern: version}
            else:
                base = name or literal_base(pattern)
                under = slice(*(bisect_left(self._known, base + end) for end in ("", "\U0010ffff")))
                known = (name for name in self._known[under] if matches(pattern, name))
                self._found[pattern] = self._of([*disk.find(self._journal.folder, pattern), *known])
        return self._found[pattern]

    def whole(self) -> dict[str, Version]:
        names = [*disk.find_whole(self._journal.folder), *filter(disk.is_ordinary, self._known)]
        item_results = [name for name in self.made if name.startswith(".plan-")]
        return self._of(n for n in [*names, *item_results] if n != self._journal.state.source)

    def _of(self, names: Iterable[str]) -> dict[str, Version]:
        return {name: version for name in sorted(set(names)) if (version := self.get(name))}
