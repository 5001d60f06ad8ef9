"""The words that each magic takes, and completing them with Tab."""

from collections.abc import Mapping
from typing import Any

from dsh_notebook.notebook.interpreter_magics import MAGICS
from dsh_notebook.ui.commands import COMMANDS, Command, Utility
from dsh_notebook.ui.utilities import KERNEL_UTILITIES, PLAN_UTILITIES

PLAN_TABLE: dict[str, Command | Utility] = {**COMMANDS, **PLAN_UTILITIES}
CELL_OPTIONS = ("--yes", "--background", "--unconfined", "--dask", "--set")


def extra_options(name: str) -> tuple[str, ...]:
    waits = name in COMMANDS and COMMANDS[name].runs and name != "wait"
    return ("--background",) if waits else ()


def register(shell: Any) -> None:
    for name, table in (("%plan", PLAN_TABLE), ("%dsh", KERNEL_UTILITIES)):
        shell.set_hook("complete_command", _completer(table), str_key=name)
    first_words = [*CELL_OPTIONS, "draft", "revise", "fix"]
    shell.set_hook("complete_command", lambda _, event: first_words, str_key="%%plan")
    for name in (f"{sign}{magic}" for sign in ("%", "%%") for magic in MAGICS):
        shell.set_hook("complete_command", _complete_interpreter, str_key=name)


def _complete_interpreter(shell: Any, event: Any) -> list[str]:
    from dsh_notebook.sandbox.types import ACCESS_LEVELS

    if event.text_until_cursor.removesuffix(event.symbol).split()[-1:] == ["--access"]:
        return list(ACCESS_LEVELS)
    return ["--cwd", "--timeout", "--access", "--out"]


def _completer(table: Mapping[str, Command | Utility]) -> Any:
    def complete(shell: Any, event: Any) -> list[str]:
        from dsh_notebook.api import list_plans

        words = event.text_until_cursor.split()[1:]
        if not words or words[0] not in table or words == [event.symbol]:
            return list(table)
        command = table[words[0]]
        plans = list_plans() if isinstance(command, Command) else []
        return [*command.all_options, *extra_options(words[0]), *(entry.slug for entry in plans)]

    return complete
