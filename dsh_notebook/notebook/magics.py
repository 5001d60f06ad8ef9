"""`%%plan`, `%plan` and `%dsh`. Loading them imports nothing of the runner."""

import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from textwrap import indent
from typing import TYPE_CHECKING, Any, ClassVar

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Int, Unicode

from dsh_notebook.cli.commands import (
    COMMANDS,
    KERNEL_UTILITIES,
    PLAN_UTILITIES,
    Command,
    Options,
    Parser,
    Utility,
    cluster_of,
    find_plan,
    parse,
)
from dsh_notebook.cli.text import visible
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.notebook import agent_magics, completion
from dsh_notebook.notebook.completion import CELL_OPTIONS, PLAN_TABLE, extra_options
from dsh_notebook.notebook.interpreter_magics import InterpreterMagics
from dsh_notebook.notebook.kernel import (
    CONTROL_MESSAGE,
    Caller,
    FreeText,
    as_typed,
    caller,
    listen,
    replace_cell,
    say_busy,
)
from dsh_notebook.notebook.lines import calm, words_of

if TYPE_CHECKING:
    from dsh_notebook.notebook.card import Card
    from dsh_notebook.plans.api import PlanHandle

_FREE_TEXT = re.compile(
    r"""\s*(?P<command>draft|revise)(?!\S|\s+(-h|--help)\s*$)
    (\s+--plan[\s=]+(?P<plan>"[^"]*"|\S+))? (?P<text>.*)""",
    re.VERBOSE,
)


class PlanNotDone(DshError):
    """Stops Run All, so that no later cell reads old results."""


def register(shell: Any) -> None:
    shell.register_magics(PlanMagics(shell), InterpreterMagics)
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
    again = Int(-1, help="the step to redo; 0 for every step").tag(config=True)

    shell: Any
    _cards: ClassVar["dict[PlanHandle, Card]"] = {}  # on the class, to outlive %reload_ext

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._commented = (-1, "")  # an execution count, and that cell as it has been rewritten

    @no_var_expand
    @line_cell_magic
    def plan(self, line: str, cell: str | None = None) -> None:
        with calm():
            if cell is not None:
                cell = as_typed(self.shell, "plan", cell)
            if free := _FREE_TEXT.match(line):
                self._ask_planner(free, cell)
                return
            if cell is not None:
                self._load(line, cell)
                return
            given = parse("%plan", words_of(line), PLAN_TABLE, extra_options)
            given.variables = self.shell.user_ns
            if given.command in PLAN_UTILITIES:
                print(visible(PLAN_UTILITIES[given.command].act(given)))
            else:
                self._command(given, line)

    plan.__doc__ = f"""Check, approve and run a plan, or act on one.

%%plan [--yes] [--background] [--unconfined] [--dask CLIENT_OR_ADDRESS]
# Name of the plan
What it is for.

## A step
- inputs: sales.csv
- outputs: totals.csv
- rows: totals.csv >= 12

What to do, in plain words.

The cell shows the plan's card. Once the plan is approved, there or by --yes, the cell runs
what is out of date and waits, unless --background. --unconfined lets code run where no sandbox
works.

%plan draft GOAL has the planner write such a cell, and %plan revise FEEDBACK has it change one.
For several lines, use %%plan draft or %%plan revise.

%plan COMMAND [PLAN] acts on the latest plan or a named one; %plan COMMAND --help tells more.

{_listed(PLAN_TABLE)}"""

    @no_var_expand
    @line_magic
    def dsh(self, line: str) -> None:
        with calm():
            given = parse("%dsh", words_of(line), KERNEL_UTILITIES, extra_options)
            asker = caller(self.shell)
            if given.command == "settings" and asker.in_kernel and asker.interactive:
                from dsh_notebook.notebook.settings_form import SettingsForm

                SettingsForm(self._apply_settings).show()
            else:
                print(visible(KERNEL_UTILITIES[given.command].act(given)))

    dsh.__doc__ = f"Look after dsh-notebook itself: %dsh COMMAND\n\n{_listed(KERNEL_UTILITIES)}"

    def _apply_settings(self) -> None:
        """Have each open card find its models anew."""
        from dsh_notebook.plans.api import open_plan

        for plan, card in list(self._cards.items()):
            with suppress(DshError):  # it was forgotten, or its folder is gone
                open_plan(plan.slug, plan.view().folder)
                card.refresh(surely=True)

    def _ask_planner(self, free: re.Match[str], cell: str | None) -> None:
        from dsh_notebook.notebook import drafting

        asker, plan = caller(self.shell), (free["plan"] or "").strip('"')
        given = Options(name=f"{free['text']}\n{cell or ''}", plan=plan)
        given.variables = self.shell.user_ns
        if free["command"] == "draft":
            drafting.draft(self.shell, asker, given)
        else:
            drafting.revise(self.shell, asker, given, self._cards)
        if cell is None:
            self._comment_out(asker, free.string)
        elif asker.source.lstrip().startswith("%%plan"):
            replace_cell(self.shell, asker, indent(asker.source, "# "))

    def _load(self, line: str, text: str) -> None:
        from dsh_notebook.plans.api import load_plan

        parser = Parser(prog="%%plan")
        parser.add_options(CELL_OPTIONS)
        given = parser.parse_args(words_of(line), Options(command="run"))
        given.unconfined |= self.unconfined
        given.yes |= self.yes
        given.dask, given.variables = given.dask or self.dask, self.shell.user_ns
        given.again = False if self.again < 0 else self.again or True
        asker = caller(self.shell)
        try:
            plan = load_plan(
                text.rstrip() + "\n", variables=given.variables, dask=cluster_of(given)
            )
        except BadInput:
            from dsh_notebook.notebook.drafting import offer_substitute

            offer_substitute(asker, text)
            raise
        if not asker.in_kernel:
            return _in_terminal(plan, given)
        if old := self._cards.pop(plan, None):
            old.close()
        try:
            if given.yes:
                plan.approve(given.unconfined)
        finally:
            card = self._card(plan, asker)
        view = plan.view()
        if not view.approved:
            raise PlanNotDone(_unapproved(view.needs_unconfined, asker))
        try:
            if view.status != "running":
                card.act(given)
        finally:
            card.refresh()
        return self._finish(card, given)

    def _command(self, given: Options, line: str) -> None:
        plan, asker, command = find_plan(given), caller(self.shell), COMMANDS[given.command]
        if not asker.in_kernel:
            return _in_terminal(plan, given)
        if given.command == "status" and plan in self._cards:
            self._cards[plan].show_again()
        wanted = given.command not in ("diff", "log", "pause", "stop")
        card = self._cards.get(plan) or (self._card(plan, asker) if wanted else None)
        try:
            with card.deciding if card else nullcontext():
                said = card.act(given) if card else command.act(plan, given)
        finally:
            if card:
                card.clear_answer()
                card.refresh(surely=True)
        if command.once:
            self._comment_out(asker, line)
        if card and command.runs:
            self._finish(card, given)
        if given.command != "status":
            print(visible(said if said and isinstance(said, str) else _outcome(plan, given)))
        return None

    def _finish(self, card: "Card", given: Options) -> None:
        if given.background:
            return
        try:
            while card.plan.wait(0.5).status == "running":
                if caller(self.shell).in_lab:
                    say_busy(self.shell)
        except KeyboardInterrupt:
            if card.plan.busy and card.plan.view().status == "running":
                card.plan.stop()
                card.plan.wait()
            raise
        finally:
            view = card.refresh(surely=True)
        if view.status != "done":
            beside = card.caller.interactive and card.caller == caller(self.shell)
            reason = "Its card says why." if beside else " ".join(view.reason.split())
            raise PlanNotDone(
                f"{view.name} was {view.status}, so later cells were not run. {reason}"
            )

    def _card(self, plan: "PlanHandle", asker: Caller) -> "Card":
        from dsh_notebook.notebook.card import Card

        control = CONTROL_MESSAGE if listen(self.shell, self._deliver) else ""
        self._cards[plan] = Card(plan, asker, control, self.batch)
        return self._cards[plan]

    def _deliver(self, message: dict[str, Any]) -> None:
        for card in list(self._cards.values()):
            if card.name == message["card"]:
                card.receive(message)

    def _comment_out(self, asker: Caller, line: str) -> None:
        count = self.shell.execution_count
        source = self._commented[1] if self._commented[0] == count else asker.source
        pattern = rf"^([ \t]*)(%?plan\s+{re.escape(line.strip())})[^\S\n]*$"
        commented = re.sub(
            pattern,
            lambda found: f"{found[1]}{'pass  ' if found[1] else ''}# {found[2]}",
            source,
            count=1,
            flags=re.MULTILINE,
        )
        if commented != source:
            self._commented = (count, commented)
            replace_cell(self.shell, asker, commented)


def _outcome(plan: "PlanHandle", given: Options) -> str:
    from dsh_notebook.cli.layout import outcome

    return outcome(plan.view(), given.command)


def _in_terminal(plan: "PlanHandle", given: Options) -> None:
    from dsh_notebook.cli.program import perform

    if perform(plan, given):
        raise PlanNotDone("The plan is not done.")


def _unapproved(needs_unconfined: bool, asker: Caller) -> str:
    extra = " --unconfined" * needs_unconfined
    if asker.interactive:
        return f"Later cells were not run, as the plan needed approval (its card, or --yes{extra})."
    return (
        f"This plan is not approved, and no one is here to click. Read it, then add --yes{extra}."
    )
