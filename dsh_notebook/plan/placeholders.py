"""Turning a `for_each` step into the step for one item."""

import glob
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import Role, validate_path
from dsh_notebook.files.patterns import PLACEHOLDER
from dsh_notebook.plan import expressions
from dsh_notebook.plan.model import Check, Step

_ANY_PLACEHOLDER = re.compile(r"\{\{\s*[\w-]*\s*\}\}")
# Places where a shell reads its arguments as code, so that no quoting can protect an item.
SECOND_SHELL = re.compile(
    r"""(?:^|[;&|(])\s*eval\s[^;&|]*|\$\(\(.*?(?:\)\)|$)"""
    r"""|(?<![\w.])(?:ba|da|k|z)?sh\s+(?:-\w+\s+){0,4}-\w*c\s+(?:'[^']*'|"(?:\\.|[^"\\])*"|\S)+"""
)


def item_environment(*, item: str, index: int, out: str) -> dict[str, str]:
    """The variables that an item's code and `command:` checks must be run with."""
    stem = PurePosixPath(item).stem
    return {"DSH_ITEM": item, "DSH_STEM": stem, "DSH_INDEX": str(index), "DSH_OUT": out}


def fill_step(step: Step, *, item: str, index: int, out: str) -> Step:
    """Fill the placeholders of the instructions, paths and checks. Code stays as written."""
    values = item_environment(item=item, index=index, out=out)

    def fill_check(check: Check) -> Check:
        if check.syntax == "command":
            return replace(check, target=fill_command(check.target))
        if check.syntax == "expression":
            filled = expressions.fill(check.target, PLACEHOLDER, lambda p: values[_variable(p)])
            return replace(check, target=filled)
        are_paths = check.syntax == "path :: paths"
        return replace(
            check,
            target=_fill_path(check.target, "check", values),
            values=tuple(
                _fill_path(value, "input", values) if are_paths else _fill(value, values)
                for value in check.values
            ),
        )

    try:
        return replace(
            step,
            instructions=_fill(step.instructions, values),
            inputs=tuple(_fill_path(path, "input", values) for path in step.inputs),
            outputs=tuple(_fill_path(path, "output", values) for path in step.outputs),
            checks=tuple(map(fill_check, step.checks)),
        )
    except BadInput as error:
        raise BadInput(f"Item {item!r} of step {step.number}: {error}") from error


def _variable(placeholder: re.Match[str]) -> str:
    return f"DSH_{placeholder[1].upper()}"


def _fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values[_variable(found)], text)


def _fill_path(pattern: str, role: Role, values: Mapping[str, str]) -> str:
    first = PLACEHOLDER.search(pattern)
    if not first:
        return pattern
    path = PLACEHOLDER.sub(lambda found: glob.escape(values[_variable(found)]), pattern)
    # The result file lies in the plan's state, and an item may lie wherever an input may.
    if _variable(first) == "DSH_OUT" or (role == "check" and pattern.lower() == "{{item}}"):
        role = "input"
    validate_path(path, role)
    names = path.split("/")[pattern.startswith(("/", first[0])) and path.startswith("/") :]
    if "" in names or "." in names or "\0" in path:
        raise BadInput(f"`{pattern}` becomes `{path}`, which is no file name. Try `{{{{index}}}}`.")
    return path


def fill_command(
    command: str, placeholder: re.Pattern[str] = PLACEHOLDER, prefix: str = "DSH_"
) -> str:
    """Refer to each value by its variable, quoted to suit the place where it stands."""
    filled, position = [], 0
    opened = [""]  # the quotes and subshells around this position
    while position < len(command):
        inside, piece = opened[-1], command[position]
        if found := placeholder.match(command, position):
            form = {"'": "'\"{}\"'", '"': "{}"}.get(inside, '"{}"')
            filled.append(form.format(f"${{{prefix}{found[1].upper()}}}"))
            position = found.end()
            continue
        if piece == {"(": ")"}.get(inside, inside):
            opened.pop()
        elif inside == "'":
            pass
        elif piece == "\\":
            piece = command[position : position + 2]
        elif command.startswith("$(", position):
            piece = "$("
            opened.append("(")
        elif piece == "`" or (inside != '"' and piece in "\"'("):
            opened.append(piece)
        filled.append(piece)
        position += len(piece)
    return "".join(filled)


def uses(placeholder: str, text: str) -> bool:
    return any(name.lower() == placeholder for name in PLACEHOLDER.findall(text))


def validate_placeholders(text: str, *, has_items: bool, is_path: bool = False) -> None:
    """Raise BadInput for a placeholder that would not be filled."""
    for found in _ANY_PLACEHOLDER.finditer(text):
        if not PLACEHOLDER.fullmatch(found[0]):
            raise BadInput(
                f"`{found[0]}` is not a placeholder. Declare a parameter under the plan's title, "
                "as in `params: month = 2027-01`. A step with `for_each` has "
                "`{{item}}`, `{{stem}}`, `{{index}}` and `{{out}}`."
            )
        if not has_items:
            raise BadInput(f"`{found[0]}` needs a `for_each` field. Add one, or write the name.")
        if is_path and found.start() and uses("out", found[0]):
            raise BadInput(f"`{found[0]}` is a whole path, so nothing may stand before it.")
    if is_path and (single := re.search(r"(?<!\{)\{(item|stem|index|out)\}", text)):
        raise BadInput(f"A placeholder has two braces on each side: write `{{{single[0]}}}`.")


def validate_command(command: str) -> None:
    for script in SECOND_SHELL.finditer(command):
        if {name.lower() for name in PLACEHOLDER.findall(script[0])} - {"index"}:
            raise BadInput(
                "`sh -c`, `eval` and `$((…))` would read an item as shell code. Write the command "
                """directly, or use the variable, as in `sh -c 'cat "$DSH_ITEM"'`."""
            )
