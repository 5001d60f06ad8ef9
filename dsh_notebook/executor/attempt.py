"""One attempt at a unit: stage its inputs, do the work, then judge what came out."""

import os
import time
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import chunks, lessons, reports, variables, verification
from dsh_notebook.executor.agreement import differences
from dsh_notebook.executor.feedback import FeedbackPolicy
from dsh_notebook.executor.job import Cancelled, ExecutionDirs, Failure, Job, JobMonitor, JobResult
from dsh_notebook.executor.prompt_builder import PromptBuilder, summary_tokens
from dsh_notebook.executor.review import review
from dsh_notebook.executor.scripts import Scripts
from dsh_notebook.executor.sessions import SessionRunner
from dsh_notebook.filenames import locate
from dsh_notebook.files.databases import sqlite_database_of
from dsh_notebook.files.patterns import literal_base, literal_name
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.harness.runtime import hold
from dsh_notebook.models.types import Model
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.imports import ImportTracer
from dsh_notebook.sandbox.packages import imported_packages
from dsh_notebook.state.records import Code, Report
from dsh_notebook.state.store import Store
from dsh_notebook.text import clip, one_line, short_list
from dsh_notebook.tools.host import Limits, ToolHost
from dsh_notebook.tools.running import cut_down

PRINTED_CHARACTERS = 2_000


def run_job(job: Job, dirs: ExecutionDirs, monitor: JobMonitor) -> JobResult:
    """Raises Failure where the work is wrong, and BadInput where no attempt could be made."""
    with hold(job.config) as runtime:
        plugins = runtime.plugins
        tracer = ImportTracer(job.config.interpreters, dirs.folder)
        outcome = _carry_out(job, dirs, monitor, plugins, tracer)
        used = monitor.used | plugins.usage.of_checks(check.kind for check in job.step.checks)
        return replace(outcome, modules=tuple(sorted(tracer.names)), used=used)


def _carry_out(
    job: Job, dirs: ExecutionDirs, monitor: JobMonitor, plugins: Registry, tracer: ImportTracer
) -> JobResult:
    started = time.monotonic()
    attempt = Attempt(job, dirs, monitor, plugins, tracer)
    if job.edited is not None:
        return JobResult({}, Report(checks=attempt.check(job.edited, ())))
    outcome = attempt.work(vary=bool(job.cause))
    checks = outcome.report.checks
    for _ in range(job.step.agree - 1):
        attempt = Attempt(job, dirs, monitor, plugins, tracer)
        other = attempt.work(vary=True)
        if different := differences(Store(dirs.store), outcome.outputs, other.outputs):
            raise Failure(
                f"Independent attempts disagree on {short_list(different)}.",
                "Attempts disagreed: follow the task to the letter, and take the plainest way.",
            )
    if job.step.agree > 1:
        checks += (CheckResult(f"agree: {job.step.agree}", True, "the outputs are the same"),)
    if job.reviewer:
        checks += (attempt.review(job.reviewer, outcome),)
    seconds = round(time.monotonic() - started, 2)
    report = replace(outcome.report, checks=checks, seconds=seconds, usage=monitor.usage)
    return JobResult(outcome.outputs, report)


class Attempt:
    def __init__(
        self,
        job: Job,
        dirs: ExecutionDirs,
        monitor: JobMonitor,
        plugins: Registry,
        tracer: ImportTracer,
    ) -> None:
        self._job = job
        self._dirs = dirs
        self._monitor = monitor
        self._checks = available_checks(plugins)
        self._store = Store(dirs.store)
        places = [literal_name(p) or literal_base(p) for p in job.step.inputs if os.path.isabs(p)]
        outside = {os.path.realpath(locate(dirs.folder, n)) for n in job.inputs if os.path.isabs(n)}
        # SQLite reads the log and the index beside a database that is open.
        beside = (f"{path}{ending}" for path in outside for ending in ("-wal", "-shm", "-journal"))
        logs = [name for name in beside if sqlite_database_of(Path(name))]
        self._limits = Limits(
            folder=dirs.folder,
            outside=(*outside, *logs),
            listed=tuple(os.path.realpath(place) for place in places if os.path.isdir(place)),
            confined=dirs.confined,
            interpreters=job.config.interpreters,
            env=job.env,
            cancel=monitor.cancel,
            deadline=time.monotonic() + job.limit_s,
            sandbox=plugins.require("sandbox"),
            tracer=tracer,
        )
        self._talk = SessionRunner(job.config, dirs.logs_of(job.step), monitor, self._limits.over)

    def work(self, vary: bool) -> JobResult:
        job = self._job
        self._monitor.activity = "working"
        with verification.open_stage(job, self._dirs, job.inputs) as stage:
            tool_host = ToolHost(stage, job.step.access, self._limits, self._monitor.show)
            tool_host.prelude = variables.prelude(stage.path, job.step.vars)
            report = (
                self._converse(job.model, tool_host, vary) if job.model else self._run(tool_host)
            )
            verification.close_databases(tool_host)
            # Every process of the step has ended, so what is taken out cannot change any more.
            changes = verification.stage_changes(job.step, stage)
            if changes.unwritten:
                raise lessons.failure(
                    verification.unwritten_cause(changes), tool_host.last_error, changes.unwritten
                )
            verification.refuse_excess(changes)
            digests = {
                name: self._store.take(stage.locate(name)) for name in sorted(changes.written)
            }
        files = {name: self._store.path(digest) for name, digest in digests.items()}
        report = replace(
            report,
            checks=self.check(files, changes.removed, tool_host.last_error),
            code=tuple(Code(*worked) for worked in tool_host.worked if job.model),
            printed=clip(tool_host.printed, PRINTED_CHARACTERS),
            dropped=tuple(changes.dropped[:100]),
            typed=tool_host.typed,
            repairs=tuple(tool_host.mended),
            packages=imported_packages(
                (code for language, code in tool_host.worked if language == "python"),
                job.config.interpreters,
            ),
        )
        return JobResult({**digests, **dict.fromkeys(changes.removed)}, report)

    def _run(self, tool_host: ToolHost) -> Report:
        language, code = self._job.step.run or "sh", self._job.step.code
        result = tool_host.execute(language, tool_host.whole(language, code))
        self._stop_if_over()
        hint = tool_host.note(language, code, result)
        if not result.ok:
            output = clip(cut_down(result.stderr).strip() or result.stdout.strip(), 1_500)
            raise Failure(f"The code exited with {result.exit_code}.\n{output}\n{hint}".strip())
        # Only this tells of a failure that the script has chosen to pass over.
        tool_host.printed += result.stderr if language == "sh" else ""
        return Report()

    def _converse(self, model: Model, tool_host: ToolHost, vary: bool) -> Report:
        briefing = PromptBuilder(self._job, model)
        if refusal := briefing.refusal():
            raise BadInput(refusal)
        self._monitor.activity = "reading"
        reading = chunks.reading(briefing, partial(self._talk.ask, "notes", model))
        self._monitor.activity = "working"
        coach = FeedbackPolicy(briefing, tool_host, self._run_checks, vary)
        ending = self._talk.session(
            "work",
            model,
            briefing.system,
            coach.advice(briefing.opening(reading)),
            example=briefing.example,
            finish=coach.finish,
            tool_host=tool_host,
            handlers={} if model.tools else {"run": Scripts(tool_host, self._job).run},
            unlisted=briefing.unlisted,
            document=briefing.document,
        )
        self._stop_if_over()
        if ending.reason != "completed":
            raise lessons.failure(ending.cause, tool_host.last_error)
        if (
            not model.tools and tool_host.last_error
        ):  # what it wrote may be half of what it meant to
            raise lessons.failure("Its script ended in an error.", tool_host.last_error)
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
        return verification.run_checks(
            self._job, self._dirs, self._limits, files, self._monitor.show, self._checks
        )

    def check(
        self, outputs: Mapping[str, Path], removed: Collection[str], last_error: str = ""
    ) -> tuple[CheckResult, ...]:
        self._monitor.activity = "checking"
        results = self._run_checks(verification.visible(self._job, outputs, removed))
        if self._monitor.cancel.is_set():
            raise Cancelled
        if cause := verification.failed_cause(results):
            self._stop_if_over()
            checks = zip(self._job.step.checks, results, strict=True)
            failed = [check for check, result in checks if not result.passed]
            raise lessons.failure(cause, last_error, failed=failed)
        return tuple(results)

    def review(self, model: Model, outcome: JobResult) -> CheckResult:
        self._monitor.activity = "reviewing"
        outputs = {name: self._store.path(d) for name, d in outcome.outputs.items() if d}
        files = verification.visible(self._job, outputs, outcome.outputs.keys() - outputs.keys())
        with verification.open_stage(self._job, self._dirs, files) as stage:
            tool_host = ToolHost(stage, "read", self._limits, self._monitor.show)
            try:
                return review(
                    self._job, model, self._talk, tool_host, outputs, outcome.report.summary
                )
            except Failure:
                self._stop_if_over()
                raise

    def _stop_if_over(self) -> None:
        if self._monitor.cancel.is_set():
            raise Cancelled
        if self._limits.over():
            raise Failure(
                f"It timed out after {self._job.limit_s:g} s. `timeout:` gives a step more time.",
                "Time is short: take the most direct way, and wait for nothing.",
            )
