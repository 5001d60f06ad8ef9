"""One run of a plan: units are attempted side by side, and committed in the written order."""

import os
import queue
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from dsh_notebook.engine import status
from dsh_notebook.engine.approval import require_step_approval
from dsh_notebook.engine.commits import OrderedCommits
from dsh_notebook.engine.graph import TO_START, Graph, StepState
from dsh_notebook.engine.jobs import PendingJob, next_job
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.reuse import Choice, choose, may_replace
from dsh_notebook.engine.staleness import Dependencies, UnitState
from dsh_notebook.engine.units import Unit
from dsh_notebook.engine.validation import cannot_start
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.job import (
    Cancelled,
    ExecutionDirs,
    Failure,
    JobMonitor,
    JobResult,
    ScriptUnfit,
)
from dsh_notebook.executor.solutions import run_job
from dsh_notebook.executor.split import propose
from dsh_notebook.files.formats import is_table
from dsh_notebook.models.types import (
    Model,
    ModelAway,
    ModelCrowded,
    ModelError,
    ModelUnavailable,
    Usage,
)
from dsh_notebook.plan.model import Step
from dsh_notebook.state.approvals import Terms
from dsh_notebook.state.commit import Committer
from dsh_notebook.state.records import Entry, FailureRecord, Lesson, RunStatus, Split
from dsh_notebook.state.scripts import script_digest
from dsh_notebook.state.store import digest_of

if TYPE_CHECKING:
    from dsh_notebook.engine.cluster import Cluster

T = TypeVar("T")
ATTEMPTS = 2
POLL_S = 0.05


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_battery() -> bool:
    import psutil

    battery = psutil.sensors_battery()
    return battery is not None and battery.power_plugged is False


def _is_barrier(step: Step) -> bool:
    """It starts when all before it is committed, and all after it waits for it."""
    return step.whole_folder or step.access == "full" or step.stop


class Scheduler:
    """Only the thread in `run` changes the state, and it holds `lock` while it does."""

    def __init__(
        self,
        graph: Graph,
        roles: ModelRoles,
        committer: Committer,
        approved: Terms,
        lock: threading.RLock,
    ) -> None:
        self.opened: dict[int, StepState] = {}  # the steps whose sources are verified, by number
        self.monitors: dict[str, JobMonitor] = {}  # of the jobs under way, by unit
        self.halt: RunStatus | None = None  # set once nothing more is to start
        self.unreachable: Model | None = None  # the model that the run paused for
        self._graph, self._plan, self._journal = graph, graph.plan, graph.journal
        self._roles = roles
        self._committer = committer
        self._approved = approved
        self._lock = lock
        self._cancel = threading.Event()
        self._cores = cores()
        self._spent = Usage()
        self._finished: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._commits = OrderedCommits(graph, committer)
        self._last_to_start = len(graph.steps)  # no step starts after one that failed
        self._had_work = {graph.journal.state.status.step}  # skipping its items may finish a step
        self._at_stop_point = False
        self._pauses: dict[int, RunStatus] = {}  # by the step that cannot go on
        self._busy: Counter[str] = Counter()  # attempts under way, by model host
        self._model_attempts: Counter[str] = Counter()  # the models' attempts under way, by step
        self._crowded: set[str] = set()  # hosts that take only one request at a time
        self._size_at_start = 0
        self._script_failures: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by unit
        self._without_script: set[str] = set()  # steps whose model left none to keep

    @property
    def usage(self) -> Usage:
        return sum((monitor.usage for monitor in self.monitors.values()), self._spent)

    @property
    def has_written(self) -> bool:
        return self._journal.size != self._size_at_start

    def run(self, dirs: ExecutionDirs, cluster: "Cluster | None") -> RunStatus:
        self._dirs, self._cluster, self._size_at_start = dirs, cluster, self._journal.size
        try:
            self._under_lock(partial(self._advance, is_graph_fresh=True))
            self._await_jobs(then=self._advance)
            self._under_lock(self._conclude)
            self._await_jobs(then=lambda: None)
        finally:
            self._cancel.set()
        if self._commits.steps_done == len(self._plan.steps) and not self._at_stop_point:
            return status.done(self._committer, self.opened.values())
        return self.halt or status.STOPPED

    def _await_jobs(self, then: Callable[[], None]) -> None:
        while self.monitors:
            try:
                self._under_lock(self._finished.get(timeout=POLL_S))
            except queue.Empty:
                self._read_requests()
            else:
                self._under_lock(then)

    def _under_lock(self, action: Callable[[], None]) -> None:
        with self._lock:
            try:
                self._read_requests()
                action()
            except (DshError, OSError) as error:
                self._halt(status.error(error))

    def _read_requests(self) -> None:
        if self._journal.take_request("stop"):
            self.halt = status.STOPPED
            self._cancel.set()
        elif self._journal.take_request("pause"):
            self._halt(status.PAUSED)

    def _halt(self, reason: RunStatus) -> None:
        self.halt = self.halt or reason

    def _lacks_model(self, step: Step, reason: RunStatus) -> None:
        """The steps before it go on."""
        self._pauses[step.number] = reason
        self._last_to_start = min(self._last_to_start, step.number - 1)

    def _advance(self, is_graph_fresh: bool = False) -> None:
        """Open, start and commit all that can be."""
        for planned in self._graph.steps[self._commits.steps_done :]:
            step = planned.step
            is_next = step.number == self._commits.steps_done + 1
            if step.number not in self.opened and step.number <= self._last_to_start:
                sources = [self.opened.get(source.step.number) for source in planned.sources]
                if is_next or (not _is_barrier(step) and all(s and s.verified for s in sources)):
                    self._open(planned, is_graph_fresh and not self.has_written)
            if node := self.opened.get(step.number):
                self._start_units(node)
                if is_next:
                    self._commits.commit(node)
                if node.problem or node.count(UnitState.FAILED, UnitState.DISPUTED, UnitState.HELD):
                    self._last_to_start = min(self._last_to_start, step.number)
            if step.number > self._commits.steps_done and _is_barrier(step):
                return
            if step.stop and step.key in self._had_work:
                self._halt(status.stop_point(step, self._committer))
                self._at_stop_point, self._last_to_start = True, step.number
                return

    def _open(self, node: StepState, is_current: bool) -> None:
        """Work out the step's units, now that its sources have their results."""
        if not is_current:
            sources = [self.opened[source.step.number] for source in node.sources]
            dependencies = Dependencies(self._roles.config, self._journal.folder)
            node = StepState(self._graph, node.step, sources, dependencies)
        require_step_approval(node, self._approved)
        self.opened[node.step.number] = node
        # Checking the user's edit, or putting a result back, gives nothing new to stop for.
        verified, commits = node.having(UnitState.VERIFIED), self._journal.state.commits
        if node.count(UnitState.STALE) or any(unit.key not in commits for unit in verified):
            self._had_work.add(node.step.key)

    def _start_units(self, node: StepState) -> None:
        step = node.step
        while (unit := node.first(*TO_START)) and not (self.halt or node.problem):
            # The choice between two solutions may settle the script for the other items too.
            if step.number > self._last_to_start or node.count(UnitState.DISPUTED):
                return
            if (step.access == "full" and node.count(UnitState.RUNNING)) or self._is_full():
                return
            is_check = node.state_of(unit) is UnitState.UNCHECKED
            if not is_check and (cause := cannot_start(node, unit)):
                self._fail(node, unit, Failure(cause), attempts=0)
                continue
            choice = Choice() if is_check or step.run else self._choose(node, unit)
            if choice.script and choice.reason and not may_replace(self._plan, unit, choice):
                self._fail_users_script(node, unit, choice.script.name, choice.reason)
                continue
            try:
                model = self._roles.worker(step) if choice.needs_model and not is_check else None
                if not self._has_room(model) or (model and self._awaits_script(node, unit)):
                    return
                if self._roles.config.runner.pause_on_battery and on_battery():
                    self._halt(status.BATTERY)
                    return
                pending = next_job(self._graph, self._roles, node, unit, choice)
            except (ModelUnavailable, BadInput) as error:
                self._lacks_model(step, status.no_model(step, choice.reason, error))
                return
            node.set(unit, UnitState.RUNNING)
            host = model.host if model else ""
            self._busy[host] += 1
            if model:
                self._model_attempts[step.key] += 1
            work = partial(run_job, pending.job, self._dirs)
            if self._cluster:
                shared = unit.shared if step.for_each else ()
                work = partial(self._cluster.run_job, pending.job, self._dirs, shared=shared)
            finish = partial(self._finish, node, pending, host, host in self._crowded)
            self._in_thread(unit.key, work, finish)

    def _choose(self, node: StepState, unit: Unit) -> Choice:
        scripts, failures = node.library.of(node.step), self._script_failures[unit.key]
        return choose(self._plan, unit, scripts, failures)

    def _awaits_script(self, node: StepState, unit: Unit) -> bool:
        """While a model works on one table, the others wait, since its script may serve them."""
        if node.step.key in self._without_script or not any(map(is_table, unit.own)):
            return False
        return bool(self._model_attempts[node.step.key])

    def _fail_users_script(self, node: StepState, unit: Unit, name: str, reason: str) -> None:
        cause = (
            f"{reason}\n{name} was not written by a model here, so it is not replaced. Edit it, or "
            f"have the model do so with `fix` or `run --again {node.step.number}`."
        )
        self._fail(node, unit, Failure(cause), attempts=0)
        if unit.item is None:
            self._pauses[node.step.number] = status.script_unfit(node.step, cause)

    def _is_full(self) -> bool:
        concurrency = self._roles.config.runner.concurrency
        return bool(concurrency) and len(self.monitors) >= concurrency

    def _has_room(self, model: Model | None) -> bool:
        host = model.host if model else ""
        if host in self._crowded and self._busy[host]:
            return False
        if self._roles.config.runner.concurrency:
            return True
        room = self._cluster.room if self._cluster else self._cores
        return self._busy[host] < (model.slots if model else room)

    def _in_thread(
        self, key: str, work: Callable[[JobMonitor], T], then: Callable[[T | Exception], None]
    ) -> None:
        monitor = self.monitors[key] = JobMonitor(self._cancel)

        def deliver(result: T | Exception) -> None:
            self._spent += self.monitors.pop(key).usage
            for model in monitor.without_tools:
                self._roles.disable_tools(model)
            then(result)

        def run() -> None:
            try:
                self._finished.put(partial(deliver, work(monitor)))
            except Exception as error:
                self._finished.put(partial(deliver, error))
            except SystemExit as error:  # from a plugin
                self._finished.put(partial(deliver, DshError(f"A plugin exited: {error}")))

        threading.Thread(target=run, name=f"dsh {key}", daemon=True).start()

    def _finish(
        self,
        node: StepState,
        pending: PendingJob,
        host: str,
        ran_alone: bool,
        result: JobResult | Exception,
    ) -> None:
        unit, job, source = pending.unit, pending.job, self._journal.state.source
        self._busy[host] -= 1
        if job.model:
            self._model_attempts[node.step.key] -= 1
        # It starts anew unless the journal takes its result.
        node.set(unit, UnitState.STALE if job.edited is None else UnitState.UNCHECKED, first=True)
        if isinstance(result, JobResult) and source in result.outputs:
            result = BadInput(f"It wrote {source}, the plan's own file. Choose other outputs.")
        if isinstance(result, JobResult) and (clash := node.claim(unit, result.outputs)):
            result = BadInput(clash)
        match result:
            case JobResult():
                self._journal.append(pending.entry(self._graph, result))
                if result.report.not_kept:
                    self._without_script.add(node.step.key)
                node.set(unit, UnitState.DISPUTED if result.disagreement else UnitState.VERIFIED)
            case Cancelled():
                pass
            case ScriptUnfit() if pending.choice.script:
                self._script_failures[unit.key][pending.choice.script.digest] = result.cause
            case Failure() if job.edited is not None and not pending.seen:
                # The outputs fail a new check. A script that made them would make them again.
                codes = self._journal.state.records[unit.key].report.code
                self._script_failures[unit.key] = {script_digest(c): result.cause for c in codes}
                node.set(unit, UnitState.STALE, first=True)
            case ModelCrowded() if not ran_alone:
                self._crowded.add(host)
            case ModelAway():
                self.unreachable = job.model or job.reviewer
                self._lacks_model(node.step, status.model_away(result))
            case ModelUnavailable():
                self._lacks_model(node.step, status.error(result))
            case Failure() | ModelError() | BadInput() if job.edited is not None:
                cause = (
                    f"Your edit of its output is kept, but does not pass. {result}\n"
                    f"Mend the file, or redo the step with `run --again {node.step.number}`."
                )
                self._fail(node, unit, Failure(cause), attempts=0)
            case BadInput():
                self._fail(node, unit, Failure(str(result)), attempts=0)
            case Failure():
                self._fail(node, unit, result, pending.attempt)
            case ModelError():
                self._fail(node, unit, Failure(str(result)), pending.attempt)
            case _:
                self._halt(status.error(result))

    def _fail(self, node: StepState, unit: Unit, failure: Failure, attempts: int) -> None:
        """With 0 attempts, another would not help."""
        if is_final := bool(node.step.run) or attempts in (0, ATTEMPTS):
            node.set(unit, UnitState.FAILED)
        record = FailureRecord(digest_of(unit.fingerprint), attempts, failure.cause, is_final)
        lesson = Lesson("" if failure.general else unit.key, failure.lesson)
        self._journal.append(
            Entry(
                event="failed",
                text=f"{unit.key}: {failure.cause}",
                failures={unit.key: record},
                lesson=lesson if failure.lesson and not node.step.run else None,
            )
        )

    def _conclude(self) -> None:
        """Say why the first unfinished step is so, and after two failures propose a split."""
        node, journal = self.opened.get(self._commits.steps_done + 1), self._journal
        if node is None or self.halt:
            return
        if self._commits.conflicts:
            self.halt = status.conflict(self._commits.conflicts, self._committer, journal)
            return
        if unit := node.first(UnitState.DISPUTED):
            self.halt = status.disagreement(unit)
            return
        self.halt = self._pauses.get(node.step.number) or status.failed(node, journal.state)
        failure, unit = journal.state.failures.get(node.step.key), node.first(UnitState.FAILED)
        if self.halt.phase == "failed" and unit and failure and failure.attempts == ATTEMPTS:
            job = next_job(self._graph, self._roles, node, unit, Choice()).job
            work = partial(propose, self._plan, job, self._roles.splitter(node.step), self._dirs)
            self._in_thread(node.step.key, work, partial(self._offer_split, node))

    def _offer_split(self, node: StepState, split: Split | Exception) -> None:
        if self.halt and self.halt.phase == "failed" and not isinstance(split, Cancelled):
            self.halt = status.failed(node, self._journal.state, split)
