"""Keeping the values of a plan's `secrets` out of all that is printed, logged or written."""

import base64
import gzip
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import quote, quote_plus

from dsh_notebook.errors import BadInput

SHORTEST_SECRET = 4
SHORTEST_PART = 12
_BLOCK_BYTES = 1 << 20


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """Raises BadInput."""
    values = {name: os.environ.get(name, "") for name in names}
    for name, value in values.items():
        if not value:
            raise BadInput(f"The secret {name} is not set. Set that environment variable.")
        if len(value.strip()) < SHORTEST_SECRET:
            raise BadInput(f"The secret {name} is too short to be told from other text.")
    return values


def _forms(value: str) -> Iterator[str]:
    """As it is, and as a URL, a string literal or Base64 would hold it."""
    raw = os.fsencode(value)
    yield from (value, quote(raw), quote(raw, safe=""), quote_plus(raw))
    yield from (json.dumps(value)[1:-1], repr(value)[1:-1])
    for offset in range(3):  # Base64 spells it in three ways, by where it starts
        whole = raw[offset:][: (len(raw) - offset) // 3 * 3]
        if len(whole) >= 6:
            yield from (base64.b64encode(whole).decode(), base64.urlsafe_b64encode(whole).decode())


class Mask:
    """Puts `[NAME]` in place of the values of these environment variables."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        values = {name: os.environ.get(name, "").strip() for name in names}
        self._names = {
            form: name
            for name, value in values.items()
            if len(value) >= SHORTEST_SECRET
            for form in _forms(value)
        }
        # A table's printout and a preview cut a long value short, so its parts count too.
        self._parts = {
            form[start : start + SHORTEST_PART]: name
            for form, name in self._names.items()
            for start in range(max(len(form) - SHORTEST_PART + 1, 1))
        }
        parts = "|".join(map(re.escape, sorted(self._parts, key=len, reverse=True)))
        self._pattern = re.compile(f"(?=({parts or '(?!)'}))")

    def __bool__(self) -> bool:
        return bool(self._names)

    def __call__(self, text: str) -> str:
        pieces, end = [], 0
        for found in self._pattern.finditer(text) if self else ():
            if found.start() >= end:
                pieces += [text[end : found.start()], f"[{self._parts[found[1]]}]"]
            end = max(end, found.end(1))
        return "".join([*pieces, text[end:]])

    def found_in(self, path: Path) -> str:
        """The name of a secret that the file holds, also within a zip or a gzip file."""
        forms = {
            form.encode(encoding, "surrogatepass"): name
            for form, name in self._names.items()
            for encoding in ("utf-8", "utf-16-le")
        }
        longest = max(map(len, forms), default=0)
        with suppress(OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
            for file in _streams(path) if forms else ():
                window = b""
                for block in iter(partial(file.read, _BLOCK_BYTES), b""):
                    window = window[-longest:] + block
                    if name := next((name for form, name in forms.items() if form in window), ""):
                        return name
        return ""


def _streams(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with path.open("rb") as file:
        yield file
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.open, archive.namelist())
    with gzip.open(path) as unpacked:  # of any other file, the first read fails
        yield unpacked
