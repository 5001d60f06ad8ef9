"""One attempt at a unit: stage its inputs, do the work, and verify the outputs."""

import dataclasses
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import keeping, lessons, proving, variables, verification
from dsh_notebook.executor.assumptions import Data, assumptions_of, broken
from dsh_notebook.executor.chunks import take_notes
from dsh_notebook.executor.job import (
    Cancelled,
    ExecutionDirs,
    Failure,
    Job,
    JobMonitor,
    JobResult,
    Reuse,
    ScriptUnfit,
)
from dsh_notebook.executor.modes import Mode, SessionState, parse_report
from dsh_notebook.executor.prompt_builder import PromptBuilder, summary_tokens
from dsh_notebook.executor.proving import SessionWork, with_report
from dsh_notebook.executor.reading import try_inputs
from dsh_notebook.executor.review import review
from dsh_notebook.executor.sessions import SessionRunner, with_tools_fallback
from dsh_notebook.executor.watching.notice import LossNotice
from dsh_notebook.executor.watching.watch import Author, Watch
from dsh_notebook.filenames import locate
from dsh_notebook.files.databases import sqlite_database_of
from dsh_notebook.files.patterns import literal_base, literal_name
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.harness.runtime import hold
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.models.types import Model, ModelError
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.imports import ImportTracer
from dsh_notebook.sandbox.packages import imported_packages
from dsh_notebook.sandbox.types import Access
from dsh_notebook.state.records import Code, Report
from dsh_notebook.state.store import Store
from dsh_notebook.text import clip, one_line, sections
from dsh_notebook.tools.host import Limits, ToolHost
from dsh_notebook.tools.running import trim_traceback
from dsh_notebook.tools.secrets import Mask, read_secrets

PRINTED_CHARACTERS = 2_000


def attempt(job: Job, dirs: ExecutionDirs, monitor: JobMonitor) -> JobResult:
    """Raises Failure if the work is wrong, and BadInput if no attempt could be made."""
    with hold(job.config) as runtime:
        plugins = runtime.plugins
        tracer = ImportTracer(job.config.interpreters, dirs.folder)
        result = Attempt(job, dirs, monitor, plugins, tracer).run()
        used = monitor.used | plugins.usage.of_checks(check.kind for check in job.step.checks)
        return replace(result, modules=tuple(sorted(tracer.names)), used=used)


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
        self._limits = _limits(job, dirs, monitor, plugins, tracer)
        logs = dirs.logs_of(job.step)
        self._sessions = SessionRunner(
            job.config, logs, monitor, self._should_stop, self._limits.mask
        )

    def run(self) -> JobResult:
        job, started = self._job, time.monotonic()
        if job.edited is not None:
            return JobResult({}, Report(checks=self._check(job.edited, ())))
        warnings, problems = try_inputs(job.step, job.inputs)
        if problems:
            raise BadInput("\n".join(problems))
        if job.model:
            solution = with_tools_fallback(self._run_model, job.model, self._monitor)
            result = proving.keep(job, solution, self._store, self._run_script)
        elif job.reuse:
            result = self._reuse(job.reuse)
        else:
            result = self._run_script(Code(job.step.run or "sh", job.step.code))
        checks = result.report.checks
        if job.reviewer:
            run_review = partial(self._review, result)
            checks += (with_tools_fallback(run_review, job.reviewer, self._monitor),)
        return with_report(
            result,
            checks=checks,
            seconds=round(time.monotonic() - started, 2),
            usage=self._monitor.usage,
            warnings=(*result.report.warnings, *map(to_data, warnings)),
        )

    @contextmanager
    def _fresh_stage(self) -> Iterator[ToolHost]:
        job = self._job
        self._monitor.activity = msg("Working…")
        # Each solution gets the full time.
        self._limits = dataclasses.replace(self._limits, deadline=time.monotonic() + job.limit_s)
        with verification.open_stage(job, self._dirs, job.inputs) as stage:
            prelude = variables.prelude(stage.path, job.step.vars)
            show = self._monitor.show
            yield ToolHost(stage, job.step.access, self._limits, show, prelude, runs=[])

    def _run_script(self, code: Code) -> JobResult:
        with self._fresh_stage() as tool_host:
            self._run_code(code, tool_host)
            watch = Watch(self._job, self._dirs, tool_host)
            return self._verify(Report(), [code], tool_host, watch, self._store.take)

    def _run_model(self, model: Model) -> SessionWork:
        prompt = PromptBuilder(self._job, model)
        if self._job.rewrite and prompt.refusal():  # the earlier script does not fit
            prompt = PromptBuilder(replace(self._job, rewrite=None), model)
        if refusal := prompt.refusal():
            raise BadInput(refusal)
        with self._fresh_stage() as tool_host:
            mode, documents = prompt.mode, self._read_documents(prompt)
            watch = Watch(self._job, self._dirs, tool_host, Author(model.tools, mode.documents))
            state = SessionState(self._job, tool_host, self._run_checks, watch)
            solution = partial(self._solution, mode, state, sections(prompt.previews, documents))
            # While the session goes on, the outputs must stay in the stage.
            notice = LossNotice(mode, state, partial(solution, store=self._store.copy))
            try:
                reply = self._converse(mode, state, prompt.opening(documents), notice)
                return notice.choose(solution(reply, self._store.take))
            except (Failure, ModelError):
                if notice.earlier is None:
                    raise
                return notice.earlier

    def _converse(self, mode: Mode, state: SessionState, opening: str, notice: LossNotice) -> str:
        """Returns the model's last reply."""

        def feedback(last: Round) -> NextRequest | None:
            state.rounds.append(last)
            return notice.added_to(mode.feedback(state))

        ending = self._sessions.run(
            "worker",
            mode.model,
            mode.system,
            mode.request(opening, self._job.resample),
            feedback,
            tool_host=state.tool_host,
            handlers=mode.handlers(state.tool_host),
            example=mode.example(),
            unlisted_tools=mode.unlisted_tools,
            answer_file=mode.answer_file,
        )
        self._raise_if_stopped()
        if ending.reason != "completed":
            raise lessons.failure(ending.cause, state.tool_host.last_error)
        return ending.text

    def _solution(
        self, mode: Mode, state: SessionState, shown: str, reply: str, store: Callable[[Path], str]
    ) -> SessionWork:
        """What a session has made. `shown` is what its first message showed of the data."""
        job, tool_host, runs = self._job, state.tool_host, state.tool_host.runs or []
        fields = parse_report(mode.summary(reply, state))
        report = Report(
            summary=one_line(fields["summary"], summary_tokens(mode.model, job.config) * 3),
            decisions=clip(fields.get("decisions", ""), 1_000),
            open_questions=clip(fields.get("open_questions", ""), 1_000),
            model=mode.model.id,
        )
        ran = [run for run in runs if run.wrote] or [run for run in runs if run.ok]
        codes = [Code(run.language, run.code) for run in ran]
        candidates = keeping.candidates(runs, tool_host.stage, tool_host.wrote_directly)
        result = self._verify(report, codes, tool_host, state.watch, store)
        asserted = verification.asserted_values(job, result.report.checks)
        seen = keeping.Seen(shown, sections(*job.summaries, *(r.saw for r in ran[-1:]), asserted))
        return SessionWork(result, candidates, seen)

    def _verify(
        self,
        report: Report,
        codes: Sequence[Code],
        tool_host: ToolHost,
        watch: Watch,
        store: Callable[[Path], str],
    ) -> JobResult:
        """Store the outputs and check them. No process of the step is left to change them."""
        job = self._job
        changes = verification.final_changes(job.step, tool_host)
        digests = {name: store(tool_host.stage.locate(name)) for name in sorted(changes.written)}
        outputs = {name: self._store.path(digest) for name, digest in digests.items()}
        if not job.step.run and (cause := verification.damaged_cause(outputs)):
            raise lessons.failure(cause, tool_host.last_error)
        checks = self._check(outputs, changes.removed, tool_host.last_error)
        if failure := watch.failure(outputs):
            raise failure
        python = (code.source for code in codes if code.language == "python")
        report = replace(
            report,
            checks=verification.without_copied_values(job, checks, codes),
            code=() if job.step.run else tuple(codes),
            printed=clip(tool_host.printed, PRINTED_CHARACTERS),
            dropped=tuple(changes.dropped[:100]),
            typed=tool_host.wrote_directly,
            repairs=tuple(tool_host.repairs),
            warnings=tuple(map(to_data, watch.warnings(outputs))),
            packages=imported_packages(python, job.config.interpreters),
        )
        read = tool_host.runs[-1].read if tool_host.runs and not job.step.run else None
        return JobResult({**digests, **dict.fromkeys(changes.removed)}, report, read=read)

    def _run_code(self, code: Code, tool_host: ToolHost) -> None:
        result = tool_host.run_script(code.language, code.source)
        self._raise_if_stopped()
        hint = tool_host.record_result(result)
        if not result.ok:
            output = clip(trim_traceback(result.stderr).strip() or result.stdout.strip(), 1_500)
            raise Failure(f"The code exited with {result.exit_code}.\n{output}\n{hint}".strip())
        if code.language == "sh" and result.stderr.strip():
            # Before `&&`, in a condition and in the background, only stderr shows a failure.
            tool_host.printed += result.stderr
            verification.refuse_empty_outputs(self._job.step, tool_host.stage, result.stderr)

    def _reuse(self, reuse: Reuse) -> JobResult:
        data = Data(self._job.inputs)
        try:
            if cause := broken(reuse.assumptions, data, reuse.code):
                raise Failure(cause)
            result = self._run_script(reuse.code)
            if cause := keeping.unread_cause(reuse, result.read):
                raise Failure(cause)
        except Failure as failure:
            raise ScriptUnfit(failure.cause) from None
        if reuse.is_new:
            result = replace(result, assumptions=assumptions_of(data, reuse.code, self._job.task))
        return with_report(result, reused=True, script=reuse.name)

    def _read_documents(self, prompt: PromptBuilder) -> str:
        """The documents' text if it fits, else the model's notes on it."""
        if sum(prompt.document_tokens.values()) <= prompt.free_tokens:
            return sections(*(f"{label}:\n{text}" for label, text in prompt.document_texts()))
        self._monitor.activity = msg("Reading…")
        notes = take_notes(prompt, self._sessions)
        self._monitor.activity = msg("Working…")
        return notes

    def _check(
        self, outputs: Mapping[str, Path], removed: Collection[str], last_error: str = ""
    ) -> tuple[CheckResult, ...]:
        self._monitor.activity = msg("Checking…")
        results = self._run_checks(verification.visible_files(self._job, outputs, removed))
        if self._monitor.cancel.is_set():
            raise Cancelled
        if cause := verification.failed_cause(results):
            self._raise_if_stopped()
            checks = zip(self._job.step.checks, results, strict=True)
            failed = [check for check, result in checks if not result.passed]
            raise lessons.failure(cause, last_error, failed=failed)
        return tuple(results)

    def _run_checks(self, files: Mapping[str, Path]) -> list[CheckResult]:
        return verification.run_checks(
            self._job, self._dirs, self._limits, files, self._monitor.show, self._checks
        )

    def _review(self, result: JobResult, model: Model) -> CheckResult:
        self._monitor.activity = msg("Reviewing…")
        job = self._job
        outputs = {name: self._store.path(d) for name, d in result.outputs.items() if d}
        files = verification.visible_files(job, outputs, result.outputs.keys() - outputs.keys())
        with verification.open_stage(job, self._dirs, files) as stage:
            # It gets no more than the step has, and no secret.
            access: Access = "read" if job.step.access == "read" else "read-shell"
            limits = dataclasses.replace(self._limits, env=job.env, secrets=())
            prelude = variables.prelude(stage.path, job.step.vars)
            tool_host = ToolHost(stage, access, limits, self._monitor.show, prelude)
            try:
                return review(job, model, self._sessions, tool_host, outputs, result.report)
            except Failure:
                self._raise_if_stopped()
                raise

    def _should_stop(self) -> bool:
        return self._limits.should_stop()

    def _raise_if_stopped(self) -> None:
        if self._monitor.cancel.is_set():
            raise Cancelled
        if self._should_stop():
            raise Failure(
                f"It timed out after {self._job.limit_s:g} s. `timeout:` gives a step more time.",
                "Time is short: take the most direct way, and wait for nothing.",
            )


def _limits(
    job: Job, dirs: ExecutionDirs, monitor: JobMonitor, plugins: Registry, tracer: ImportTracer
) -> Limits:
    bases = [literal_name(p) or literal_base(p) for p in job.step.inputs if os.path.isabs(p)]
    outside = {os.path.realpath(locate(dirs.folder, n)) for n in job.inputs if os.path.isabs(n)}
    # SQLite reads the log and the index beside a database that is open.
    beside = (f"{path}{ending}" for path in outside for ending in ("-wal", "-shm", "-journal"))
    logs = [name for name in beside if sqlite_database_of(Path(name))]
    return Limits(
        folder=dirs.folder,
        outside=(*outside, *logs),
        listed=tuple(os.path.realpath(base) for base in bases if os.path.isdir(base)),
        confined=dirs.confined,
        interpreters=job.config.interpreters,
        env=job.env | read_secrets(job.step.secrets),
        secrets=job.step.secrets,
        mask=Mask([*job.secrets, *job.step.secrets]),
        cancel=monitor.cancel,
        deadline=time.monotonic() + job.limit_s,
        sandbox=plugins.require("sandbox"),
        tracer=tracer,
    )
