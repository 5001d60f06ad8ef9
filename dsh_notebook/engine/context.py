"""All that a command needs of one plan: its text, folder, journal, settings and models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.status import CUT_OFF
from dsh_notebook.executor.job import ExecutionDirs
from dsh_notebook.executor.variables import Variables
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import Plan
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.staging import StageArea
from dsh_notebook.state import catalog
from dsh_notebook.state.approvals import Approval
from dsh_notebook.state.commit import finish_moves
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.lock import import_lock
from dsh_notebook.state.ownership import release_orphans
from dsh_notebook.state.records import Entry, RunStatus
from dsh_notebook.state.store import plan_digest
from dsh_notebook.storage import save

if TYPE_CHECKING:  # it is slow to import, and seldom needed
    from dsh_notebook.engine.cluster import DaskScheduler


@dataclass
class PlanContext:
    plan: Plan
    journal: Journal
    source: str  # the plan's own file, where that is not PLAN-<slug>.md
    patches: Sequence[Path]
    runtime: Runtime
    namespace: Mapping[str, object]  # the notebook's variables
    dask: "DaskScheduler | None" = None
    params: dict[str, str] = field(default_factory=dict)  # the values given in place of defaults

    def __post_init__(self) -> None:
        self.approval = Approval(self.journal.folder, self.plan.slug)
        self.roles = ModelRoles(self.runtime)
        self.variables = Variables(self.namespace)
        self.budgets: dict[int, tuple[int, int]] = {}  # each model step's tokens, and their limit
        self.reuses_graph = False
        self._graph: Graph | None = None
        self._validated: Graph | None = None
        self._graph_entries = 0  # how long the journal was when `_graph` was made

    def parse(self, text: str) -> Plan:
        """Another text for this plan, with those of the given values that it still declares."""
        checks = available_checks(self.runtime.plugins)
        plan = parse_plan(text, checks)
        if given := {name: value for name, value in self.params.items() if name in plan.params}:
            plan = parse_plan(text, checks, given)
        return msgspec.structs.replace(plan, slug=self.plan.slug)

    def reloaded(self) -> "PlanContext":
        """With the settings, the models and the variables as they are now."""
        context = replace(self, runtime=load_runtime(self.patches))
        context.written_by_others = self.written_by_others
        return context

    @cached_property
    def written_by_others(self) -> dict[str, str]:
        """Looked for once after loading, since that lists the folder, which may be large."""
        return dict(catalog.written_by_others(self.journal))

    def refresh(self) -> None:
        """Read the journal, and take in what lock.json adds to it."""
        self.journal.refresh()
        release_orphans(self.journal, self.plan)
        import_lock(self.journal, self.plan)

    def graph(self) -> Graph:
        self.refresh()
        entries = self.journal.state.entries
        if not (self._graph and self.reuses_graph and self._graph_entries == entries):
            self._graph = Graph(self.plan, self.journal, self.variables, self.runtime.config)
            self._graph_entries = entries
        return self._graph

    def drop_graph(self) -> None:
        self._graph = self._validated = None

    def validate(self) -> Graph:
        from dsh_notebook.engine.validation import validate

        if (graph := self.graph()) is not self._validated:
            self.budgets, self._validated = validate(graph, self.roles), graph
        return graph

    def save(self) -> None:
        """Keep the text as PLAN-<slug>.md, and make this the latest plan."""
        path = catalog.plan_file(self.journal.folder, self.plan.slug)
        is_saved = path.exists() and path.read_text("utf-8-sig", "replace") == self.plan.text
        if not (is_saved and self._is_in_journal()):
            with self.locked():
                if not is_saved:
                    self.write_text(path)
        catalog.remember(self.journal)

    def _is_in_journal(self) -> bool:
        state = self.journal.refresh()
        return (state.name, state.source, state.params) == (
            self.plan.name,
            self.source,
            self.params,
        )

    def write_text(self, path: Path) -> None:
        if path.exists():
            self.journal.store.back_up(path, path.name)
        save(path, self.plan.text.encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the plan's lock, with the state read and any commit that was cut off completed."""
        with self.journal.locked():
            if not self._is_in_journal():
                state = self.journal.state
                if (state.source, state.entries) == (self.source, self._graph_entries):
                    self._graph_entries += 1  # the entry changes no step
                else:
                    self.drop_graph()
                self.journal.append(
                    Entry(event="plan", name=self.plan.name, source=self.source, params=self.params)
                )
            finish_moves(self.journal)
            if self.journal.state.status.phase == "running":
                self.journal.append(self.status_entry(CUT_OFF))
            yield

    def status_entry(self, status: RunStatus) -> Entry:
        status = msgspec.structs.replace(status, plan=plan_digest(self.plan))
        return Entry(event=status.phase, text=status.reason, status=status)

    @contextmanager
    def dirs(self) -> Iterator[ExecutionDirs]:
        journal = self.journal
        with StageArea(journal.folder, journal.slug) as stages:
            logs = journal.root / "sessions"
            yield ExecutionDirs(journal.folder, stages, journal.store.root, logs, probe().enforced)
