"""Results of reading a file, kept by its content, so that its copies are not read again."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from dsh_notebook.files.texts import OverLimit
from dsh_notebook.sandbox.staging import Stamp, is_settled, stamp

LARGEST_HASHED_BYTES = 64 << 20
_MOST_KEPT, _MOST_KEPT_BYTES = 2_000, 64 << 20

T = TypeVar("T")
_kept: dict[Hashable, tuple[Any, int]] = {}  # with its size; the least recently used comes first
_lock = threading.Lock()


def cached(read: Callable[[str, Path], T], name: str, path: Path) -> T:
    """`read(name, path)`, whose result no caller may change."""
    status = path.stat()
    if status.st_size <= LARGEST_HASHED_BYTES:
        digest = _digest if is_settled(status) else _digest.__wrapped__
        key: Hashable = (read, name, digest(path, stamp(status)))
    elif is_settled(status):
        key = (read, name, status.st_dev, stamp(status))
    else:
        return read(name, path)
    with _lock:
        found = _kept.pop(key, None)
    try:
        result: T | OverLimit = found[0] if found else read(name, path)
    except OverLimit as error:  # trying again would take as long
        result = OverLimit(error.message)
    if stamp(path.stat()) == stamp(status):  # or it was saved while it was being read
        with _lock:
            _kept[key] = found or (result, len(pickle.dumps(result)))
            total = 0 if found else sum(size for _, size in _kept.values())
            while len(_kept) > _MOST_KEPT or (total > _MOST_KEPT_BYTES and len(_kept) > 1):
                total -= _kept.pop(next(iter(_kept)))[1]
    if isinstance(result, OverLimit):
        raise OverLimit(result.message)
    return result


@lru_cache(maxsize=_MOST_KEPT)
def _digest(path: Path, _: Stamp) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
