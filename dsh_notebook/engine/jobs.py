"""The job for a unit's next attempt, and the journal entry for that job's result."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from dsh_notebook.engine.graph import Graph, StepState
from dsh_notebook.engine.inputs import outputs_of
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.reuse import Choice, reuse_of, second_scripts, settle, templates
from dsh_notebook.engine.staleness import UnitState, disagreement_basis
from dsh_notebook.engine.units import Unit
from dsh_notebook.executor.job import Job, JobResult, Rewrite
from dsh_notebook.executor.verification import without_copied_values
from dsh_notebook.filenames import to_os
from dsh_notebook.files.databases import readable
from dsh_notebook.plan.checks import describe
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.imports import find_module_file
from dsh_notebook.sandbox.staging import Stamp, stamp
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import users_edits
from dsh_notebook.state.records import Digest, Entry, Record, Report, Solution
from dsh_notebook.state.scripts import users_scripts
from dsh_notebook.state.store import Version, bytes_digest, digest_of, file_digest


class PendingJob(Struct, frozen=True):
    unit: Unit
    job: Job
    attempt: int  # from 1
    seen: dict[str, Digest]  # of the files that it may replace, or of the edits that it checks
    choice: Choice
    stamps: dict[str, Stamp | None] = {}  # of the inputs that are not in the store, at the start
    began_ns: int = field(default_factory=time.time_ns)

    def entry(self, graph: Graph, result: JobResult) -> Entry:
        """What the journal is told of the job's result."""
        if self.job.edited is not None:
            return self._checked_entry(graph, result)
        if not (disagreement := result.disagreement):
            solution = self._completed(graph, result)
            return verified_entry(
                graph, self.unit, solution, self._fingerprint(), self.seen, result.seconds
            )
        first, second = (self._completed(graph, each) for each in disagreement.solutions)
        scripts = graph.library.files_of(self.unit.written)
        basis = disagreement_basis(self.unit.written, self._fingerprint(), scripts)
        disagreement = replace(disagreement, solutions=(first, second), basis=basis)
        key = self.unit.key
        return Entry(
            event="differed", text=key, disagreements={key: disagreement}, failures={key: None}
        )

    def _checked_entry(self, graph: Graph, result: JobResult) -> Entry:
        key = self.unit.key
        old = graph.journal.state.records[key]
        record = replace(
            old,
            fingerprint=self.unit.fingerprint,
            report=replace(old.report, checks=self._rechecked(old.report, result.report.checks)),
            edits=self.seen,
            used=old.used | result.used | self._modules(graph.journal, result.modules),
            unchecked=False,
        )
        return Entry(event="checked", text=key, records={key: record}, failures={key: None})

    def _rechecked(self, old: Report, results: Sequence[CheckResult]) -> tuple[CheckResult, ...]:
        """Running a check again does not make it confirm what it could not confirm before."""
        step, denied = self.job.step, {each.check for each in old.checks if not each.confirms}
        if old.from_lock and not (step.run or old.code):  # its script may have held the answer
            denied |= {describe(check) for check in step.checks if check.syntax == "expression"}
        return tuple(
            replace(each, confirms=False) if each.check in denied else each
            for each in without_copied_values(self.job, results, old.code)
        )

    def _completed(self, graph: Graph, solution: Solution) -> Solution:
        """With what only the runner knows."""
        report = replace(solution.report, attempts=self.attempt)
        if rewrite := self.job.rewrite:
            report = replace(report, rewritten=rewrite.reason, replaced=rewrite.code)
        used = solution.used | self._modules(graph.journal, solution.modules)
        return replace(solution, report=report, used=used)

    def _fingerprint(self) -> dict[str, str]:
        # The step may have read any version of a file that was saved meanwhile, even if the save
        # has since been reverted.
        saved = [
            name
            for name, before in self.stamps.items()
            if before is None or before != _stamp(self.job, name, self.unit.inputs[name])
        ]
        return self.unit.fingerprint | {f"`{name}`": "changed" for name in saved}

    def _modules(self, journal: Journal, names: Iterable[str]) -> dict[str, str]:
        digests = {}
        for name in names:
            # On a cluster, the worker may have a module that this machine lacks.
            if found := find_module_file(name, self.job.config.interpreters, str(journal.folder)):
                is_newer = self.began_ns < os.stat(found).st_ctime_ns <= time.time_ns()
                digests[f"module {name}"] = "" if is_newer else bytes_digest(Path(found)) or ""
        return digests


def verified_entry(
    graph: Graph,
    unit: Unit,
    result: Solution,
    fingerprint: dict[str, str],
    seen: Mapping[str, Digest],
    seconds: Sequence[Solution] = (),
) -> Entry:
    state, key, inputs = graph.journal.state, unit.key, unit.inputs
    if not unit.written.run:
        result = settle(graph.plan, graph.library, unit, result, seconds)
    record = Record(
        fingerprint=fingerprint,
        outputs=result.outputs,
        report=result.report,
        in_place=tuple(n for n in result.outputs if n in inputs and inputs[n].from_user),
        seen={name: seen[name] for name in result.outputs if name in seen},
        used=result.used,
        since=state.run_began,
        task=unit.task,
        params=unit.written.params,
        users_scripts=users_scripts(graph.library.of(unit.written)),
    )
    return Entry(
        event="verified",
        text=key,
        records={key: record},
        commits={key: None} if key in state.commits else {},
        failures={key: None} if key in state.failures else {},
        disagreements={key: None} if key in state.disagreements else {},
    )


def _stamp(job: Job, name: str, version: Version) -> Stamp | None:
    """None where the input no longer has this version's content."""
    path = readable(Path(to_os(name))) if os.path.isabs(name) else job.inputs[name]
    return stamp(path.stat()) if bytes_digest(path) == version.digest else None


def next_job(
    graph: Graph, roles: ModelRoles, node: StepState, unit: Unit, choice: Choice
) -> PendingJob:
    plan, journal = graph.plan, graph.journal
    state, step, versions = journal.state, unit.step, unit.inputs
    inputs = {name: version.path for name, version in versions.items() if not version.lost}
    if step.for_each and len(node.units) > 1:
        for name, version in versions.items():
            # Another item may commit over it before it is staged.
            if version.digest and not version.lost and node.step.may_write(name):
                is_kept = journal.store.holds(version.digest)
                if is_kept or journal.store.copy(version.path) == version.digest:
                    inputs[name] = journal.store.path(version.digest)
    job = Job(
        step=step,
        objective=plan.objective,
        inputs=inputs,
        summaries=unit.upstream.summaries,
        env=unit.env,
        secrets=tuple({name for each in plan.steps for name in each.secrets}),
        lessons=tuple(lesson.text for lesson in state.lessons if lesson.unit in ("", unit.key)),
        config=roles.config,
    )
    if node.state_of(unit) is UnitState.UNCHECKED:
        outputs = outputs_of(journal, unit.key)
        if any(version and version.lost for version in outputs.values()):
            # In a clone, a later step's edit in place has left nothing of it to check.
            job = replace(job, step=replace(step, checks=()))
        edited = {name: v.path for name, v in outputs.items() if v and not v.lost}
        kept = {name: path for name, path in inputs.items() if outputs.get(name, True)}
        job = replace(job, inputs=kept, edited=edited)
        return PendingJob(unit, job, 1, users_edits(journal, unit.key), choice)

    failure = state.failures.get(unit.key)
    if failure and failure.fingerprint != digest_of(unit.fingerprint):
        failure = None
    attempts = failure.attempts if failure else 0
    job = replace(job, cause=failure.cause if failure else "", reviewer=roles.reviewer(step))
    if choice.script and not choice.needs_model:
        seconds = second_scripts(plan, graph.library, unit, choice.script)
        job = replace(job, reuse=reuse_of(unit, choice.script), second_scripts=seconds)
    elif not step.run:
        model = roles.worker(step, retry=attempts > 0)
        job = replace(
            job,
            model=model,
            second_model=roles.second(step, model) if model else None,
            resample=bool(job.cause),
            rewrite=Rewrite(old.code, choice.reason, not old.is_ours)
            if (old := choice.script)
            else None,
            templates=templates(plan, unit),
        )
    stamps = {
        name: _stamp(job, name, version)
        for name, version in versions.items()
        if version.digest and inputs[name].name != version.digest
    }
    return PendingJob(unit, job, attempts + 1, replaceable(journal, node, unit), choice, stamps)


def replaceable(journal: Journal, node: StepState, unit: Unit) -> dict[str, Digest]:
    """The files that the unit's result may replace, as they are now."""
    step, inputs = unit.step, unit.inputs
    names = [name for pattern in step.outputs for name in node.versions.listing.find(pattern)]
    names += [name for name, v in inputs.items() if not v.lost] if step.access == "full" else []
    seen = {name: file_digest(journal.locate(name)) for name in names}
    # A file that it edits in place must still be the one that it read.
    return seen | {name: v.digest for name, v in inputs.items() if name in seen and not v.maker}
