"""Refusing, before approval, all that is sure to fail."""

import glob
import os
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from dsh_notebook.engine.graph import TO_START, Graph, StaleValues, StepState
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.readability import (
    MOST_ITEMS_TRIED,
    known_inputs,
    pending_units,
    shared_inputs,
)
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.units import NoItems, Unit
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.prompt_builder import PromptBuilder, summary_tokens, token_limit
from dsh_notebook.executor.reading import try_inputs
from dsh_notebook.executor.variables import VariableProblem
from dsh_notebook.filenames import locate
from dsh_notebook.files import folder as disk
from dsh_notebook.files.patterns import (
    PLACEHOLDER,
    literal_base,
    literal_name,
    matches,
    may_overlap,
)
from dsh_notebook.models.types import Model
from dsh_notebook.plan.assertions import why_assert_fails
from dsh_notebook.plan.checks import CHECKS, path_checks, why_never_passes
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.params import PREFIX
from dsh_notebook.plan.parser import PlanErrors
from dsh_notebook.state.journal import MOST_FAILURES_SHOWN, Journal
from dsh_notebook.state.ownership import lineage
from dsh_notebook.state.records import State
from dsh_notebook.storage import home
from dsh_notebook.text import short_list
from dsh_notebook.tools.secrets import read_secrets

Problem = tuple[int, str]
Budgets = dict[int, tuple[int, int]]  # each model step's tokens, and their limit


class OverBudget(PlanErrors):
    """Among the problems is a step that does not fit its model's window."""


class UnsetSecrets(PlanErrors):
    """The plan's text is sound, and it can run once these secrets are set."""


def with_missing_inputs(errors: PlanErrors, folder: Path) -> PlanErrors:
    """A plan that cannot be read has no graph, but its absent files are worth naming at once."""
    problems, listing = list(errors.problems), disk.Listing(folder)
    for number, step in enumerate(errors.steps):
        earlier = errors.steps[:number][::-1]  # the nearest is the likeliest
        fixed = (pattern for pattern in step.inputs if not PLACEHOLDER.search(pattern))
        for name in filter(None, map(literal_name, fixed)):
            # An earlier step may name it in the very line that could not be read.
            if not (
                listing.find(name) or any(name in s.text or s.may_write(name) for s in earlier)
            ):
                problems.append(_at(step, "inputs", f"The input {name} is missing."))
    return PlanErrors(problems)


def validate(graph: Graph, roles: ModelRoles) -> Budgets:
    """Raises PlanErrors."""
    validator = _Validator(graph, roles)
    problems = [
        problem
        for node in graph.steps
        for problem in (
            *validator.files(node),
            *validator.repeats(node),
            *validator.checks(node),
            *(list(validator.readable(node)) or validator.models(node)),
        )
    ]
    unset = [problem for node in graph.steps for problem in validator.secrets(node)]
    if problems:
        raise (OverBudget if validator.is_over_budget else PlanErrors)(problems + unset)
    if unset:
        raise UnsetSecrets(unset)
    return validator.budgets


def cannot_start(node: StepState, unit: Unit) -> str:
    """During a run: why an attempt at this unit would be in vain."""
    if unit.missing:
        return _missing_cause(unit.missing[0], node)
    if lost := [name for name, version in unit.inputs.items() if version.lost]:
        return (
            f"The stored copy of {short_list(lost)}, which this step starts from, is damaged or "
            "gone. Put your original back in the folder, or `forget` the plan to go on from the "
            "folder as it is."
        )
    return ""


def _missing_cause(pattern: str, node: StepState) -> str:
    if withheld := [name for name in node.versions.withheld if matches(pattern, name)]:
        return f"{pattern} has only {short_list(withheld)}, likely keys. Name each to use it."
    if made := node.versions.made_by_absent_step(pattern):
        return (
            f"{short_list(made)} was made by a step that is no longer in the plan. Put the step "
            "back, or copy the file to another name to make it your own."
        )
    base = literal_base(pattern)
    # Looking for a near miss is slow, and only the first failures are shown.
    look = not os.path.isabs(pattern) and node.count(UnitState.FAILED) < MOST_FAILURES_SHOWN
    beside = node.versions.find(f"{base}/*".lstrip("/")) if look else {}
    close = get_close_matches(pattern, list(islice(beside, 2_000)), n=1)
    way_out = f"Did you mean {close[0]}?" if close else "Put it in the folder, or mend the name."
    fault = "is missing" if literal_name(pattern) else "matches no file"
    return f"The input {pattern} {fault}. {way_out}"


class _Validator:
    def __init__(self, graph: Graph, roles: ModelRoles) -> None:
        self._graph = graph
        self._folder = graph.journal.folder
        self._roles = roles
        self.budgets: Budgets = {}
        self.is_over_budget = False

    def files(self, node: StepState) -> Iterator[Problem]:
        step, coming = node.step, node.waits_for
        may_pass = isinstance(node.problem, StaleValues) or (
            coming and isinstance(node.problem, NoItems)
        )
        if node.problem and not may_pass:
            field = "vars" if isinstance(node.problem, VariableProblem) else "for_each"
            yield _at(step, field, str(node.problem))
        # One item's missing input fails that item alone.
        for unit in node.units[:1]:
            for pattern in unit.missing:
                if pattern in step.inputs and not any(s.may_write(pattern) for s in coming):
                    yield _at(step, "inputs", _missing_cause(pattern, node))
        for pattern in filter(os.path.isabs, (*step.inputs, *step.for_each)):
            if pattern in step.inputs or not literal_name(pattern):
                yield from self._outside(step, pattern)
        for name in filter(None, map(literal_name, step.outputs)):
            inside = f"{name}/…" if locate(self._folder, name).is_dir() else name
            if obstacle := disk.obstacle(self._folder, inside):
                yield _at(step, "outputs", obstacle)

    def _outside(self, step: Step, pattern: str) -> Iterator[Problem]:
        real = locate(self._folder, literal_name(pattern) or literal_base(pattern)).resolve()
        if real.is_relative_to(self._folder):
            name = real.relative_to(self._folder).as_posix()
            if (
                not real.is_file()
                or disk.is_reserved(name)
                or any(other.may_write(name) for other in self._graph.plan.steps)
            ):
                yield _at(step, "inputs", f"{pattern} is in the folder: name it as `{name}`.")
        elif pattern in step.inputs and any(p.is_relative_to(real) for p in (self._folder, home())):
            problem = f"{real} holds the plan's own state. Name files, or a folder within it."
            yield _at(step, "inputs", problem)

    def repeats(self, node: StepState) -> Iterator[Problem]:
        """Under a new name a plan starts afresh, and would make its edits in place once more."""
        step, journal = node.step, self._graph.journal
        if not (step.whole_folder or any(step.may_write(p) for p in step.inputs + step.for_each)):
            return
        for unit in (
            unit for unit in node.having(*TO_START) if unit.key not in journal.state.records
        ):
            for other in journal.others():
                if names := _already_edited(journal, other, unit):
                    problem = (
                        f'The plan "{other.name}" has already done this step to '
                        f"{short_list(names)}. "
                        f'Go back to that name, or use `undo "{other.name}" 1` to start from your '
                        f'original, or `forget "{other.name}"` to do it a second time.'
                    )
                    yield _at(step, "outputs", problem)
                    return

    def checks(self, node: StepState) -> Iterator[Problem]:
        step, unit = node.step, next(pending_units(node), None)
        inputs = shared_inputs(node, unit) if unit and step.access != "full" else {}
        unchanged = {name: path for name, path in inputs.items() if not step.may_write(name)}
        kinds = self._graph.plan.checks or CHECKS
        causes = [
            (check.line, why_never_passes(each, unchanged, kinds))
            for check in step.checks
            for each in path_checks(check)
        ]
        for line, cause in (*causes, *(_assertions(node, unit) if unit else ())):
            if cause:
                yield line, f"{step.title}: This check can never pass: {cause}"

    def secrets(self, node: StepState) -> Iterator[Problem]:
        try:
            read_secrets(node.step.secrets if node.count(UnitState.STALE) else ())
        except BadInput as error:
            yield _at(node.step, "secrets", str(error))

    def readable(self, node: StepState) -> Iterator[Problem]:
        """An item's own file fails only that item."""
        if unit := next(pending_units(node), None):
            for problem in try_inputs(node.step, shared_inputs(node, unit))[1]:
                yield _at(node.step, "inputs", problem)

    def models(self, node: StepState) -> Iterator[Problem]:
        step = node.step
        for script in node.library.of(step):
            if PREFIX in script.code.source and not step.params:
                problem = (
                    f"{script.name} reads a parameter. Name that in the step, as `{{{{month}}}}`."
                )
                yield _at(step, "inputs", problem)
        if node.library.of(step):  # a model may not be needed, and if one is, the run says so
            return
        for name in self._roles.names(step):
            try:
                self._roles.find(name)
            except BadInput as error:
                yield _at(step, "model", str(error))
                return
            except DshError:
                return  # the run pauses here and says why
        try:
            if refusal := self._measure(node):
                self.is_over_budget = True
                yield _at(step, "inputs", refusal)
        except BadInput as error:
            yield _at(step, "inputs", str(error))

    def _measure(self, node: StepState) -> str:
        """Measure the largest unit that can be read."""
        if not (model := self._roles.worker(node.step)):
            return ""
        units = [u for u in pending_units(node) if not any(v.lost for v in u.own.values())]
        units.sort(key=lambda u: sum(v.path.stat().st_size for v in u.own.values()), reverse=True)
        for unit in units[:MOST_ITEMS_TRIED]:
            try:
                return self._measure_unit(node, unit, model)
            except BadInput:
                if not node.step.for_each:
                    raise
        return ""

    def _measure_unit(self, node: StepState, unit: Unit, model: Model) -> str:
        step, config, waiting = node.step, self._roles.config, node.waits_for
        known = known_inputs(node, unit)
        job = Job(
            step=unit.step,
            objective=self._graph.plan.objective,
            inputs=known,
            summaries=() if waiting else unit.upstream.summaries,
            config=config,
        )
        runner = config.runner
        per_file = _or(runner.unknown_file_tokens, model.window // 100)
        expected = per_file * min(len(unit.missing) + len(unit.inputs) - len(known), 10)
        if waiting:
            expected += min(len(node.sources), 10) * summary_tokens(model, config) // 2
        for source in node.sources:
            if source.step in waiting:
                items = len(source.units) if source.step.for_each else 0
                expected += items * _or(runner.item_output_tokens, 0)
        prompt = PromptBuilder(job, model)
        self.budgets[step.number] = prompt.tokens(expected), token_limit(model)
        refusal = prompt.refusal(expected)
        return f"Item {unit.item}: {refusal}" if refusal and unit.item else refusal


def _assertions(node: StepState, unit: Unit) -> Iterator[Problem]:
    checks = [check for check in unit.step.checks if check.syntax == "expression"]
    if not checks or any(step.access == "full" for step in (node.step, *node.waits_for)):
        return
    # What an earlier step is yet to write counts only where this step reads it.
    coming = [*unit.step.outputs, *unit.missing]
    for source in node.waits_for:
        reads_all = node.step.whole_folder or source.number in node.step.after
        reads = (*unit.step.inputs, *node.step.for_each)
        coming += [p for p in source.outputs if reads_all or any(may_overlap(p, r) for r in reads)]
    inputs = known_inputs(node, unit)
    # An item's own file fails only that item.
    coming += [glob.escape(name) for name in inputs.keys() - shared_inputs(node, unit).keys()]
    for check in checks:
        yield check.line, why_assert_fails(check, inputs, coming, node.step.vars)


def _already_edited(journal: Journal, other: State, unit: Unit) -> list[str]:
    """The unit's inputs that are another plan's result of this same work on the same files."""
    if not (record := other.records.get(unit.key)):
        return []
    may_differ = {"the objective", *(f"`{name}`" for name in record.in_place)}
    compared, inputs = record.fingerprint.keys() - may_differ, unit.inputs
    compared -= {"an earlier step's summary"}  # of format 1
    if any(record.fingerprint[key] != unit.fingerprint.get(key) for key in compared):
        return []
    return [
        name
        for name in record.in_place
        if name in inputs
        and (owner := other.owners.get(name))
        and owner.digest != owner.original
        and owner.digest in lineage(journal, name, inputs[name].digest)
    ]


def _or(override: int | None, default: int) -> int:
    return default if override is None else override


def _at(step: Step, field: str, message: str) -> Problem:
    return step.line_of(field), f"{step.title}: {message}"
