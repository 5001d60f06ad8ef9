"""One run of a plan: units are attempted side by side, and committed in the written order."""

import os
import queue
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dsh_notebook.engine import stop_reasons
from dsh_notebook.engine.cluster import Cluster
from dsh_notebook.engine.dependencies import Dependencies
from dsh_notebook.engine.dispatch import Dispatch, prepare
from dsh_notebook.engine.graph import Graph, links_of, undeclared_inputs
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.ordering import is_barrier
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.engine.units import Unit
from dsh_notebook.engine.validation import missing_cause
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.attempt import run_job
from dsh_notebook.executor.job import Cancelled, ExecutionDirs, Failure, JobMonitor, JobResult
from dsh_notebook.executor.split import propose
from dsh_notebook.executor.variables import Variables
from dsh_notebook.models.types import (
    Model,
    ModelAway,
    ModelCrowded,
    ModelError,
    ModelUnavailable,
    Usage,
)
from dsh_notebook.state.approvals import Terms
from dsh_notebook.state.commit import Committer, Conflict
from dsh_notebook.state.ownership import placed_by_others
from dsh_notebook.state.records import Entry, FailureRecord, Lesson, RunStatus, Split, step_of
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import short_list

T = TypeVar("T")
ATTEMPTS = 2
POLL_S = 0.05


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Scheduler:
    """Only the thread in `go` changes the state, and it holds `lock` while it does."""

    def __init__(
        self,
        graph: Graph,
        roles: ModelRoles,
        variables: Variables,
        committer: Committer,
        approved: Terms,
        lock: threading.RLock,
    ) -> None:
        self.plan = plan = graph.plan
        self.opened: dict[int, StepState] = {}
        self.monitors: dict[str, JobMonitor] = {}
        self.halt: RunStatus | None = None  # set once nothing more is to start
        self.away: Model | None = None  # the model that the run paused for
        self.cancel = threading.Event()
        self._journal = graph.journal
        self._roles = roles
        self._variables = variables
        self._committer = committer
        self._approved_links = frozenset(approved.links)
        self._approved_files = frozenset(approved.undeclared)
        self._lock = lock
        self._sources = {p.step.number: [s.step for s in p.sources] for p in graph.steps}
        self._surveyed = graph.steps  # good until the run first adds to the journal
        self._cores = cores()
        self._spent = Usage()
        self._finished: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._committed = 0  # how many steps are wholly in the folder
        self._last_to_start = len(plan.steps)  # no step after one that failed
        # Skipping its items may finish a step.
        self._had_work = {graph.journal.state.standing.step}
        self._at_stop_point = False
        self._blocked: dict[int, RunStatus] = {}
        self._conflicts: dict[str, str] = {}
        self._busy: Counter[str] = Counter()  # attempts under way, by what they wait on
        self._crowded: set[str] = set()
        self._size_at_start = 0
        self._cluster: Cluster | None = None

    @property
    def usage(self) -> Usage:
        return sum((monitor.usage for monitor in self.monitors.values()), self._spent)

    @property
    def has_written(self) -> bool:
        return self._journal.size != self._size_at_start

    def go(self, dirs: ExecutionDirs, cluster: Cluster | None) -> RunStatus:
        self._cluster = cluster
        try:
            self._size_at_start = self._journal.size
            self._guarded(partial(self._advance, dirs))
            self._surveyed = []
            self._drain(partial(self._advance, dirs))
            self._guarded(partial(self._conclude, dirs))
            self._drain(lambda: None)
        finally:
            self.cancel.set()
        if self._committed == len(self.plan.steps) and not self._at_stop_point:
            return stop_reasons.done(self._committer, self.opened.values())
        return self.halt or stop_reasons.STOPPED

    def _drain(self, then: Callable[[], None]) -> None:
        while self.monitors:
            try:
                self._guarded(self._finished.get(timeout=POLL_S))
            except queue.Empty:
                self._read_requests()
            else:
                self._guarded(then)

    def _guarded(self, action: Callable[[], None]) -> None:
        with self._lock:
            try:
                self._read_requests()
                action()
            except (DshError, OSError) as error:
                self._hold(stop_reasons.error(error))

    def _read_requests(self) -> None:
        if self._journal.requested("stop"):
            self.halt = stop_reasons.STOPPED
            self.cancel.set()
        elif self._journal.requested("pause"):
            self._hold(stop_reasons.PAUSED)

    def _hold(self, standing: RunStatus) -> None:
        self.halt = self.halt or standing

    def _block(self, progress: StepState, standing: RunStatus) -> None:
        """A step lacks its model. The steps before it go on."""
        self._blocked[progress.step.number] = standing
        self._last_to_start = min(self._last_to_start, progress.step.number - 1)

    def _advance(self, dirs: ExecutionDirs) -> None:
        """Commit, open and start all that can be."""
        for step in self.plan.steps[self._committed :]:
            first = step.number == self._committed + 1
            if step.number not in self.opened:
                ready = first or (
                    not is_barrier(step)
                    and all(
                        source.number in self.opened and self.opened[source.number].verified
                        for source in self._sources[step.number]
                    )
                )
                if ready and step.number <= self._last_to_start:
                    self._open(step.number)
            if progress := self.opened.get(step.number):
                self._start_units(progress, dirs)
                if first:
                    self._commit(progress)
                if progress.problem or progress.failed or progress.held:
                    self._last_to_start = min(self._last_to_start, step.number)
            if step.number > self._committed and is_barrier(step):
                return
            if step.stop and step.key in self._had_work:
                self._hold(stop_reasons.stop_point(step, self._committer))
                self._at_stop_point = True
                self._last_to_start = step.number
                return

    def _open(self, number: int) -> None:
        step = self.plan.steps[number - 1]
        earlier = [self.opened[source.number] for source in self._sources[number]]
        if self._surveyed and self._journal.size == self._size_at_start:
            progress = self._surveyed[number - 1]
        else:
            now = Dependencies(self._roles.config, self._journal.folder)
            progress = StepState(self.plan, step, self._journal, earlier, self._variables, now)
        for link in links_of(progress, self._journal.folder):
            if link not in self._approved_links:
                raise DshError(f"The input {link} leads out of the folder. Approve the plan again.")
        unapproved = [n for n in undeclared_inputs(progress) if n not in self._approved_files]
        if unapproved and progress.todo:
            raise DshError(
                f"The model of step {number} would see {short_list(unapproved)}, which the "
                "approval does not name. Approve the plan again, or give the step `inputs`."
            )
        self.opened[number] = progress
        # Checking the user's edit, or putting a result back, gives nothing new to stop for.
        is_new = any(unit.key not in self._journal.state.commits for unit in progress.uncommitted)
        if is_new or any(unit.key not in progress.edited for unit in progress.todo):
            self._had_work.add(step.key)

    def _commit(self, progress: StepState) -> None:
        while progress.uncommitted:
            try:
                self._committer.commit(progress.uncommitted[0].key)
            except Conflict as conflict:
                self._conflicts |= conflict.edits
                progress.held.append(progress.uncommitted[0])
            progress.uncommitted.popleft()
        if not progress.done:
            return
        current = dict.fromkeys(progress.recorded())
        try:
            for key in current:  # an earlier step may have written over what is still verified
                self._committer.commit(key)
        except Conflict as conflict:
            self._conflicts |= conflict.edits
            progress.held += progress.units
            return
        self._retire(lambda key: step_of(key) == progress.step.key and key not in current)
        if progress.step is self.plan.steps[-1]:
            in_plan = {step.key for step in self.plan.steps}
            self._retire(lambda key: step_of(key) not in in_plan)
        self._committed += 1

    def _retire(self, is_gone: Callable[[str], bool]) -> None:
        state = self._journal.state
        for key in [key for key in {**state.records, **state.owned} if is_gone(key)]:
            if key in state.records or state.owned[key]:
                self._committer.retire(key)

    def _start_units(self, progress: StepState, dirs: ExecutionDirs) -> None:
        step = progress.step
        while progress.todo and not self.halt and step.number <= self._last_to_start:
            unit = progress.todo[0]
            if unit.missing:
                progress.todo.popleft()
                self._fail(progress, unit, Failure(missing_cause(unit.missing[0], progress)), 0)
                continue
            if lost := [name for name, version in unit.inputs.items() if version.lost]:
                progress.todo.popleft()
                self._fail(progress, unit, stop_reasons.lost_inputs(lost), 0)
                continue
            try:
                model = None if unit.key in progress.edited else self._roles.worker(step)
                if not self._has_room(model) or (step.access == "full" and progress.running):
                    return
                if self._roles.config.runner.pause_on_battery and stop_reasons.on_battery():
                    self._hold(stop_reasons.BATTERY)
                    return
                dispatch = prepare(self.plan, self._journal, self._roles, progress, unit)
            except ModelUnavailable as error:
                self._block(progress, stop_reasons.error(error))
                return
            progress.running[unit.key] = progress.todo.popleft()
            pool = model.host if model else ""
            alone = pool in self._crowded
            self._busy[pool] += 1
            work = partial(run_job, dispatch.job, dirs)
            if self._cluster:
                shared = unit.shared if step.for_each else ()
                work = partial(self._cluster.run_job, dispatch.job, dirs, shared=shared)
            self._in_thread(unit.key, work, partial(self._settle, progress, dispatch, pool, alone))

    def _has_room(self, model: Model | None) -> bool:
        pool = model.host if model else ""
        if pool in self._crowded and self._busy[pool]:
            return False
        if concurrency := self._roles.config.runner.concurrency:
            return len(self.monitors) < concurrency
        room = self._cluster.room if self._cluster else self._cores
        return self._busy[pool] < (model.slots if model else room)

    def _in_thread(
        self, key: str, work: Callable[[JobMonitor], T], then: Callable[[T | Exception], None]
    ) -> None:
        monitor = self.monitors[key] = JobMonitor(self.cancel)

        def deliver(result: T | Exception) -> None:
            self._spent += self.monitors.pop(key).usage
            for model in monitor.without_tools:
                self._roles.move_to_fences(model)
            then(result)

        def run() -> None:
            try:
                self._finished.put(partial(deliver, work(monitor)))
            except Exception as error:
                self._finished.put(partial(deliver, error))
            except SystemExit as error:  # from a plugin
                self._finished.put(partial(deliver, DshError(f"A plugin exited: {error}")))

        threading.Thread(target=run, name=f"dsh {key}", daemon=True).start()

    def _settle(
        self,
        progress: StepState,
        dispatch: Dispatch,
        pool: str,
        alone: bool,
        result: JobResult | Exception,
    ) -> None:
        unit, model = dispatch.unit, dispatch.job.model
        self._busy[pool] -= 1
        del progress.running[unit.key]
        progress.todo.appendleft(unit)  # where it stays unless the journal takes its result
        if (
            isinstance(result, JobResult)
            and (source := self._journal.state.source) in result.outputs
        ):
            result = BadInput(f"It wrote {source}, the plan's own file. Choose other outputs.")
        if isinstance(result, JobResult) and (clash := progress.claim(unit, result.outputs)):
            result = BadInput(clash)
        match result:
            case JobResult():
                self._journal.append(dispatch.verified(self._journal, result))
                progress.uncommitted.append(progress.todo.popleft())
            case Cancelled():
                pass
            case ModelCrowded() if not alone:
                self._crowded.add(pool)
            case ModelAway():
                self.away = model or dispatch.job.reviewer
                self._block(progress, RunStatus("waiting", f"{result} No attempt was used up."))
            case ModelUnavailable():
                self._block(progress, stop_reasons.error(result))
            case Failure() | ModelError() | BadInput():
                progress.todo.popleft()
                failure = result if isinstance(result, Failure) else Failure(str(result))
                if dispatch.job.edited is not None:
                    self._fail(progress, unit, stop_reasons.bad_edit(progress.step, failure), 0)
                else:
                    made = 0 if isinstance(result, BadInput) else dispatch.attempt
                    self._fail(progress, unit, failure, made)
            case _:
                self._hold(stop_reasons.error(result))

    def _fail(self, progress: StepState, unit: Unit, failure: Failure, attempts: int) -> None:
        final = bool(progress.step.run) or attempts in (0, ATTEMPTS)
        if final:
            progress.failed[unit.key] = unit
        else:
            progress.todo.appendleft(unit)
        lesson = Lesson("" if failure.general else unit.key, failure.lesson)
        self._journal.append(
            Entry(
                event="failed",
                text=f"{unit.key}: {failure.cause}",
                troubles={
                    unit.key: FailureRecord(digest_of(unit.basis), attempts, failure.cause, final)
                },
                lesson=lesson if failure.lesson and not progress.step.run else None,
            )
        )

    def _conclude(self, dirs: ExecutionDirs) -> None:
        """Say why the first unfinished step is so, and after two failures propose a split."""
        progress = self.opened.get(self._committed + 1)
        if progress is None or self.halt:
            return
        self.halt = self._blocked.get(progress.step.number)
        if self._conflicts:
            edits = self._conflicts.items()
            by_a_plan = all(placed_by_others(self._journal, *edit) for edit in edits)
            self.halt = stop_reasons.conflict(self._conflicts, by_a_plan)
            if all(self._committer.was_edited_before(*edit) for edit in edits):
                self.halt = stop_reasons.repeated_edit(self._conflicts)
        if self.halt:
            return
        self.halt = stop_reasons.failed(progress, self._journal.state)
        trouble = self._journal.state.troubles.get(progress.step.key)
        if progress.failed and trouble and trouble.attempts == ATTEMPTS:
            job = prepare(self.plan, self._journal, self._roles, progress, progress.units[0]).job
            work = partial(propose, self.plan, job, self._roles.splitter(progress.step), dirs)
            self._in_thread(progress.step.key, work, self._offer)

    def _offer(self, split: Split | Exception) -> None:
        if self.halt and self.halt.phase == "failed":
            self.halt = stop_reasons.with_split(self.halt, split)
