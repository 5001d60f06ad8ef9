"""A stage: a scratch folder that holds what one attempt may see, and takes what it writes."""

import hashlib
import math
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

Stamp = tuple[int, int, int, int]


def stamp(status: os.stat_result) -> Stamp:
    """Changes whenever a file is written, even with the same bytes."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class StageArea:
    """Holds the stages of one plan, on its folder's file system. Use it under the plan's lock."""

    def __init__(self, folder: Path, owner: str) -> None:
        temporary = Path(tempfile.gettempdir())
        # Outside the folder where possible: pytest, Node and git look for settings in parents.
        parent = temporary if temporary.stat().st_dev == folder.stat().st_dev else folder
        prefix = f".dsh-stage-{hashlib.sha256(os.fsencode(folder / owner)).hexdigest()[:12]}-"
        for left_by_a_crash in parent.glob(f"{prefix}*"):
            remove_tree(left_by_a_crash)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        remove_tree(self.path)


class Stage:
    """Holds `files` (name to source). Those in `linkable` are linked when large, not copied."""

    def __init__(
        self,
        area: Path,
        files: Mapping[str, Path],
        folders: Iterable[str] = (),
        linkable: Iterable[str] = (),
        link_from_bytes: int = 64 << 20,
    ) -> None:
        self._root = Path(tempfile.mkdtemp(dir=area))
        self.path = self._root / "work"
        self.scratch = self._root / "scratch"
        self.linked: dict[str, Path] = {}
        self._stamps: dict[str, Stamp] = {}
        self._files = files
        self._folders = {"", *folders, *map(os.path.dirname, files)}
        self._link_from = dict.fromkeys(linkable, link_from_bytes)
        self.scratch.mkdir()
        self._fill()

    def _fill(self) -> None:
        for folder in self._folders:
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name, source in self._files.items():
            self._add(name, source, self._link_from.get(name, math.inf))

    def reset(self) -> None:
        """Put it back as it was at the start."""
        remove_tree(self.path)
        self._fill()

    def _add(self, name: str, source: Path, link_from_bytes: float) -> None:
        status, target = source.stat(), self.path / name
        if status.st_size >= link_from_bytes:
            self.linked[name] = source.resolve()
            target.symlink_to(self.linked[name])
            return
        shutil.copyfile(source, target)
        target.chmod(stat.S_IMODE(status.st_mode) | 0o600)
        # Dated back, so that a write shows even where the clock's ticks are coarse.
        modified = min(status.st_mtime, time.time() - 5)
        os.utime(target, (modified, modified))
        self._stamps[name] = stamp(target.stat())

    def changes(self) -> tuple[dict[str, Stamp], list[str]]:
        """The regular files that were written, and the staged ones that are gone.

        Links are never followed or listed, so none can pass for an output.
        """
        present: dict[str, Stamp] = {}
        pending = [] if self.path.is_symlink() or not self.path.is_dir() else [""]
        while pending:
            prefix = pending.pop()
            (self.path / prefix).chmod(0o700)
            for entry in os.scandir(self.path / prefix):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    present[prefix + entry.name] = stamp(os.lstat(entry.path))
        written = {name: now for name, now in present.items() if now != self._stamps.get(name)}
        gone = (name for name in self._stamps if name not in present)
        return written, [name for name in gone if not os.path.lexists(self.path / name)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        remove_tree(self._root)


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
