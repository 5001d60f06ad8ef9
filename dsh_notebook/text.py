"""Shortening text for prompts and messages."""

from collections.abc import Collection
from itertools import islice


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, where errors are, and say what was left out."""
    if len(text) <= limit:
        return text
    half = limit // 2
    left_out = len(text) - 2 * half
    return f"{text[:half]}\n[{left_out:,} characters left out]\n{text[len(text) - half :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def some(names: Collection[str], most: int = 5) -> str:
    """A list such as `a, b and 7 more`."""
    shown = ", ".join(islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
