"""A plan's live card: it redraws as the plan changes, and answers the browser's messages."""

import os
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec

from dsh_notebook.api import PlanHandle
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import DshError
from dsh_notebook.i18n import language_of, msg, translate
from dsh_notebook.notebook.card_outputs import CardOutputs
from dsh_notebook.notebook.controls import RunClock, choice_buttons, plan_buttons, transcript_button
from dsh_notebook.notebook.fix_boxes import FixBoxes, draft_key
from dsh_notebook.notebook.kernel import Caller
from dsh_notebook.notebook.plan_cell import CELL_EDITED, SHARED_NAME, PlanCell
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import clip
from dsh_notebook.ui.cells import ShownPlan, conflicting_cells, edits
from dsh_notebook.ui.commands import COMMANDS, Options
from dsh_notebook.ui.corrections import step_to_fix
from dsh_notebook.ui.hints import MAGIC, hints_for
from dsh_notebook.ui.layout import Live, diff, layout, view_digest
from dsh_notebook.ui.origins import has_age
from dsh_notebook.ui.plan_cells import Cell
from dsh_notebook.ui.tree import Node, node

_MOST_CHARACTERS = 100_000  # of a diff or a transcript
_BROWSER_WAIT_S = 5
_AGE_INTERVAL_S = 60
_PLAN_CHANGED = msg("The plan changed as you clicked, so nothing was done. Look again.")
_NO_SANDBOX = msg("No sandbox works here. Tick the box to run the code without one.")


class Card:
    """Creating one shows it in the running cell."""

    _browser_is_silent = False  # as where the server lacks anywidget

    def __init__(
        self, plan: PlanHandle, caller: Caller, control: str, batch: bool, cell: PlanCell
    ) -> None:
        self.plan, self.caller, self.batch, self.cell = plan, caller, batch, cell
        self.name = f"dsh-{os.urandom(8).hex()}"
        self.answer: Node | None = None  # to the latest click
        self.fix_boxes = FixBoxes()
        self.command_lock = threading.Lock()  # held from checking a click until acting on it
        self._draw_lock = threading.RLock()
        self._cell_replies: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._shown = ShownPlan(plan.view(), plan.text)
        self._replaces: tuple[str, ...] = ()
        self._clock = RunClock()
        self._transcripts: dict[int, str] = {}  # the open one, by its step
        self._saved_state: object = None
        self._closed = False
        self._wake = threading.Event()
        self._widget: Any = self._connect(control) if caller.interactive else None
        self.outputs = CardOutputs(self.name, plan.slug, self._widget, batch)
        self.refresh()
        self._unsubscribe = plan.subscribe(self._wake.set)
        threading.Thread(target=self._follow, name="dsh-card", daemon=True).start()

    def _connect(self, control: str) -> Any:
        from dsh_notebook.notebook.widget import CardWidget

        in_lab = self.caller.in_lab and self.plan.config.runner.insert_cells
        # It is saved with the notebook, so it must be the same after a restart.
        place = (self.plan.folder, os.environ.get("JPY_SESSION_NAME", self.name), self.plan.slug)
        covers = f"dsh-{digest_of(ascii(place))}"
        widget = CardWidget(name=self.name, covers=covers, control=control, in_lab=in_lab)
        widget.on_msg(lambda widget, content, buffers: self.receive(content))
        return widget

    def close(self, notice: str = "") -> None:
        """A `notice` replaces the card's outputs."""
        with self._draw_lock:
            self._closed = True
            self.fix_boxes.cancel()
            self._unsubscribe()
            self._wake.set()
            if self._widget:
                self._widget.close()
            if notice:
                self.outputs.replace_with_notice(notice)

    # Drawing

    def refresh(self, force: bool = False) -> PlanView:
        """Draw the plan as it is now. `force` resends it, as nbclient drops what threads send."""
        with self._draw_lock:
            view = self._view()
            if self._closed:
                return view
            self._shown = ShownPlan(view, self.plan.text, self._replaces)
            self._clock.update(view.status == "running")
            self._draw()
            self.outputs.report_to_batch(self._shown)
            results = [(s.report, s.warnings, s.edited, s.outputs) for s in view.steps]
            notes = [step.note for step in view.steps if step.status == "todo"]
            state = (view_digest(view), results, notes, hints_for(view, MAGIC))
            if force or state != self._saved_state:
                self._saved_state = state
                self.outputs.update(self._shown, self._language)
            return view

    def show_again(self) -> None:
        """Show the card in the running cell too."""
        with self._draw_lock:
            self.outputs.displayed = self.outputs.attached = False
            self.refresh(force=True)

    @property
    def _language(self) -> str:
        return language_of(self.plan.config.runner.language)

    def _view(self) -> PlanView:
        view = self.plan.view()
        if not self.cell.shares_name:
            return view
        return msgspec.structs.replace(view, notices=(SHARED_NAME, *view.notices))

    def _follow(self) -> None:
        while not self._closed:
            view = self._shown.view
            # A run in another process is read from disk, which costs more.
            interval = 0.15 + len(view.steps) / 200 if self.plan.busy else 1.5
            is_running = self.plan.busy or view.status == "running"
            if (
                not self._wake.wait(interval if is_running else self._redraw_interval())
                and not is_running
            ):
                with self._draw_lock:
                    self._draw()
                continue
            self._wake.clear()
            if self.batch and self._shown.view.status != "running":
                continue  # or a later cell's changes would pass for the outcome of the run
            try:
                self.refresh()
            except DshError as error:
                self._show_answer(node(".callout.bad", error.message))
            time.sleep(0.05)  # IOPub drops messages that come too fast

    def _redraw_interval(self) -> float | None:
        """For what changes while the plan does not."""
        if self.fix_boxes.is_editing:
            return 0.2
        return _AGE_INTERVAL_S if any(map(has_age, self._shown.view.steps)) else None

    def _draw(self) -> None:
        if not self._widget or self._closed:
            return
        view, clock, live = self._shown.view, self._clock, {}
        digest = view_digest(view)
        for step in view.steps:
            box = self.fix_boxes.nodes(view, step.step, digest)
            button = transcript_button(step, self._transcripts.get(step.step.number))
            live[step.step.number] = Live(clock.seconds_left(step), (*button, *box))
        controls = () if self.fix_boxes.is_editing else (*plan_buttons(view), self.answer)
        self._widget.tree = layout(
            view,
            *controls,
            elapsed=clock.elapsed,
            live=live,
            choices=choice_buttons(view),
            language=self._language,
        )

    def _show_answer(self, answer: Node) -> None:
        with self._draw_lock:
            self.answer = answer
            self._draw()

    # Commands and clicks

    def act(self, args: Options) -> str:
        """Carry out a command, and return its output."""
        command, before = COMMANDS[args.command], self.plan.text
        self.fix_boxes.errors = {}
        args.auto_resume = self.caller.interactive
        output = self._fix(args) if args.command == "fix" else command.act(self.plan, args)
        if command.rewrites:
            self._replaces += (before,)
            return ""
        return output if isinstance(output, str) else ""

    def _fix(self, args: Options) -> object:
        step = step_to_fix(self.plan.view(), args.step)
        with self.fix_boxes.editing(step) as args.monitor:
            self._wake.set()
            args.step = step.number
            return COMMANDS["fix"].act(self.plan, args)

    def receive(self, message: dict[str, Any]) -> None:
        """Handle a message from the browser, without blocking the channel that brought it."""
        Card._browser_is_silent = False
        if "asked" in message:
            self._cell_replies.put(message)
        else:
            handle = self._click if "command" in message else self._write_cells
            threading.Thread(target=handle, args=(message,), daemon=True).start()

    def _click(self, click: dict[str, Any]) -> None:
        self.fix_boxes.errors = {}
        try:
            if click["command"] == "cancel-fix":
                self.fix_boxes.cancel()
            elif click["command"] == "log":
                step = int(click["seen"])
                if step in self._transcripts:
                    self._transcripts = {}
                else:
                    self._transcripts = {step: clip(self.plan.log(step), _MOST_CHARACTERS)}
            else:
                self._show_answer(node(".muted", msg("Working …")))
                self.answer = self._carry_out(click)
        except DshError as error:
            cause = translate(error.message, self._language)
            cause = hints_for(self.plan, MAGIC).expand(cause, but=())
            self.answer = node(".callout.bad", cause, role="alert")
            if click["command"] == "fix":  # beside the box, which may be far from the buttons
                self.fix_boxes.errors, self.answer = {click["step"]: self.answer}, None
        self._wake.set()

    def _carry_out(self, click: dict[str, Any]) -> Node | None:
        args = Options(command=click["command"], unconfined=click["unconfined"])
        args.correction, args.step = click.get("words", ""), click.get("step")
        args.solution = click.get("solution", 0)
        if COMMANDS[args.command].once or COMMANDS[args.command].runs:
            self.fix_boxes.require_idle()
            with self.command_lock:
                self._check_click(click)
                output = self.act(args)
                if args.command == "approve":
                    output = self.act(Options(command="run"))
        else:
            output = self.act(args)
        if args.command == "fix":
            view = self._shown.view
            self._widget.send({"corrected": draft_key(view, step_to_fix(view, args.step))})
        if args.command == "diff":
            if not output:
                return node(".answer", node("pre.code", msg("Nothing changed.")))
            return node(".answer", diff(output[:_MOST_CHARACTERS]))
        is_news = output and output != self.plan.view().reason
        return node(".callout.busy", output, role="status") if is_news else None

    def _check_click(self, click: dict[str, Any]) -> None:
        """A click counts only for what the card and its cell showed when it was made."""
        if cells := click.get("cells"):
            self._note_cells(cells)
            if self.cell.is_edited(self._shown, cells, click.get("host", "")):
                raise DshError(CELL_EDITED)
            self.cell.require_present(cells, click["command"])
        view = self._view()
        if self._closed or click["seen"] != view_digest(view):
            raise DshError(_PLAN_CHANGED)
        if click["command"] == "approve" and view.needs_unconfined and not click["unconfined"]:
            raise DshError(_NO_SANDBOX)

    # The notebook's cells

    def ask_for_cells(self) -> list[Cell] | None:
        """The notebook as it is now, where the browser can answer during a running cell."""
        if not (self.caller.in_lab and self._widget.control) or Card._browser_is_silent:
            return None
        self._widget.asked += 1
        with suppress(Empty):
            while True:
                reply = self._cell_replies.get(timeout=_BROWSER_WAIT_S)
                if reply["asked"] == self._widget.asked:
                    self._note_cells(cells := list(reply["cells"]))
                    return cells
        Card._browser_is_silent = True
        return None

    def require_unedited(self, command: str) -> None:
        """Refuse a typed command if the plan's cell has been edited since it ran."""
        cells = self.ask_for_cells()
        if cells is not None and self.cell.is_edited(self._shown, cells):
            hints = hints_for(self.plan, MAGIC)._replace(plan=f"PLAN-{self.plan.slug}.md")
            typed = f"`{hints.command(command)}`"
            raise DshError(f"{CELL_EDITED} For the text that was last loaded, type {typed}.")

    def rewrite_cell(self, old: str) -> None:
        """Have the plan's text written into the cell that holds `old`."""
        self._replaces += (old,)
        self.refresh(force=True)

    def _note_cells(self, cells: list[Cell]) -> None:
        with self._draw_lock:
            before = self.cell.shares_name
            if (self._shown.text, self._shown.replaces) != (self.plan.text, self._replaces):
                self.refresh()
            self.cell.follow(self._shown, cells)
            if self.cell.shares_name != before:
                self.refresh()

    def _write_cells(self, message: dict[str, Any]) -> None:
        with self._draw_lock:
            if self._closed:
                return
            self.outputs.attached = True
            self._note_cells(cells := message["cells"])
            own = self.cell.own(self._shown)
            _, changes = edits(self._shown, cells, self.caller.cell_id, own)
            if not changes and self._shown.replaces == self._replaces:
                self._replaces = ()  # the cell is rewritten, and is the user's to edit again
                self._shown = ShownPlan(self._shown.view, self._shown.text)
            others = conflicting_cells(self._shown, cells, own)
            self._widget.send({"conflicting": others, "edits": msgspec.to_builtins(changes)})
