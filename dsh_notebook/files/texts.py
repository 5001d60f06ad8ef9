"""Reading, searching and counting text of any size in bounded memory."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path, PurePosixPath
from typing import TextIO

from dsh_notebook.errors import BadInput

PIECE_CHARACTERS = 1 << 16
MAX_JSON_BYTES = 50_000_000
_BEHIND, _AHEAD = 4, 64  # the characters around a match that tell whether its numbers are whole

# These two are slow to compile, so `re` does that on first use.
_IS_CJK = (
    r"[\u3005\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d"
    r"\U00020000-\U0003ffff]"
)

# Words are counted on one byte a character: `a` for a letter or digit, `c` for a Chinese or
# Japanese character, and a space. For most characters the first byte in UTF-8 tells which;
# `_AMBIGUOUS` finds the others.
_AMBIGUOUS = (
    r"[^\0-\x7f\xc0-\xd6\xd8-\xf6\xf8-\u167f\u1681-\u1fff\u3041-\u30fa\u4e00-\u9fff\uac00-\ud7a3]"
)


def _mark(char: str) -> str:
    if not char.isascii() and re.match(_IS_CJK, char):
        return "一"
    if char.isalnum():
        return "a"
    return " " if char.isspace() or char in "，。、；：！？" else "."


def _first_byte_mark(byte: int) -> str:
    if byte < 0x80:
        return _mark(chr(byte))
    return "." if byte < 0xC0 else "c" if 0xE3 <= byte <= 0xE9 else "a"


_MARKS = "".join(map(_first_byte_mark, range(256))).encode()
_UNMARKED = bytes(byte for byte in range(256) if _MARKS[byte] == ord("."))


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower().removeprefix(".")


@contextmanager
def open_text(name: str, path: Path, newline: str | None = None) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeDecodeError as error:
        raise BadInput(
            f"{name} is not UTF-8 text (it has the byte 0x{error.object[error.start]:02x}). "
            "Save it with the encoding UTF-8."
        ) from error
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}.") from error


def read_pieces(name: str, path: Path) -> Iterator[str]:
    with open_text(name, path) as file:
        while piece := file.read(PIECE_CHARACTERS):
            yield piece


def read_pdf(name: str, path: Path) -> Iterator[str]:
    from pypdf import PdfReader

    has_text = False
    try:
        with path.open("rb") as file:
            for page in PdfReader(file).pages:
                if text := page.extract_text().strip():
                    has_text = True
                    yield text.encode(errors="replace").decode() + "\n\n"
    except Exception as error:  # pypdf meets a damaged file with errors of any type
        raise BadInput(
            f"{name} cannot be read as a PDF ({error}). Export it again, with no password."
        ) from error
    if not has_text:
        raise BadInput(f"{name} is a PDF with no text, such as a scan. Run OCR on it first.")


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


def count_words(pieces: Iterable[str], enough: float = float("inf")) -> int:
    """Count until there are enough. A word has a letter or a digit, so `-` and `|` are none."""
    count, last = 0, b" "
    for piece in pieces:
        position = len(piece) if piece.isascii() else 0
        while found := re.compile(_AMBIGUOUS).search(piece, position):
            piece, position = piece.replace(found[0], _mark(found[0])), found.end()
        marks = last + piece.encode().translate(_MARKS, _UNMARKED)
        count += marks.count(b" a")
        if b"c" in marks:
            count += marks.count(b"c", 1) + marks.count(b"ca")
        last = marks[-1:]
        if count >= enough:
            break
    return count


def holds(pieces: Iterable[str], text: str, *, commas_separate: bool = False) -> bool:
    """Whether the text occurs, in any letter case and with any amount of white space.

    Its numbers must be whole ones there. With `commas_separate`, `12,34` is two unless quoted.
    """
    wanted = " ".join(text.casefold().split())
    if not wanted:
        return False
    pattern, has_case = _search_pattern(wanted, commas_separate), wanted != wanted.upper()
    tail = "\0" * _BEHIND
    for piece in chain(pieces, ["\0" * _AHEAD]):
        window = tail + (piece.casefold() if has_case else piece)
        found = pattern.search(window, _BEHIND)
        if found and found.end() + _AHEAD <= len(window):  # or else the next piece decides
            return True
        tail = _tail(window, 2 * (len(wanted) + _AHEAD) + _BEHIND)
    return False


def _search_pattern(wanted: str, commas_separate: bool) -> re.Pattern[str]:
    """White space counts only where it parts two words or numbers."""

    def joins(char: str) -> bool:
        return char.isalnum() and not re.match(_IS_CJK, char)

    points = {found.start() for found in re.finditer(r"(?<=\d)\.(?=\d)", wanted)}
    places = [place for place, char in enumerate(wanted) if char != " "]
    parts = [re.escape(wanted[0])]
    for before, place in pairwise(places):
        if joins(wanted[before]) and joins(wanted[place]):
            parts.append(r"\s++" if place - before > 1 else "")
        elif before not in points and place not in points:
            parts.append(r"\s*+")
        parts.append(re.escape(wanted[place]))
    # Looking behind comes after the first digits, which the search can then skip ahead to.
    digits = found[0] if (found := re.match(r"\d+", wanted)) else ""
    start = digits + _number_start(len(digits), commas_separate) if digits else ""
    return re.compile(start + "".join(parts)[len(digits) :] + _number_end(wanted, commas_separate))


def _number_start(digits: int, commas_separate: bool) -> str:
    """Holds after so many digits if they start a number, with no minus sign before it."""
    in_quotes, read = r'[\d.,]{0,40}"' if commas_separate else "", f".{{{digits}}}"
    return (
        rf"(?<!\d{read})(?<!\d[.'’]{read})(?<!\d[eE][-+]{read})"
        rf"(?<!(?<![\w.)\]])\.{read})"  # as in .5
        rf"(?<!(?<![0-9A-Za-z%)-])[-−]{read})"  # a sign, and no hyphen as in 30-34
        rf"(?!(?<=\d,{read}){in_quotes})"
    )


def _number_end(wanted: str, commas_separate: bool) -> str:
    """Holds where a number that ends the wanted text goes on by nothing but idle zeros."""
    if re.search(r"\d[.,]$", wanted):
        return "" if commas_separate and wanted[-1] == "," else r"(?!\d)"
    if not wanted[-1].isdecimal():
        return ""
    if re.search(r"(?<![\d.])\d+\.\d+$", wanted):
        zeros = "0{0,40}"
    elif commas_separate:
        zeros = r"(?:\.0{1,40})?"
    else:  # three zeros after a comma are thousands
        zeros = r"(?:\.0{1,40}|,00?)?"
    in_quotes = r'[\d.,]{0,40}"' if commas_separate else ""
    return rf"{zeros}(?![.'’]?\d|[eE][-+]?\d|,\d{in_quotes})"


def _tail(window: str, length: int) -> str:
    """The last characters, with each run of white space counted as one."""
    reach = length
    while len(tail := re.sub(r"\s+", " ", window[-reach:])) < length and reach < len(window):
        reach *= 8
    return tail[-length:]
