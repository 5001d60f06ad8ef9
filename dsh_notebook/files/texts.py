"""Reading text in any common encoding."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TextIO

from dsh_notebook.errors import BadInput

UTF8_NAMES = ("utf-8", "utf-8-sig")
PIECE_CHARACTERS = 1 << 16
MAX_JSON_BYTES = 50_000_000
SEARCHED_BYTES = 16_000_000
_BLOCK_BYTES = 1 << 16


class OverLimit(BadInput):
    """Reading a file took too much time or memory."""


class Damaged(BadInput):
    """A file is not what its name says. One that is only too large, or locked, is not damaged."""


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower().removeprefix(".")


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}.") from error


def encoding_of(name: str, path: Path) -> str:
    """Judged where the text first leaves ASCII, which may be far down."""
    with read_errors(name), path.open("rb") as file:
        blocks = islice(iter(lambda: file.read(_BLOCK_BYTES), b""), SEARCHED_BYTES // _BLOCK_BYTES)
        start = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        if not start:
            return "utf-8"
        start += file.read(2 * _BLOCK_BYTES)
    import chardet

    found = chardet.detect(
        start,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


@contextmanager
def open_text(
    name: str, path: Path, newline: str | None = None, encoding: str = ""
) -> Iterator[TextIO]:
    encoding = encoding or encoding_of(name, path)
    try:
        with read_errors(name), path.open(encoding=encoding, newline=newline) as file:
            yield file
    except UnicodeDecodeError as error:
        raise BadInput(
            f"{name} is not {encoding} text throughout (it has the byte "
            f"0x{error.object[error.start]:02x}). Save it with the encoding UTF-8."
        ) from error


def read_pieces(name: str, path: Path) -> Iterator[str]:
    with open_text(name, path) as file:
        while piece := file.read(PIECE_CHARACTERS):
            yield piece


def read_json(name: str, path: Path) -> object:
    with open_text(name, path) as file:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise BadInput(
                f"{name} is over {MAX_JSON_BYTES // 10**6} MB, too large to read as JSON here. "
                "Check it with a `command:`."
            )
        text = file.read()
    try:
        return json.loads(text)  # unlike msgspec it reads NaN, which Python code often writes
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON ({error}). It starts: {text[:80]!r}") from error
