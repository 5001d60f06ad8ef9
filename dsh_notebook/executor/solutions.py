"""A job's solutions: the first, and the really different ones that confirm or contradict it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict, replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.agreement import Difference, differences
from dsh_notebook.executor.assumptions import Data
from dsh_notebook.executor.attempt import attempt
from dsh_notebook.executor.grids import has_digit, is_data, is_empty, layout_of
from dsh_notebook.executor.job import ExecutionDirs, Failure, Job, JobMonitor, JobResult
from dsh_notebook.executor.keeping import distinct_texts
from dsh_notebook.executor.modes.sql import can_use_sql
from dsh_notebook.executor.proving import with_report
from dsh_notebook.files.formats import is_table
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.models.types import ModelError
from dsh_notebook.plan.check_files import checked_path
from dsh_notebook.state.records import Confirmation, Disagreement, Solution
from dsh_notebook.state.scripts import syntax_digest
from dsh_notebook.state.store import Store
from dsh_notebook.text import one_line, quoted

# It also keeps the two models' requests apart in a recording.
ON_YOUR_OWN = "Follow every condition in the task."
ANOTHER_DIFFERS = (
    "Another solution gives a different result. Read the task again, and do exactly what it says."
)
UNREVIEWED = msg("The reviewer has not seen this solution.")
MOST_NAMES_TOLD = 30
NO_RESULT = (Failure, ModelError, BadInput)


class Solver(NamedTuple):
    name: str
    job: Job
    is_different: bool = True  # from the first. The same model asked twice repeats its mistakes


def run_job(job: Job, dirs: ExecutionDirs, monitor: JobMonitor) -> JobResult:
    """Raises Failure if the work is wrong, and BadInput if no attempt could be made."""
    first = attempt(job, dirs, monitor)
    if job.model:
        return Comparison(job, dirs, monitor, replace(first, solver=job.model.id)).run()
    if job.reuse:
        return Comparison(job, dirs, monitor, replace(first, solver=job.reuse.name)).run()
    return first


class Comparison:
    def __init__(
        self, job: Job, dirs: ExecutionDirs, monitor: JobMonitor, first: JobResult
    ) -> None:
        self._job, self._dirs, self._monitor = job, dirs, monitor
        self._store = Store(dirs.store)
        self._first = first
        self._agreeing: list[tuple[Solver, JobResult]] = []
        self._compared_pairs: dict[str, list[Difference]] = {}
        self._seconds = first.report.seconds
        # `agree` covers every output, but a step's tables speak for its chart and its prose.
        self._only_data = not job.step.agree or any(map(is_data, first.outputs))

    def run(self) -> JobResult:
        job, why = self._job, self._why_not_compared()
        wanted = (job.step.agree or 2) - 1 if job.model else len(job.second_scripts)
        problem = ""
        for solver in () if why else self._solvers():
            if len(self._agreeing) == wanted:
                break
            try:
                if disagreement := self._compare(solver):
                    return replace(self._first, disagreement=disagreement)
            except NO_RESULT as error:
                cause = one_line(str(error).strip().rpartition("\n")[2], 200)
                problem = problem or msg(
                    "The second solution ({solver}) gave no result: {cause}",
                    solver=solver.name,
                    cause=cause,
                )
        return self._result(why or problem, wanted)

    def _why_not_compared(self) -> str:
        job, first = self._job, self._first
        if job.step.agree == 1:
            return msg("`agree: 1` turns the second solution off.")
        if job.reuse:
            return ""
        if not self._compared(first):
            return msg("It makes no table or JSON for a second solution to be compared with.")
        if job.step.agree:
            return ""
        if job.step.access == "full":
            return msg("A step with full access is done twice only with `agree: 2`.")
        if first.report.typed or not first.report.code:
            # Figures about a table that a model typed are the ones most in need of it.
            is_from_data = not job.step.whole_folder and any(map(is_table, job.inputs))
        else:
            is_from_data = bool(job.inputs and (first.read != frozenset() or job.step.vars))
        return "" if is_from_data else msg("No code computes its result from an input.")

    def _solvers(self) -> Iterator[Solver]:
        job = replace(self._job, reviewer=None, rewrite=None, cause="", resample=False)
        for kept in job.second_scripts:
            yield Solver(kept.solver, replace(job, reuse=kept.reuse))
        if not (model := job.model):
            return
        job = replace(job, notes=(*self._layout, ON_YOUR_OWN))
        if job.second_model:
            yield Solver(job.second_model.id, replace(job, model=job.second_model))
        # A model that was free to choose may have used SQL itself.
        has_used_sql = "duckdb" in self._first.report.packages or any(
            "sqlite3" in code.source for code in self._first.report.code
        )
        if can_use_sql(job) and not has_used_sql:
            yield Solver(
                f"{self._first.solver} (SQL)",
                replace(job, in_sql=True, model=replace(model, tools=False)),
            )
        for _ in range(job.step.agree - 1 - len(self._agreeing)):
            yield Solver(self._first.solver, replace(job, resample=True), is_different=False)

    @cached_property
    def _layout(self) -> list[str]:
        """Where the plan leaves names open, both solutions use those of the first."""
        checks = self._job.step.checks
        notes = []
        stated = {checked_path(check) for check in checks if check.kind in ("columns", "keys")}
        for name, path in list(self._compared(self._first).items())[:3]:
            with suppress(BadInput):
                names = layout_of(name, path) if is_data(name) and name not in stated else []
                if 0 < len(names) <= MOST_NAMES_TOLD and not any(map(self._is_result, names)):
                    kind = "has the columns" if is_table(name) else "is a JSON object with the keys"
                    notes.append(f"{name} {kind} {', '.join(map(quoted, names))}")
        return notes

    def _is_result(self, name: str) -> bool:
        """Whether the name of a column or key may itself be a part of the answer."""
        return has_digit(name) or name.strip().casefold() in self._input_texts

    @cached_property
    def _input_texts(self) -> set[str]:
        return {text.casefold() for text in distinct_texts(Data(self._job.inputs))} - {""}

    def _compare(self, solver: Solver) -> Disagreement | None:
        self._monitor.solution = msg("Second solution, by {solver}", solver=solver.name)
        first, other = self._first, self._solve(solver)
        if excerpts := self._differences(first, other):
            # Kept scripts need no model, and a result that is confirmed is not given up.
            can_ask = self._job.model and not self._agreeing
            if not (can_ask and (pair := self._ask_again(solver, other))):
                if self._job.reviewer:
                    other = with_report(
                        other, warnings=(*other.report.warnings, to_data(UNREVIEWED))
                    )
                return Disagreement((_plain(first), _plain(other)), tuple(excerpts))
            self._first, other = pair
        self._agreeing.append((solver, other))
        return None

    def _ask_again(self, solver: Solver, other: JobResult) -> tuple[JobResult, JobResult] | None:
        """A solution of each that agree, unless they agree on two different results."""
        self._monitor.solution = msg("The solutions differ, so each is asked once more")
        firsts, others = [self._first], [other]
        # A model that has just misread the task in SQL would now misread it in Python too.
        if not solver.job.in_sql:
            job = replace(
                self._job, notes=(*self._layout, ANOTHER_DIFFERS), cause="", resample=False
            )
            with suppress(*NO_RESULT):
                firsts.append(self._solve(Solver(self._first.solver, job)))
        # Only the second is sampled: chance would more often spoil the first than correct it.
        job = replace(solver.job, notes=(*solver.job.notes, ANOTHER_DIFFERS), resample=True)
        with suppress(*NO_RESULT):
            others.append(self._solve(solver._replace(job=job)))
        pairs = [(a, b) for a in firsts for b in others if not self._differences(a, b)]
        is_one_result = pairs and not any(self._differences(pairs[0][0], a) for a, _ in pairs)
        return pairs[0] if is_one_result else None

    def _solve(self, solver: Solver) -> JobResult:
        result = attempt(solver.job, self._dirs, self._monitor)
        self._seconds += result.report.seconds
        return replace(result, solver=solver.name)

    def _compared(self, solution: Solution) -> dict[str, Path]:
        return {
            name: self._store.path(digest)
            for name, digest in solution.outputs.items()
            if digest and (is_data(name) or not self._only_data)
        }

    def _differences(self, a: Solution, b: Solution) -> list[Difference]:
        """Remembered, since a model that is asked again often gives the same files."""
        files = self._compared(a), self._compared(b)
        if repr(files) not in self._compared_pairs:
            self._compared_pairs[repr(files)] = differences(*files, self._is_result)
        return self._compared_pairs[repr(files)]

    def _is_copy(self, solver: Solver) -> bool:
        """Whether the user has put the first script in the place of the second."""
        first, second = self._job.reuse, solver.job.reuse
        if not (first and second and second.is_new):
            return False
        return syntax_digest(first.code) == syntax_digest(second.code)

    def _result(self, why: str, wanted: int) -> JobResult:
        first, files = self._first, self._compared(self._first)
        confirming = [
            s for solver, s in self._agreeing if solver.is_different and not self._is_copy(solver)
        ]
        to_keep = [s for s in confirming if not (s.report.not_kept or s.report.reused)]
        if confirming and _are_empty(files):
            confirming, why = [], msg("Its result is empty, as it would be after a wrong filter.")
        elif len(confirming) >= wanted > 0:
            why = ""
        elif len(confirming) < len(self._agreeing):
            why = why or msg("The same model gave it again, but a model repeats its mistakes.")
        elif self._job.model:
            why = why or msg("There is no second model, which `secondModel` would name.")
        report = replace(
            first.report,
            confirmations=tuple(
                Confirmation(s.solver, tuple(files), s.report.code) for s in confirming
            ),
            unconfirmed=to_data(why),
            seconds=round(self._seconds, 2),
            usage=self._monitor.usage,
        )
        return replace(first, report=report, seconds=tuple(map(_plain, to_keep)))


def _are_empty(files: Mapping[str, Path]) -> bool:
    with suppress(BadInput):  # it is too large to be read, or no JSON
        return all(is_data(name) and is_empty(name, path) for name, path in files.items())
    return False


def _plain(result: JobResult) -> Solution:
    return Solution(**{k: v for k, v in asdict(result).items() if k in Solution.__struct_fields__})
