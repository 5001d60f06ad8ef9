"""Starting a run, in a thread of its own that holds the plan's lock from start to end."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress

from msgspec.structs import replace

from dsh_notebook.engine import status, view_builder
from dsh_notebook.engine.approval import require_approval
from dsh_notebook.engine.choice import choose_solution
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.scheduler import Scheduler, on_battery
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.errors import DshError
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.state import catalog
from dsh_notebook.state.commit import Answer, Committer, repair_store
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.lock import has_lock, write_lock
from dsh_notebook.state.pruning import prune
from dsh_notebook.state.records import Entry, RunStatus, step_of
from dsh_notebook.state.scripts import AGAIN

MOST_POLLS = 1_500
LONGEST_POLL_GAP_S = 30


class Run:
    def __init__(
        self,
        context: PlanContext,
        command: str,
        redo: Sequence[Step],
        lock: threading.RLock,
        on_end: Callable[["Run"], None],
        solution: int = 0,
    ) -> None:
        """`command` is run, resume, retry, skip, or choose, which takes the `solution`.

        `lock` guards the journal within the process.
        """
        self.result: RunStatus | None = None
        self.ended = threading.Event()  # set after `on_end`
        # Carried on to the next run, since a server may answer a poll and still refuse to chat.
        self.polls = 0
        self._context, self._lock, journal = context, lock, context.journal
        self._done_steps: dict[int, StepView] = {}
        with ExitStack() as file_lock:
            file_lock.enter_context(context.locked())
            for request in ("pause", "stop"):  # meant for an earlier run
                journal.take_request(request)
            context.refresh()
            if repair_store(journal):
                context.drop_graph()
            approved = require_approval(context, graph := context.validate())
            before = RunStatus() if command == "run" else status.require(graph, command)
            if command == "run":
                _allow_rewrites(context, graph, redo)
                is_changed = _make_due(journal, context.plan)
            elif is_changed := command == "choose":
                choose_solution(graph, before.step, solution)
            if _reopen(journal, redo, skip=before.step if command == "skip" else "") or is_changed:
                graph = context.graph()
            context.drop_graph()  # the scheduler changes it
            answer: Answer = "keep" if command == "skip" else "replace"
            committer = Committer(context.plan, journal, answer if before.conflicts else None)
            self.scheduler = Scheduler(graph, context.roles, committer, approved, lock)
            self._first_view = view_builder.plan_view(context, graph, self.scheduler.usage)
            catalog.remember(journal)
            journal.append(context.status_entry(RunStatus("running")))
            self._file_lock = file_lock.pop_all()
        threading.Thread(target=self._main, args=(on_end,), name="dsh run", daemon=True).start()

    def _main(self, on_end: Callable[["Run"], None]) -> None:
        context = self._context
        try:
            result = self._schedule()
        except Exception as error:
            result = status.error(error)
        with self._lock, self._file_lock:
            try:
                if self.scheduler.has_written or not has_lock(context.journal):
                    write_lock(context.journal, context.plan)
            except (OSError, DshError) as error:
                result = status.error(error)
            if self.scheduler.has_written:
                with suppress(OSError, DshError):  # the next run frees the space
                    prune(context.journal)
            try:
                context.journal.append(context.status_entry(result))
            except (OSError, DshError) as error:
                result = status.error(error)
                context.journal.apply_in_memory(context.status_entry(result))
            self.result = result
        try:
            on_end(self)
        finally:
            self.ended.set()

    def _schedule(self) -> RunStatus:
        has_work = any(step.status != "ok" for step in self._first_view.steps)
        dask = self._context.dask if has_work else None
        with dask.connect() if dask else nullcontext() as cluster, self._context.dirs() as dirs:
            result = self.scheduler.run(dirs, cluster)
        if has_work and result.phase == "done":
            with self._lock:
                return status.changed_during_run(self._context.graph()) or result
        return result

    def view(self) -> PlanView:
        """From what the scheduler knows, with no look at the folder."""
        with self._lock:
            is_pausing = self.scheduler.halt is status.PAUSED
            now = self.result or (status.PAUSING if is_pausing else RunStatus("running"))
            steps = tuple(map(self._step_view, self._first_view.steps))
            view = replace(self._first_view, steps=steps, usage=self.scheduler.usage)
            if now.phase == "done":  # its reason says what was removed
                view = replace(view, notices=view_builder.notices(self._context, steps))
            return view_builder.with_status(self._context, view, now)

    def _step_view(self, view: StepView) -> StepView:
        number = view.step.number
        if number in self._done_steps or not (node := self.scheduler.opened.get(number)):
            return self._done_steps.get(number, view)
        view = view_builder.with_progress(self._context, view, node, self.scheduler.monitors)
        if node.done:
            self._done_steps[number] = view
        return view

    def wait_until_resumable(self, while_: Callable[[], bool]) -> bool:
        """Poll until the model or the power that the run paused for is back."""
        model = self.scheduler.unreachable
        while self.polls < MOST_POLLS:
            time.sleep(min(1.5**self.polls, LONGEST_POLL_GAP_S))
            self.polls += 1
            if not while_():
                break
            if self._context.runtime.is_reachable(model) if model else not on_battery():
                return True
        return False


def _allow_rewrites(context: PlanContext, graph: Graph, redo: Sequence[Step]) -> None:
    """A new `run` also withdraws what an earlier `--again` left undone."""
    for step, node in zip(context.plan.steps, graph.steps, strict=True):
        if node.count(UnitState.DISPUTED) and step not in redo:
            continue  # the choice is still to replace its script
        reason = ""
        with suppress(DshError):  # with no model, its script is all that can redo it
            reason = AGAIN if step in redo and context.roles.worker(step) else ""
        graph.library.allow_rewrite(step, reason)


def _make_due(journal: Journal, plan: Plan) -> bool:
    keys = {step.key for step in plan.steps if step.refresh_s == 0}
    records = journal.state.records.items() if keys else ()
    due = {unit: replace(record, is_due=True) for unit, record in records if step_of(unit) in keys}
    if due:
        journal.append(Entry(event="refresh", records={**due}))
    return bool(due)


def _reopen(journal: Journal, redo: Sequence[Step], skip: str) -> bool:
    """Drop the results of `redo`, and give what failed new attempts unless its step is `skip`."""
    state, keys = journal.state, {step.key for step in redo}
    dropped = dict.fromkeys(unit for unit in state.records if step_of(unit) in keys)
    failures = {
        unit: replace(failure, skipped=True)
        if step_of(unit) == skip
        else replace(failure, attempts=0, final=False, skipped=False)
        for unit, failure in state.failures.items()
        if failure.final and (not failure.skipped or step_of(unit) in keys)
    }
    undecided = dict.fromkeys(unit for unit in state.disagreements if step_of(unit) in keys)
    if is_changed := bool(dropped or failures or undecided):
        event = "skip" if skip else "again"
        journal.append(
            Entry(
                event=event,
                records=dropped,
                commits=dropped,
                failures={**failures},
                disagreements=undecided,
            )
        )
    return is_changed
