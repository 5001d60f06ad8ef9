"""The folder as one step sees it: the user's files, under what earlier steps made of them."""

import math
import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from dsh_notebook.engine.ordering import may_write
from dsh_notebook.errors import BadInput
from dsh_notebook.filenames import composed
from dsh_notebook.files import folder as disk
from dsh_notebook.files.credentials import is_credential
from dsh_notebook.files.databases import readable
from dsh_notebook.files.patterns import among, literal_name
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import is_superseded, origin
from dsh_notebook.state.records import step_of
from dsh_notebook.state.store import Version, bytes_digest, file_digest


def edits_of(journal: Journal, unit: str) -> dict[str, str | None]:
    """The outputs of a committed unit that the user has changed or deleted since."""
    state = journal.state
    return {
        name: now
        for name in (state.owned.get(unit, ()) if unit in state.commits else ())
        if not state.placed[name].in_place
        and origin(journal, name, now := file_digest(journal.locate(name))) == "the user"
    }


def intact_copy(journal: Journal, name: str, digest: str) -> Path | None:
    """The store's copy of a version, or else the folder's, if either still has its content."""
    if journal.store.holds(digest):
        return journal.store.path(digest)
    in_folder = readable(journal.locate(name))
    return in_folder if bytes_digest(in_folder) == digest else None


def _stored(journal: Journal, name: str, digest: str, maker: str, from_user: bool) -> Version:
    path = intact_copy(journal, name, digest)
    return Version(digest, path or journal.store.path(digest), maker, from_user, lost=not path)


def _on_disk(path: Path) -> Version | None:
    path = readable(path)
    return Version(digest, path) if (digest := bytes_digest(path)) else None


def outputs_of(journal: Journal, unit: str) -> dict[str, Version | None]:
    """What a verified unit hands on. The user's edit of an output stands in for it."""
    record = journal.state.records[unit]
    outputs = {
        name: _stored(journal, name, digest, unit, name in record.in_place) if digest else None
        for name, digest in record.outputs.items()
    }
    for name, digest in edits_of(journal, unit).items():
        if digest:
            outputs[name] = Version(digest, readable(journal.locate(name)), unit, from_user=False)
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
        self.withheld: set[str] = set()  # likely keys, which it did not hand out
        self.made: dict[str, Version | None] = {}
        for unit in earlier_units:
            self.made.update(outputs_of(journal, unit))

    def get(self, name: str) -> Version | None:
        return self.made[name] if name in self.made else self._users(name)

    def _users(self, name: str) -> Version | None:
        version, placed = _on_disk(self._journal.locate(name)), self._journal.state.placed.get(name)
        if not placed or is_superseded(self._journal, name):
            return version
        # A file that the plan no longer makes is taken back, unless the user has edited it.
        is_unedited = (version.digest if version else None) == placed.digest
        if not (is_unedited or any(may_write(step, name) for step in self._plan.steps)):
            return version
        return _stored(self._journal, name, placed.original, "", True) if placed.original else None

    def _as_in_plan(self, name: str) -> str:
        """A listed name in the plan's Unicode form, so that one file never has two names."""
        if name.isascii():
            return name
        return "/".join(self._spellings.get(composed(part), part) for part in name.split("/"))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        paths = (p for step in self._plan.steps for p in step.inputs + step.outputs + step.for_each)
        return {composed(part): part for path in paths for part in path.split("/")}

    @cached_property
    def _known(self) -> list[str]:
        """Names that may have a version although no such file is in the folder now."""
        return sorted({*self.made, *self._journal.state.placed})

    def find(self, pattern: str, most: float = math.inf) -> dict[str, Version]:
        if pattern not in self._found:
            name = literal_name(pattern) or pattern
            if os.path.isabs(pattern):
                outside = _at_most(most, self._outside.find(pattern), name)
                found = {n: v for n in outside if (v := _on_disk(self._journal.locate(n)))}
            elif version := self.get(name):
                return {name: version}
            else:
                names = {*self.listing.find(pattern), *among(pattern, self._known)}
                found = self._of(_at_most(most, names, name))
            self._found[pattern] = found
        return self._found[pattern]

    def made_by_absent_step(self, pattern: str) -> list[str]:
        steps, placed = {step.key for step in self._plan.steps}, self._journal.state.placed
        names = (name for name, each in placed.items() if step_of(each.owner) not in steps)
        return among(pattern, sorted(names))

    def without_credentials(self, pattern: str, found: dict[str, Version]) -> dict[str, Version]:
        """What a model gets of a pattern's files: likely keys only where it names just one."""
        if literal_name(pattern) in found or pattern in found:
            return found
        self.withheld.update(name for name, v in found.items() if is_credential(name, v.path))
        return {name: version for name, version in found.items() if name not in self.withheld}

    def whole(self) -> dict[str, Version]:
        names, credentials = disk.split_whole(self._journal.folder)
        self.withheld.update(credentials)
        names += [n for n in self._known if disk.is_ordinary(n) and n not in self.withheld]
        item_results = [name for name in self.made if name.startswith(".plan-")]
        return self._of(n for n in [*names, *item_results] if n != self._journal.state.source)

    def _of(self, names: Iterable[str]) -> dict[str, Version]:
        ordered = sorted(set(map(self._as_in_plan, names)))
        return {name: version for name in ordered if (version := self.get(name))}
