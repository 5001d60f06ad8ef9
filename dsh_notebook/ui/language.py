"""The language of the card and the settings. Messages are written in English and looked up."""

import locale
import os
import re
from functools import cache, lru_cache

_chinese = False


def speak(language: str) -> None:
    """Take the `language` setting; where that is empty, the locale decides."""
    global _chinese
    names = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    language = language or next(filter(None, names), None) or locale.getlocale()[0] or ""
    _chinese = language.lower().startswith(("zh", "chinese"))


def tr(text: str) -> str:
    """One of our own messages, or several joined by dots. An unknown one stays in English."""
    return " · ".join(map(_in_chinese, text.split(" · "))) if _chinese else text


@lru_cache(maxsize=4096)
def _in_chinese(text: str) -> str:
    for pattern, wording in _table():
        if found := pattern.fullmatch(text):
            return wording.format(*found.groups())
    return text


@cache
def _table() -> list[tuple[re.Pattern[str], str]]:
    from dsh_notebook.ui.chinese import MESSAGES

    def pattern(english: str) -> re.Pattern[str]:
        spelled = re.escape(english).replace(r"\(s\)", "s?").replace(r"\{\}", "(.*?)")
        return re.compile(spelled.replace(r"\#", r"([\d,.]+)"), re.DOTALL)

    return [(pattern(english), chinese) for english, chinese in MESSAGES.items()]
