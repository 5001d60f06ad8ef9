"""`%%plan`, `%plan` and `%dsh`. Loading them imports nothing of the runner."""

import os
import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from textwrap import indent
from typing import TYPE_CHECKING, Any, ClassVar

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Int, Unicode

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
from dsh_notebook.notebook.lines import hide_traceback, words_of
from dsh_notebook.notebook.review import Review
from dsh_notebook.ui.commands import (
    COMMANDS,
    KERNEL_UTILITIES,
    PLAN_UTILITIES,
    Command,
    Options,
    Parser,
    Utility,
    cluster_of,
    parse,
)
from dsh_notebook.ui.text import visible

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle
    from dsh_notebook.notebook.card import Card
    from dsh_notebook.notebook.plan_cell import PlanCell

_FREE_TEXT = re.compile(
    r"""\s*(?P<command>draft|revise)(?!\S|\s+(-h|--help)\s*$)
    (\s+--plan[\s=]+(?P<plan>"[^"]*"|\S+))? (?P<text>.*)""",
    re.VERBOSE,
)


class PlanNotDone(DshError):
    """Stops Run All, so that no later cell reads old results."""


def register(shell: Any) -> None:
    shell.register_magics(PlanMagics(shell))
    InterpreterMagics(shell).register()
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
        self.review = Review(shell, self._cards)
        if hasattr(shell, "kernel") and not self.batch:  # which asks for one look, at its end
            self.review.follow_cells()

    @no_var_expand
    @line_cell_magic
    def plan(self, line: str, cell: str | None = None) -> None:
        with hide_traceback():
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
        with hide_traceback():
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
        from dsh_notebook.api import open_plan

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
        from dsh_notebook.api import load_plan
        from dsh_notebook.notebook.drafting import offer_substitute
        from dsh_notebook.ui.hints import MAGIC, hints_for_text, naming_errors

        asker, text = caller(self.shell), text.rstrip() + "\n"
        before = {plan: plan.text for plan in self._cards}
        with naming_errors(lambda: hints_for_text(text, MAGIC)):
            try:
                given = self._cell_options(line)
                plan = load_plan(text, variables=given.variables, dask=cluster_of(given))
            except DshError as error:
                self._withdraw(asker, text)
                if isinstance(error, BadInput):
                    offer_substitute(asker, text)
                raise
            if not asker.in_kernel:
                return _in_terminal(plan, given)
            card = self._approved_card(plan, asker, given, before.get(plan, text))
            view = plan.view()
            if not view.approved:
                raise PlanNotDone(_unapproved(view.needs_unconfined, asker, given.yes))
            try:
                if view.status != "running":
                    card.act(given)
            finally:
                card.refresh()
        return self._finish(card, given)

    def _cell_options(self, line: str) -> Options:
        parser = Parser(prog="%%plan")
        parser.add_options(CELL_OPTIONS)
        given = parser.parse_args(words_of(line), Options(command="run"))
        given.unconfined |= self.unconfined
        given.yes |= self.yes
        given.dask, given.variables = given.dask or self.dask, self.shell.user_ns
        given.again = False if self.again < 0 else self.again or True
        return given

    def _withdraw(self, asker: Caller, text: str) -> None:
        """The cell did not load, so what it showed before is not the result of what it says."""
        from dsh_notebook.ui.plan_cells import title_of
        from dsh_notebook.ui.saved_plans import NOT_LOADED, after_failed_load

        for plan, card in list(self._cards.items()):
            if asker.cell_id and card.cell.id:
                is_ours = card.cell.id == asker.cell_id
            else:
                is_ours = title_of(plan.text) == title_of(text)
            if is_ours and plan.busy:
                return  # its card has the Stop button
            if is_ours:
                self._cards.pop(plan).retire(NOT_LOADED)
        if asker.in_lab:
            from dsh_notebook.notebook.widget import edit_cells

            edit_cells(lambda cells: after_failed_load(cells, asker.cell_id))

    def _approved_card(
        self, plan: "PlanHandle", asker: Caller, given: Options, before: str
    ) -> "Card":
        """Replace the card of the text `before`, and carry out --yes."""
        from dsh_notebook.notebook.plan_cell import PlanCell
        from dsh_notebook.ui.cells import DISPLACED
        from dsh_notebook.ui.plan_cells import is_same, text_in

        is_plan_cell = is_same(text_in(asker.source) or "", plan.text)  # and no call from code
        cell = PlanCell(asker.cell_id, plan.text) if is_plan_cell else PlanCell()
        old, is_new_text = self._cards.pop(plan, None), not is_same(before, plan.text)
        for other in list(self._cards.values()):  # this cell's, from before a change of title
            if cell.id and other.cell.id == cell.id and not other.plan.busy:
                self._cards.pop(other.plan).retire("Its cell now holds another plan.")
        if old:
            # With no ids an edit looks like a second cell, unless each cell runs only once.
            elsewhere = old.cell.id != cell.id or not asker.interactive
            cell.shares_name = is_new_text and is_plan_cell and bool(old.cell.text) and elsewhere
            if is_new_text:
                old.retire(DISPLACED)
            else:
                old.close()
                cell.shares_name = old.cell.shares_name
        card = None
        try:
            # A copied cell brings its --yes along, which was not given for the original's files.
            if given.yes and asker.in_lab and plan.view().changes:
                card = self._card(plan, asker, cell)
                if card.ask_for_cells() is not None and cell.shares_name:
                    return card
            if given.yes:
                plan.approve(given.unconfined)
        finally:
            card = card or self._card(plan, asker, cell)
        if old and not is_new_text:
            card.take_over(old)
        return card

    def _command(self, given: Options, line: str) -> None:
        from dsh_notebook.notebook.plan_cell import PlanCell
        from dsh_notebook.ui.hints import MAGIC, found_plan, hints_for_handle, naming_errors
        from dsh_notebook.ui.layout import outcome

        plan, asker, command = found_plan(given, MAGIC), caller(self.shell), COMMANDS[given.command]
        if not asker.in_kernel:
            return _in_terminal(plan, given)
        with naming_errors(lambda: hints_for_handle(plan, MAGIC)):
            if given.command == "status" and plan in self._cards:
                self._cards[plan].show_again()
            card = self._cards.get(plan)
            if not card and given.command not in ("diff", "log", "pause", "stop"):
                card = self._card(plan, asker, PlanCell())
            starts = given.command == "approve" or (command.runs and given.command != "wait")
            if card and starts and not plan.busy and not os.path.isfile(given.name):
                card.require_unedited(given.command)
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
        if said and isinstance(said, str):
            print(visible(said))
        elif given.command != "status":
            print(visible(outcome(plan.view(), given.command, MAGIC)))
        return None

    def _finish(self, card: "Card", given: Options) -> None:
        from dsh_notebook.ui.hints import MAGIC, hints_for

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
            reason = hints_for(view, MAGIC).named(" ".join(view.reason.split()))
            reason = "Its card says why." if beside else reason
            raise PlanNotDone(
                f"{view.name} was {view.status}, so later cells were not run. {reason}"
            )

    def _card(self, plan: "PlanHandle", asker: Caller, cell: "PlanCell") -> "Card":
        from dsh_notebook.notebook.card import Card

        control = CONTROL_MESSAGE if listen(self.shell, self._deliver) else ""
        self._cards[plan] = Card(plan, asker, control, self.batch, cell)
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


def _in_terminal(plan: "PlanHandle", given: Options) -> None:
    from dsh_notebook.cli.program import perform

    if perform(plan, given):
        raise PlanNotDone("The plan is not done.")


def _unapproved(needs_unconfined: bool, asker: Caller, despite_yes: bool) -> str:
    if despite_yes:
        return (
            "Later cells were not run: another cell has a different plan with this title, "
            "so --yes does not apply. Change the title, or approve it on its card."
        )
    extra = " --unconfined" if needs_unconfined else ""
    if asker.interactive:
        return f"Later cells were not run, as the plan needed approval (its card, or --yes{extra})."
    return (
        f"This plan is not approved, and no one is here to click. Read it, then add --yes{extra}."
    )
