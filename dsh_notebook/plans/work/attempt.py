"""One attempt at a unit: stage its inputs, do the work, then judge what came out."""

import os
import time
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.filenames import locate
from dsh_notebook.harness.active import ACTIVE
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.models.types import Model
from dsh_notebook.plans.files.databases import sqlite_database_of
from dsh_notebook.plans.files.patterns import literal_base, literal_name
from dsh_notebook.plans.record import variables
from dsh_notebook.plans.record.store import Store
from dsh_notebook.plans.types import CheckResult
from dsh_notebook.plans.views import Code, Report
from dsh_notebook.plans.work import chunks, lessons, reports, verdict
from dsh_notebook.plans.work.agreement import differences
from dsh_notebook.plans.work.briefing import Briefing, summary_tokens
from dsh_notebook.plans.work.coach import Coach
from dsh_notebook.plans.work.job import Cancelled, Failure, Job, Outcome, Site, Watch
from dsh_notebook.plans.work.review import review
from dsh_notebook.plans.work.scripts import Scripts
from dsh_notebook.plans.work.talk import Talk
from dsh_notebook.sandbox.imports import ImportTracer
from dsh_notebook.sandbox.packages import imported_packages
from dsh_notebook.text import clip, one_line, some
from dsh_notebook.tools.running import cut_down
from dsh_notebook.tools.workbench import Bounds, Workbench

PRINTED_CHARACTERS = 2_000


def carry_out(job: Job, site: Site, watch: Watch) -> Outcome:
    """Raises Failure where the work is wrong, and BadInput where no attempt could be made."""
    with ACTIVE.held(job.config.rows) as plugins:
        tracer = ImportTracer(job.config.interpreters, site.folder)
        outcome = _carry_out(job, site, watch, plugins, tracer)
        used = watch.used | plugins.usage.of_checks(check.kind for check in job.step.checks)
        return replace(outcome, modules=tuple(sorted(tracer.names)), used=used)


def _carry_out(
    job: Job, site: Site, watch: Watch, plugins: Registry, tracer: ImportTracer
) -> Outcome:
    started = time.monotonic()
    attempt = Attempt(job, site, watch, plugins, tracer)
    if job.edited is not None:
        return Outcome({}, Report(checks=attempt.check(job.edited, ())))
    outcome = attempt.work(vary=bool(job.cause))
    checks = outcome.report.checks
    for _ in range(job.step.agree - 1):
        attempt = Attempt(job, site, watch, plugins, tracer)
        other = attempt.work(vary=True)
        if different := differences(Store(site.store), outcome.outputs, other.outputs):
            raise Failure(
                f"Independent attempts disagree on {some(different)}.",
                "Attempts disagreed: follow the task to the letter, and take the plainest way.",
            )
    if job.step.agree > 1:
        checks += (CheckResult(f"agree: {job.step.agree}", True, "the outputs are the same"),)
    if job.reviewer:
        checks += (attempt.review(job.reviewer, outcome),)
    seconds = round(time.monotonic() - started, 2)
    report = replace(outcome.report, checks=checks, seconds=seconds, usage=watch.usage)
    return Outcome(outcome.outputs, report)


class Attempt:
    def __init__(
        self, job: Job, site: Site, watch: Watch, plugins: Registry, tracer: ImportTracer
    ) -> None:
        self._job = job
        self._site = site
        self._watch = watch
        self._plugged = plugins.checks
        self._store = Store(site.store)
        places = [literal_name(p) or literal_base(p) for p in job.step.inputs if os.path.isabs(p)]
        outside = {os.path.realpath(locate(site.folder, n)) for n in job.inputs if os.path.isabs(n)}
        # SQLite reads the log and the index beside a database that is open.
        beside = (f"{path}{ending}" for path in outside for ending in ("-wal", "-shm", "-journal"))
        logs = [name for name in beside if sqlite_database_of(Path(name))]
        self._bounds = Bounds(
            folder=site.folder,
            outside=(*outside, *logs),
            listed=tuple(os.path.realpath(place) for place in places if os.path.isdir(place)),
            confined=site.confined,
            interpreters=job.config.interpreters,
            env=job.env,
            cancel=watch.cancel,
            deadline=time.monotonic() + job.limit_s,
            sandbox=plugins.require("sandbox"),
            tracer=tracer,
        )
        self._talk = Talk(job.config, site.logs_of(job.step), watch, self._bounds.over)

    def work(self, vary: bool) -> Outcome:
        job = self._job
        self._watch.activity = "working"
        with verdict.open_stage(job, self._site, job.inputs) as stage:
            bench = Workbench(stage, job.step.access, self._bounds, self._watch.show)
            bench.prelude = variables.prelude(stage.path, job.step.vars)
            report = self._converse(job.model, bench, vary) if job.model else self._run(bench)
            verdict.close_databases(bench)
            # Every process of the step has ended, so what is taken out cannot change any more.
            crop = verdict.harvest(job.step, stage)
            if crop.unwritten:
                raise lessons.failure(
                    verdict.unwritten_cause(crop), bench.last_error, crop.unwritten
                )
            verdict.refuse_excess(crop)
            digests = {name: self._store.take(stage.locate(name)) for name in sorted(crop.written)}
        files = {name: self._store.path(digest) for name, digest in digests.items()}
        report = replace(
            report,
            checks=self.check(files, crop.removed, bench.last_error),
            code=tuple(Code(*worked) for worked in bench.worked if job.model),
            printed=clip(bench.printed, PRINTED_CHARACTERS),
            dropped=tuple(crop.dropped[:100]),
            typed=bench.typed,
            mended=tuple(bench.mended),
            packages=imported_packages(
                (code for language, code in bench.worked if language == "python"),
                job.config.interpreters,
            ),
        )
        return Outcome({**digests, **dict.fromkeys(crop.removed)}, report)

    def _run(self, bench: Workbench) -> Report:
        language, code = self._job.step.run or "sh", self._job.step.code
        result = bench.execute(language, bench.whole(language, code))
        self._stop_if_over()
        hint = bench.note(language, code, result)
        if not result.ok:
            output = clip(cut_down(result.stderr).strip() or result.stdout.strip(), 1_500)
            raise Failure(f"The code exited with {result.exit_code}.\n{output}\n{hint}".strip())
        # Only this tells of a failure that the script has chosen to pass over.
        bench.printed += result.stderr if language == "sh" else ""
        return Report()

    def _converse(self, model: Model, bench: Workbench, vary: bool) -> Report:
        briefing = Briefing(self._job, model)
        if refusal := briefing.refusal():
            raise BadInput(refusal)
        self._watch.activity = "reading"
        reading = chunks.reading(briefing, partial(self._talk.ask, "notes", model))
        self._watch.activity = "working"
        coach = Coach(briefing, bench, self._run_checks, vary)
        ending = self._talk.session(
            "work",
            model,
            briefing.system,
            coach.advice(briefing.opening(reading)),
            example=briefing.example,
            finish=coach.finish,
            bench=bench,
            handlers={} if model.tools else {"run": Scripts(bench, self._job).run},
            unlisted=briefing.unlisted,
            document=briefing.document,
        )
        self._stop_if_over()
        if ending.reason != "completed":
            raise lessons.failure(ending.cause, bench.last_error)
        if not model.tools and bench.last_error:  # what it wrote may be half of what it meant to
            raise lessons.failure("Its script ended in an error.", bench.last_error)
        if invented := coach.invented():
            raise Failure(invented, "Work each figure out with code.")
        said = ending.text if model.tools else reports.about_script(ending.text)
        words = reports.read_report("" if briefing.way in ("prose", "facts") else said)
        longest = summary_tokens(model, self._job.config) * 3
        return Report(
            summary=one_line(words["summary"], longest),
            decisions=clip(words.get("decisions", ""), 1_000),
            open_questions=clip(words.get("open_questions", ""), 1_000),
            model=model.id,
        )

    def _run_checks(self, files: Mapping[str, Path]) -> list[CheckResult]:
        return verdict.run_checks(
            self._job, self._site, self._bounds, files, self._watch.show, self._plugged
        )

    def check(
        self, outputs: Mapping[str, Path], removed: Collection[str], last_error: str = ""
    ) -> tuple[CheckResult, ...]:
        self._watch.activity = "checking"
        results = self._run_checks(verdict.visible(self._job, outputs, removed))
        if self._watch.cancel.is_set():
            raise Cancelled
        if cause := verdict.failed_cause(results):
            self._stop_if_over()
            checks = zip(self._job.step.checks, results, strict=True)
            failed = [check for check, result in checks if not result.passed]
            raise lessons.failure(cause, last_error, failed=failed)
        return tuple(results)

    def review(self, model: Model, outcome: Outcome) -> CheckResult:
        self._watch.activity = "reviewing"
        outputs = {name: self._store.path(d) for name, d in outcome.outputs.items() if d}
        files = verdict.visible(self._job, outputs, outcome.outputs.keys() - outputs.keys())
        with verdict.open_stage(self._job, self._site, files) as stage:
            bench = Workbench(stage, "read", self._bounds, self._watch.show)
            try:
                return review(self._job, model, self._talk, bench, outputs, outcome.report.summary)
            except Failure:
                self._stop_if_over()
                raise

    def _stop_if_over(self) -> None:
        if self._watch.cancel.is_set():
            raise Cancelled
        if self._bounds.over():
            raise Failure(
                f"It timed out after {self._job.limit_s:g} s. `timeout:` gives a step more time.",
                "Time is short: take the most direct way, and wait for nothing.",
            )
