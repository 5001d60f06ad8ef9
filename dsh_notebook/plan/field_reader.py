"""Telling a field or a check from prose."""

import re
from difflib import get_close_matches
from typing import Any, NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.plan.checks import COMMON_NAMES, Checks, parse_check
from dsh_notebook.plan.fields import FIELDS, LISTS

MAX_FIELD_CHARACTERS = 200_000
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


class ParsedField(NamedTuple):
    key: str
    text: str  # the value as written
    line: int
    value: Any = None
    problem: str = ""


class FieldReader(NamedTuple):
    checks: Checks

    def known_key(self, typed: str) -> str | None:
        key = re.sub("[ -]", "_", typed.strip().lower()).replace("foreach", "for_each")
        return key if key in FIELDS or key in self.checks else None

    def read_field(self, line: str, number: int, *, at_top: bool) -> ParsedField | None:
        """The field on a line, or None for prose. `at_top` holds until a step's first prose."""
        line = line.translate(_PASTED)
        found = _LINE.fullmatch(line)
        if not found:
            return self._without_colon(line, number, at_top)
        text, bullet = _undecorated(found), bool(found["bullet"])
        key = self.known_key(found["key"])
        if key is None:
            return self._unknown(found["key"].strip(), text, number, at_top=at_top, bullet=bullet)
        if not (at_top or bullet or key in self.checks):
            return None
        field = self.read(key, text, number)
        if field.problem and _may_be_prose(key, text):
            is_short = text.count(" ") < 2 or re.search(_FILE, text)
            return field if at_top and bullet and found["key"].islower() and is_short else None
        surely_meant = bullet and (key in self.checks or (at_top and found["key"].islower()))
        if field.problem and not surely_meant and self._is_remark(key, text, at_top):
            return None
        return field

    def read(self, key: str, text: str, line: int) -> ParsedField:
        try:
            if len(text) > MAX_FIELD_CHARACTERS:
                raise BadInput(f"A field may have {MAX_FIELD_CHARACTERS:,} characters. Use a glob.")
            value = (
                parse_check(self.checks[key], text, line)
                if key in self.checks
                else FIELDS[key].parse(text)
            )
        except BadInput as error:
            return ParsedField(key, text, line, problem=str(error))
        return ParsedField(key, text, line, value)

    def _is_remark(self, key: str, text: str, at_top: bool) -> bool:
        """Whether a value that is not valid is a sentence, as in `Important: keep the IDs`."""
        if key in self.checks:
            return not re.search(f"{_FILE}|{_OPERATOR}", text) and not (at_top and " " not in text)
        if key in LISTS:
            return key == "secrets" and " " in text
        first, _, rest = text.partition(" ")
        if not rest:
            return len(text) > 3 and not text.isascii()
        starts_validly = first[0].isdigit() or not self.read(key, first.rstrip(",;"), 0).problem
        is_aside = " " not in rest or rest.startswith(("(", "#", "-"))
        return not (starts_validly and is_aside)

    def _unknown(
        self, typed: str, text: str, line: int, *, at_top: bool, bullet: bool
    ) -> ParsedField | None:
        """A line with an unknown key is prose, unless it is plainly meant as a field."""
        if text.startswith("//"):
            return None
        keys = [*FIELDS, *self.checks]
        among_fields = (
            at_top and bullet and typed.isascii() and typed.islower() and " " not in typed
        )
        like_check = re.match(rf"`?\S{{0,200}}{_FILE}`?\s*(?:[:：]{{2}}|>=|≥)", text)
        likely = [key for key in keys if not _may_be_prose(key, text)]
        for key in get_close_matches(typed.lower(), likely, n=2, cutoff=0.72):
            if among_fields or like_check or self._fits(key, typed, text, at_top or bullet, at_top):
                return ParsedField(
                    typed, text, line, problem=f"`{typed}` is unknown. Did you mean `{key}`?"
                )
        if like_check or (among_fields and (text.count(" ") < 2 or re.search(_FILE, text))):
            problem = (
                f"`{typed}` is unknown. The fields and checks, each on a line of its own, are "
                f"{', '.join(keys)}. If the line is prose, start it with a backslash."
            )
            return ParsedField(typed, text, line, problem=problem)
        return None

    def _fits(self, key: str, typed: str, text: str, may_be_field: bool, at_top: bool) -> bool:
        """Whether the value shows that a near miss was meant as `key`."""
        if not (may_be_field or key in self.checks):
            return False
        if key == "exists" and may_be_field and typed.islower() and " " not in text:
            return bool(text)
        if key == "command":
            return bool(text) and bool(get_close_matches(typed.lower(), [key], cutoff=0.85))
        if key in self.checks or key in LISTS:
            swapped = sorted(typed.lower()) == sorted(key)
            return swapped or bool(
                re.match(rf"`?\S{{0,200}}{_FILE}`?\s*(?:$|[,，、:：<>=≥])|step \d+$", text)
            )
        if key == "model":
            return at_top and " " not in text
        return not self.read(key, text, 0).problem

    def _without_colon(self, line: str, number: int, at_top: bool) -> ParsedField | None:
        found = _NO_COLON.fullmatch(line)
        if not found or not (key := self.known_key(found["key"])):
            return None
        text, bullet = found["value"].strip(), bool(found["bullet"])
        if key in self.checks and re.match(rf"(?:`?\S{{0,200}}{_FILE}`?\s*)?(?:::|>=?|≥)", text):
            is_meant = True
        elif key in COMMON_NAMES:
            is_meant = bullet and at_top and not _may_be_prose(key, text)
        elif key in self.checks or key in LISTS:
            is_path = re.fullmatch(rf"`?\S{{0,200}}{_FILE}`?\s*(?:,.*)?", text)
            is_meant = bullet and bool(is_path or (at_top and found["key"] == "command"))
        else:
            is_meant = bullet and at_top and " " not in text and not self.read(key, text, 0).problem
        problem = f"A colon is missing. Write `{key}: {text}`."
        return ParsedField(key, text, number, problem=problem) if is_meant else None


def _may_be_prose(key: str, text: str) -> bool:
    """Such as `Values: in euros`, which has none of the signs that the check needs."""
    signs = r"[=<>]|\w[(\[]" if key == "assert" else "[:：]{2}"
    return key in COMMON_NAMES and not re.search(signs, text)


def _undecorated(found: re.Match[str]) -> str:
    """The value, without the end of the bold or the backticks that began before its key."""
    text, closing = found["value"].rstrip(), found["open"][::-1].removeprefix(found["close"])
    if closing:
        text = text[len(closing) :] if text.startswith(closing) else text.removesuffix(closing)
    return text.strip()
