"""`%%plan`, `%plan` and `%dsh`. Loading them imports nothing of the runner."""

import re
from collections.abc import Mapping
from contextlib import suppress
from textwrap import indent
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import parse_qsl

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Int, Unicode

from dsh_notebook.errors import DshError
from dsh_notebook.notebook import agent_magics, completion, interpreter_magics
from dsh_notebook.notebook.completion import CELL_OPTIONS, PLAN_TABLE, extra_options
from dsh_notebook.notebook.kernel import (
    FreeText,
    as_typed,
    comment_out,
    current_caller,
    replace_cell,
)
from dsh_notebook.notebook.lines import hide_traceback, words_of
from dsh_notebook.notebook.params import from_papermill, words_with_values
from dsh_notebook.notebook.staleness import StalenessChecker
from dsh_notebook.ui.commands import Command, Options, Parser, Utility, parse
from dsh_notebook.ui.text import printable
from dsh_notebook.ui.utilities import KERNEL_UTILITIES, PLAN_UTILITIES
from dsh_notebook.ui.words import WORD

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle
    from dsh_notebook.notebook.card import Card
    from dsh_notebook.notebook.plan_commands import PlanCommands

_FREE_TEXT = re.compile(
    r"""\s*(?P<command>draft|revise)(?!\S|\s+(-h|--help)\s*$)
    (\s+--plan[\s=]+(?P<plan>"[^"]*"|\S+))? (?P<text>.*)""",
    re.VERBOSE,
)
# Options and the step come first. All that follows is the user's own words.
_FIX_OPTIONS = rf"(?:\s+(?:--(?:plan|set|step)[\s=]+{WORD}|(?:--[a-z]+|-h)(?!\S)))*"
_FIX = re.compile(
    rf"(?P<line>\s*fix(?!\S){_FIX_OPTIONS}(?:\s+\d+(?!\S))?{_FIX_OPTIONS})(?P<text>.*)"
)


def register(shell: Any) -> None:
    shell.register_magics(PlanMagics(shell))
    interpreter_magics.register(shell)
    agent_magics.register(shell)
    completion.register(shell)
    shell.input_transformer_manager.token_transformers.append(FreeText)


def _listed(table: Mapping[str, Command | Utility]) -> str:
    return "\n".join(f"  {name:<14}{command.help}" for name, command in table.items())


@magics_class
class PlanMagics(Magics):
    # `dsh-notebook run` sets these on its kernel's command line, which no child inherits.
    batch = Bool(False).tag(config=True)
    yes = Bool(False).tag(config=True)
    unconfined = Bool(False).tag(config=True)
    dask = Unicode("").tag(config=True)
    params = Unicode("", help="the values of --set, as in a URL's query").tag(config=True)
    again = Int(-1, help="the step to redo; 0 for every step").tag(config=True)

    shell: Any
    _cards: ClassVar["dict[PlanHandle, Card]"] = {}  # on the class, to outlive %reload_ext

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.staleness = StalenessChecker(shell, self._cards)
        if hasattr(shell, "kernel") and not self.batch:  # a batch checks once, at its end
            self.staleness.check_after_cells()

    @no_var_expand
    @line_cell_magic
    def plan(self, line: str, cell: str | None = None) -> None:
        with hide_traceback():
            if cell is not None:
                cell = as_typed(self.shell, "plan", cell)
            if free := _FREE_TEXT.match(line):
                self._ask_planner(free, cell)
            elif fix := _FIX.match(line):
                args = self._options(fix["line"])
                args.correction = f"{fix['text']}\n{cell or ''}".strip()
                self._commands().run_command(args, lambda: self._comment_out(line, cell))
            elif cell is not None:
                self._commands().run_cell(cell.rstrip() + "\n", lambda: self._cell_options(line))
            else:
                args = self._options(line)
                if args.command in PLAN_UTILITIES:
                    print(printable(PLAN_UTILITIES[args.command].act(args)))
                else:
                    self._commands().run_command(args, lambda: self._comment_out(line, cell))

    plan.__doc__ = f"""Check, approve and run a plan, or act on one.

%%plan [--yes] [--background] [--unconfined] [--dask CLIENT_OR_ADDRESS] [--set NAME=VALUE]
# Name of the plan
What it is for.

## A step
- inputs: sales.csv
- outputs: totals.csv
- rows: totals.csv >= 12

What to do, in plain words.

The cell shows the plan's card. Once the plan is approved, there or by --yes, the cell runs
what is out of date and waits, unless --background. --unconfined lets code run where no sandbox
works. --set gives a value to one of the plan's `params`: --set month=2027-02, or from a variable,
--set month=$month or just --set month.

%plan draft GOAL has the planner write such a cell, and %plan revise FEEDBACK has it change one.
%plan fix [STEP] WORDS corrects one step. For several lines, use %%plan draft, revise or fix.

%plan COMMAND [PLAN] acts on the latest plan or a named one; %plan COMMAND --help tells more.

{_listed(PLAN_TABLE)}"""

    @no_var_expand
    @line_magic
    def dsh(self, line: str) -> None:
        with hide_traceback():
            args = parse("%dsh", words_of(line), KERNEL_UTILITIES, extra_options)
            caller = current_caller(self.shell)
            if args.command == "settings" and caller.in_kernel and caller.interactive:
                from dsh_notebook.notebook.settings_form import SettingsForm

                SettingsForm(self._apply_settings).show()
            else:
                print(printable(KERNEL_UTILITIES[args.command].act(args)))

    dsh.__doc__ = f"Look after dsh-notebook itself: %dsh COMMAND\n\n{_listed(KERNEL_UTILITIES)}"

    def _apply_settings(self) -> None:
        """Reload each open plan with the saved settings."""
        from dsh_notebook.api import open_plan

        for plan, card in list(self._cards.items()):
            with suppress(DshError):  # it was forgotten, or its folder is gone
                open_plan(plan.slug, plan.folder)
                card.refresh(force=True)

    def _ask_planner(self, free: re.Match[str], cell: str | None) -> None:
        from dsh_notebook.notebook import drafting

        caller, plan = current_caller(self.shell), (free["plan"] or "").strip('"')
        args = Options(name=f"{free['text']}\n{cell or ''}", plan=plan)
        args.variables = self.shell.user_ns
        if free["command"] == "draft":
            drafting.draft(self.shell, caller, args)
        else:
            drafting.revise(self.shell, caller, args, self._cards)
        self._comment_out(free.string, cell)

    def _comment_out(self, line: str, cell: str | None) -> None:
        caller = current_caller(self.shell)
        if cell is None:
            comment_out(self.shell, "plan", line)
        elif caller.source.lstrip().startswith("%%plan"):
            replace_cell(self.shell, caller, indent(caller.source, "# "))

    def _commands(self) -> "PlanCommands":
        from dsh_notebook.notebook.plan_commands import PlanCommands

        return PlanCommands(self.shell, self._cards, self.batch)

    def _options(self, line: str) -> Options:
        words = words_with_values(line, self.shell.user_ns)
        return self._with_values(parse("%plan", words, PLAN_TABLE, extra_options))

    def _with_values(self, args: Options) -> Options:
        args.variables = self.shell.user_ns
        args.batch_params = dict(
            parse_qsl(self.params, keep_blank_values=True, errors="surrogatepass")
        )
        # Where someone runs cells by hand, the history holds cells that are long gone.
        if not current_caller(self.shell).interactive:
            args.papermill_params = from_papermill(self.shell)
        return args

    def _cell_options(self, line: str) -> Options:
        parser = Parser(prog="%%plan")
        parser.add_options(CELL_OPTIONS)
        args = self._with_values(parser.read(words_with_values(line, self.shell.user_ns), "run"))
        args.unconfined |= self.unconfined
        args.yes |= self.yes
        args.dask = args.dask or self.dask
        args.again = False if self.again < 0 else self.again or True
        return args
