"""Files kept by their content: backups, earlier versions and verified outputs alike."""

import errno
import hashlib
import os
import shutil
import stat
import time
from functools import lru_cache
from pathlib import Path

import msgspec

from dsh_notebook.sandbox.staging import Stamp, stamp

SETTLED_NS = 2_000_000_000


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def file_digest(path: Path) -> str | None:
    """Names a file's content. None where there is no regular file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # A file written a moment ago may be written again without its stamp changing.
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    return _remembered(str(path), stamp(status)) if settled else _hash(path)


@lru_cache(maxsize=50_000)
def _remembered(path: str, _: Stamp) -> str:
    return _hash(Path(path))


def _hash(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def move_whole(source: Path, target: Path) -> None:
    """Never leaves half a file under the target's name, even on another mount."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = target.with_name(f".{digest_of(target.name)}.tmp")
        try:
            shutil.copy(source, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        source.unlink()


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, digest: str) -> Path:
        return self.root / digest

    def take(self, source: Path) -> str:
        """Move a file in that nothing else is writing to."""
        self.root.mkdir(parents=True, exist_ok=True)
        status = source.stat()
        source.chmod(mode := status.st_mode & 0o777 | 0o600)
        target = self.path(digest := _hash(source))
        if target.exists() and target.stat().st_size == status.st_size:
            target.chmod(mode)  # it may be a backup, and is known to be on the disk
            source.unlink()
        else:
            move_whole(source, target)
        return digest

    def copy(self, source: Path) -> str:
        """Copy in a file of the user's, and see that the copy is on the disk."""
        digest = file_digest(source)
        if digest and self.path(digest).exists():
            return digest
        self.root.mkdir(parents=True, exist_ok=True)
        draft = self.root / f".{os.urandom(6).hex()}.tmp"
        try:
            with source.open("rb") as original, draft.open("wb") as copy:
                shutil.copymode(source, draft)
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fsync(copy.fileno())
            return self.take(draft)
        finally:
            draft.unlink(missing_ok=True)

    def back_up(self, source: Path, name: str) -> None:
        """Keep a file that is about to be replaced, under a name that a person can find."""
        digest = self.copy(source)
        with (self.root / "index.tsv").open("a", encoding="utf-8") as index:
            index.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}\t{digest}\t{name}\n")
