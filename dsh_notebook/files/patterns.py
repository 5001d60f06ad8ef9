"""Which files a name, a folder or a glob in a plan stands for."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

from dsh_notebook.filenames import composed

PLACEHOLDER = re.compile(r"\{\{\s*(item|stem|index|out)\s*\}\}", re.IGNORECASE)

# `glob.escape` keeps a wildcard literal by putting it in brackets.
_ESCAPED = re.compile(r"\[([*?\[])\]")
_WILDCARD = r"\*+|\?|\[[!^]?+\]?+[^\]/]*\]"
_TOKEN = re.compile(rf"(?P<escaped>{_ESCAPED.pattern})|(?P<wild>{_WILDCARD})|.", re.DOTALL)

# In `may_overlap` a pattern is a row of characters and of these.
_ONE, _NAME, _PATH = "one character", "any part of a name", "any part of a path"
_RUNS = (_NAME, _PATH)
_FILLS = {
    "item": (_PATH,),
    "stem": (_NAME,),
    "index": (_NAME,),
    "out": (*".plan-", _NAME, *"/outputs/", _PATH),
}


@lru_cache(maxsize=4096)
def literal_name(pattern: str) -> str | None:
    """The one file or folder that a pattern names, or None if it has wildcards."""
    if not any(char in pattern for char in "*?["):
        return pattern
    if any(token["wild"] for token in _TOKEN.finditer(pattern)):
        return None
    return _ESCAPED.sub(r"\1", pattern)


def literal_base(pattern: str) -> str:
    """The folders that lead to the first wildcard, or else to the last name."""
    base = []
    for part in pattern.split("/")[:-1]:
        name = literal_name(part)
        if name is None or PLACEHOLDER.search(part):
            break
        base.append(name)
    return "/" if base == [""] else "/".join(base)


def literal_start(pattern: str) -> str:
    """What every name that fits the pattern begins with."""
    return "" if pattern == "." else re.split(r"[*?\[{]", pattern, maxsplit=1)[0]


def starting_with(start: str, ordered: list[str]) -> list[str]:
    return ordered[bisect_left(ordered, start) : bisect_left(ordered, f"{start}\U0010ffff")]


def among(pattern: str, ordered: list[str]) -> list[str]:
    """Those of some sorted names that match, found without trying the pattern on each."""
    if not pattern.isascii():  # the names may have its letters in another Unicode form
        start = re.split(r"[^\0-\x7f]", composed(literal_start(pattern)))[0][:-1]
        return [name for name in starting_with(start, ordered) if matches(pattern, name)]
    names = starting_with(literal_start(pattern), ordered)
    piece = max(re.split(r"\[.*\]|[*?/]|^\.$", pattern), key=len)
    return [name for name in names if piece in name and matches(pattern, name)]


def matches(pattern: str, name: str) -> bool:
    """Whether the file `name` is the pattern's file, lies in its folder or fits its glob."""
    pattern, name = composed(pattern), composed(name)
    if name == pattern:
        return True
    literal = literal_name(pattern)
    if name == literal:
        return True
    folder = "" if pattern == "." else f"{literal or pattern}/"
    if name.startswith(folder):
        below = f"/{name[len(folder) :]}"
        return "/." not in below and "/__pycache__/" not in below
    if literal is not None or ("__pycache__/" in name and "__pycache__" not in pattern):
        return False
    return _compiled(pattern)(name)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.FORCEUNIX
    return glob.compile(pattern.replace("\\", "\\\\"), flags=flags).match


@lru_cache(maxsize=16384)
def may_overlap(a: str, b: str) -> bool:
    """False only if no file can match both patterns, whatever fills their placeholders."""
    a, b = composed(a), composed(b)
    if "." in (a, b):
        return True
    if not re.search(r"[*?\[{]", a + b):
        return f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/")
    return any(_intersect(left, right) for left in _readings(a) for right in _readings(b))


@lru_cache(maxsize=4096)
def _readings(pattern: str) -> tuple[tuple[str, ...], ...]:
    """The pattern as a file or glob, and as a folder if it can be one."""
    tokens: list[str] = []
    for position, piece in enumerate(PLACEHOLDER.split(pattern)):
        if position % 2:
            tokens += _FILLS[piece.lower()]
            continue
        for token in _TOKEN.finditer(piece.replace("**/", "**")):
            if token["escaped"]:
                tokens.append(token[0][1])
            elif token["wild"]:
                tokens.append({"?": _ONE, "*": _NAME}.get(token[0], _wide(token[0])))
            else:
                tokens.append(token[0])
    if "*" in _ESCAPED.sub("", pattern):
        return (tuple(tokens),)
    return tuple(tokens), (*tokens, "/", _PATH)


def _wide(wildcard: str) -> str:
    # Brackets stand for one character, or for themselves in a name such as `data[1].csv`.
    return _PATH if wildcard.startswith("*") else _NAME


def _intersect(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Walk both patterns at once, looking for a name that takes each to its end."""
    todo, seen = [(0, 0)], set()
    while todo:
        i, j = state = todo.pop()
        if state in seen:
            continue
        seen.add(state)
        left, right = a[i] if i < len(a) else "", b[j] if j < len(b) else ""
        if not left and not right:
            return True
        if left in _RUNS:
            todo.append((i + 1, j))
        if right in _RUNS:
            todo.append((i, j + 1))
        if left and right and (_accepts(left, right) or _accepts(right, left)):
            todo.append((i + (left not in _RUNS), j + (right not in _RUNS)))
    return False


def _accepts(token: str, other: str) -> bool:
    return token in (other, _PATH) or (token in (_ONE, _NAME) and other != "/")
