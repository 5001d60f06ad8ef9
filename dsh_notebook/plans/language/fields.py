"""Telling a field from prose, and reading its value."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.files.checks import KINDS, parse_check
from dsh_notebook.plans.files.paths import clean_path, split_names, unquote
from dsh_notebook.sandbox.types import ACCESS_LEVELS, LANGUAGES
from dsh_notebook.text import seconds_in

MAX_FIELD_CHARACTERS = 200_000
MAX_AGREE = 10
MAX_TIMEOUT_DAYS = 7

STEP_REFERENCE = re.compile(r"step\s+#?(\d{1,9})", re.IGNORECASE)
LISTS = ("vars", "inputs", "outputs", "for_each")

_FLAGS = {
    **dict.fromkeys(("yes", "true", "on", "y", "是"), True),
    **dict.fromkeys(("no", "false", "off", "n", "否"), False),
}
# What pasting from a word processor or a web page brings along.
_PASTED = str.maketrans("\xa0\u202f", "  ", "\u200b\u2060\ufeff")
_BULLET = r"\s*+(?P<bullet>(?:[-+•◦‣·・●▪–—−－\uf0b7]|\*\s|\d{1,3}[.)]\s)\s*+(?:\[[ xX]\]\s*+)?)?"
_LINE = re.compile(
    _BULLET + r"(?P<open>[*_`]{0,4})(?P<key>[^\W\d_][\w -]{0,24}?)(?P<close>[*_`]{0,4})"
    r"\s*+[:：](?P<value>.*)"
)
_FILE = r"(?:[\w*}]\.[A-Za-z]\w{0,7}\b|\{\{\w+\}\}|\w/\*)"
_NO_COLON = re.compile(_BULLET + r"(?P<key>\w++)(?:\s*+=|\s)(?P<value>.+)")
_OPERATOR = r"(?:[:：]{2}|[<>=≥＞])"


class Field(NamedTuple):
    key: str
    text: str  # the value as written
    line: int
    value: Any = None
    problem: str = ""


def _word(text: str) -> str:
    return text.strip("`*\"'“”.。 ").lower()


def _choice(key: str, options: dict[str, Any], shown: str) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        word = re.sub("[ _]", "-", _word(text))
        if word not in options:
            raise BadInput(f"`{key}` takes {shown}, not `{text}`.")
        return options[word]

    return read


def _names(text: str, *, paths: bool = True) -> list[str]:
    if names := split_names(text, paths=paths):
        return names
    raise BadInput("The list is empty. Put the names on this line, with commas between them.")


def _inputs(text: str) -> list[str | int]:
    """Paths, and the number of each step that is named."""
    if _word(text) == "none":
        return []
    entries: list[str | int] = []
    for name in _names(text):
        if reference := STEP_REFERENCE.fullmatch(name):
            entries.append(int(reference[1]))
        elif re.fullmatch(r"steps?\s+\d[^./]*\.?", name, re.IGNORECASE):
            raise BadInput(f"`{name}` is unclear. Name each step alone: `step 1, step 2`.")
        else:
            entries.append(clean_path(name, "input"))
    return entries


def _outputs(text: str) -> list[str]:
    return [] if _word(text) == "none" else [clean_path(name, "output") for name in _names(text)]


def _items(text: str) -> list[str]:
    items = _names(text, paths=False)
    if any(map(STEP_REFERENCE.fullmatch, items)):
        raise BadInput(
            "`for_each` takes globs or values, not a step. Give a glob of that step's outputs, "
            "such as `parts/*.md`."
        )
    # A plain value stays as typed, so only what is clearly a path is cleaned.
    is_path = re.compile(r"(?!\w+://)(?:\.\.?[/\\]|~/|.*\*|.*/$|\S+\\\S+\.\w+$)").match
    return [clean_path(item, "input") if is_path(item) else item for item in items]


def _model(text: str) -> str:
    name = unquote(text).strip("\"'“”")
    if not name:
        raise BadInput("`model` needs the name of a configured model. Give one, or drop the line.")
    return name


def _vars(text: str) -> list[str]:
    names = split_names(text)
    if not names or not all(name.isidentifier() for name in names):
        raise BadInput(f"`vars` takes names of variables, such as `df, limit`, not `{text}`.")
    return names


def _agree(text: str) -> int:
    if not re.fullmatch(r"\d{1,3}", _word(text)) or not 1 <= int(_word(text)) <= MAX_AGREE:
        raise BadInput(f"`agree` takes a number of attempts from 1 to {MAX_AGREE}, not `{text}`.")
    return int(_word(text))


def _timeout(text: str) -> float:
    seconds = seconds_in(unquote(text).strip("*").rstrip("."))
    if 0 < seconds <= MAX_TIMEOUT_DAYS * 86400:
        return seconds
    raise BadInput(
        f"`timeout` takes a time such as `90s`, `10m` or `2h`, up to {MAX_TIMEOUT_DAYS} days, "
        f"not `{text}`."
    )


FIELDS: dict[str, Callable[[str], Any]] = {
    "inputs": _inputs,
    "outputs": _outputs,
    "access": _choice(
        "access", {level: level for level in ACCESS_LEVELS}, "read, read-shell, write or full"
    ),
    "run": _choice("run", LANGUAGES, "python, node or sh"),
    "model": _model,
    "for_each": _items,
    "vars": _vars,
    **{key: _choice(key, _FLAGS, "yes or no") for key in ("chunk", "stop", "important")},
    "agree": _agree,
    "timeout": _timeout,
}


def known_key(typed: str) -> str | None:
    key = re.sub("[ -]", "_", typed.strip().lower()).replace("foreach", "for_each")
    return key if key in FIELDS or key in KINDS else None


def read_field(line: str, number: int, *, at_top: bool) -> Field | None:
    """The field on a line, or None for prose. `at_top` holds until a step's first prose line."""
    line = line.translate(_PASTED)
    found = _LINE.fullmatch(line)
    if not found:
        return _without_colon(line, number, at_top)
    text, bullet = _undecorated(found), bool(found["bullet"])
    key = known_key(found["key"])
    if key is None:
        return _unknown(found["key"].strip(), text, number, at_top=at_top, bullet=bullet)
    if not (at_top or bullet or key in KINDS):
        return None
    field = _read(key, text, number)
    surely_meant = bullet and (key in KINDS or (at_top and found["key"].islower()))
    if field.problem and not surely_meant and _is_remark(key, text, at_top):
        return None
    return field


def _undecorated(found: re.Match[str]) -> str:
    """The value, without the end of the bold or the backticks that began before its key."""
    text, closing = found["value"].rstrip(), found["open"][::-1].removeprefix(found["close"])
    if closing:
        text = text[len(closing) :] if text.startswith(closing) else text.removesuffix(closing)
    return text.strip()


def _read(key: str, text: str, line: int) -> Field:
    try:
        if len(text) > MAX_FIELD_CHARACTERS:
            raise BadInput(f"A field may have {MAX_FIELD_CHARACTERS:,} characters. Use a glob.")
        value = parse_check(key, text, line) if key in KINDS else FIELDS[key](text)
    except BadInput as error:
        return Field(key, text, line, problem=str(error))
    return Field(key, text, line, value)


def _is_remark(key: str, text: str, at_top: bool) -> bool:
    """Whether a value that is not valid is a sentence, as in `Important: keep the IDs`."""
    if key in KINDS:
        return not re.search(f"{_FILE}|{_OPERATOR}", text) and not (at_top and " " not in text)
    if key in LISTS:
        return False
    first, _, rest = text.partition(" ")
    if not rest:
        return len(text) > 3 and not text.isascii()
    starts_validly = first[0].isdigit() or not _read(key, first.rstrip(",;"), 0).problem
    is_aside = " " not in rest or rest.startswith(("(", "#", "-"))
    return not (starts_validly and is_aside)


def _unknown(typed: str, text: str, line: int, *, at_top: bool, bullet: bool) -> Field | None:
    """A line with an unknown key is prose, unless it is plainly meant as a field."""
    if text.startswith("//"):
        return None
    keys = [*FIELDS, *KINDS]
    among_fields = at_top and bullet and typed.isascii() and typed.islower() and " " not in typed
    like_check = re.match(rf"`?\S{{0,200}}{_FILE}`?\s*(?:[:：]{{2}}|>=|≥)", text)
    for key in get_close_matches(typed.lower(), keys, n=2, cutoff=0.72):
        if among_fields or like_check or _fits(key, typed, text, at_top or bullet, at_top):
            return Field(typed, text, line, problem=f"`{typed}` is unknown. Did you mean `{key}`?")
    if like_check or (among_fields and (text.count(" ") < 2 or re.search(_FILE, text))):
        problem = (
            f"`{typed}` is unknown. The fields and checks, each on a line of its own, are "
            f"{', '.join(keys)}. If the line is prose, start it with a backslash."
        )
        return Field(typed, text, line, problem=problem)
    return None


def _fits(key: str, typed: str, text: str, may_be_field: bool, at_top: bool) -> bool:
    """Whether the value shows that a near miss was meant as `key`."""
    if not (may_be_field or key in KINDS):
        return False
    if key == "exists" and may_be_field and typed.islower() and " " not in text:
        return bool(text)
    if key == "command":
        return bool(text) and bool(get_close_matches(typed.lower(), [key], cutoff=0.85))
    if key in KINDS or key in LISTS:
        swapped = sorted(typed.lower()) == sorted(key)
        return swapped or bool(
            re.match(rf"`?\S{{0,200}}{_FILE}`?\s*(?:$|[,，、:：<>=≥])|step \d+$", text)
        )
    if key == "model":
        return at_top and " " not in text
    return not _read(key, text, 0).problem


def _without_colon(line: str, number: int, at_top: bool) -> Field | None:
    found = _NO_COLON.fullmatch(line)
    if not found or not (key := known_key(found["key"])):
        return None
    text, bullet = found["value"].strip(), bool(found["bullet"])
    if key in KINDS and re.match(rf"(?:`?\S{{0,200}}{_FILE}`?\s*)?(?:::|>=?|≥)", text):
        is_meant = True
    elif key in KINDS or key in LISTS:
        is_path = re.fullmatch(rf"`?\S{{0,200}}{_FILE}`?\s*(?:,.*)?", text)
        is_meant = bullet and bool(is_path or (at_top and found["key"] == "command"))
    else:
        is_meant = bullet and at_top and " " not in text and not _read(key, text, 0).problem
    problem = f"A colon is missing. Write `{key}: {text}`."
    return Field(key, text, number, problem=problem) if is_meant else None
