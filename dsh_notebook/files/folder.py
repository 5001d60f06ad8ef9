"""Finding the user's files on disk."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from dsh_notebook.errors import BadInput
from dsh_notebook.filenames import from_os, locate
from dsh_notebook.files.credentials import is_credential, is_key_file
from dsh_notebook.files.databases import sqlite_database_of
from dsh_notebook.files.paths import is_plan_file
from dsh_notebook.files.patterns import among, literal_base, literal_name

WHOLE_FOLDER_FILES = 5_000
WHOLE_FOLDER_BYTES = 1 << 30
_NO_DATA = re.compile(r".*\.ipynb|(.*\.)?replay\.json", re.IGNORECASE | re.DOTALL)


def is_reserved(name: str) -> bool:
    """A plan's text, or its state apart from the items' results."""
    in_state = name.startswith(".plan-") and name.split("/")[1:2] != ["outputs"]
    return in_state or is_plan_file(name)


def is_data(name: str) -> bool:
    """Not hidden, and no notebook, recording or plan."""
    hidden = any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))
    return not (hidden or _NO_DATA.fullmatch(name.rpartition("/")[2]) or is_reserved(name))


def is_ordinary(name: str) -> bool:
    """Whether, by its name, a file counts among "the whole folder"."""
    return is_data(name) and not is_key_file(name)


class Listing:
    """Finds files by patterns, looking through each part of the folder only once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: dict[tuple[str, bool, float], list[str]] = {}

    def find(self, pattern: str) -> list[str]:
        name = literal_name(pattern)
        path = locate(self._folder, name or pattern)
        if os.path.isfile(path):
            return [name or pattern]
        if name is None:
            base = literal_base(pattern)
            with_hidden = "/." in f"/{pattern}"[len(base) :]
            depth = math.inf if "**" in pattern or os.path.isdir(path) else _depth(pattern, base)
            names = self._names(base, with_hidden, depth)
        else:
            names = self._names(name, False, math.inf) if os.path.isdir(path) else []
        return [name for name in among(pattern, names) if not is_reserved(name)]

    def _names(self, base: str, with_hidden: bool, depth: float) -> list[str]:
        if (key := (base, with_hidden, depth)) not in self._seen:
            prefix = "" if base in ("", ".") else f"{base.rstrip('/')}/"
            tree = locate(self._folder, prefix)
            self._seen[key] = sorted(_walk(self._folder, prefix, with_hidden, depth, tree))
        return self._seen[key]


def _depth(pattern: str, base: str) -> int:
    return len(PurePosixPath(pattern).parts) - len(PurePosixPath(base).parts)


def find(folder: Path, pattern: str) -> list[str]:
    return Listing(folder).find(pattern)


def find_whole(folder: Path) -> list[str]:
    """What a model gets of "the whole folder"."""
    names = split_whole(folder)[0]
    return [name for name in names if not is_credential(name, locate(folder, name))]


def split_whole(folder: Path) -> tuple[list[str], list[str]]:
    """The files of "the whole folder", and the key files that it leaves out."""
    names, key_files, size = [], [], 0
    own_output = _redirected_output()
    for name in _walk(folder, "", with_hidden=False):
        if not is_data(name) or leads_out(folder, name):
            continue
        status = locate(folder, name).stat()
        if is_key_file(name):
            key_files.append(name)
        elif (status.st_dev, status.st_ino) not in own_output:
            names.append(name)
            size += status.st_size
        if len(names) > WHOLE_FOLDER_FILES or size > WHOLE_FOLDER_BYTES:
            raise BadInput(
                f"With no `inputs`, it would see the whole folder, which holds over "
                f"{WHOLE_FOLDER_FILES:,} files or {WHOLE_FOLDER_BYTES >> 30} GB: declare inputs."
            )
    return names, key_files


def _redirected_output() -> set[tuple[int, int]]:
    """The files that this process prints to. They would make each run out of date at once."""
    try:
        return {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
    except OSError:
        return set()


def _walk(
    folder: Path, prefix: str, with_hidden: bool, depth: float = math.inf, tree: Path | None = None
) -> Iterator[str]:
    """Links to folders are followed if they leave `tree`. Within it, files would count twice."""
    try:
        entries = list(os.scandir(locate(folder, prefix)))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if entry.name.startswith(".") and not with_hidden:
            continue
        name = prefix + from_os(entry.name)
        if entry.is_dir(follow_symlinks=bool(tree)):
            is_loop = tree and entry.is_symlink() and _leads_back(folder, name, tree)
            if depth > 1 and not (is_loop or _is_environment(entry.path)):
                yield from _walk(folder, f"{name}/", with_hidden, depth - 1, tree)
        elif entry.is_file() and not _is_database_log(entry):
            yield name


def _is_database_log(entry: os.DirEntry[str]) -> bool:
    """A database is staged as one file, with its log's content in it."""
    may_be = entry.name.endswith(("-wal", "-shm", "-journal"))
    return may_be and sqlite_database_of(Path(entry.path)) is not None


def _leads_back(folder: Path, link: str, tree: Path) -> bool:
    target = locate(folder, link).resolve()
    return target.is_relative_to(tree.resolve()) or any(
        locate(folder, str(above)).resolve().is_relative_to(target) for above in Path(link).parents
    )


def _is_environment(path: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return path.endswith("node_modules") or any(os.path.exists(f"{path}/{m}") for m in marks)


def _has_link(folder: Path, name: str) -> bool:
    parent = os.path.dirname(name)
    is_link = os.path.islink(os.path.join(folder, name) if name.isascii() else locate(folder, name))
    return is_link or (parent != name and parent != "" and _has_link(folder, parent))


def leads_out(folder: Path, name: str) -> str:
    """Where a name leads, if a link takes it out of the folder or into a hidden part of it."""
    if not _has_link(folder, name):
        return ""
    real = Path(os.path.realpath(locate(folder, name)))
    inside = real.is_relative_to(folder) and is_ordinary(real.relative_to(folder).as_posix())
    return "" if inside else from_os(real)


def obstacle(folder: Path, name: str) -> str:
    """Why no file can be committed under this name."""
    path = locate(folder, name)
    if _has_link(folder, name):
        return f"{name} is reached through a link, which is read-only. Write to another name."
    if path.is_dir():
        return f"{name} is a folder here. Move it, or write to another name."
    parents = map(str, Path(name).parents)
    if blocking := next((p for p in parents if locate(folder, p).is_file()), None):
        return f"{blocking} is a file here, so {name} cannot be written. Move it."
    return ""
