"""A plan in its folder: its text, state, approval and models, and how they stand together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.engine import step_views, stop_reasons
from dsh_notebook.engine.cluster import DaskScheduler
from dsh_notebook.engine.graph import Graph, undeclared_inputs
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.validation import Budgets, validate
from dsh_notebook.engine.views import StepView
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import ExecutionDirs
from dsh_notebook.executor.variables import Variables
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.plan.model import Plan
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.staging import StageArea
from dsh_notebook.state import catalog
from dsh_notebook.state.approvals import Approval, Terms
from dsh_notebook.state.commit import finish_moves
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Entry, RunStatus
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import save


class PlanContext:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        source: str,
        patches: Sequence[Path],
        namespace: Mapping[str, object],
        dask: DaskScheduler | None = None,
    ) -> None:
        self.plan = plan
        self.source = source
        self.patches = patches
        self.dask = dask
        self.journal = Journal(folder, plan.slug)
        self.approval = Approval(folder, plan.slug)
        self.roles = ModelRoles(load_runtime(patches))
        self.variables = Variables(namespace)
        self._budgets: Budgets = {}

    def afresh(self, plan: Plan | None = None) -> "PlanContext":
        """With the settings, the models and the variables as they are now."""
        context = PlanContext(
            plan or self.plan,
            self.journal.folder,
            self.source,
            self.patches,
            self.variables.namespace,
            self.dask,
        )
        context.journal, context.written_by_others = self.journal, self.written_by_others
        return context

    @cached_property
    def written_by_others(self) -> dict[str, str]:
        """Looked for once after loading, since that lists the folder, which may be large."""
        return dict(catalog.written_by_others(self.journal))

    def graph(self) -> Graph:
        self.journal.refresh()
        return Graph(self.plan, self.journal, self.variables, self.roles.config)

    def validate(self) -> Graph:
        graph = self.graph()
        self._budgets = validate(graph, self.roles)
        return graph

    def save(self) -> None:
        """Keep the text as PLAN-<slug>.md, and make this the latest plan."""
        path = catalog.plan_file(self.journal.folder, self.plan.slug)
        saved = path.exists() and path.read_text("utf-8-sig", "replace") == self.plan.text
        if not saved or self.journal.name() != self.plan.name or self._source_moved():
            with self.locked():
                if not saved:
                    self.write_text(path)
        catalog.remember(self.journal)

    def _source_moved(self) -> bool:
        return self.journal.refresh().source != self.source

    def write_text(self, path: Path) -> None:
        if path.exists():
            self.journal.store.back_up(path, path.name)
        save(path, self.plan.text.encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the plan's lock, with the state read and any commit that was cut off completed."""
        with self.journal.locked():
            state = self.journal.refresh()
            if (state.name, state.source) != (self.plan.name, self.source):
                self.journal.append(Entry(event="plan", name=self.plan.name, source=self.source))
            finish_moves(self.journal)
            if state.standing.phase == "running":
                self.stand(stop_reasons.CUT_OFF)
            yield

    def stand(self, standing: RunStatus) -> None:
        standing = replace(standing, plan=digest_of(self.plan.text))
        self.journal.append(Entry(event=standing.phase, text=standing.reason, standing=standing))

    @contextmanager
    def dirs(self) -> Iterator[ExecutionDirs]:
        journal = self.journal
        with StageArea(journal.folder, journal.slug) as stages:
            logs = journal.root / "sessions"
            yield ExecutionDirs(journal.folder, stages, journal.store.root, logs, probe().enforced)

    def terms(self, graph: Graph) -> Terms:
        links = tuple(sorted({link for links in graph.links.values() for link in links}))
        hosts = (*self.roles.hosts(self.plan), *([self.dask.host] if self.dask else []))
        undeclared = {name for progress in graph.steps for name in undeclared_inputs(progress)}
        return Terms(self.plan.text, hosts, probe().name, links, tuple(sorted(undeclared)))

    def is_approved(self, graph: Graph) -> bool:
        approved, wanted = self.approval.terms(), self.terms(graph)
        if all(progress.verified for progress in graph.steps):  # their models have seen the files
            wanted = replace(wanted, undeclared=())
        return bool(approved and approved.covers(wanted))

    def needs_unconfined(self) -> bool:
        return not probe().enforced and any(step.access != "read" for step in self.plan.steps)

    def require_approval(self, graph: Graph) -> Terms:
        approved = self.approval.terms()
        if not (approved and self.is_approved(graph)):
            raise DshError(
                f"The plan {'has changed since it was' if approved else 'is not'} approved, so "
                "nothing was run. Approve it on its card, with `approve`, or with --yes."
            )
        return approved

    def standing(self, graph: Graph, steps: Sequence[StepView]) -> RunStatus:
        """How the last run ended, as far as that still holds."""
        last = self.journal.state.standing
        if last.phase == "running" and self.journal.is_locked():
            return RunStatus("running", "It is running in another kernel or terminal.")
        if self.journal.state.unfinished:
            return stop_reasons.CUT_OFF
        failed = any(step.status == "failed" for step in steps)
        is_mended = last.phase in ("failed", "split", "items") and not failed
        is_edited = last.plan != digest_of(self.plan.text) and last.phase != "ready"
        is_done = all(step.status == "ok" for step in steps) and not graph.has_retired_units
        if (last.phase == "done" and not is_done) or is_mended or is_edited:
            last = RunStatus()
        if is_done and last.phase not in ("paused", "stopped", "done"):
            return RunStatus("done")
        return stop_reasons.CUT_OFF if last.phase == "running" else last

    def step_views(self, graph: Graph) -> list[StepView]:
        return step_views.surveyed(graph, self.journal, self.roles, self._budgets)
