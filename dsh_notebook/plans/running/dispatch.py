"""From a unit to the job for its next attempt, and from that job's outcome to a journal entry."""

from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.models.types import Model
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.progress import Progress
from dsh_notebook.plans.record.schedule import may_write
from dsh_notebook.plans.record.state import Digest, Entry, Record, State
from dsh_notebook.plans.record.store import digest_of, file_digest
from dsh_notebook.plans.record.units import Unit
from dsh_notebook.plans.record.versions import edits_of, outputs_of
from dsh_notebook.plans.running.cast import Cast
from dsh_notebook.plans.types import Plan
from dsh_notebook.plans.work.job import Job, Outcome


class Dispatch(Struct, frozen=True):
    unit: Unit
    job: Job
    attempt: int
    seen: dict[str, Digest]  # of the files that it may replace, or of the edits that it checks

    def with_tools(self) -> list[Model]:
        return [model for model in (self.job.model, self.job.reviewer) if model and model.tools]

    def verified(self, state: State, outcome: Outcome) -> Entry:
        key, inputs = self.unit.key, self.unit.inputs
        if self.job.edited is not None:
            old = state.records[key]
            report = replace(old.report, checks=outcome.report.checks)
            record = replace(old, edits=self.seen, report=report)
            return Entry(event="checked", text=key, records={key: record}, troubles={key: None})
        basis = self.unit.basis
        # The user saved an input after the step began, so the result may be of either version.
        for name, version in inputs.items():
            path = self.job.inputs[name]
            is_stored = path.name == version.digest
            if version.digest and not is_stored and file_digest(path) != version.digest:
                basis = basis | {f"`{name}`": "changed"}
        record = Record(
            basis=basis,
            outputs=outcome.outputs,
            report=replace(outcome.report, attempts=self.attempt),
            in_place=tuple(n for n in outcome.outputs if n in inputs and inputs[n].from_user),
            seen={name: self.seen[name] for name in outcome.outputs if name in self.seen},
        )
        return Entry(
            event="verified",
            text=key,
            records={key: record},
            commits={key: None} if key in state.commits else {},
            troubles={key: None} if key in state.troubles else {},
        )


def prepare(plan: Plan, journal: Journal, cast: Cast, progress: Progress, unit: Unit) -> Dispatch:
    state, step, versions = journal.state, unit.step, unit.inputs
    inputs = {name: version.path for name, version in versions.items()}
    if step.for_each and len(progress.units) > 1:
        for (
            name,
            version,
        ) in versions.items():  # another item may commit over it before it is staged
            if version.digest and may_write(progress.step, name):
                kept = journal.store.path(version.digest)
                if kept.exists() or journal.store.copy(version.path) == version.digest:
                    inputs[name] = kept
    job = Job(
        step=step,
        objective=plan.objective,
        inputs=inputs,
        summaries=unit.summaries,
        env=unit.env,
        lessons=tuple(lesson.text for lesson in state.lessons if lesson.unit in ("", unit.key)),
        config=cast.config,
    )
    if unit.key in progress.edited:
        edited = {name: v.path for name, v in outputs_of(journal, unit.key).items() if v}
        return Dispatch(unit, replace(job, edited=edited), 1, edits_of(journal, unit.key))

    trouble = state.troubles.get(unit.key)
    if trouble and trouble.basis != digest_of(unit.basis):
        trouble = None
    attempts = trouble.attempts if trouble else 0
    job = replace(
        job,
        cause=trouble.cause if trouble else "",
        model=cast.worker(step, retry=attempts > 0),
        reviewer=cast.reviewer(step),
    )
    names = [name for pattern in step.outputs for name in progress.versions.listing.find(pattern)]
    names += list(inputs) if step.access == "full" else []
    seen = {name: file_digest(journal.folder / name) for name in names}
    # A file that it edits in place must still be the one that it read.
    seen |= {name: v.digest for name, v in versions.items() if name in seen and not v.maker}
    return Dispatch(unit, job, attempts + 1, seen)
