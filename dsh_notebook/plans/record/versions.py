"""The folder as one step sees it: the user's files, under what earlier steps made of them."""

import math
import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.files import folder as disk
from dsh_notebook.plans.files.patterns import among, literal_name
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.neighbours import is_superseded, origin
from dsh_notebook.plans.record.schedule import may_write
from dsh_notebook.plans.record.state import step_of
from dsh_notebook.plans.record.store import file_digest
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
        and origin(journal, name, now := file_digest(journal.folder / name)) == "the user"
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


def _at_most(most: float, names: Collection[str], pattern: str) -> Collection[str]:
    if len(names) > most:
        raise BadInput(
            f"`{pattern}` matches {len(names):,} files; the limit is {most:,}. "
            "Divide them among several steps."
        )
    return names


class Versions:
    def __init__(self, plan: Plan, journal: Journal, earlier_units: Iterable[str]) -> None:
        self._plan = plan
        self._journal = journal
        self._found: dict[str, dict[str, Version]] = {}
        self.listing = disk.Listing(journal.folder)
        self._outside = disk.Listing(Path("/"))
        self.made: dict[str, Version | None] = {}
        for unit in earlier_units:
            self.made.update(outputs_of(journal, unit))

    def get(self, name: str) -> Version | None:
        return self.made[name] if name in self.made else self._users(name)

    def _users(self, name: str) -> Version | None:
        path = self._journal.folder / name
        placed = self._journal.state.placed.get(name)
        if placed and self._claimed(name, placed.owner) and not is_superseded(self._journal, name):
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

    def find(self, pattern: str, most: float = math.inf) -> dict[str, Version]:
        if pattern not in self._found:
            name = literal_name(pattern) or pattern
            if os.path.isabs(pattern):
                paths = [Path(name) for name in _at_most(most, self._outside.find(pattern), name)]
                found = {p.as_posix(): Version(d, p) for p in paths if (d := file_digest(p))}
            elif version := self.get(name):
                return {name: version}
            else:
                names = {*self.listing.find(pattern), *among(pattern, self._known)}
                found = self._of(_at_most(most, names, name))
            self._found[pattern] = found
        return self._found[pattern]

    def whole(self) -> dict[str, Version]:
        names = [*disk.find_whole(self._journal.folder), *filter(disk.is_ordinary, self._known)]
        item_results = [name for name in self.made if name.startswith(".plan-")]
        return self._of(n for n in [*names, *item_results] if n != self._journal.state.source)

    def _of(self, names: Iterable[str]) -> dict[str, Version]:
        return {name: version for name in sorted(set(names)) if (version := self.get(name))}
