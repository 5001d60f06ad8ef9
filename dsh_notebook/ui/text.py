"""Escaping text from users, files and models for terminals and Markdown."""

import re

from dsh_notebook.i18n import join
from dsh_notebook.text import fence_for

_COLOURS = r"\x1b\[[0-9;]*m"
# Terminal controls, overrides of writing direction, and surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = r"(?i)[&<\[\]*`~|#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."


def printable(text: str) -> str:
    """Escape the characters that could hide or reorder what is shown."""
    if not _CONTROLS.search(text):  # the same object, so that a message stays translatable
        return text
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def strip_colours(printed: str) -> str:
    """What a program printed, without its colours and with each redraw on a line of its own."""
    return re.sub(r"\r\n?", "\n", re.sub(_COLOURS, "", printed))


def escape_md(text: str) -> str:
    """One line of Markdown that renders as exactly this text, if it does not start a line."""
    escaped = re.sub(_MARKUP, lambda found: f"&#{ord(found[0])};", printable(text).strip())
    # MathJax reads the rendered page, and finds no delimiter across elements.
    escaped = re.sub(r"[$\\]", lambda found: f"<span>&#{ord(found[0])};</span>", escaped)
    return escaped.replace("\n", "<br>")


def escape_message(text: str) -> str:
    """As `escape_md`, with what stands in backticks set as code."""
    return re.sub("&#96;(.+?)&#96;", r"<code>\1</code>", escape_md(text))


def fenced(text: str, language: str = "text") -> str:
    """A Markdown code block that nothing inside it can close."""
    fence = fence_for(text)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(*parts: str) -> str:
    return join(" · ", parts)
