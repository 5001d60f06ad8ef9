"""A stage: a scratch folder that holds what one attempt may see, and takes what it writes."""

import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Self

from dsh_notebook.filenames import from_os, to_os

Stamp = tuple[int, int, int, int]
_SETTLED_NS = 2_000_000_000
_DAY_NS = 86_400 * 10**9


def stamp(status: os.stat_result) -> Stamp:
    """Changes whenever a file is written, even with the same bytes."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """A file written a moment ago may be written again without its stamp changing."""
    return time.time_ns() - status.st_ctime_ns > _SETTLED_NS


class StageArea:
    """Holds the stages of one plan, on its folder's file system. Use it under the plan's lock."""

    def __init__(self, folder: Path, owner: str) -> None:
        temporary = Path(tempfile.gettempdir())
        # Outside the folder where possible: pytest, Node and git look for settings in parents.
        parent = temporary if temporary.stat().st_dev == folder.stat().st_dev else folder
        prefix = (
            f".dsh-stage-{hashlib.sha256(os.fsencode(folder / to_os(owner))).hexdigest()[:12]}-"
        )
        for left_by_a_crash in parent.glob(f"{prefix}*"):
            remove_tree(left_by_a_crash)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        remove_tree(self.path)


class Stage:
    """Holds a copy of each of `files` (name to source), and the empty `folders`."""

    def __init__(self, area: Path, files: Mapping[str, Path], folders: Iterable[str] = ()) -> None:
        self._root = Path(tempfile.mkdtemp(dir=area))
        self.path = self._root / "work"
        self.scratch = self._root / "scratch"
        self.is_used = False  # whether code has run in it
        self._stamps: dict[str, Stamp] = {}
        self._files = files
        self._folders = {"", *folders, *map(os.path.dirname, files)}
        self.scratch.mkdir()
        self._fill()

    def locate(self, name: str) -> Path:
        return self.path / to_os(name)

    def _fill(self) -> None:
        for folder in self._folders:
            self.locate(folder).mkdir(parents=True, exist_ok=True)
        for name, source in self._files.items():
            self._add(name, source)

    def reset(self) -> None:
        """Put it back as it was at the start."""
        if self.is_used:  # copying large inputs takes time
            for folder in (self.path, self.scratch / "home", self.scratch / "tmp"):
                remove_tree(folder)
            self._fill()
            self.is_used = False

    def _add(self, name: str, source: Path) -> None:
        status, target = source.stat(), self.locate(name)
        shutil.copyfile(source, target)
        target.chmod(stat.S_IMODE(status.st_mode) | 0o600)
        # Dated back, so that a write shows even where the clock's ticks are coarse.
        _mark_unread(target, min(status.st_mtime_ns, time.time_ns() - 5 * 10**9))
        self._stamps[name] = stamp(target.stat())

    @property
    def records_reads(self) -> bool:
        return _records_reads(self._root.parent)

    def take_reads(self) -> frozenset[str] | None:
        """The staged files that were read or changed since the last call. None if unknown.

        Access times show every way of reading: any library, a child process, a memory map.
        """
        if not self.records_reads:
            return None
        read = set()
        for name, staged in self._stamps.items():
            path = self.locate(name)
            status = path.lstat() if os.path.lexists(path) else None
            if not status or stamp(status) != staged or not status.st_size:
                read.add(name)
            elif status.st_atime_ns >= status.st_mtime_ns:
                read.add(name)
                _mark_unread(path, status.st_mtime_ns)
                self._stamps[name] = stamp(path.lstat())
        return frozenset(read)

    def is_fresh(self) -> bool:
        """Whether code has left nothing here, nor in its home or its temporary folder."""
        private = (self.scratch / name for name in ("home", "tmp"))
        left = (path for folder in private for path in folder.glob("[!.]*"))
        return not (any(self.changes()) or any(left))

    def changes(self) -> tuple[dict[str, Stamp], list[str]]:
        """The regular files that were written, and the staged ones that are gone.

        Links are never followed or listed, so none can pass for an output.
        """
        present: dict[str, Stamp] = {}
        pending = [] if self.path.is_symlink() or not self.path.is_dir() else [""]
        while pending:
            prefix = pending.pop()
            self.locate(prefix).chmod(0o700)
            for entry in os.scandir(self.locate(prefix)):
                name = prefix + from_os(entry.name)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
                elif entry.is_file(follow_symlinks=False):
                    present[name] = stamp(os.lstat(entry.path))
        written = {name: now for name, now in present.items() if now != self._stamps.get(name)}
        gone = (name for name in self._stamps if name not in present)
        return written, [name for name in gone if not os.path.lexists(self.locate(name))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        remove_tree(self._root)


def _mark_unread(path: Path, modified_ns: int) -> None:
    """Under `relatime`, and on macOS, a read shows only if the last one is older than the file."""
    os.utime(path, ns=(modified_ns - _DAY_NS, modified_ns))


@lru_cache(maxsize=16)
def _records_reads(area: Path) -> bool:
    """A file system may be mounted with `noatime`, or update access times only later."""
    with tempfile.TemporaryDirectory(dir=area) as folder:
        (path := Path(folder, "trial")).write_bytes(b"x")
        _mark_unread(path, time.time_ns() - 5 * 10**9)
        path.read_bytes()
        return path.stat().st_atime_ns >= path.stat().st_mtime_ns


def remove_tree(root: Path) -> None:
    """Remove a scratch folder, even where a step took its own permissions away."""
    shutil.rmtree(root, ignore_errors=True)
    if root.is_symlink() or not root.exists():
        return
    for parent, folders, _ in os.walk(root):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)
