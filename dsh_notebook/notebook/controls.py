"""What only a live card shows: its buttons, and its timings."""

import time

from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.i18n import join, msg
from dsh_notebook.ui.commands import COMMANDS
from dsh_notebook.ui.hints import MAGIC, hints_for
from dsh_notebook.ui.layout import view_digest
from dsh_notebook.ui.tree import Node, node

_PRIMARY = ("approve", "run", "resume", "retry", "accept-split")
_CONFIRMED = ("undo", "forget")


def plan_buttons(view: PlanView) -> list[Node]:
    """Each sends the view's digest with its click, so that a click on an old view is refused."""
    digest, hints = view_digest(view), hints_for(view, MAGIC)
    row = node(".buttons")
    for name, label in view.commands.items():
        if name == "choose":  # each solution has its own button
            continue
        kind = "button.primary" if name in _PRIMARY and not row.children else "button"
        tooltip = join(": ", [hints.command(name), COMMANDS[name].help])
        button = node(kind, label, name=name, key=name, value=digest, title=tooltip)
        if name in _CONFIRMED:
            button.attributes["data-confirm"] = msg("{label}? Click again", label=label)
        row.children.append(button)
    if not (view.needs_unconfined and "approve" in view.commands):
        return [row]
    consent = msg("Run this plan's code with my own rights, without a sandbox")
    return [node("label.consent", node("input", type="checkbox", key=digest), " ", consent), row]


def choice_buttons(view: PlanView) -> list[Node]:
    buttons, hints = [], hints_for(view, MAGIC)
    for number in (1, 2) if "choose" in view.commands else ():
        label, tooltip = view.commands["choose"], hints.command("choose", number)
        buttons.append(node("button", label, name="choose", value=view_digest(view), title=tooltip))
        buttons[-1].attributes["data-solution"] = str(number)
    return buttons


def transcript_button(step: StepView, transcript: str | None) -> tuple[Node, ...]:
    """With the transcript if it is open. Jupyter would serve no link into a hidden folder."""
    label = msg("Transcript") if transcript is None else msg("Close")
    nodes = [node("button.link", label, name="log", value=str(step.step.number))]
    if transcript is not None:
        nodes.append(node("pre.code.answer", transcript, tabindex="0"))
    return tuple(nodes) if step.transcripts else ()


class RunClock:
    def __init__(self) -> None:
        self.elapsed: float | None = None  # of the current run, or else the last
        self._started: float | None = None
        self._step_starts: dict[int, tuple[float, int]] = {}  # the time, and the items left then

    def update(self, running: bool) -> None:
        if running and self._started is None:
            self._started = time.monotonic()
        if self._started is not None:
            self.elapsed = time.monotonic() - self._started
        if not running:
            self._started = None
            self._step_starts.clear()

    def seconds_left(self, step: StepView) -> float | None:
        """Estimated from this run alone, as items that an earlier run verified took no time."""
        if step.status != "running" or not (items := step.items):
            return None
        now, left = time.monotonic(), items.total - items.ok - items.failed - len(items.skipped)
        since, at_first = self._step_starts.setdefault(step.step.number, (now, left))
        return left * (now - since) / (at_first - left) if left < at_first else None
