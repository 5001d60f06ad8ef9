"""From a name in a plan to a path on the disk, whatever the locale and the Unicode form."""

import os
import sys
import unicodedata
from pathlib import Path

# Under an ASCII locale Python can name other files only by their bytes, which are then UTF-8.
_IS_ASCII_LOCALE = sys.getfilesystemencoding() == "ascii"


def to_os(name: str) -> str:
    return os.fsdecode(name.encode(errors="surrogateescape")) if _IS_ASCII_LOCALE else name


def from_os(name: str | Path) -> str:
    return os.fsencode(name).decode(errors="surrogateescape") if _IS_ASCII_LOCALE else str(name)


def composed(name: str) -> str:
    """The form in which `é` is one character. macOS stores it as two."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def locate(folder: Path, name: str) -> Path:
    """The path that a name stands for, in the Unicode form that the disk has it in."""
    path = folder / to_os(name)
    if name.isascii() or os.path.lexists(path):
        return path
    path = folder
    for part in Path(name).parts:
        forms = (unicodedata.normalize(form, part) for form in ("NFC", "NFD"))
        candidates = [path / to_os(spelling) for spelling in (part, *forms)]
        path = next(filter(os.path.lexists, candidates), candidates[0])
    return path
