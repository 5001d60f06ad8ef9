"""Commands that are printed for the user to type. Each names its plan, as there may be several."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.api import PlanHandle, read_plan
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.plan.parser import slugify
from dsh_notebook.state.catalog import find_journal, slug_in
from dsh_notebook.storage import read_text
from dsh_notebook.ui.commands import COMMANDS, Options, find_plan
from dsh_notebook.ui.text import joined

MAGIC, TERMINAL = "%plan", "dsh-notebook"
_COMMAND = re.compile(rf"`({'|'.join(COMMANDS)})((?: --[a-z]+| \d+)*)`")
_NOUNS = ("run", "status", "log", "diff")  # in backticks, as likely to be a column or a file


class Hints(NamedTuple):
    program: str
    plan: str  # as an argument

    def command(self, name: str, *arguments: object) -> str:
        return " ".join(map(str, (self.program, name, self.plan, *arguments)))

    def named(self, message: str, but: tuple[str, ...] = _NOUNS) -> str:
        """Complete the commands that a message has in backticks, apart from bare words in `but`."""

        def complete(found: re.Match[str]) -> str:
            name, arguments = found[1], found[2].split()
            if name in but and not arguments:
                return found[0]
            return f"`{self.command(name, *arguments)}`"

        return _COMMAND.sub(complete, message)


def hints_for(view: PlanView, program: str) -> Hints:
    return Hints(program, _argument(view.folder, view.slug, view.name))


def hints_for_handle(plan: PlanHandle, program: str) -> Hints:
    """Needs no view, which a damaged plan cannot give."""
    return Hints(program, _argument(plan.folder, plan.slug, plan.name))


def hints_for_text(text: str, program: str) -> Hints:
    plan = read_plan(text, ())
    return Hints(program, _argument(Path(), slug_in(Path(), plan), plan.name))


def found_plan(given: Options, program: str) -> PlanHandle:
    """The plan that a command means. Where it cannot be opened, the way out names it."""

    def hints() -> Hints:
        if (path := Path(given.name).expanduser()).is_file():
            return hints_for_text(read_text(path), program)
        journal = find_journal(Path().resolve(), given.name)
        return Hints(program, _argument(journal.folder, journal.slug, journal.name()))

    with naming_errors(hints):
        return find_plan(given)


def _argument(folder: Path, slug: str, name: str) -> str:
    if slugify(slug) != slug:  # it is too long to be looked up
        return shlex.quote(name)
    # A number would be read as a step, and a plan with a longer slug may have this one as its name.
    if slug.isdecimal() or any(folder.glob(f".plan-{slug}-{'[0-9a-f]' * 6}")):
        return f"PLAN-{slug}"
    return slug


def next_commands(view: PlanView, program: str, quote: str = "") -> str:
    hints = hints_for(view, program)
    commands = (f"{quote}{hints.command(name)}{quote}" for name in view.commands)
    return f"Commands: {joined(*commands)}" if view.commands else ""


@contextmanager
def naming_errors(hints: Callable[[], Hints]) -> Iterator[None]:
    """Complete the commands that an error suggests."""
    try:
        yield
    except DshError as error:
        if not isinstance(error, BadInput):  # its backticks hold fields, such as `stop`
            with suppress(DshError):
                error.args = (hints().named(str(error), but=()),)
        raise
