"""How the text after a check's name is read and written."""

import re
from collections.abc import Callable
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import split_table
from dsh_notebook.files.paths import (
    CODE_SPAN,
    Role,
    clean_path,
    format_paths,
    quote,
    split_names,
    unquote,
)
from dsh_notebook.plan import expressions
from dsh_notebook.plan.model import Check

_AT_LEAST, _AT_MOST, _EXACTLY = "[>＞][=＝]|[≥⩾≧]", "[<＜][=＝]|[≤⩽≦]", "[=＝]{2}"


class Syntax(NamedTuple):
    parse: Callable[[str, str, int], list[Check]]  # kind, text and line; raises BadInput
    format: Callable[[Check], str]


def _target(text: str) -> str:
    names = split_names(text, paths=True)
    if len(names) != 1:
        raise BadInput("This check takes one path. Backticks keep a name with a comma whole.")
    return _cleaned(names[0])


def _cleaned(target: str, role: Role = "check") -> str:
    """A sheet or table after `#` is no part of the path, and stays as typed."""
    path, table = split_table(target)
    return clean_path(path, role) + (f"#{table.strip()}" if table else "")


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
    target, number = _split(text, _AT_LEAST, ">=")
    return [Check(kind, target, line, minimum=_whole_number(number, ">="))]


def _parse_bound(kind: str, text: str, line: int) -> list[Check]:
    outside_backticks = re.sub(CODE_SPAN, "", text)
    if re.search(_AT_LEAST, outside_backticks):
        return _parse_minimum(kind, text, line)
    if re.search(_AT_MOST, outside_backticks):
        target, number = _split(text, _AT_MOST, "<=")
        return [Check(kind, target, line, maximum=_whole_number(number, "<="))]
    target, number = _split(text, _EXACTLY, ">=`, `==` or `<=")
    count = _whole_number(number, "==")
    return [Check(kind, target, line, minimum=count, maximum=count)]


def _whole_number(number: str, sign: str) -> int:
    found = re.fullmatch(
        r"(\d{1,15}|\d{1,3}(?:[,_]\d{3}){1,4})(?: (?:word|row|file)s?)?\.?", unquote(number)
    )
    if not found:
        raise BadInput(f"A whole number must follow `{sign}`.")
    return int(re.sub("[,_]", "", found[1]))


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


def _parse_sources(kind: str, text: str, line: int) -> list[Check]:
    target, rest = _split(text, "[:：]{2}", "::")
    if not (sources := split_names(rest, paths=True)):
        raise BadInput("At least one file must follow `::`.")
    return [Check(kind, target, line, values=tuple(_cleaned(name, "input") for name in sources))]


def _parse_choices(kind: str, text: str, line: int) -> list[Check]:
    """The values are the column, and then what it may hold."""
    target, rest = _split(text, "[:：]{2}", "::")
    found = re.fullmatch(rf"(?P<column>(?>{CODE_SPAN})?.*?)\sin\s(?P<choices>.+)", rest)
    column, choices = (split_names(found[g]) if found else [] for g in ("column", "choices"))
    if found and re.search(r'(?:^|[,，、])\s*""\s*(?:$|[,，、])', found["choices"]):
        choices.append("")
    if len(column) != 1 or not choices:
        raise BadInput("One column, `in` and its values must follow `::`.")
    return [Check(kind, target, line, values=(*column, *choices))]


def _parse_expression(kind: str, text: str, line: int) -> list[Check]:
    expressions.validate(expression := unquote(text).strip())
    return [Check(kind, expression, line)]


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


def _format_names(check: Check) -> str:
    return f"{_format_target(check)} :: {format_paths(check.values)}"


def _format_bound(check: Check) -> str:
    if check.maximum is None:
        return f"{_format_target(check)} >= {check.minimum}"
    sign = "==" if check.minimum == check.maximum else "<="
    return f"{_format_target(check)} {sign} {check.maximum}"


def _format_choices(check: Check) -> str:
    column, *choices = check.values
    name = quote(column) if " in " in f"{column} " else format_paths([column])
    listed = ", ".join(format_paths([choice]) or '""' for choice in choices)
    return f"{_format_target(check)} :: {name} in {listed}"


SYNTAXES = {
    "path": Syntax(_parse_paths, _format_target),
    "path >= number": Syntax(_parse_minimum, _format_bound),
    "path >= == <= number": Syntax(_parse_bound, _format_bound),
    "path :: text": Syntax(_parse_text, _format_text),
    "path [:: text]": Syntax(_parse_optional_text, _format_text),
    "path :: names": Syntax(_parse_names, _format_names),
    "path :: paths": Syntax(_parse_sources, _format_names),
    "path :: name in names": Syntax(_parse_choices, _format_choices),
    "expression": Syntax(_parse_expression, lambda c: c.target),
    "command": Syntax(_parse_command, lambda c: _quoted(c.target)),
}
