"""The user's files in a draft: which the goal names, which form a glob, which a step replaces."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from dsh_notebook.errors import BadInput
from dsh_notebook.files import folder as disk
from dsh_notebook.files.paths import clean_path
from dsh_notebook.files.patterns import PLACEHOLDER, literal_base, literal_name, matches
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.params import ANY_NAME

FEWEST_FOR_GLOB = 4
# Letters that continue a name. Chinese, Japanese, Korean and Thai put no space around one.
_LETTER = r"0-9A-Za-z_\xc0-\u052f"


def whole_name(name: str) -> re.Pattern[str]:
    """Finds a name where it stands whole, so `a.csv` not in `data.csv` or in `old/a.csv`."""
    return re.compile(
        rf"(?:(?<![{_LETTER}./-])|(?<=(?<![\w.])\./)){re.escape(name)}(?![./]?[{_LETTER}])"
    )


def with_names(text: str, names: Mapping[str, str]) -> str:
    """With each of these names, where it stands whole, replaced by the other."""
    for old, new in names.items():
        text = new.join(whole_name(old).split(text))
    return text


def with_file_renamed(expression: str, old: str, new: str) -> str:
    """An `assert` names a file by its stem, or within quotes."""
    stem, new_stem = PurePosixPath(old).stem, PurePosixPath(new).stem
    reference = new_stem if new_stem.isidentifier() else f"read({new!r})"
    pieces = rf"""("[^"]*"|'[^']*')|(?<![\w.]){re.escape(stem)}(?![\w(])"""
    return re.sub(pieces, lambda p: with_names(p[1], {old: new}) if p[1] else reference, expression)


def cleaned(name: str) -> str:
    with suppress(BadInput):  # which adding the step reports
        return clean_path(name, "output")
    return name


def named_in(text: str, names: Iterable[str]) -> list[str]:
    text = normalize("NFC", text)
    present = [name for name in names if normalize("NFC", name) in text]
    found = set()
    for name in sorted(present, key=len, reverse=True):  # one name may end in another
        text, times = whole_name(normalize("NFC", name)).subn(" ", text)
        if times:
            found.add(name)
    return [name for name in present if name in found]


def group_by_glob(files: Iterable[str], goal: str) -> dict[str, list[str]]:
    """Each glob, with its files. Those that the goal names are meant one by one."""
    found = defaultdict(list)
    for name in files:
        path = PurePosixPath(name)
        if path.suffix:
            found[str(PurePosixPath(glob.escape(str(path.parent)), f"*{path.suffix}"))].append(name)
    return {
        pattern: names
        for pattern, names in found.items()
        if len(names) >= FEWEST_FOR_GLOB
        and not any(PurePosixPath(name).name in goal for name in names)
    }


def free_name(folder: Path, name: str, taken: Collection[str]) -> str:
    stem, ending = os.path.splitext(name)
    names = (f"{stem}-{number}{ending}" for number in count(2))
    return next(n for n in names if n not in taken and not os.path.lexists(folder / n))


class UsersFiles:
    """The files that a draft must leave alone: all but those that the goal names."""

    def __init__(self, folder: Path, names: Iterable[str], goal: str, kept: Sequence[Step]) -> None:
        self.folder = folder
        self._goal = normalize("NFC", goal)
        self._names = list(names)
        self._written = {
            form for s in kept for output in s.outputs for form in (output, s.as_written(output))
        }

    def replaced(self, output: str, inputs: Sequence[str], items: Sequence[str]) -> list[str]:
        """Those that a step with this output may overwrite, whatever its parameters' values."""
        pattern = for_any_values(output)
        base = literal_base(pattern)
        has_wildcards = literal_name(pattern) is None or PLACEHOLDER.search(pattern)
        if output in self._written or (base and has_wildcards and self._is_named(f"{base}/")):
            return []
        if self._is_named(output) or self._is_named(f"{output}/"):
            return []
        listing = disk.Listing(self.folder)
        found = (
            name for each in _expand_output(pattern, items, listing) for name in listing.find(each)
        )
        return [
            name
            for name in dict.fromkeys(found)
            if not self._is_named(name)
            and not (pattern != output and name in self._written)
            and not (is_read(name, inputs) and self._is_named(PurePosixPath(name).name))
        ]

    def _is_named(self, name: str) -> bool:
        is_there = normalize("NFC", name) in self._goal
        return is_there and name in named_in(self._goal, {name, *self._names})


def for_any_values(path: str) -> str:
    """A glob for all that the parameters can make of a path."""
    if not ANY_NAME.search(PLACEHOLDER.sub("", path)):
        return path
    marked = ANY_NAME.sub(lambda found: found[0] if PLACEHOLDER.match(found[0]) else "\0", path)
    return re.sub(r"\**\0[\0*]*", "*", marked)


def is_read(name: str, inputs: Iterable[str]) -> bool:
    return any(matches(pattern, name) for pattern in inputs)


def _expand_output(output: str, items: Sequence[str], listing: disk.Listing) -> Iterator[str]:
    """An output's pattern for each item."""
    if not PLACEHOLDER.search(output):
        yield output
        return
    for item in (name for entry in items for name in listing.find(entry) or [entry]):
        escape = glob.escape if literal_name(item) else str  # an earlier step may make the items
        values = {"item": escape(item), "stem": escape(PurePosixPath(item).stem), "index": "[0-9]*"}
        parts = PLACEHOLDER.split(output)
        parts[1::2] = [values.get(key.lower(), "{{out}}") for key in parts[1::2]]
        yield "".join(parts)
