"""Results of reading a file, kept by its content, so that its copies are not read again."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from dsh_notebook.sandbox.staging import is_settled, stamp

LARGEST_HASHED_BYTES = 64 << 20
_MOST_KEPT = 256

T = TypeVar("T")
_kept: dict[Hashable, Any] = {}  # the least recently used comes first
_lock = threading.Lock()


def cached(read: Callable[[str, Path], T], name: str, path: Path) -> T:
    """`read(name, path)`, which must give a small result that no caller changes."""
    status = path.stat()
    if status.st_size <= LARGEST_HASHED_BYTES:
        with path.open("rb") as file:
            key: Hashable = (read, name, hashlib.file_digest(file, "sha256").digest())
    elif is_settled(status):
        key = (read, name, status.st_dev, stamp(status))
    else:
        return read(name, path)
    with _lock:
        found = _kept.pop(key, None)
    result: T = read(name, path) if found is None else found
    if stamp(path.stat()) == stamp(status):  # or it was saved while it was being read
        with _lock:
            _kept[key] = result
            if len(_kept) > _MOST_KEPT:
                del _kept[next(iter(_kept))]
    return result
