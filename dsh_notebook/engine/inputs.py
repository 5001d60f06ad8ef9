"""The folder as one step sees it: the user's files, under what earlier steps made of them."""

import math
import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.filenames import composed
from dsh_notebook.files import folder as disk
from dsh_notebook.files.credentials import holds_key, is_credential
from dsh_notebook.files.databases import readable
from dsh_notebook.files.patterns import among, literal_name
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import FileStatus, can_take_back, file_status, users_edits
from dsh_notebook.state.records import step_of
from dsh_notebook.state.store import Version, bytes_digest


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
    for name, digest in users_edits(journal, unit).items():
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
    """Finds the version of each file that a step reads."""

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
        return self.made[name] if name in self.made else self._users_version(name)

    def _users_version(self, name: str) -> Version | None:
        """The file as it would be if this plan had never run."""
        journal, plan, owner = self._journal, self._plan, self._journal.state.owners.get(name)
        if owner and file_status(journal, name) is not FileStatus.NEW_ORIGINAL:
            is_output = any(step.may_write(name) for step in plan.steps)
            if is_output or can_take_back(journal, plan, name):
                return _stored(journal, name, owner.original, "", True) if owner.original else None
        return _on_disk(journal.locate(name))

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
        return sorted({*self.made, *self._journal.state.owners})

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
        steps, owners = {step.key for step in self._plan.steps}, self._journal.state.owners
        names = (name for name, owner in owners.items() if step_of(owner.unit) not in steps)
        return among(pattern, sorted(names))

    def without_credentials(self, pattern: str, found: dict[str, Version]) -> dict[str, Version]:
        """What a model gets of a pattern's files: likely keys only where it names just one."""
        if literal_name(pattern) in found or pattern in found:
            return found
        return self._without_keys(found)

    def _without_keys(self, found: dict[str, Version]) -> dict[str, Version]:
        for name, version in found.items():
            is_made = version.maker and not version.from_user  # then its name says nothing
            if holds_key(version.path) if is_made else is_credential(name, version.path):
                self.withheld.add(name)
        return {name: version for name, version in found.items() if name not in self.withheld}

    def whole(self, for_model: bool) -> dict[str, Version]:
        names, key_files = disk.split_whole(self._journal.folder)
        self.withheld.update(key_files)
        names += [name for name in self._known if disk.is_ordinary(name)]
        names += [name for name in self.made if name.startswith(".plan-")]  # the items' results
        found = self._of(name for name in names if name != self._journal.state.source)
        return self._without_keys(found) if for_model else found

    def _of(self, names: Iterable[str]) -> dict[str, Version]:
        ordered = sorted(set(map(self._as_in_plan, names)))
        return {name: version for name in ordered if (version := self.get(name))}
