"""Small jobs on text that several layers share."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import islice

from dsh_notebook.i18n import msg, plural

_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86_400),
}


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


def short_list(names: Collection[str], most: int = 5) -> str:
    """A list such as `a, b and 7 more`."""
    shown = ", ".join(islice(names, most))
    more = len(names) - most
    return msg("{names} and {more:,} more", names=shown, more=more) if more > 0 else shown


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes:
        return msg("{minutes} min {seconds} s", minutes=minutes, seconds=rest)
    return msg("{seconds} s", seconds=f"{seconds:.1f}" if seconds < 10 else rest)


def long_duration(seconds: float) -> str:
    """In its largest whole unit, as an age is given."""
    if seconds >= 86_400:
        return plural("{n:,} day", "{n:,} days", int(seconds // 86_400))
    if seconds >= 3600:
        return plural("{n} hour", "{n} hours", int(seconds // 3600))
    if seconds >= 60:
        return plural("{n} minute", "{n} minutes", int(seconds // 60))
    return plural("{n} second", "{n} seconds", int(seconds))


def byte_size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"


def fence_for(text: str) -> str:
    """A Markdown fence that nothing in the text can close."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])


def seconds_in(text: str) -> float:
    """The length of a time such as `90`, `10m` or `1h 30m`; 0 for what is none."""
    part, text = r"(\d*+\.?\d++|\d++)\s*+([a-z]*+)\s*+", text.lower()
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part}){{1,3}}", text) else []
    if not all(unit in _SECONDS and (unit or len(parts) == 1) for _, unit in parts):
        return 0
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def quoted(value: object) -> str:
    """As Python source, with the double quotes that a model is likely to write."""
    if not isinstance(value, str):
        return repr(value)
    return json.dumps(value, ensure_ascii=False) if value.isprintable() else json.dumps(value)


def sections(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def listed(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {line}" for line in lines)]) if lines else ""
