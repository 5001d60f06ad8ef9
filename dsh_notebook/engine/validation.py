"""Refusing, before approval, all that is sure to fail."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.ordering import may_write
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.engine.units import NoItems, already_edited
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.prompt_builder import PromptBuilder, summary_tokens, token_limit
from dsh_notebook.executor.variables import VariableProblem
from dsh_notebook.filenames import locate
from dsh_notebook.files import folder as disk
from dsh_notebook.files.patterns import PLACEHOLDER, literal_base, literal_name, matches
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.parser import PlanErrors
from dsh_notebook.state.records import MOST_FAILURES_SHOWN
from dsh_notebook.storage import home
from dsh_notebook.text import short_list

Problem = tuple[int, str]
Budgets = dict[int, tuple[int, int]]  # each model step's tokens, and their limit


class OverBudget(PlanErrors):
    """Among the problems is a step that does not fit its model's window."""


def with_missing_inputs(errors: PlanErrors, folder: Path) -> PlanErrors:
    """A plan that cannot be read has no survey, but its absent files are worth naming at once."""
    problems, listing = list(errors.problems), disk.Listing(folder)
    for number, step in enumerate(errors.steps):
        earlier = errors.steps[:number][::-1]  # the nearest is the likeliest
        fixed = (pattern for pattern in step.inputs if not PLACEHOLDER.search(pattern))
        for name in filter(None, map(literal_name, fixed)):
            # An earlier step may name it in the very line that could not be read.
            if not (
                listing.find(name) or any(name in s.text or may_write(s, name) for s in earlier)
            ):
                problems.append(_at(step, "inputs", f"The input {name} is missing."))
    return PlanErrors(problems)


def validate(graph: Graph, roles: ModelRoles) -> Budgets:
    """Raises PlanErrors."""
    vetting = _Vetting(graph, roles)
    problems = [
        problem
        for progress in graph.steps
        for problem in (
            *vetting.files(progress),
            *vetting.repeats(progress),
            *vetting.models(progress),
        )
    ]
    if problems:
        raise (OverBudget if vetting.is_over_budget else PlanErrors)(problems)
    return vetting.budgets


def missing_cause(pattern: str, progress: StepState) -> str:
    if withheld := [name for name in progress.versions.withheld if matches(pattern, name)]:
        return f"{pattern} has only {short_list(withheld)}, likely keys. Name each to use it."
    if made := progress.versions.made_by_absent_step(pattern):
        return (
            f"{short_list(made)} was made by a step that is no longer in the plan. Put the step back, "
            "or copy the file to another name to make it your own."
        )
    base = literal_base(pattern)
    # Looking for a near miss is slow, and only the first failures are shown.
    look = not os.path.isabs(pattern) and len(progress.failed) < MOST_FAILURES_SHOWN
    beside = progress.versions.find(f"{base}/*".lstrip("/")) if look else {}
    close = get_close_matches(pattern, list(islice(beside, 2_000)), n=1)
    way_out = f"Did you mean {close[0]}?" if close else "Put it in the folder, or mend the name."
    fault = "is missing" if literal_name(pattern) else "matches no file"
    return f"The input {pattern} {fault}. {way_out}"


class _Vetting:
    def __init__(self, graph: Graph, roles: ModelRoles) -> None:
        self._survey = graph
        self._folder = graph.journal.folder
        self._roles = roles
        self.budgets: Budgets = {}
        self.is_over_budget = False

    def files(self, progress: StepState) -> Iterator[Problem]:
        step = progress.step
        coming = [
            s.step for s in progress.sources if s.step.number in self._survey.waits_for[step.number]
        ]
        if progress.problem and not (coming and isinstance(progress.problem, NoItems)):
            yield _at(
                step,
                "vars" if isinstance(progress.problem, VariableProblem) else "for_each",
                str(progress.problem),
            )
        # One item's missing input fails that item alone.
        for unit in progress.units[:1]:
            for pattern in unit.missing:
                if pattern in step.inputs and not any(may_write(s, pattern) for s in coming):
                    yield _at(step, "inputs", missing_cause(pattern, progress))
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
                or any(may_write(other, name) for other in self._survey.plan.steps)
            ):
                yield _at(step, "inputs", f"{pattern} is in the folder: name it as `{name}`.")
        elif pattern in step.inputs and any(p.is_relative_to(real) for p in (self._folder, home())):
            problem = f"{real} holds the plan's own state. Name files, or a folder within it."
            yield _at(step, "inputs", problem)

    def repeats(self, progress: StepState) -> Iterator[Problem]:
        """Under a new name a plan starts afresh, and would make its edits in place once more."""
        step, journal = progress.step, self._survey.journal
        if not (step.whole_folder or any(may_write(step, p) for p in step.inputs + step.for_each)):
            return
        for unit in (unit for unit in progress.todo if unit.key not in journal.state.records):
            for other in journal.others():
                if names := already_edited(journal, other, unit):
                    problem = (
                        f'The plan "{other.name}" has already done this step to '
                        f"{short_list(names)}. "
                        f'Go back to that name, or use `undo "{other.name}" 1` to start from your '
                        f'original, or `forget "{other.name}"` to do it a second time.'
                    )
                    yield _at(step, "outputs", problem)
                    return

    def models(self, progress: StepState) -> Iterator[Problem]:
        step = progress.step
        for name in self._roles.names(step):
            try:
                self._roles.find(name)
            except BadInput as error:
                yield _at(step, "model", str(error))
                return
            except DshError:
                return  # the run pauses here and says why
        try:
            if refusal := self._measure(progress):
                self.is_over_budget = True
                yield _at(step, "inputs", refusal)
        except BadInput as error:
            yield _at(step, "inputs", str(error))

    def _measure(self, progress: StepState) -> str:
        step, config = progress.step, self._roles.config
        model = self._roles.worker(step)
        waiting = self._survey.waits_for[step.number]
        units = progress.units if waiting else [*progress.todo, *progress.failed.values()]
        units = [u for u in units if not any(version.lost for version in u.own.values())]
        if not model or not units:
            return ""
        unit = max(units, key=lambda u: sum(v.path.stat().st_size for v in u.own.values()))
        # What an earlier step is about to replace says nothing of what will be read.
        known = {
            name: version.path
            for name, version in unit.inputs.items()
            if not version.lost
            and not any(may_write(self._survey.plan.steps[number - 1], name) for number in waiting)
        }
        job = Job(
            step=unit.step,
            objective=self._survey.plan.objective,
            inputs=known,
            summaries=() if waiting else unit.summaries,
            config=config,
        )
        runner = config.runner
        per_file = _or(runner.unknown_file_tokens, model.window // 100)
        expected = per_file * min(len(unit.missing) + len(unit.inputs) - len(known), 10)
        if waiting:
            expected += min(len(progress.sources), 10) * summary_tokens(model, config) // 2
        for source in progress.sources:
            if source.step.number in waiting:
                items = len(source.units) if source.step.for_each else 0
                expected += items * _or(runner.item_output_tokens, 0)
        briefing = PromptBuilder(job, model)
        self.budgets[step.number] = briefing.tokens(expected), token_limit(model)
        refusal = briefing.refusal(expected)
        return f"Item {unit.item}: {refusal}" if refusal and unit.item else refusal


def _or(override: int | None, default: int) -> int:
    return default if override is None else override


def _at(step: Step, field: str, message: str) -> Problem:
    return step.line_of(field), f"{step.title}: {message}"
