"""A plan as its user holds it: every command is a method."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.engine import export, stop_reasons
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.freeze import frozen_text
from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.overview import can_freeze, plan_view
from dsh_notebook.engine.run_thread import RunThread
from dsh_notebook.engine.scheduler import Scheduler
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.executor.variables import Variables
from dsh_notebook.filenames import from_os
from dsh_notebook.files.formats import load_value
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.state import catalog, history
from dsh_notebook.state.commit import Answer, Committer, repair_store
from dsh_notebook.state.forgotten import remember_edits
from dsh_notebook.state.phases import require
from dsh_notebook.state.pruning import prune
from dsh_notebook.state.records import RunStatus
from dsh_notebook.state.undo import reopen, undo
from dsh_notebook.storage import save
from dsh_notebook.text import byte_size, short_list

POLL_S = 0.1
LONGEST_RETRY_GAP_S = 30


class PlanHandle:
    """One plan in one folder. Every method may be called from any thread."""

    def __init__(self, context: PlanContext) -> None:
        self.context = context
        self._lock = threading.RLock()
        self._latest: RunThread | None = None
        self._unreported: RunThread | None = None  # a run whose end `wait` has yet to tell of
        self._awaited: RunThread | None = None  # a run that will resume by itself
        self._waits = 0
        self._subscribers: list[Callable[[], None]] = []

    @property
    def text(self) -> str:
        return self.context.plan.text

    @property
    def config(self) -> Config:
        return self.context.roles.config

    @property
    def folder(self) -> Path:
        return self.context.journal.folder

    @property
    def name(self) -> str:
        return self.context.plan.name

    def renew_variables(self) -> None:
        """Drop the copies of notebook variables, which a cell may have changed."""
        if not self.busy:
            self.context.variables = Variables(self.context.variables.namespace)

    @property
    def slug(self) -> str:
        return self.context.plan.slug

    @property
    def busy(self) -> bool:
        """It is running in this process, or waits here to resume by itself."""
        return bool(self.live or self._awaited)

    @property
    def live(self) -> RunThread | None:
        latest = self._latest
        return latest if latest and latest.standing.phase == "running" else None

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back after every command and change of status. Returns the undo."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback) if callback in self._subscribers else None

    def _notify(self) -> None:
        for callback in list(self._subscribers):
            with suppress(Exception):  # a broken card must not break the run
                callback()

    def move_to(self, context: PlanContext) -> None:
        with self._lock:
            changed = context.plan.text != self.text
            self.context = context
            if changed:
                self._awaited = self._unreported = None
        if changed:
            self._notify()

    @contextmanager
    def _command(self) -> Iterator[PlanContext]:
        with plain_errors(), self._lock:
            if self.live:
                raise DshError("The plan is running. Use `wait`, `pause` or `stop` first.")
            self._unreported = None
            yield self.context
            self._awaited = None
        self._notify()

    def view(self) -> PlanView:
        """How the plan stands now."""
        with plain_errors(), self._lock:
            if live := self.live:
                return live.view()
            usage = self._latest.run.usage if self._latest else Usage()
            return plan_view(self.context, self.context.graph(), usage)

    def _standing(self, command: str, graph: Graph | None = None) -> RunStatus:
        graph = graph or self.context.graph()
        standing = self.context.standing(graph, self.context.step_views(graph))
        require(standing.phase, command)
        return standing

    def approve(self, unconfined: bool = False) -> None:
        """Allow this exact plan, with its model hosts and its confinement."""
        if self.live:
            return
        with self._command() as context:
            if context.needs_unconfined() and not unconfined:
                raise DshError(
                    "No sandbox works here, so this plan's code would run with all your rights. "
                    "If you accept that, approve it with --unconfined."
                )
            context.approval.give(context.terms(context.graph()))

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

    def _start(
        self, command: str, background: bool, auto_resume: bool, again: bool | int = False
    ) -> PlanView:
        with self._command() as old, ExitStack() as held:
            context = self.context = old.afresh()
            held.enter_context(context.locked())
            context.journal.drop_requests()
            repair_store(context.journal)
            terms = context.require_approval(graph := context.validate())
            standing = RunStatus() if command == "run" else self._standing(command, graph)
            redo = context.plan.steps if again else ()
            if not isinstance(again, bool):
                redo = (context.plan.step(again),)
            if reopen(context.journal, redo, skip=standing.step if command == "skip" else ""):
                graph = context.graph()
            answer: Answer = "keep" if command == "skip" else "replace"
            committer = Committer(
                context.plan, context.journal, answer if standing.conflicts else None
            )
            catalog.remember(context.journal)
            on_end = self._await_return if auto_resume else lambda _: self._notify()
            run = Scheduler(graph, context.roles, context.variables, committer, terms, self._lock)
            thread = RunThread(context, graph, held, run, self._lock, on_end)
            self._latest = self._unreported = thread
        return thread.view() if background else self._wait_for(thread, None)

    def _await_return(self, thread: RunThread) -> None:
        def resume_when_back() -> None:
            # Growing gaps, since a server may answer a probe and still refuse to chat.
            for gap in (min(1.5**n, LONGEST_RETRY_GAP_S) for n in range(self._waits, 1_500)):
                time.sleep(gap)
                self._waits += 1
                back = self._awaited is thread and thread.can_go_on()
                with suppress(DshError), self._lock:
                    if self._awaited is not thread:
                        return
                    if back:
                        self._awaited = None
                        if self.context.journal.refresh().standing.phase == "waiting":
                            self.resume(background=True, auto_resume=True)
            self._awaited = None

        if thread.standing.phase == "waiting":
            self._awaited = thread
            threading.Thread(target=resume_when_back, name="dsh resume", daemon=True).start()
        else:
            self._waits = 0
        self._notify()

    def wait(self, timeout: float | None = None) -> PlanView:
        """Block while the plan runs, here or elsewhere. An interrupt stops a run that is here."""
        if thread := self.live or self._unreported:
            return self._wait_for(thread, timeout)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.context.journal.is_locked() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        return self.view()

    def _wait_for(self, thread: RunThread, timeout: float | None) -> PlanView:
        try:
            thread.ended.wait(timeout)
        except KeyboardInterrupt:
            self.context.journal.request("stop")
            thread.ended.wait()
            raise
        with self._lock:
            if thread.ended.is_set():
                self._unreported = None
            return thread.view()

    def pause(self) -> None:
        """Let the work under way finish, and start no more."""
        if not self._signal("pause"):
            self._standing("pause")

    def stop(self) -> None:
        """End the work under way at once. It changes nothing in the folder."""
        if not self._signal("stop"):
            with self._command() as context, context.locked():
                self._standing("stop")
                context.stand(stop_reasons.STOPPED)

    def _signal(self, command: str) -> bool:
        with plain_errors():
            if running := bool(self.live) or self.context.journal.is_locked():
                self.context.journal.request(command)
            return running

    def accept_split(self) -> str:
        """Replace the failed step by its parts. Returns the new text, which is not approved."""
        with self._command():
            split = self._standing("accept-split").split
            assert split
            return self._rewrite(split.text)

    def refuse_split(self) -> None:
        with self._command() as context, context.locked():
            self._standing("refuse-split")
            context.stand(stop_reasons.REFUSED)

    def freeze(self, step: int | None = None) -> str:
        """Make a model step (by default the last) a `run` step. Returns the unapproved text."""
        with self._command() as context:
            with context.locked(), context.dirs() as dirs:
                graph = context.graph()
                context.require_approval(graph)
                views = [view for view in context.step_views(graph) if can_freeze(view)]
                chosen = [
                    v.step for v in views if step is None or v.step is context.plan.step(step)
                ]
                if not chosen:
                    raise DshError(
                        "Only a verified model step that ran code, and has no `for_each`, "
                        "can be frozen."
                    )
                record = context.journal.state.records[chosen[-1].key]
                progress = graph.steps[chosen[-1].number - 1]
                text = frozen_text(context.plan, progress, record, context.roles.config, dirs)
            return self._rewrite(text)

    def rewrite(self, text: str) -> str:
        """Give the plan a new text, in its own file too. The earlier one is backed up."""
        with self._command():
            return self._rewrite(text)

    def _rewrite(self, text: str) -> str:
        context = self.context.afresh(
            replace(
                parse_plan(text, available_checks(load_runtime(self.context.patches).plugins)),
                slug=self.slug,
            )
        )
        context.validate()
        context.save()
        if context.source:
            context.write_text(context.journal.locate(context.source))
        self.context = context
        return context.plan.text

    def _steps_from(self, step: int | None) -> list[Step]:
        context = self.context
        return history.chosen_steps(
            context.plan, context.journal, None if step is None else context.plan.step(step)
        )

    def undo(self, step: int | None = None, force: bool = False) -> str:
        """Revert the last step, or this one and all after it. `force` reverts your edits too."""
        with self._command() as context, context.locked():
            return undo(context.journal, self._steps_from(step), force)

    def diff(self, step: int | None = None) -> str:
        """What `undo` would take back, as a unified diff."""
        with plain_errors(), self._lock:
            self.context.journal.refresh()
            return history.diff(self.context.journal, self._steps_from(step))

    def log(self, step: int | None = None) -> str:
        """The journal, or the transcripts of a step's sessions."""
        with plain_errors():
            return history.log(
                self.context.journal, None if step is None else self.context.plan.step(step)
            )

    def export(self, path: str | Path) -> str:
        """Write a .py script or a notebook that makes the outputs with no model."""
        with plain_errors(), self._lock:
            journal, path = self.context.journal, Path(path).expanduser()
            text, left_out = export.render(self.context.graph(), journal.state, path)
            if path.exists():
                if export.MARK.encode() not in path.read_bytes():
                    raise BadInput(f"{path} exists, and is no export. Choose another name.")
                journal.store.back_up(path, path.name)
            save(path, text.encode())
            return "\n".join([f"Wrote {path}.", *left_out])

    def output(self, name: str) -> object:
        """A verified output: a DataFrame for a table, the value for JSON, else text or bytes."""
        outputs = {n: path for step in self.view().steps for n, path in step.outputs.items()}
        if name not in outputs:
            raise DshError(
                f"{name} is no verified output. These are: {short_list(outputs) or 'none'}."
            )
        return load_value(name, outputs[name])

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
            context.journal.erase()
            context.approval.withdraw()
            catalog.forget(context.journal)
            self._latest = None
            backups = from_os(context.journal.store.root.relative_to(context.journal.folder))
            return (
                f"Forgot {context.plan.name}. Its outputs stay, and so do the backups in {backups}."
            )
