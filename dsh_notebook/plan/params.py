"""A plan's parameters: their declaration under the title, and their values in a step."""

import glob
import hashlib
import json
import re
from collections.abc import Mapping
from difflib import get_close_matches

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import Role, unquote, validate_path
from dsh_notebook.files.patterns import PLACEHOLDER
from dsh_notebook.plan import expressions
from dsh_notebook.plan.model import Check
from dsh_notebook.plan.placeholders import SECOND_SHELL, fill_command
from dsh_notebook.text import short_list

MAX_VALUE_CHARACTERS = 1_000
PREFIX = "DSH_PARAM_"
_DECLARATION = re.compile(
    r"\s*+(?P<bullet>[-+•]|\*\s)?\s*+[*_`]{0,2}(?P<key>params?|parameters?)[*_`]{0,2}\s*+[:：]"
    r"(?:\*\*)?(?P<entries>.*)",
    re.IGNORECASE,
)
_ENTRY = re.compile(
    r"""\s*+(?P<name>[^\s=＝,，]++)\s*+[=＝]\s*+
    (?P<value>(?:`[^`]*`|"[^"]*"|“[^”]*”|'[^']*')(?=\s*+(?:[,，]|$))|.*?)
    \s*+(?:[,，;](?=\s*+[^\s=＝,，]++\s*+[=＝])|$)""",
    re.VERBOSE,
)
ANY_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def read_declaration(line: str) -> list[tuple[str, str]] | None:
    """The names and defaults on a `params:` line. None for any other line."""
    if not (found := _DECLARATION.fullmatch(line.replace("\xa0", " "))):
        return None
    text, entries = unquote(found["entries"]), []
    while text and (entry := _ENTRY.match(text)):
        value = entry["value"]
        is_quoted = len(value) > 1 and value[0] + value[-1] in ('""', "“”", "''", "``")
        entries.append((entry["name"], value[1:-1] if is_quoted else value))
        text = text[entry.end() :]
    if not entries and not (found["key"] == "params" and found["bullet"]):
        return None
    if text or not entries:
        raise BadInput("Give each parameter a default, as in `params: month = 2027-01`.")
    for name, value in entries:
        if not (name.isascii() and name.isidentifier()) or PLACEHOLDER.match(f"{{{{{name}}}}}"):
            raise BadInput(
                f"`{name}` cannot name a parameter. Use ASCII letters, digits and _, "
                "and not item, stem, index or out."
            )
        _validate_value(name, value)
    return entries


def is_declaration(line: str) -> bool:
    """Valid or not."""
    try:
        return read_declaration(line) is not None
    except BadInput:
        return True


def _validate_value(name: str, value: str) -> None:
    if len(value) > MAX_VALUE_CHARACTERS or re.search(r"[\0-\x1f\ud800-\udfff]|\{\{|\}\}", value):
        raise BadInput(
            f"The value of `{name}` must be one line of at most {MAX_VALUE_CHARACTERS:,} "
            "characters, with no `{{` or `}}`."
        )


def with_given(defaults: Mapping[str, str], given: Mapping[str, object]) -> dict[str, str]:
    values, names = dict(defaults), {name.lower(): name for name in defaults}
    for typed, value in given.items():
        if not (name := names.get(typed.lower())):
            close = get_close_matches(typed, list(defaults), n=1)
            known = f"It has {short_list(defaults, 20)}." if defaults else "It declares none."
            advice = f"Did you mean `{close[0]}`?" if close else known
            raise BadInput(f"The plan has no parameter `{typed}`. {advice}")
        values[name] = str(value)
        _validate_value(name, values[name])
    return values


def variable(name: str) -> str:
    return PREFIX + name.upper()


def placeholder_variable(name: str) -> str:
    """The environment variable behind `{{name}}`, be that an item's or a parameter's."""
    return f"DSH_{name.upper()}" if PLACEHOLDER.match(f"{{{{{name}}}}}") else variable(name)


def environment(values: Mapping[str, str]) -> dict[str, str]:
    return {variable(name): value for name, value in values.items()}


class Params:
    """Fills `{{name}}`. The placeholders of items, and any others, are left as they are."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self._by_lower_name = {name.lower(): value for name, value in values.items()}
        self._placeholder = re.compile(
            rf"\{{\{{\s*({'|'.join(values) or '(?!)'})\s*\}}\}}", re.IGNORECASE
        )

    @property
    def suffix(self) -> str:
        """Ends the key of each step that depends on them, so other values keep other results."""
        text = json.dumps(self._by_lower_name, sort_keys=True)
        return f"@{hashlib.sha256(text.encode()).hexdigest()[:10]}" if self.values else ""

    def named_in(self, text: str) -> list[str]:
        found = {name.lower() for name in ANY_NAME.findall(text)}
        return [name for name in self.values if name.lower() in found]

    def fill(self, text: str) -> str:
        return self._placeholder.sub(lambda found: self._by_lower_name[found[1].lower()], text)

    def fill_path(self, pattern: str, role: Role) -> str:
        if not (values := [self.values[name] for name in self.named_in(pattern)]):
            return pattern
        path = self._placeholder.sub(lambda found: glob.escape(self.fill(found[0])), pattern)
        # An absolute pattern is approved as it is written, so a value must add no folder to it.
        is_absolute = bool(re.match(r"/|[A-Za-z]:/", pattern))
        names = path.split("/")[1:] if is_absolute else path.split("/")
        leaves = any("\\" in value or (is_absolute and "/" in value) for value in values)
        is_rooted = not is_absolute and re.match(r"[A-Za-z]:/|~(/|$)", path)
        if leaves or is_rooted or {"", ".", ".."} & {*names}:
            raise BadInput(
                f"`{pattern}` becomes `{path}`. A parameter's value must give a name, and cannot "
                "leave the folder."
            )
        validate_path(path, role)
        return path

    def fill_check(self, check: Check) -> Check:
        if check.syntax == "expression":
            filled = expressions.fill(check.target, self._placeholder, lambda p: self.fill(p[0]))
            return replace(check, target=filled)
        if check.syntax != "command":
            are_paths = check.syntax == "path :: paths"
            values = tuple(
                self.fill_path(value, "input") if are_paths else self.fill(value)
                for value in check.values
            )
            return replace(check, target=self.fill_path(check.target, "check"), values=values)
        if any(self.named_in(script[0]) for script in SECOND_SHELL.finditer(check.target)):
            raise BadInput(
                "`sh -c`, `eval` and `$((…))` would read a parameter as shell code. Write the "
                f"""command directly, or use the variable, as in `sh -c 'cat "${PREFIX}FILE"'`."""
            )
        return replace(check, target=fill_command(check.target, self._placeholder, PREFIX))
