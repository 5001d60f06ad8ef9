"""Gives each text of a chart an installed font for the characters that its own fonts lack."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from . import FONT_FOLDERS, wrap

_DEFAULT = "DejaVu Sans"  # comes with matplotlib
_PLACEHOLDERS = "Last Resort"  # has a box for every character
# One Chinese character is drawn differently in each of these, which a font's name ends in.
_REGIONS = {"HIRAGANA": "JP", "KATAKANA": "JP", "HANGUL": "KR"}
_INVISIBLE = ("Cc", "Cf", "Zs", "Zl", "Zp")
_told: set[str] = set()


def install(on_missing: Callable[[str], object]) -> None:
    """`on_missing` gets the characters that no font has."""
    # Every measuring and drawing of a text starts here. Tick labels have no text until then.
    wrap(sys.modules["matplotlib.text"].Text, "_get_layout", partial(_add_fonts, on_missing))


def _manager() -> Any:
    return sys.modules["matplotlib.font_manager"]


def _add_fonts(on_missing: Callable[[str], object], args: tuple[Any, ...], _: object) -> None:
    text = args[0]
    words = text.get_text()
    if words.isascii() or text.get_usetex():
        return
    properties = text.get_fontproperties()
    # A text with a formula is drawn in its first font alone.
    is_math = sys.modules["matplotlib.cbook"].is_math_text(words) and text.get_parse_math()
    files = _files(properties.copy())
    missing = _lacking(files[:1] if is_math else files, words)
    added: list[str] = []
    while missing and not properties.get_file() and not (is_math and added):
        if not (font := _best_font(missing)):
            break
        added.append(font.name)
        missing = _lacking([_file_of(font)], missing)
    if added:
        own = list(properties.get_family())
        # The default stays ahead, for the Latin letters of a text whose own font is not installed.
        text.set_fontfamily(
            list(dict.fromkeys(added + own if is_math else [*own, _DEFAULT, *added]))
        )
    if new := "".join(character for character in missing if character not in _told):
        _told.update(new)
        on_missing(new)


@cache
def _files(properties: Any) -> list[Any]:
    return list(_manager().fontManager._find_fonts_by_props(properties))


def _file_of(font: Any) -> Any:
    index = getattr(font, "index", 0)  # in a collection of fonts, since matplotlib 3.11
    return _manager().FontPath(font.fname, index) if index else font.fname


def _lacking(files: list[Any], words: str) -> str:
    fonts = [_manager().get_font(file) for file in files]
    return "".join(
        character
        for character in dict.fromkeys(words)
        if not any(font.get_char_index(ord(character)) for font in fonts)
        and unicodedata.category(character) not in _INVISIBLE
        and not "\ufe00" <= character <= "\ufe0f"  # these only choose a variant
    )


@cache
def _best_font(characters: str) -> Any:
    if font := _best_listed_font(characters):
        return font
    _list_new_fonts()
    return _best_listed_font(characters)


def _best_listed_font(characters: str) -> Any:
    scripts = (unicodedata.name(character, "").partition(" ")[0] for character in characters)
    region = next((_REGIONS[script] for script in scripts if script in _REGIONS), "SC")

    def preference(font: Any) -> tuple[object, ...]:
        is_plain = font.style == "normal" and font.weight in (400, "normal", "regular")
        is_sans = "Sans" in font.name and "Mono" not in font.name
        return not is_plain, not is_sans, not font.name.endswith(region), font.name

    best, fewest, tried = None, len(characters), set()
    for font in sorted(_manager().fontManager.ttflist, key=preference):
        if font.name in tried or font.name.startswith(_PLACEHOLDERS):
            continue
        with suppress(OSError, RuntimeError):  # it is gone, or the sandbox keeps it closed
            lacking = len(_lacking([_file_of(font)], characters))
            tried.add(font.name)
            if lacking < fewest:
                best, fewest = font, lacking
        if not fewest:
            break
    return best


@cache
def _list_new_fonts() -> None:
    """matplotlib lists the fonts once, and never sees one that is installed later."""
    manager = _manager()
    own = list(filter(None, os.environ.get(FONT_FOLDERS, "").split(os.pathsep)))
    found = {*manager.findSystemFonts(), *manager.findSystemFonts(own)}
    for path in sorted(found - {font.fname for font in manager.fontManager.ttflist}):
        with suppress(Exception):
            manager.fontManager.addfont(path)
