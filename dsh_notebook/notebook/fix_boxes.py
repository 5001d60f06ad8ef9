"""The box under each step of a live card, in which the user types a correction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import JobMonitor
from dsh_notebook.i18n import msg
from dsh_notebook.plan.model import Step
from dsh_notebook.state.store import digest_of
from dsh_notebook.ui.tree import Node, node, optional

_LIVE_LINES = 8


def draft_key(view: PlanView, step: Step) -> str:
    """What card.js keeps unsent words under, so that they outlast the card itself."""
    return digest_of(ascii((view.folder, view.slug, step.name)))


class FixBoxes:
    def __init__(self) -> None:
        self.errors: dict[int, Node] = {}  # of the latest click, by its step
        self._editing: tuple[int, JobMonitor] | None = None

    @property
    def is_editing(self) -> bool:
        return self._editing is not None

    @contextmanager
    def editing(self, step: Step) -> Iterator[JobMonitor]:
        """Only a `run` step has to wait for a model."""
        monitor = JobMonitor(threading.Event())
        self._editing = (step.number, monitor) if step.run else None
        try:
            yield monitor
        finally:
            self._editing = None

    def cancel(self) -> bool:
        """Whether there was an edit to cancel."""
        if editing := self._editing:
            editing[1].cancel.set()
        return bool(editing)

    def require_idle(self) -> None:
        if editing := self._editing:
            raise DshError(
                msg(
                    "The model is editing step {number}. Wait for it, or cancel it on the card.",
                    number=editing[0],
                )
            )

    def nodes(self, view: PlanView, step: Step, digest: str) -> tuple[Node, ...]:
        """The box is always there, so that a run which starts meanwhile does not take it away."""
        editing, label = self._editing, msg("What should be different?")
        words = node("textarea", rows="2", placeholder=label, key=draft_key(view, step))
        words.attributes["aria-label"] = label
        if editing and editing[0] == step.number:
            below = None
        elif editing or view.status == "running":
            below = node(".muted", msg("You can send it when the work under way has ended."))
        else:
            button = node("button", msg("Correct the step"), name="fix", value=digest)
            button.attributes["data-step"] = str(step.number)
            below = node(
                ".line",
                button,
                node("span.muted", msg("Nothing runs until you approve the change.")),
            )
        box = node(".fix", node("button.link", msg("Fix"), name="open-fix", value=""), words, below)
        if editing and editing[0] == step.number:
            return box, _progress(editing[1])
        return (box, error) if (error := self.errors.get(step.number)) else (box,)


def _progress(monitor: JobMonitor) -> Node:
    return node(
        ".editing",
        node(".callout.busy", msg("The model is editing this step's code …"), role="status"),
        optional("pre.code", "\n".join(monitor.live.strip().splitlines()[-_LIVE_LINES:])),
        node("button", msg("Cancel"), name="cancel-fix", value=""),
    )
