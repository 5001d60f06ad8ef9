"""Commands that are printed for the user to type. Each names its plan, as there may be several."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.api import PlanHandle
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.i18n import msg
from dsh_notebook.plan.parser import slugify
from dsh_notebook.ui.commands import COMMANDS
from dsh_notebook.ui.params import as_options
from dsh_notebook.ui.text import joined

MAGIC, TERMINAL = "%plan", "dsh-notebook"
_COMMAND = re.compile(rf"`({'|'.join(COMMANDS)})((?: --[a-z]+| \d+)*)`")
_NOUNS = ("run", "status", "log", "diff")  # in backticks, as likely to be a column or a file


class Hints(NamedTuple):
    program: str
    plan: str  # as an argument
    params: Mapping[str, str] = {}  # named too, since another run may change the plan's last ones

    def command(self, name: str, *arguments: object) -> str:
        values = as_options(self.params) if COMMANDS[name].takes_values else []
        words = [self.plan, *arguments, *values]
        if name == "choose" and not arguments:
            words.insert(1, "N")
        if name == "fix":  # its own words are the correction
            words = ["--plan", self.plan, *values, *(arguments or ["STEP"]), "WORDS"]
        return " ".join(map(str, (self.program, name, *words)))

    def expand(self, message: str, but: tuple[str, ...] = _NOUNS) -> str:
        """Turn `undo 2` into `%plan undo sales 2`, except for the bare words in `but`."""

        def complete(found: re.Match[str]) -> str:
            name, arguments = found[1], found[2].split()
            if name in but and not arguments:
                return found[0]
            return f"`{self.command(name, *arguments)}`"

        return _COMMAND.sub(complete, message)


def hints_for(plan: PlanView | PlanHandle, program: str) -> Hints:
    return Hints(program, plan_argument(plan.folder, plan.slug, plan.name), plan.params)


def plan_argument(folder: Path, slug: str, name: str) -> str:
    """What to type to mean this plan and no other."""
    if slugify(slug) != slug:  # it is too long to be looked up
        return shlex.quote(name)
    # A number would be read as a step, and a plan with a longer slug may have this one as its name.
    if slug.isdecimal() or any(folder.glob(f".plan-{slug}-{'[0-9a-f]' * 6}")):
        return f"PLAN-{slug}"
    return slug


def next_commands(view: PlanView, program: str, quote: str = "") -> str:
    hints = hints_for(view, program)
    commands = joined(*(f"{quote}{hints.command(name)}{quote}" for name in view.commands))
    return msg("Commands: {commands}", commands=commands) if commands else ""


@contextmanager
def hints_in_errors(hints: Callable[[], Hints]) -> Iterator[None]:
    """Expand the commands that an error suggests."""
    try:
        yield
    except DshError as error:
        if not isinstance(error, BadInput):  # its backticks hold fields, such as `stop`
            with suppress(DshError):
                error.args = (hints().expand(str(error), but=()),)
        raise
