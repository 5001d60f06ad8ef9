"""A run in a thread of its own, which holds the plan's lock from start to end."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

from msgspec.structs import replace

from dsh_notebook.engine import step_views, stop_reasons
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.overview import notices, plan_view, updated
from dsh_notebook.engine.scheduler import Scheduler
from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.errors import DshError
from dsh_notebook.state.pruning import prune
from dsh_notebook.state.records import RunStatus


class RunThread:
    def __init__(
        self,
        context: PlanContext,
        graph: Graph,
        held: ExitStack,
        run: Scheduler,
        lock: threading.RLock,
        on_end: Callable[["RunThread"], None],
    ) -> None:
        """Takes over `held`, which holds the plan's lock. `survey` was made under it."""
        self.run = run
        self.ended = threading.Event()
        self.standing = RunStatus("running")
        self._context = context
        self._lock = lock
        self._first_view = plan_view(context, graph, self.run.usage)
        self._finished_steps: dict[int, StepView] = {}
        context.stand(self.standing)
        self._held = held.pop_all()
        threading.Thread(target=self._go, args=(on_end,), name="dsh run", daemon=True).start()

    def _go(self, on_end: Callable[["RunThread"], None]) -> None:
        try:
            has_work = any(step.status != "ok" for step in self._first_view.steps)
            dask = self._context.dask if has_work else None
            with dask.connect() if dask else nullcontext() as cluster, self._context.dirs() as dirs:
                standing = self.run.go(dirs, cluster)
            if has_work and standing.phase == "done":
                with self._lock:
                    standing = stop_reasons.overtaken(self._context.graph().steps) or standing
        except Exception as error:
            standing = stop_reasons.error(error)
        with self._lock, self._held:
            if self.run.has_written:
                with suppress(OSError, DshError):  # the next run frees the space
                    prune(self._context.journal)
            try:
                self._context.stand(standing)
            except (OSError, DshError) as error:
                standing = stop_reasons.error(error)
            self.standing = standing
        try:
            on_end(self)
        finally:
            self.ended.set()

    def view(self) -> PlanView:
        with self._lock:
            steps = [self._step_view(view) for view in self._first_view.steps]
            standing = self.standing
            if standing.phase == "running" and self.run.halt is stop_reasons.PAUSED:
                standing = RunStatus("running", "Pausing once the work under way has finished.")
            view = updated(self._context, self._first_view, steps, standing, self.run.usage)
            if standing.phase == "done":  # its reason says what was removed
                view = replace(view, notices=notices(self._context))
            return view

    def _step_view(self, view: StepView) -> StepView:
        number = view.step.number
        if number in self._finished_steps or number not in self.run.opened:
            return self._finished_steps.get(number, view)
        progress = self.run.opened[number]
        view = step_views.with_progress(
            view, progress, self._context.journal, self._context.roles, self.run.monitors
        )
        if progress.done:
            self._finished_steps[number] = view
        return view

    def can_go_on(self) -> bool:
        """Whether what a waiting run paused for is back."""
        return (
            self._context.roles.runtime.is_reachable(self.run.away)
            if self.run.away
            else not stop_reasons.on_battery()
        )
