"""Values of parameters that come from the notebook: its variables, and papermill."""

import ast
import linecache
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.ui.words import typed_words

_REFERENCE = re.compile(r"\$(\w+)|\$?\{(\w+)\}")
_LOOKS_LIKE_ONE = re.compile(r"\$[^\W\d]|\{.*\}")


def words_with_values(line: str, variables: Mapping[str, object]) -> list[str]:
    """The line's words, in which each `--set` that names a variable has got its value."""
    words: list[str] = []
    for typed in typed_words(line):
        try:
            (word,) = shlex.split(typed) or [""]
        except ValueError as error:
            raise BadInput(f"{error} in: {line}") from error
        if word.startswith("--set="):
            words.append("--set")
            word = word.removeprefix("--set=")
        is_literal = "=" in word and bool(re.search(r"='|^'|^--set='|\\[${]", typed))
        words.append(
            _filled(word, variables) if words[-1:] == ["--set"] and not is_literal else word
        )
    return words


def _filled(entry: str, variables: Mapping[str, object]) -> str:
    name, equals, value = entry.partition("=")
    if not equals:
        return f"{name}={_value_of(name, variables)}" if name.isidentifier() else entry
    if (found := _REFERENCE.fullmatch(value)) and (wanted := found[1] or found[2]).isidentifier():
        return f"{name}={_value_of(wanted, variables)}"
    if _LOOKS_LIKE_ONE.search(value):
        raise BadInput(
            f"--set {entry}: only a variable's name can follow `$` or stand in braces, and only as "
            "the whole value. Put the value in a variable first, or in single quotes if it is text."
        )
    return entry


def _value_of(name: str, variables: Mapping[str, object]) -> str:
    if variables.get(name) is None:
        state = "is None" if name in variables else "is not defined"
        raise BadInput(f"--set needs the variable `{name}`, which {state}.")
    return str(variables[name])


def from_papermill(shell: Any) -> dict[str, str]:
    """The values in the cell that papermill injected, whatever became of its variables since."""
    history = list(enumerate(shell.history_manager.input_hist_raw))
    for number, source in reversed(history):
        if source.startswith("# Parameters\n") and _ended_in_newline(shell, source, number):
            with suppress(SyntaxError):
                if (values := _assigned(source)) is not None:
                    return values
    return {}


def _ended_in_newline(shell: Any, source: str, number: int) -> bool:
    """papermill's cell does, and one that is typed under the same comment does not.

    The history drops that newline, but a kernel names a cell's code after its exact source.
    """
    return shell.compile.get_code_name(f"{source}\n", f"{source}\n", number) in linecache.cache


def _assigned(source: str) -> dict[str, str] | None:
    """None unless the cell only assigns to names, with no comment or gap, as papermill's does."""
    values, last_line = {}, 1
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if statement.lineno == last_line + 1:
                last_line = statement.end_lineno or 0
                with suppress(ValueError):  # such as float("nan")
                    if (literal := ast.literal_eval(value)) is not None:
                        values[name] = str(literal)
            case _:
                return None
    return values
