"""The commands on one plan.

What only some commands need is imported by them, so that `status` starts quickly.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_notebook.engine import approval, status
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.view_builder import plan_view
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import DshError, plain_errors
from dsh_notebook.executor.variables import Variables
from dsh_notebook.filenames import from_os
from dsh_notebook.harness.config import Config
from dsh_notebook.i18n import msg
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import Step
from dsh_notebook.state import catalog, history
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.lock import remove_code_folder
from dsh_notebook.state.ownership import remember_edits
from dsh_notebook.state.pruning import prune
from dsh_notebook.text import byte_size, short_list

if TYPE_CHECKING:
    from dsh_notebook.engine.run import Run
    from dsh_notebook.executor.job import JobMonitor

POLL_S = 0.1


class PlanHandle:
    """One plan in one folder. Every method may be called from any thread."""

    def __init__(self, context: PlanContext) -> None:
        self.context = context
        self._lock = threading.RLock()
        self._latest: Run | None = None
        self._unreported: Run | None = None  # a run whose end `wait` has yet to report
        self._to_resume: Run | None = None  # a run that will resume by itself
        self._subscribers: list[Callable[[], None]] = []

    @property
    def text(self) -> str:
        return self.context.plan.text

    @property
    def name(self) -> str:
        return self.context.plan.name

    @property
    def slug(self) -> str:
        return self.context.plan.slug

    @property
    def params(self) -> dict[str, str]:
        return dict(self.context.plan.params)

    @property
    def config(self) -> Config:
        return self.context.runtime.config

    @property
    def folder(self) -> Path:
        return self.context.journal.folder

    @property
    def busy(self) -> bool:
        """It is running in this process, or waits here to resume by itself."""
        return bool(self.live or self._to_resume)

    @property
    def live(self) -> "Run | None":
        latest = self._latest
        return latest if latest and not latest.result else None

    def renew_variables(self) -> None:
        """Drop the copies of notebook variables, which a cell may have changed."""
        if not self.busy:
            self.context.variables = Variables(self.context.namespace)

    @contextmanager
    def reusing_graph(self) -> Iterator[None]:
        """For commands that follow loading at once: they use its settings and its look at files."""
        context = self.context
        context.reuses_graph = not self.busy
        try:
            yield
        finally:
            context.reuses_graph = False

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back after every command and change of status. Returns the undo."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback) if callback in self._subscribers else None

    def _notify(self) -> None:
        for callback in list(self._subscribers):
            with suppress(Exception):  # a broken card must not break the run
                callback()

    def replace_context(self, context: PlanContext) -> None:
        with self._lock:
            is_changed = (context.plan.text, context.plan.params) != (self.text, self.params)
            self.context = context
            if is_changed:
                self._to_resume = self._unreported = None
        if is_changed:
            self._notify()

    @contextmanager
    def _command(self) -> Iterator[PlanContext]:
        with plain_errors(), self._lock:
            if self.live:
                raise DshError(msg("The plan is running. Use `wait`, `pause` or `stop` first."))
            self._unreported = None
            yield self.context
            self._to_resume = None
        self._notify()

    def view(self) -> PlanView:
        """How the plan stands now."""
        with plain_errors(), self._lock:
            if live := self.live:
                return live.view()
            usage = self._latest.scheduler.usage if self._latest else Usage()
            return plan_view(self.context, self.context.graph(), usage)

    def approve(self, unconfined: bool = False) -> None:
        """Allow this exact plan, with its model hosts and its confinement."""
        if not self.live:
            with self._command() as context:
                approval.approve(context, unconfined)

    def run(
        self, again: bool | int = False, background: bool = False, auto_resume: bool = False
    ) -> PlanView:
        """Run what is stale. `again` redoes verified work: all of it, or one step's."""
        if self.live and again is False:
            return self.view() if background else self.wait()
        return self._start("run", background, auto_resume, again)

    def resume(self, background: bool = False, auto_resume: bool = False) -> PlanView:
        """Go on. Where it paused before replacing your edit, this replaces it."""
        return self._start("resume", background, auto_resume)

    def retry(self, background: bool = False, auto_resume: bool = False) -> PlanView:
        """Give what failed new attempts."""
        return self._start("retry", background, auto_resume)

    def skip(self, background: bool = False, auto_resume: bool = False) -> PlanView:
        """Go on without the failed items, or keep the edit that a commit would replace."""
        return self._start("skip", background, auto_resume)

    def choose(
        self, solution: int, background: bool = False, auto_resume: bool = False
    ) -> PlanView:
        """Where two solutions differ, keep the first or the second, and go on."""
        return self._start("choose", background, auto_resume, solution=solution)

    def _start(
        self,
        command: str,
        background: bool,
        auto_resume: bool,
        again: bool | int = False,
        solution: int = 0,
    ) -> PlanView:
        from dsh_notebook.engine.run import Run

        with self._command() as context:
            if not context.reuses_graph:
                context = self.context = context.reloaded()
            redo = context.plan.steps if again else ()
            if not isinstance(again, bool):
                redo = (context.plan.step(again),)
            on_end = self._resume_later if auto_resume else lambda _: self._notify()
            run = Run(context, command, redo, self._lock, on_end, solution)
            run.polls = self._latest.polls if self._latest else 0
            self._latest = self._unreported = run
        return run.view() if background else self._wait_for(run, None)

    def _resume_later(self, run: "Run") -> None:
        def resume_when_possible() -> None:
            is_possible = run.wait_until_resumable(while_=lambda: self._to_resume is run)
            with suppress(DshError), self._lock:
                if self._to_resume is run:
                    self._to_resume = None
                    if is_possible and self.context.journal.refresh().status.phase == "waiting":
                        self.resume(background=True, auto_resume=True)

        if run.result and run.result.phase == "waiting":
            self._to_resume = run
            threading.Thread(target=resume_when_possible, name="dsh resume", daemon=True).start()
        else:
            run.polls = 0
        self._notify()

    def wait(self, timeout: float | None = None) -> PlanView:
        """Block while the plan runs, here or elsewhere. An interrupt stops a run that is here."""
        if run := self.live or self._unreported:
            return self._wait_for(run, timeout)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.context.journal.is_locked() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        return self.view()

    def _wait_for(self, run: "Run", timeout: float | None) -> PlanView:
        try:
            run.ended.wait(timeout)
        except KeyboardInterrupt:
            self.context.journal.request("stop")
            run.ended.wait()
            raise
        with self._lock:
            if run.ended.is_set():
                self._unreported = None
            return run.view()

    def pause(self) -> None:
        """Let the work under way finish, and start no more."""
        if not self._request("pause"):
            status.require(self.context.graph(), "pause")

    def stop(self) -> None:
        """End the work under way at once. It changes nothing in the folder."""
        if not self._request("stop"):
            with self._command() as context, context.locked():
                status.require(context.graph(), "stop")
                context.journal.append(context.status_entry(status.STOPPED))

    def _request(self, command: str) -> bool:
        with plain_errors():
            if is_running := bool(self.live) or self.context.journal.is_locked():
                self.context.journal.request(command)
            return is_running

    def accept_split(self) -> str:
        """Replace the failed step by its parts. Returns the new text, which is not approved."""
        with self._command() as context:
            split = status.require(context.graph(), "accept-split").split
            assert split
            return self._rewrite(split.text)

    def refuse_split(self) -> None:
        with self._command() as context, context.locked():
            status.require(context.graph(), "refuse-split")
            context.journal.append(context.status_entry(status.REFUSED))

    def freeze(self, step: int | None = None) -> str:
        """Make a model step (by default the last) a `run` step. Returns the unapproved text."""
        from dsh_notebook.engine.freeze import freeze

        with self._command() as context:
            return self._rewrite(freeze(context, step))

    def fix(self, words: str, step: int | None = None, monitor: "JobMonitor | None" = None) -> str:
        """Add a correction to a step, for the model to follow. Returns the unapproved text.

        `monitor` follows, and can cancel, a model's edit of a `run` step.
        """
        from dsh_notebook.engine.fix import fix

        with self._command() as context:
            apart = context.reloaded()
        # A model may take minutes, in which other threads must be able to view the plan.
        apart.journal = Journal(self.folder, self.slug)
        with plain_errors():
            text = fix(apart, words, step, monitor)
        with self._command() as context:
            saved = catalog.saved_plan(context.journal, context.source, context.plan.checks)
            if saved.text != apart.plan.text:
                raise DshError(msg("The plan was edited meanwhile, so it is left alone."))
            return self._rewrite(text)

    def rewrite(self, text: str) -> str:
        """Give the plan a new text, in its own file too. The earlier one is backed up."""
        with self._command():
            return self._rewrite(text)

    def _rewrite(self, text: str) -> str:
        from dsh_notebook.engine.validation import UnsetSecrets

        context = self.context.reloaded()
        context.plan = context.parse(text)
        with suppress(UnsetSecrets):  # a run still refuses it
            context.validate()
        context.save()
        if context.source:
            context.write_text(context.journal.locate(context.source))
        self.context = context
        return context.plan.text

    def _step(self, number: int | None) -> Step | None:
        return None if number is None else self.context.plan.step(number)

    def undo(self, step: int | None = None, force: bool = False) -> str:
        """Revert the last step, or this one and all after it. `force` reverts your edits too."""
        with self._command() as context, context.locked():
            steps = history.steps_to_undo(context.plan, context.journal, self._step(step))
            units = history.committed_units(context.journal, steps)
            what = short_list([f"step {each.number} ({each.title})" for each in steps], 20)
            return history.undo(context.journal, units, what, force)

    def diff(self, step: int | None = None) -> str:
        """What `undo` would take back, as a unified diff."""
        with plain_errors(), self._lock:
            (journal := self.context.journal).refresh()
            steps = history.steps_to_undo(self.context.plan, journal, self._step(step))
            return history.diff(journal, history.committed_units(journal, steps))

    def log(self, step: int | None = None) -> str:
        """The journal, or the transcripts of a step's sessions."""
        with plain_errors():
            return history.log(self.context.journal, self._step(step))

    def export(self, path: str | Path) -> str:
        """Write a .py script or a notebook that makes the outputs with no model."""
        from dsh_notebook.engine.export import export

        with plain_errors(), self._lock:
            return export(self.context.graph(), Path(path).expanduser())

    def output(self, name: str) -> object:
        """A verified output: a DataFrame for a table, the value for JSON, else text or bytes."""
        from dsh_notebook.files.formats import load_value, split_table

        outputs = {n: path for step in self.view().steps for n, path in step.outputs.items()}
        name, part = (name, "") if name in outputs else split_table(name)
        if name not in outputs:
            raise DshError(
                f"{name} is no verified output. These are: {short_list(outputs) or 'none'}."
            )
        return load_value(name, outputs[name], part)

    def prune(self, originals: bool = False) -> str:
        """Free what neither a run nor `undo` needs. With `originals`, your own backups too."""
        with self._command() as context, context.locked():
            freed, left = prune(context.journal, kept_bytes=0, originals=originals)
        kept = (
            f" {byte_size(left)} of your own earlier files stay; `prune --originals` deletes them."
        )
        return f"Freed {byte_size(freed)}.{kept if left else ''}"

    def forget(self) -> str:
        """Drop the plan's state and approval. Its outputs, text and backups stay."""
        with self._command() as context, context.journal.locked():
            remember_edits(context.journal)
            remove_code_folder(context.journal, context.plan)
            context.journal.erase()
            context.approval.withdraw()
            catalog.forget(context.journal)
            self._latest = None
            backups = from_os(context.journal.store.root.relative_to(context.journal.folder))
            return (
                f"Forgot {context.plan.name}. Its outputs stay, and so do the backups in {backups}."
            )
