"""A plan's card: it follows the plan, takes the clicks, and has the result cells written."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
from IPython.display import publish_display_data

from dsh_notebook.api import PlanHandle
from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.errors import DshError
from dsh_notebook.executor.variables import Variables
from dsh_notebook.harness.config import load_config
from dsh_notebook.notebook.kernel import Caller
from dsh_notebook.notebook.plan_cell import SHARED_NAME, PlanCell
from dsh_notebook.notebook.snapshot import as_output, results_markdown
from dsh_notebook.text import clip
from dsh_notebook.ui.cells import SHOWN_TYPE, Shown, card_notice, edits, rivals
from dsh_notebook.ui.commands import COMMANDS, Options
from dsh_notebook.ui.hints import MAGIC, hints_for, next_commands
from dsh_notebook.ui.language import speak, tr
from dsh_notebook.ui.layout import Live, diff, layout, seen
from dsh_notebook.ui.plan_cells import Cell
from dsh_notebook.ui.text import fenced
from dsh_notebook.ui.tree import Node, node

_PRIMARY = ("approve", "run", "resume", "retry", "accept-split")
_CONFIRMED = ("undo", "forget")
_MOST_ANSWER = 100_000
_BROWSER_WAIT_S = 5
_MOST_COPIES = 10


class Card:
    """Shown in the running cell. `batch` means that `dsh-notebook run` reads the outputs."""

    _browser_is_silent = False  # as where the server lacks anywidget

    def __init__(
        self, plan: PlanHandle, caller: Caller, control: str, batch: bool, cell: PlanCell
    ) -> None:
        self.plan, self.caller, self.batch, self.cell = plan, caller, batch, cell
        self.name = f"dsh-{os.urandom(8).hex()}"
        self._copies: list[str] = []  # the names of earlier cards, whose outputs follow this one
        self._reports: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self.deciding = threading.Lock()  # held from checking what was seen until acting on it
        self._drawing = threading.RLock()
        self._shown = Shown(plan.view(), plan.text)
        self._replaces: tuple[str, ...] = ()
        self._answer: Node | None = None
        self._started: float | None = None
        self._elapsed: float | None = None
        self._first_seen: dict[int, tuple[float, int]] = {}  # a step's time, and its items to do
        self._transcript: tuple[int, str] = (0, "")  # the one that is open, with its step
        self._in_lab = caller.in_lab and load_config().runner.insert_cells
        self._milestone: object = None
        self._saved_at = 0.0
        self._displayed = self._attached = self._closed = False
        self._wake = threading.Event()
        self._widget: Any = self._connect(control) if caller.interactive else None
        self.refresh()
        self._unsubscribe = plan.subscribe(self._wake.set)
        threading.Thread(target=self._follow, name="dsh-card", daemon=True).start()

    def close(self) -> None:
        with self._drawing:
            self._closed = True
            self._unsubscribe()
            self._wake.set()
            if self._widget:
                self._widget.close()

    def retire(self, why: str) -> None:
        """Close it, and have its outputs say why. Once attached, card.js has to do that."""
        with self._drawing:
            self.close()
            if not self._attached:
                self._publish(card_notice(why), "card")
                self._publish({"text/markdown": "", "text/plain": ""}, "results")

    def take_over(self, earlier: "Card") -> None:
        """Keep the outputs of a closed card of the same plan up to date."""
        with self._drawing:
            if not (earlier._attached or self._attached):
                self._copies = [*earlier._copies, earlier.name][-_MOST_COPIES:]

    def renew_variables(self) -> None:
        """Drop the plan's copies of variables, which a cell may have changed."""
        desk = self.plan.context
        if any(step.vars for step in desk.plan.steps) and self.deciding.acquire(blocking=False):
            if not self.plan.busy:
                desk.variables = Variables(desk.variables.namespace)
            self.deciding.release()

    def check(self) -> None:
        """Look again at what the plan reads. One that is running is followed anyway."""
        if not self.plan.busy:
            self.refresh()

    def ask_for_cells(self) -> list[Cell] | None:
        """The notebook as it is now, where the browser can answer during a running cell."""
        if not (self.caller.in_lab and self._widget.control) or Card._browser_is_silent:
            return None
        self._widget.asked += 1
        with suppress(Empty):
            while (said := self._reports.get(timeout=_BROWSER_WAIT_S))[
                "asked"
            ] != self._widget.asked:
                pass
            self._take_in(cells := list(said["cells"]))
            return cells
        Card._browser_is_silent = True
        return None

    def require_unedited(self, command: str) -> None:
        """Refuse a typed command where the plan's cell says something else."""
        cells = self.ask_for_cells()
        if cells is not None and self.cell.is_edited(self._shown, cells):
            raise DshError(
                "The cell has changed, so nothing was done. Run the cell first. For the text "
                f"that was last loaded, type `{MAGIC} {command} PLAN-{self.plan.slug}.md`."
            )

    def _take_in(self, cells: list[Cell]) -> None:
        with self._drawing:
            before = self.cell.shares_name
            if (self._shown.text, self._shown.replaces) != (self.plan.text, self._replaces):
                self.refresh()
            self.cell.follow(self._shown, cells)
            if self.cell.shares_name != before:
                self.refresh()

    def _view(self) -> PlanView:
        view = self.plan.view()
        if not self.cell.shares_name:
            return view
        return msgspec.structs.replace(view, notices=(tr(SHARED_NAME), *view.notices))

    def act(self, given: Options) -> str:
        """Carry out a command, and return what it has to say."""
        command, before = COMMANDS[given.command], self.plan.text
        given.auto_resume = self.caller.interactive
        outcome = command.act(self.plan, given)
        if command.rewrites:
            self._replaces += (before,)
            return ""
        return outcome if isinstance(outcome, str) else ""

    def supersede(self, old: str) -> None:
        """Have the plan's text written into the cell that holds `old`."""
        self._replaces += (old,)
        self.refresh(surely=True)

    def refresh(self, surely: bool = False) -> PlanView:
        """Draw the plan as it is now. `surely` resends it, as nbclient drops what threads send."""
        with self._drawing:
            speak(load_config().runner.language)
            view = self._view()
            if self._closed:
                return view
            self._shown = Shown(view, self.plan.text, self._replaces)
            self._keep_time(view)
            self._draw(view)
            if self.batch:
                self._publish({SHOWN_TYPE: msgspec.to_builtins(self._shown, enc_hook=str)})
            told = [(s.report, s.warnings, s.edited, s.outputs) for s in view.steps]
            notes = [step.note for step in view.steps if step.status == "todo"]
            milestone = (seen(view), told, notes, hints_for(view, MAGIC))
            if surely or milestone != self._milestone:
                self._milestone = milestone
                self._save(view)
            return view

    def show_again(self) -> None:
        """Show the card in the running cell too."""
        with self._drawing:
            self._displayed = self._attached = False
            self.refresh(surely=True)

    def receive(self, message: dict[str, Any]) -> None:
        """Take a message from the browser, without holding up the channel that brought it."""
        Card._browser_is_silent = False
        if "asked" in message:
            self._reports.put(message)
            return
        handle: Callable[..., None] = self._click if "command" in message else self._write_cells
        threading.Thread(target=handle, args=(message,), daemon=True).start()

    def _connect(self, control: str) -> Any:
        from dsh_notebook.notebook.widget import CardWidget

        widget = CardWidget(name=self.name, control=control, in_lab=self._in_lab)
        widget.on_msg(lambda widget, content, buffers: self.receive(content))
        return widget

    def _follow(self) -> None:
        while not self._closed:
            view = self._shown.view
            # A run in another process is read from disk, which costs more.
            pace = 0.15 + len(view.steps) / 200 if self.plan.busy else 1.5
            self._wake.wait(pace if self.plan.busy or view.status == "running" else None)
            self._wake.clear()
            try:
                self.refresh()
            except DshError as error:
                self._say(node(".callout.bad", str(error)))
            time.sleep(0.05)  # IOPub drops messages that come too fast

    def _keep_time(self, view: PlanView) -> None:
        running = view.status == "running"
        if running and self._started is None:
            self._started = time.monotonic()
        if self._started is not None:
            self._elapsed = time.monotonic() - self._started
        if not running:
            self._started = None
            self._first_seen.clear()

    def _draw(self, view: PlanView) -> None:
        if self._widget and not self._closed:
            live = {
                step.step.number: Live(self._seconds_left(step), self._transcript_of(step))
                for step in view.steps
            }
            controls = (*self._controls(view), self._answer)
            self._widget.tree = layout(view, *controls, elapsed=self._elapsed, live=live)

    def _seconds_left(self, step: StepView) -> float | None:
        """At the pace of this run: items that an earlier run verified took no time."""
        if step.status != "running" or not (items := step.items):
            return None
        now, left = (
            time.monotonic(),
            items.total - items.ok - items.failed - len(items.skipped),
        )
        since, at_first = self._first_seen.setdefault(step.step.number, (now, left))
        return left * (now - since) / (at_first - left) if left < at_first else None

    def _transcript_of(self, step: StepView) -> tuple[Node, ...]:
        """A button, as Jupyter serves no link into a hidden folder."""
        number, (opened, text) = step.step.number, self._transcript
        label = tr("Close" if opened == number else "Transcript")
        button = node("button.link", label, name="log", value=str(number))
        shown = (node("pre.code.answer", text, tabindex="0"),) if opened == number else ()
        return (button, *shown) if step.transcripts else ()

    def _controls(self, view: PlanView) -> list[Node]:
        digest, hints = seen(view), hints_for(view, MAGIC)
        buttons = [
            node(
                "button.primary" if name in _PRIMARY and not place else "button",
                tr(label),
                name=name,
                key=name,
                value=digest,
                title=f"{hints.command(name)}: {COMMANDS[name].help}",
                **({"data-confirm": tr(f"{tr(label)}? Click again")} if name in _CONFIRMED else {}),
            )
            for place, (name, label) in enumerate(view.commands.items())
        ]
        consent = node(
            "label.consent",
            node("input", type="checkbox", key=digest),
            " " + tr("Run this plan's code with my own rights, without a sandbox"),
        )
        asks = view.needs_unconfined and "approve" in view.commands
        return [*[consent] * asks, node(".buttons", *buttons)]

    def _click(self, message: dict[str, Any]) -> None:
        name = message["command"]
        given = Options(command=name, unconfined=message["unconfined"])
        try:
            if name == "log":
                return self._toggle_transcript(int(message["seen"]))
            self._say(node(".muted", tr("Working …")))
            if COMMANDS[name].once or COMMANDS[name].runs:
                with self.deciding:
                    said = self._decide(given, message)
            else:
                said = self.act(given)
            if name == "diff":
                self._answer = node(".answer", diff(said[:_MOST_ANSWER] or "Nothing changed."))
            else:
                news = said and said != self.plan.view().reason
                self._answer = node(".callout.busy", said, role="status") if news else None
        except DshError as error:
            cause = hints_for(self._shown.view, MAGIC).named(tr(str(error)), but=())
            self._answer = node(".callout.bad", cause, role="alert")
        return self._wake.set()

    def _toggle_transcript(self, step: int) -> None:
        is_open = self._transcript[0] == step
        self._transcript = (0, "") if is_open else (step, clip(self.plan.log(step), _MOST_ANSWER))
        self._wake.set()

    def _decide(self, given: Options, click: dict[str, Any]) -> str:
        """A click decides only about what the card and its cell showed when it was made."""
        if cells := click.get("cells"):
            self._take_in(cells)
            if self.cell.is_edited(self._shown, cells, click.get("host", "")):
                raise DshError("The cell has changed, so nothing was done. Run the cell first.")
            if self.cell.is_deleted(cells):
                raise DshError(
                    "The cell has changed: it was deleted, so nothing was done. "
                    f"To go on without it, type `{given.command}`."
                )
        view = self._view()
        if self._closed or click["seen"] != seen(view):
            raise DshError("The plan changed as you clicked, so nothing was done. Look again.")
        if given.command != "approve":
            return self.act(given)
        if view.needs_unconfined and not given.unconfined:
            raise DshError("No sandbox works here. Tick the box to run the code without one.")
        self.act(given)
        return self.act(Options(command="run"))

    def clear_answer(self) -> None:
        self._answer = None

    def _say(self, answer: Node) -> None:
        with self._drawing:
            self._answer = answer
            self._draw(self._shown.view)

    def _write_cells(self, message: dict[str, Any]) -> None:
        with self._drawing:
            if self._closed:
                return
            self._attached = True
            self._take_in(cells := message["cells"])
            own = self.cell.own(self._shown)
            _, changes = edits(self._shown, cells, self.caller.cell_id, own)
            if not changes and self._shown.replaces == self._replaces:
                self._replaces = ()  # the cell is rewritten, and is the user's to edit again
                self._shown = Shown(self._shown.view, self._shown.text)
            others = rivals(self._shown, cells, own)
            self._widget.send({"rivals": others, "edits": msgspec.to_builtins(changes)})

    def _save(self, view: PlanView) -> None:
        """Update the static outputs. Once card.js is attached to the notebook, it does that."""
        # The browser takes long to sanitize a large card, which lies under the live one anyway.
        fresh = time.monotonic() - self._saved_at < len(view.steps) / 10
        if self._attached and view.status == "running" and fresh:
            self._widget.saved = self._widget.saved | {"at": time.time()}  # asks for the cells
            return
        self._saved_at = time.monotonic() if view.status == "running" and self._attached else 0
        hint = next_commands(view, MAGIC)
        tree = layout(view, node(".muted", tr(hint)) if hint else None, elapsed=self._elapsed)
        bundle: dict[str, Any] = as_output(tree, self.name)
        if self._widget:
            waiting = view.status not in ("running", "done")
            stamp = {"plan": view.slug, "waiting": waiting, "at": time.time()}
            self._widget.saved = stamp | {"bundle": bundle}
        if self._attached:
            return
        notes = [] if self.batch else [results_markdown(view)]
        if self._replaces and not self.batch and not view.approved:
            notes += ["Put this in the plan's cell:", fenced(f"%%plan\n{self._shown.text}")]
        if self._widget and not self._in_lab:
            # Without anywidget's extension the card is an error message, and only this shows.
            notes.insert(0, next_commands(view, MAGIC, "`"))
            bundle = self._widget._repr_mimebundle_()[0] | bundle
        self._publish(bundle, "card")
        if not self.batch:
            text = "\n\n".join(filter(None, notes))
            self._publish({"text/markdown": text, "text/plain": ""}, "results")
        self._displayed = True

    def _publish(self, bundle: dict[str, Any], part: str = "") -> None:
        for name in (self.name, *(self._copies if part else ())):
            publish_display_data(  # type: ignore[no-untyped-call]
                bundle,
                {"dsh": {"part": part, "card": self.name, "plan": self.plan.slug}},
                transient={"display_id": f"{name}-{part}"},
                update=self._displayed or not part or name != self.name,
            )
