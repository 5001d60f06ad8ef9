"""Looking a plan over before it runs: what is stale, and what it would read."""

from functools import cached_property
from pathlib import Path

from dsh_notebook.engine.dependencies import Dependencies
from dsh_notebook.engine.ordering import may_write, sources
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.engine.units import Unit
from dsh_notebook.executor.variables import Variables, is_staged
from dsh_notebook.files import folder as disk
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.harness.config import Config
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import FileOwner, State, step_of
from dsh_notebook.state.store import file_digest


def links_of(progress: StepState, folder: Path) -> list[str]:
    """The step's inputs that a link takes out of the folder."""
    inputs = {name: v for unit in progress.units[:1] for name, v in unit.shared.items()}
    inputs |= {name: v for unit in progress.units for name, v in unit.own.items()}
    return [
        f"{name} → {target}"
        for name, version in inputs.items()
        if not version.maker and (target := disk.leads_out(folder, name))
    ]


def undeclared_inputs(progress: StepState) -> list[str]:
    """The user's files that the step's model sees only because it sees the whole folder."""
    step = progress.step
    if not (step.whole_folder and step.uses_model and progress.units):
        return []
    named = [*step.inputs, *filter(literal_name, step.outputs)]
    return [
        name
        for name, version in progress.units[0].shared.items()
        if not (version.maker or is_staged(name) or any(matches(p, name) for p in named))
    ]


class Graph:
    def __init__(self, plan: Plan, journal: Journal, variables: Variables, config: Config) -> None:
        self.plan = plan
        self.journal = journal
        self.steps: list[StepState] = []
        dependencies = Dependencies(config, journal.folder)
        for step, earlier in zip(plan.steps, sources(plan).values(), strict=True):
            read = [self.steps[source.number - 1] for source in earlier]
            self.steps.append(StepState(plan, step, journal, read, variables, dependencies))
        self.links = {p.step.number: links_of(p, journal.folder) for p in self.steps}
        # A step's own standing can be trusted only when that of all its sources can.
        self.waits_for: dict[int, list[int]] = {}
        for progress in self.steps:
            self.waits_for[progress.step.number] = [
                source.step.number
                for source in progress.sources
                if not source.verified or self.waits_for[source.step.number]
            ]

    @cached_property
    def obsolete_files(self) -> dict[str, FileOwner]:
        """What a run will take back, because the plan as now written no longer makes it."""
        state, steps = self.journal.state, {p.step.key: p for p in self.steps}
        units = {u.key: u for p in self.steps for u in p.units if u.key not in p.skipped}
        stale = {unit.key for progress in self.steps for unit in progress.todo}
        obsolete: set[str] = set()
        for owner, names in state.owned.items():
            progress, unit = steps.get(step_of(owner)), units.get(owner)
            if progress and not unit:  # an item that is gone, unless an earlier step brings it back
                is_certain = not (progress.problem or self.waits_for[progress.step.number])
                obsolete.update(names if is_certain else ())
            elif not unit or (owner in stale and _was_reworded(state, unit)):
                writers = self.plan.steps
                obsolete.update(n for n in names if not any(may_write(s, n) for s in writers))
        return {
            name: placed
            for name in sorted(obsolete)
            if (placed := state.placed[name]).digest != placed.original
            and file_digest(self.journal.locate(name)) == placed.digest
        }

    @property
    def has_retired_units(self) -> bool:
        """Whether the folder may still hold the work of a step or an item that is gone."""
        current = {key for progress in self.steps for key in progress.recorded()}
        return any(
            names and unit not in current for unit, names in self.journal.state.owned.items()
        )


def _was_reworded(state: State, unit: Unit) -> bool:
    record = state.records.get(unit.key)
    return not record or record.basis["its text"] != unit.basis["its text"]
