"""Carrying out a `%%plan` cell or a `%plan` command, with one open card for each plan."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from dsh_notebook.api import PlanHandle, load_plan
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.notebook.card import Card
from dsh_notebook.notebook.drafting import offer_substitute
from dsh_notebook.notebook.kernel import current_caller, listen, replace_despite_error, send_busy
from dsh_notebook.notebook.params import from_papermill
from dsh_notebook.notebook.plan_cell import PlanCell
from dsh_notebook.ui.cells import DISPLACED
from dsh_notebook.ui.commands import COMMANDS, Options
from dsh_notebook.ui.corrections import UNSEEN_CODE, corrected, step_to_fix
from dsh_notebook.ui.hints import MAGIC, hints_for, hints_in_errors
from dsh_notebook.ui.lookup import cluster_of, find_plan, hints_for_text, values_for
from dsh_notebook.ui.params import declared_in
from dsh_notebook.ui.plan_cells import is_same, text_in, title_of
from dsh_notebook.ui.saved_plans import NOT_LOADED, after_failed_load
from dsh_notebook.ui.summaries import outcome
from dsh_notebook.ui.text import printable


class PlanNotDone(DshError):
    """Stops Run All, so that no later cell reads old results."""


class PlanCommands:
    """Made for each call of the magic. `cards` lasts as long as the kernel."""

    def __init__(self, shell: Any, cards: dict[PlanHandle, Card], batch: bool) -> None:
        self._shell, self._cards, self._batch = shell, cards, batch
        self._caller = current_caller(shell)

    def run_cell(self, text: str, read_options: Callable[[], Options]) -> None:
        """Wrong options count as a failed load, so they are read here."""
        before = {plan: plan.text for plan in self._cards}
        values: Mapping[str, str] = {}
        with hints_in_errors(lambda: hints_for_text(text, MAGIC, values)):
            try:
                args = read_options()
                values = values_for(text, args)
                self._cancel_corrections(text)
                plan = load_plan(
                    text, variables=args.variables, dask=cluster_of(args), params=values
                )
            except DshError as error:
                self._mark_not_loaded(text)
                if isinstance(error, BadInput):
                    offer_substitute(self._caller, text)
                raise
            if not self._caller.in_kernel:
                return _in_terminal(plan, args)
            self._mention_papermill(plan, values)
            with plan.reusing_graph():
                card = self._approve_and_show(plan, args, before.get(plan, text))
                view = plan.view()
                if not view.approved:
                    raise PlanNotDone(self._why_unapproved(view.needs_unconfined, args.yes))
                try:
                    if view.status != "running":
                        card.act(args)
                finally:
                    card.refresh()
        return self._wait(card, args)

    def run_command(self, args: Options, comment_out: Callable[[], None]) -> None:
        """`comment_out` keeps Run All from repeating the command."""
        plan, name, command = find_plan(args, MAGIC), args.command, COMMANDS[args.command]
        if not self._caller.in_kernel:
            return _in_terminal(plan, args)
        with hints_in_errors(lambda: hints_for(plan, MAGIC)):
            card = self._cards.get(plan)
            if card and name == "status":
                card.show_again()
            if not card and name not in ("diff", "log", "pause", "stop"):
                card = self._open_card(plan, PlanCell())
            if card and name == "fix":
                return self._fix(card, args, comment_out)
            starts = name == "approve" or (command.runs and name != "wait")
            if card and starts and not plan.busy and not os.path.isfile(args.name):
                card.require_unedited(name)
            if card and name != "status":
                card.fix_boxes.require_idle()
            try:
                with card.command_lock if card and name != "status" else nullcontext():
                    output = card.act(args) if card else command.act(plan, args)
            finally:
                if card:
                    card.answer = None
                    card.refresh(force=True)
        if command.once:
            comment_out()
        if card and command.runs:
            with self._commenting_despite_error():
                self._wait(card, args)
        if output and isinstance(output, str):
            print(printable(output))
        elif name != "status":
            print(printable(outcome(plan.view(), name, MAGIC, costs=False)))
        return None

    def _fix(self, card: Card, args: Options, comment_out: Callable[[], None]) -> None:
        card.fix_boxes.require_idle()
        if not os.path.isfile(args.name):
            card.require_unedited("fix")
        step = step_to_fix(card.plan.view(), args.step)
        if step.run and args.correction:
            print(
                f"The model is editing step {step.number}. Interrupt the kernel to cancel.",
                flush=True,
            )
        try:
            with card.command_lock:
                card.act(args)
        finally:
            card.answer = None
            card.refresh(force=True)
        comment_out()
        print(printable(corrected(step)))
        if not args.yes:
            return print("Read the change on the plan's card, and approve it there.")
        with self._commenting_despite_error():
            if step.run:
                raise PlanNotDone(
                    f"{UNSEEN_CODE} Read it on the plan's card, and approve it there."
                )
            with card.command_lock:
                card.plan.approve(args.unconfined)
                card.act(Options(command="run"))
            self._wait(card, args)
        return print(printable(outcome(card.plan.view(), "run", MAGIC, costs=False)))

    @contextmanager
    def _commenting_despite_error(self) -> Iterator[None]:
        try:
            yield
        except (DshError, KeyboardInterrupt):
            replace_despite_error(self._shell, self._caller)
            raise

    def _cancel_corrections(self, text: str) -> None:
        """The cell's text takes the place of the one that a model is editing."""
        for plan, card in list(self._cards.items()):
            if title_of(plan.text) == title_of(text) and card.fix_boxes.cancel():
                with card.command_lock:  # held until the edit has let go of the plan
                    pass

    def _mention_papermill(self, plan: PlanHandle, given: Mapping[str, str]) -> None:
        """In papermill's output, run by hand, the plan would differ from the cells around it."""
        if not (self._caller.interactive and plan.params):
            return
        for name, value in declared_in(plan.params, from_papermill(self._shell)).items():
            if (
                not declared_in([name], given)
                and value not in declared_in([name], plan.params).values()
            ):
                print(f"The plan has its default for {name}. For the variable, add --set {name}.")

    def _mark_not_loaded(self, text: str) -> None:
        """The cell did not load, so the card and the results of its earlier text are stale."""
        cell_id = self._caller.cell_id
        for plan, card in list(self._cards.items()):
            if cell_id and card.cell.id:
                is_ours = card.cell.id == cell_id
            else:
                is_ours = title_of(plan.text) == title_of(text)
            if is_ours and plan.busy:
                return  # its card has the Stop button
            if is_ours:
                self._cards.pop(plan).close(NOT_LOADED)
        if self._caller.in_lab:
            from dsh_notebook.notebook.widget import edit_cells

            edit_cells(lambda cells: after_failed_load(cells, cell_id))

    def _approve_and_show(self, plan: PlanHandle, args: Options, before: str) -> Card:
        """Replace the card of the text `before`, and carry out --yes."""
        caller = self._caller
        is_plan_cell = is_same(text_in(caller.source) or "", plan.text)  # and no call from code
        cell = PlanCell(caller.cell_id, plan.text) if is_plan_cell else PlanCell()
        old, is_new_text = self._cards.pop(plan, None), not is_same(before, plan.text)
        for other in list(self._cards.values()):  # this cell's, from before a change of title
            if cell.id and other.cell.id == cell.id and not other.plan.busy:
                self._cards.pop(other.plan).close("Its cell now holds another plan.")
        if old and is_new_text:
            old.close(DISPLACED)
            # With no ids an edit looks like a second cell, unless each cell runs only once.
            elsewhere = old.cell.id != cell.id or not caller.interactive
            cell.shares_name = is_plan_cell and bool(old.cell.text) and elsewhere
        elif old:
            old.close()
            cell.shares_name = old.cell.shares_name
        card = None
        try:
            # A copied cell brings its --yes along, which was not given for the original's files.
            if args.yes and caller.in_lab and plan.view().changes:
                card = self._open_card(plan, cell)
                if card.ask_for_cells() is not None and cell.shares_name:
                    return card
            if args.yes:
                plan.approve(args.unconfined)
        finally:
            card = card or self._open_card(plan, cell)
        if old and not is_new_text:
            card.outputs.adopt(old.outputs)
        return card

    def _open_card(self, plan: PlanHandle, cell: PlanCell) -> Card:
        control = listen(self._shell, self._deliver)
        self._cards[plan] = Card(plan, self._caller, control, self._batch, cell)
        return self._cards[plan]

    def _deliver(self, message: dict[str, Any]) -> None:
        for card in list(self._cards.values()):
            if card.name == message["card"]:
                card.receive(message)

    def _wait(self, card: Card, args: Options) -> None:
        if args.background:
            return
        try:
            while card.plan.wait(0.5).status == "running":
                if self._caller.in_lab:
                    send_busy(self._shell)
        except KeyboardInterrupt:
            if card.plan.busy and card.plan.view().status == "running":
                card.plan.stop()
                card.plan.wait()
            raise
        finally:
            view = card.refresh(force=True)
        if view.status != "done":
            why = hints_for(view, MAGIC).expand(" ".join(view.reason.split()))
            if self._caller.interactive and card.caller == self._caller:
                why = "Its card says why."
            raise PlanNotDone(f"{view.name} was {view.status}, so later cells were not run. {why}")

    def _why_unapproved(self, needs_unconfined: bool, despite_yes: bool) -> str:
        if despite_yes:
            return (
                "Later cells were not run: another cell has a different plan with this title, "
                "so --yes does not apply. Change the title, or approve it on its card."
            )
        flags = "--yes --unconfined" if needs_unconfined else "--yes"
        if self._caller.interactive:
            return f"Later cells were not run, as the plan needed approval (its card, or {flags})."
        return f"This plan is not approved, and no one is here to click. Read it, then add {flags}."


def _in_terminal(plan: PlanHandle, args: Options) -> None:
    from dsh_notebook.cli.plan_commands import perform

    if perform(plan, args).status != "done" and (COMMANDS[args.command].runs or args.yes):
        raise PlanNotDone("The plan is not done.")
