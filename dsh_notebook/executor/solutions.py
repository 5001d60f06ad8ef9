"""A job's solutions: the first, and the really different ones that confirm or contradict it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict, replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.agreement import differences, is_data, layout_of
from dsh_notebook.executor.attempt import attempt
from dsh_notebook.executor.job import ExecutionDirs, Failure, Job, JobMonitor, JobResult
from dsh_notebook.executor.modes.sql import can_use_sql
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.models.types import ModelError
from dsh_notebook.plan.check_files import checked_path
from dsh_notebook.state.records import Confirmation, Disagreement, Excerpt, Solution
from dsh_notebook.state.store import Store
from dsh_notebook.text import one_line, quoted

# It also keeps the two models' requests apart in a recording.
ON_YOUR_OWN = "Follow every condition in the task."
ANOTHER_DIFFERS = (
    "Another solution gives a different result. Read the task again, and do exactly what it says."
)
MOST_NAMES_TOLD = 30
NO_RESULT = (Failure, ModelError, BadInput)


class Solver(NamedTuple):
    name: str
    job: Job
    is_different: bool = True  # from the first. The same model asked twice repeats its mistakes
    script: str = ""  # the file of a kept one


def run_job(job: Job, dirs: ExecutionDirs, monitor: JobMonitor) -> JobResult:
    """Raises Failure if the work is wrong, and BadInput if no attempt could be made."""
    first = attempt(job, dirs, monitor)
    if job.step.run or job.edited is not None:
        return first
    solver = job.model.id if job.model else job.reuse.name if job.reuse else ""
    first = replace(
        first,
        solver=solver,
        report=replace(first.report, script=job.reuse.name if job.reuse else ""),
    )
    return Comparison(job, dirs, monitor, first).run()


class Comparison:
    def __init__(
        self, job: Job, dirs: ExecutionDirs, monitor: JobMonitor, first: JobResult
    ) -> None:
        self._job, self._dirs, self._monitor = job, dirs, monitor
        self._store = Store(dirs.store)
        self._first = first
        self._agreeing: list[tuple[Solver, JobResult]] = []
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
        has_read = job.inputs and (first.read != frozenset() or job.step.vars)
        if first.report.typed or not first.report.code or not has_read:
            return msg("No code computes its result from an input.")
        return ""

    def _solvers(self) -> Iterator[Solver]:
        job = replace(self._job, reviewer=None, rewrite=None, cause="", resample=False)
        for kept in job.second_scripts:
            yield Solver(kept.solver, replace(job, reuse=kept.reuse), script=kept.reuse.name)
        if not (model := job.model):
            return
        job = replace(job, notes=(*self._layout(), ON_YOUR_OWN))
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

    def _layout(self) -> Iterator[str]:
        """Where the plan leaves names open, both solutions use those of the first."""
        checks = self._job.step.checks
        stated = {checked_path(check) for check in checks if check.kind in ("columns", "keys")}
        for name, path in list(self._compared(self._first).items())[:3]:
            with suppress(BadInput):
                names = layout_of(name, path) if is_data(name) and name not in stated else []
                if 0 < len(names) <= MOST_NAMES_TOLD:
                    kind = (
                        "is a JSON object with the keys"
                        if name.endswith("json")
                        else "has the columns"
                    )
                    yield f"{name} {kind} {', '.join(map(quoted, names))}"

    def _compare(self, solver: Solver) -> Disagreement | None:
        self._monitor.solution = msg("Second solution, by {solver}", solver=solver.name)
        first, other = self._first, self._solve(solver)
        if excerpts := self._differences(first, other):
            # Kept scripts need no model, and a result that is confirmed is not given up.
            can_ask = self._job.model and not self._agreeing
            if not (can_ask and (pair := self._ask_again(solver, other))):
                return Disagreement((_plain(first), _plain(other)), tuple(excerpts))
            self._first, other = pair
        self._agreeing.append((solver, other))
        return None

    def _ask_again(self, solver: Solver, other: JobResult) -> tuple[JobResult, JobResult] | None:
        """A solution of each that agree, unless they agree on two different results."""
        self._monitor.solution = msg("The solutions differ, so each is asked once more")
        firsts, others = [self._first], [other]
        for each, results in ((Solver(self._first.solver, self._job), firsts), (solver, others)):
            notes = (*solver.job.notes[:-1], *each.job.notes[-1:], ANOTHER_DIFFERS)
            job = replace(each.job, notes=notes, cause="", resample=True)
            with suppress(*NO_RESULT):
                results.append(self._solve(each._replace(job=job)))
        pairs = [(a, b) for a in firsts for b in others if not self._differences(a, b)]
        is_one_result = pairs and not any(self._differences(pairs[0][0], a) for a, _ in pairs)
        return pairs[0] if is_one_result else None

    def _solve(self, solver: Solver) -> JobResult:
        result = attempt(solver.job, self._dirs, self._monitor)
        self._seconds += result.report.seconds
        return replace(
            result, solver=solver.name, report=replace(result.report, script=solver.script)
        )

    def _compared(self, solution: Solution) -> dict[str, Path]:
        return {
            name: self._store.path(digest)
            for name, digest in solution.outputs.items()
            if digest and (is_data(name) or not self._only_data)
        }

    def _differences(self, a: Solution, b: Solution) -> list[tuple[Excerpt, Excerpt]]:
        return differences(self._compared(a), self._compared(b))

    def _result(self, why: str, wanted: int) -> JobResult:
        first, files = self._first, tuple(self._compared(self._first))
        # The same text is one solution, whoever wrote it, once it is a file that can be copied.
        confirming = [
            result
            for solver, result in self._agreeing
            if solver.is_different
            and not (solver.script and result.report.code == first.report.code)
        ]
        if len(confirming) >= wanted > 0:
            why = ""
        elif len(confirming) < len(self._agreeing):
            why = why or msg("The same model gave it again, but a model repeats its mistakes.")
        elif self._job.model:
            why = why or msg("There is no second model, which `secondModel` would name.")
        report = replace(
            first.report,
            confirmations=tuple(Confirmation(s.solver, files, s.report.code) for s in confirming),
            unconfirmed=to_data(why),
            seconds=round(self._seconds, 2),
            usage=self._monitor.usage,
        )
        to_keep = (s for s in confirming if not (s.report.not_kept or s.report.reused))
        return replace(first, report=report, seconds=tuple(map(_plain, to_keep)))


def _plain(result: JobResult) -> Solution:
    return Solution(**{k: v for k, v in asdict(result).items() if k in Solution.__struct_fields__})
