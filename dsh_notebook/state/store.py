"""Files kept by their content: backups, earlier versions and verified outputs alike."""

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import msgspec

from dsh_notebook.files.databases import readable
from dsh_notebook.plan.model import Plan
from dsh_notebook.sandbox.staging import Stamp, is_settled, stamp
from dsh_notebook.storage import save


class Version(msgspec.Struct, frozen=True):
    """A file as one step sees it."""

    digest: str
    path: Path  # where these bytes are now
    maker: str = ""  # the unit, or nothing for the user
    from_user: bool = True  # it is the user's file, or was made from it in place
    lost: bool = False  # no intact copy is left


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=str)).hexdigest()[:16]


def plan_digest(plan: Plan) -> str:
    return digest_of([plan.text, plan.params] if plan.params else plan.text)


def file_digest(path: Path) -> str | None:
    """Names the content of a user's file. None where there is no regular file."""
    return bytes_digest(readable(path))


def bytes_digest(path: Path) -> str | None:
    """The same for a file that is known to be no open database."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return _remembered(str(path), stamp(status)) if is_settled(status) else _hash(path)


@lru_cache(maxsize=100_000)
def _remembered(path: str, _: Stamp) -> str:
    return _hash(Path(path))


def _hash(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def copy_durably(source: Path, target: Path, mode: int) -> None:
    """The copy is on the disk when this returns, and was never more open than `mode`."""
    target.unlink(missing_ok=True)  # a crash may have left a read-only one
    with source.open("rb") as original, target.open("wb") as copy:
        target.chmod(mode)
        shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())


def move_whole(source: Path, target: Path) -> None:
    """Never leaves half a file under the target's name, even on another mount."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        temporary = target.with_name(f".{digest_of(ascii(target.name))}.tmp")
        try:
            copy_durably(source, temporary, source.stat().st_mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        source.unlink()


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._index = root / "index.tsv"

    def path(self, digest: str) -> Path:
        return self.root / digest

    def holds(self, digest: str) -> bool:
        """A copy may have been deleted, or cut short by a power failure."""
        return bytes_digest(self.path(digest)) == digest

    def take(self, source: Path) -> str:
        """Move a file in that nothing else is writing to."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        source.chmod(mode := source.stat().st_mode & 0o777 | 0o600)
        if self.holds(digest := _hash(source)):
            self.restrict(digest, mode)
            source.unlink()
        else:
            move_whole(source, self.path(digest))
        return digest

    def restrict(self, digest: str, mode: int) -> None:
        """Make a copy as private as a file with this mode, and executable if that is."""
        old = stat.S_IMODE(self.path(digest).stat().st_mode)
        if (new := old & (mode | 0o700) | mode & 0o111) != old:
            self.path(digest).chmod(new)

    def copy(self, source: Path) -> str:
        """Copy in a file of the user's, and see that the copy is on the disk."""
        source = readable(source)
        mode = source.stat().st_mode
        if (digest := bytes_digest(source)) and self.holds(digest):
            self.restrict(digest, mode)
            with self.path(digest).open("r+b") as held:  # results are stored with no flush
                os.fsync(held.fileno())
            return digest
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        temporary = self.root / f".{os.urandom(6).hex()}.tmp"
        try:
            copy_durably(source, temporary, mode)
            return self.take(temporary)
        finally:
            temporary.unlink(missing_ok=True)

    def back_up(self, source: Path, name: str) -> None:
        """Keep a file that is about to be replaced, under a name that a person can find."""
        digest = self.copy(source)
        with self._index.open("a", encoding="utf-8") as index:
            index.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}\t{digest}\t{name}\n")

    def backups(self) -> list[str]:
        """The digests of the files that were replaced or deleted, the latest last."""
        return [digest for digest, _ in self._index_lines()]

    def remove(self, digests: Collection[str]) -> None:
        for digest in digests:
            self.path(digest).unlink(missing_ok=True)
        lines = self._index_lines()
        if len(kept := [line for digest, line in lines if digest not in digests]) < len(lines):
            save(self._index, b"".join(kept), durable=True)

    def _index_lines(self) -> list[tuple[str, bytes]]:
        lines = self._index.read_bytes().splitlines(True) if self._index.exists() else []
        return [(line.partition(b"\t")[2][:32].decode(errors="replace"), line) for line in lines]
