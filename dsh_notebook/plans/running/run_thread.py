"""A run in a thread of its own, which holds the plan's lock from start to end."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.models.discovery import is_back
from dsh_notebook.plans.record.pruning import prune
from dsh_notebook.plans.record.state import Standing
from dsh_notebook.plans.running import endings, portray
from dsh_notebook.plans.running.desk import Desk
from dsh_notebook.plans.running.overview import notices, plan_view, updated
from dsh_notebook.plans.running.runner import Run
from dsh_notebook.plans.running.survey import Survey
from dsh_notebook.plans.views import PlanView, StepView


class RunThread:
    def __init__(
        self,
        desk: Desk,
        survey: Survey,
        held: ExitStack,
        run: Run,
        lock: threading.RLock,
        on_end: Callable[["RunThread"], None],
    ) -> None:
        """Takes over `held`, which holds the plan's lock. `survey` was made under it."""
        self.run = run
        self.ended = threading.Event()
        self.standing = Standing("running")
        self._desk = desk
        self._lock = lock
        self._first_view = plan_view(desk, survey, self.run.usage)
        self._finished_steps: dict[int, StepView] = {}
        desk.stand(self.standing)
        self._held = held.pop_all()
        threading.Thread(target=self._go, args=(on_end,), name="dsh run", daemon=True).start()

    def _go(self, on_end: Callable[["RunThread"], None]) -> None:
        try:
            has_work = any(step.status != "ok" for step in self._first_view.steps)
            dask = self._desk.dask if has_work else None
            with dask.connect() if dask else nullcontext() as cluster, self._desk.site() as site:
                standing = self.run.go(site, cluster)
            if has_work and standing.phase == "done":
                with self._lock:
                    standing = endings.overtaken(self._desk.survey().steps) or standing
        except Exception as error:
            standing = endings.error(error)
        with self._lock, self._held:
            if self.run.has_written:
                with suppress(OSError, DshError):  # the next run frees the space
                    prune(self._desk.journal)
            try:
                self._desk.stand(standing)
            except (OSError, DshError) as error:
                standing = endings.error(error)
            self.standing = standing
        try:
            on_end(self)
        finally:
            self.ended.set()

    def view(self) -> PlanView:
        with self._lock:
            steps = [self._step_view(view) for view in self._first_view.steps]
            standing = self.standing
            if standing.phase == "running" and self.run.halt is endings.PAUSED:
                standing = Standing("running", "Pausing once the work under way has finished.")
            view = updated(self._desk, self._first_view, steps, standing, self.run.usage)
            if standing.phase == "done":  # its reason says what was removed
                view = replace(view, notices=notices(self._desk))
            return view

    def _step_view(self, view: StepView) -> StepView:
        number = view.step.number
        if number in self._finished_steps or number not in self.run.opened:
            return self._finished_steps.get(number, view)
        progress = self.run.opened[number]
        view = portray.with_progress(
            view, progress, self._desk.journal, self._desk.cast, self.run.watches
        )
        if progress.done:
            self._finished_steps[number] = view
        return view

    def can_go_on(self) -> bool:
        """Whether what a waiting run paused for is back."""
        return is_back(self.run.away) if self.run.away else not endings.on_battery()
