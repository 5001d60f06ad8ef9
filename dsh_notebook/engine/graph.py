"""The plan as a dependency graph: each step, the steps that it reads from, and its units."""

import shlex
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from dsh_notebook.engine.inputs import Versions
from dsh_notebook.engine.staleness import Dependencies, UnitState, assess
from dsh_notebook.engine.units import Unit, UpstreamResult, expand
from dsh_notebook.errors import BadInput
from dsh_notebook.executor.variables import VariableProblem, Variables
from dsh_notebook.files.folder import leads_out
from dsh_notebook.files.patterns import literal_start, starting_with
from dsh_notebook.harness.config import Config
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import can_take_back
from dsh_notebook.state.records import Digest, FileOwner, Record, StepStatus, step_of
from dsh_notebook.state.scripts import ScriptLibrary
from dsh_notebook.text import short_list

TO_START = (UnitState.UNCHECKED, UnitState.STALE)
UNVERIFIED = (*TO_START, UnitState.RUNNING, UnitState.DISPUTED, UnitState.FAILED)
UNCOMMITTED = (UnitState.HELD, UnitState.VERIFIED)


class StaleValues(BadInput):
    """A step reads the out-of-date result of a run with other values of the parameters."""


class Graph:
    """A snapshot: making one looks at the journal and at every file that the plan names."""

    def __init__(
        self, plan: Plan, journal: Journal, variables: Variables, config: Config, until: int = 0
    ) -> None:
        """`until` is for a look at other values of the parameters, as far as that step."""
        self.until = until
        self.plan = plan
        self.journal = journal
        self.variables = variables
        self.config = config
        self.library = ScriptLibrary(plan, journal)
        self.steps: list[StepState] = []
        dependencies = Dependencies(config, journal.folder)
        for step, earlier in zip(plan.steps, sources(plan).values(), strict=True):
            if 0 < until < step.number:
                break
            read = [self.steps[source.number - 1] for source in earlier]
            self.steps.append(StepState(self, step, read, dependencies))

    @cached_property
    def obsolete_files(self) -> dict[str, FileOwner]:
        """What a run will take back, because the plan as now written no longer makes it."""
        state, nodes = self.journal.state, {node.step.key: node for node in self.steps}
        units = {unit.key: unit for node in self.steps for unit in node.unskipped()}
        obsolete: set[str] = set()
        for key, names in state.owned.items():
            node, unit, record = nodes.get(step_of(key)), units.get(key), state.records.get(key)
            if node and not unit:  # an item that is gone, unless an earlier step brings it back
                obsolete.update(() if node.problem or node.waits_for else names)
            elif not (unit and record) or _is_reworded(unit, record):
                obsolete.update(
                    n for n in names if not any(s.may_write(n) for s in self.plan.steps)
                )
        return {
            name: owner
            for name in sorted(obsolete)
            if (owner := state.owners[name]).digest != owner.original
            and can_take_back(self.journal, self.plan, name)
        }

    @property
    def has_retired_units(self) -> bool:
        """Whether the folder may still hold the work of a step or an item that is gone."""
        current = {key for node in self.steps for key in node.recorded()}
        owning = (key for key, names in self.journal.state.owned.items() if names)
        return any(key not in current and not self.plan.is_for_other_values(key) for key in owning)


def _stale_for_other_values(graph: Graph, units: Sequence[Unit]) -> StaleValues | None:
    state, plan = graph.journal.state, graph.plan
    inputs = {*units[0].shared, *(name for unit in units for name in unit.own)}
    owners = {state.owners[name].unit: name for name in sorted(inputs & state.owners.keys())}
    graphs: dict[tuple[str, int], Graph] = {}
    for key, name in owners.items():
        record, (step_name, _, digest) = state.records.get(key), step_of(key).partition("@")
        step = next((step for step in plan.steps if step.name == step_name), None)
        is_read = any(not unit.inputs[name].maker for unit in units if name in unit.own) or (
            name in units[0].shared and not units[0].shared[name].maker
        )
        if not (plan.is_for_other_values(key) and record and step and is_read):
            continue
        if record.params.keys() != plan.params.keys():
            continue
        if (digest, step.number) not in graphs:
            other = parse_plan(plan.text, plan.checks, record.params)
            # Age alone is no reason to run every earlier month again.
            steps = tuple(replace(each, refresh_s=None) for each in other.steps)
            other = replace(other, slug=plan.slug, steps=steps)
            graphs[digest, step.number] = Graph(
                other, graph.journal, graph.variables, graph.config, until=step.number
            )
        if _needs_run(graphs[digest, step.number], key, record):
            values = " ".join(f"--set {shlex.quote(f'{n}={v}')}" for n, v in record.params.items())
            return StaleValues(
                f"It reads {name}, which is out of date. Run the plan with {values} first, or "
                "move that file away."
            )
    return None


def _needs_run(graph: Graph, key: str, record: Record) -> bool:
    node = graph.steps[-1]
    if not (unit := next((unit for unit in node.units if unit.key == key), None)):
        return False
    # Where its inputs have been put away, only a change of the step itself counts.
    if any(each.problem or any(u.missing for u in each.units) for each in (*node.sources, node)):
        return record.task != unit.task
    return node.state_of(unit) is UnitState.STALE or any(
        graph.steps[step.number - 1].count(UnitState.STALE) for step in node.waits_for
    )


def _is_reworded(unit: Unit, record: Record) -> bool:
    return record.fingerprint.get("its text") != unit.fingerprint["its text"]


class StepState:
    """A node of the graph: a step's units, each in exactly one `UnitState`."""

    def __init__(
        self, graph: Graph, step: Step, sources: Sequence["StepState"], dependencies: Dependencies
    ) -> None:
        self.step = step
        self.sources = sources
        # What is known of a step is certain only once all of its sources are verified.
        self.waits_for: list[Step] = [s.step for s in sources if s.waits_for or not s.verified]
        self.library = graph.library
        self.problem: BadInput | None = None  # why it cannot run
        self.note = ""  # why it will run again
        self.units: list[Unit] = []
        self._journal = journal = graph.journal
        self._states: dict[str, UnitState] = {}
        self._by_state = {state: OrderedDict[str, Unit]() for state in UnitState}  # an index
        self._writers: dict[str, tuple[Unit, Digest]] = {}  # of the verified items' outputs

        earlier_units = (key for source in sources for key in source.recorded())
        self.versions = Versions(graph.plan, step, journal, earlier_units)
        try:
            upstream = [source.result() for source in sources]
            self.units = expand(graph.plan, step, self.versions, graph.variables, upstream)
            if graph.plan.params and self.units and not graph.until:
                self.problem = _stale_for_other_values(graph, self.units)
        except BadInput as problem:
            self.problem = problem
        except OSError as error:
            self.problem = BadInput(f"Cannot read {error.filename}: {error.strerror}.")
        except UnicodeEncodeError as error:
            name = ascii(error.object)
            self.problem = BadInput(f"The file name {name} is not UTF-8. Rename the file.")
        later_steps = {later.key for later in graph.plan.steps[step.number - 1 :]}
        for unit in self.units:
            state, why = assess(unit, journal, dependencies, graph.library, later_steps)
            self.set(unit, state)
            self.note = self.note or why
            if state in (UnitState.UNCHECKED, UnitState.VERIFIED, UnitState.COMMITTED):
                self.claim(unit, journal.state.records[unit.key].outputs)

    def state_of(self, unit: Unit) -> UnitState:
        return self._states[unit.key]

    def set(self, unit: Unit, state: UnitState, first: bool = False) -> None:
        """With `first`, it goes before the others in that state."""
        if previous := self._states.get(unit.key):
            del self._by_state[previous][unit.key]
        self._states[unit.key] = state
        self._by_state[state][unit.key] = unit
        self._by_state[state].move_to_end(unit.key, last=not first)

    def having(self, *states: UnitState) -> Iterator[Unit]:
        return chain.from_iterable(self._by_state[state].values() for state in states)

    def first(self, *states: UnitState) -> Unit | None:
        return next(self.having(*states), None)

    def count(self, *states: UnitState) -> int:
        return sum(len(self._by_state[state]) for state in states)

    @property
    def verified(self) -> bool:
        return not (self.problem or self.count(*UNVERIFIED))

    @property
    def done(self) -> bool:
        return self.verified and not self.count(*UNCOMMITTED)

    @property
    def status(self) -> StepStatus:
        if self.waits_for or isinstance(self.problem, VariableProblem):
            return "todo"  # a terminal has no notebook to find a variable in
        if self.done:
            return "ok"
        if self.count(UnitState.RUNNING):
            return "running"
        return "failed" if self.problem or self.count(UnitState.FAILED) else "todo"

    @cached_property
    def links(self) -> list[str]:
        """The step's inputs that a link takes out of the folder."""
        inputs = {name: v for unit in self.units[:1] for name, v in unit.shared.items()}
        inputs |= {name: v for unit in self.units for name, v in unit.own.items()}
        return [
            f"{name} → {target}"
            for name, version in inputs.items()
            if not version.maker and (target := leads_out(self._journal.folder, name))
        ]

    def items(self, state: UnitState) -> tuple[str, ...]:
        return tuple(unit.item or "" for unit in self.having(state))

    def unskipped(self) -> list[Unit]:
        return [unit for unit in self.units if self.state_of(unit) is not UnitState.SKIPPED]

    def recorded(self) -> list[str]:
        """The keys of the units that have a result, be it stale."""
        return [unit.key for unit in self.unskipped() if unit.key in self._journal.state.records]

    def claim(self, unit: Unit, outputs: Mapping[str, Digest]) -> str:
        """Register an item's outputs, or say why not. Globs and `full` access clash only now."""
        if unit.item is None:
            return ""
        for name, digest in outputs.items():
            other, theirs = self._writers.get(name, (unit, digest))
            if theirs != digest and other is not unit:
                return (
                    f"The items {other.item} and {unit.item} both wrote {name}. "
                    "Give each its own file, and join them in a later step."
                )
        self._writers.update((name, (unit, digest)) for name, digest in outputs.items())
        return ""

    def result(self) -> UpstreamResult:
        keys, skipped, summary = self.recorded(), self.items(UnitState.SKIPPED), ""
        records = [self._journal.state.records[key] for key in keys]
        outputs = tuple(name for record in records for name in record.outputs)
        if self.step.for_each:
            summary = "Done for each item."
            if skipped:
                summary += f" These failed and were skipped: {short_list(skipped, 30)}."
        elif records:
            summary = records[0].report.summary or f"Wrote {short_list(outputs) or 'nothing'}."
        return UpstreamResult(self.step, frozenset(keys), outputs, summary, skipped)


def sources(plan: Plan) -> dict[int, tuple[Step, ...]]:
    """For each step, the earlier ones whose results it may read.

    Nothing else holds a step back: it reads versions from the store, and commits go in order.
    """
    writers: defaultdict[str, list[Step]] = defaultdict(list)  # by how their outputs begin
    for step in plan.steps:
        for start in {""} if step.access == "full" else set(map(literal_start, step.outputs)):
            writers[start].append(step)
    starts = sorted(writers)

    def of(step: Step) -> tuple[Step, ...]:
        if step.whole_folder:
            return plan.steps[: step.number - 1]
        numbers = set(step.after)
        # A later step may have changed what the items of `step N` wrote.
        named = [o for n in step.after for o in plan.step(n).outputs if o != "{{out}}"]
        for pattern in {*step.inputs, *step.for_each, *named}:
            start = literal_start(pattern)
            alike = [*(start[:end] for end in range(len(start))), *starting_with(start, starts)]
            numbers.update(
                writer.number
                for each in alike
                for writer in writers.get(each, ())
                if writer.number < step.number and writer.may_write(pattern)
            )
        return tuple(plan.steps[number - 1] for number in sorted(numbers))

    return {step.number: of(step) for step in plan.steps}
