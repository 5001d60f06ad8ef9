"""Keeping text from users, files and models as text, and small figures in words."""

import re

from dsh_notebook.text import fence_for

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# Terminal controls, overrides of writing direction, and halves of characters.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[&<\[\]*`~|#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def visible(text: str) -> str:
    """Spell out the characters that could hide or reorder what is shown."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def uncoloured(printed: str) -> str:
    """What a program printed, without its colours and with each redraw on a line of its own."""
    return re.sub(r"\r\n?", "\n", _COLOURS.sub("", printed))


def literal(text: str) -> str:
    """One line of Markdown that renders as exactly this text, if it does not start a line."""
    escaped = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", visible(text).strip())
    # MathJax reads the rendered page, and finds no delimiter across elements.
    escaped = re.sub(r"[$\\]", lambda found: f"<span>&#{ord(found[0])};</span>", escaped)
    return escaped.replace("\n", "<br>")


def fenced(text: str, language: str = "text") -> str:
    """A Markdown code block that nothing inside it can close."""
    fence = fence_for(text)
    return f"{fence}{language}\n{visible(text).rstrip()}\n{fence}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(*parts: str) -> str:
    return " · ".join(part for part in parts if part)
