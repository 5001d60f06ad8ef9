"""How the text after a check's name is read and written."""

import re
from collections.abc import Callable
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import split_table
from dsh_notebook.files.paths import (
    CODE_SPAN,
    clean_path,
    format_paths,
    quote,
    split_names,
    unquote,
)
from dsh_notebook.plan.model import Check


class Syntax(NamedTuple):
    parse: Callable[[str, str, int], list[Check]]  # kind, text and line; raises BadInput
    format: Callable[[Check], str]


def _target(text: str) -> str:
    names = split_names(text, paths=True)
    if len(names) != 1:
        raise BadInput("This check takes one path. Backticks keep a name with a comma whole.")
    return _cleaned(names[0])


def _cleaned(target: str) -> str:
    """A sheet or table after `#` is no part of the path, and stays as typed."""
    path, table = split_table(target)
    return clean_path(path, "check") + (f"#{table.strip()}" if table else "")


def _split(text: str, operator: str, sign: str) -> tuple[str, str]:
    found = re.fullmatch(rf"(?P<path>(?>{CODE_SPAN})?.*?)(?:{operator})(?P<rest>.*)", text)
    if not found:
        raise BadInput(f"This check needs `{sign}` after its path.")
    return _target(found["path"]), found["rest"].strip()


def _parse_paths(kind: str, text: str, line: int) -> list[Check]:
    if re.search("::|[<>]=|≥", re.sub(CODE_SPAN, "", text)):
        raise BadInput("This check takes only a path.")
    names = split_names(text, paths=True)
    return [Check(kind, _cleaned(name), line) for name in names or [_target(text)]]


def _parse_minimum(kind: str, text: str, line: int) -> list[Check]:
    target, number = _split(text, "[>＞][=＝]|[≥⩾≧]", ">=")
    found = re.fullmatch(
        r"(\d{1,15}|\d{1,3}(?:[,_]\d{3}){1,4})(?: (?:word|row|file)s?)?\.?", unquote(number)
    )
    if not found:
        raise BadInput("A whole number must follow `>=`.")
    return [Check(kind, target, line, minimum=int(re.sub("[,_]", "", found[1])))]


def _parse_text(kind: str, text: str, line: int) -> list[Check]:
    target, rest = _split(text, "[:：]{2}", "::")
    if not unquote(rest).strip():
        raise BadInput("The text to look for must follow `::`.")
    return [Check(kind, target, line, values=(unquote(rest),))]


def _parse_names(kind: str, text: str, line: int) -> list[Check]:
    target, rest = _split(text, "[:：]{2}", "::")
    if not (names := split_names(rest)):
        raise BadInput("At least one name must follow `::`.")
    return [Check(kind, target, line, values=tuple(names))]


def _parse_command(kind: str, text: str, line: int) -> list[Check]:
    if not unquote(text).strip("` "):
        raise BadInput("The command must stand on the same line.")
    return [Check(kind, unquote(text), line)]


def _parse_optional_text(kind: str, text: str, line: int) -> list[Check]:
    return (_parse_text if re.search("[:：]{2}", text) else _parse_paths)(kind, text, line)


def _format_target(check: Check) -> str:
    return format_paths([check.target])


def _quoted(text: str) -> str:
    return text if unquote(text) == text else quote(text)


def _format_text(check: Check) -> str:
    return " :: ".join([_format_target(check), *map(_quoted, check.values)])


SYNTAXES = {
    "path": Syntax(_parse_paths, _format_target),
    "path >= number": Syntax(_parse_minimum, lambda c: f"{_format_target(c)} >= {c.minimum}"),
    "path :: text": Syntax(_parse_text, _format_text),
    "path [:: text]": Syntax(_parse_optional_text, _format_text),
    "path :: names": Syntax(
        _parse_names, lambda c: f"{_format_target(c)} :: {format_paths(c.values)}"
    ),
    "command": Syntax(_parse_command, lambda c: _quoted(c.target)),
}
