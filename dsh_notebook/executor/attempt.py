"""One attempt at a unit: stage its inputs, do the work, and verify the outputs."""

import dataclasses
import os
import time
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import keeping, lessons, variables, verification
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
from dsh_notebook.executor.modes import SessionState, parse_report
from dsh_notebook.executor.prompt_builder import PromptBuilder, summary_tokens
from dsh_notebook.executor.reading import try_inputs
from dsh_notebook.executor.review import review
from dsh_notebook.executor.script_variables import (
    VARIABLES_NOTE,
    fixed_placeholders,
    with_variables,
)
from dsh_notebook.executor.sessions import SessionRunner, with_tools_fallback
from dsh_notebook.filenames import locate
from dsh_notebook.files.databases import sqlite_database_of
from dsh_notebook.files.patterns import literal_base, literal_name
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.harness.runtime import hold
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.models.types import Model
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.imports import ImportTracer
from dsh_notebook.sandbox.packages import imported_packages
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


class Solution(NamedTuple):
    result: JobResult
    candidates: list[keeping.Candidate]  # for the script to keep
    seen: keeping.Seen


def _with_report(result: JobResult, **changes: object) -> JobResult:
    return replace(result, report=replace(result.report, **changes))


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
            result = self._keep(self._solve(job.model, resample=job.resample))
        elif job.reuse:
            result = self._reuse(job.reuse)
        else:
            result = self._work(Code(job.step.run or "sh", job.step.code)).result
        checks = result.report.checks
        if job.reviewer:
            run_review = partial(self._review, result)
            checks += (with_tools_fallback(run_review, job.reviewer, self._monitor),)
        return _with_report(
            result,
            checks=checks,
            seconds=round(time.monotonic() - started, 2),
            usage=self._monitor.usage,
            warnings=tuple(map(to_data, warnings)),
        )

    def _solve(self, model: Model, resample: bool) -> Solution:
        return with_tools_fallback(partial(self._work, resample=resample), model, self._monitor)

    def _work(self, worker: Model | Code, resample: bool = False) -> Solution:
        """Do the work in a fresh stage, then store the outputs and check them."""
        job, seen, candidates = self._job, keeping.Seen(), []
        self._monitor.activity = msg("Working…")
        # Each solution gets the full time.
        self._limits = dataclasses.replace(self._limits, deadline=time.monotonic() + job.limit_s)
        with verification.open_stage(job, self._dirs, job.inputs) as stage:
            tool_host = ToolHost(stage, job.step.access, self._limits, self._monitor.show)
            tool_host.prelude = variables.prelude(stage.path, job.step.vars)
            tool_host.runs = None if job.step.run else []
            if isinstance(worker, Code):
                report, codes = self._run_code(worker, tool_host), [worker]
            else:
                report, files = self._run_model(worker, tool_host, resample)
                runs = tool_host.runs or []
                ran = [run for run in runs if run.wrote] or [run for run in runs if run.ok]
                codes = [Code(run.language, run.code) for run in ran]
                seen = keeping.Seen(files, sections(*job.summaries, *(r.saw for r in ran[-1:])))
                candidates = keeping.candidates(runs, stage, tool_host.wrote_directly)
            # Every process of the step has ended, so the outputs cannot change any more.
            changes = verification.final_changes(job.step, tool_host)
            digests = {n: self._store.take(stage.locate(n)) for n in sorted(changes.written)}
        outputs = {name: self._store.path(digest) for name, digest in digests.items()}
        if not job.step.run and (cause := verification.damaged_cause(outputs)):
            raise lessons.failure(cause, tool_host.last_error)
        python = (code.source for code in codes if code.language == "python")
        report = replace(
            report,
            checks=self._check(outputs, changes.removed, tool_host.last_error),
            code=() if job.step.run else tuple(codes),
            printed=clip(tool_host.printed, PRINTED_CHARACTERS),
            dropped=tuple(changes.dropped[:100]),
            typed=tool_host.wrote_directly,
            repairs=tuple(tool_host.repairs),
            packages=imported_packages(python, job.config.interpreters),
        )
        read = tool_host.runs[-1].read if tool_host.runs else None
        result = JobResult({**digests, **dict.fromkeys(changes.removed)}, report, read=read)
        return Solution(result, candidates, seen)

    def _run_code(self, code: Code, tool_host: ToolHost) -> Report:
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
        return Report()

    def _reuse(self, reuse: Reuse) -> JobResult:
        data = Data(self._job.inputs)
        try:
            if cause := broken(reuse.assumptions, data, reuse.code):
                raise Failure(cause)
            result = self._work(reuse.code).result
            if cause := keeping.unread_cause(reuse, result.read):
                raise Failure(cause)
        except Failure as failure:
            raise ScriptUnfit(failure.cause) from None
        if reuse.is_new:
            result = replace(result, assumptions=assumptions_of(data, reuse.code, self._job.task))
        return _with_report(result, reused=True)

    def _keep(self, solution: Solution) -> JobResult:
        """The result with one proven script as its code, or with the reason that it has none."""
        job, first = self._job, solution.result
        outputs = {name: self._store.path(d) for name, d in first.outputs.items() if d}
        why: str = msg("no one script makes its outputs")
        if not solution.candidates:
            why = msg("the model does its work itself, and not through a script")
        for candidate in solution.candidates if first.outputs else ():
            answer, assumptions = keeping.review(job, candidate.code, solution.seen, outputs)
            if answer:
                why = msg(
                    "its script holds `{text}`, which the model may have read from the data",
                    text=answer,
                )
                continue
            for code in dict.fromkeys([with_variables(job, candidate.code), candidate.code]):
                if not (result := self._prove(code, candidate, first)):
                    continue
                fixed = fixed_placeholders(job, candidate.code, code)
                if keeping.reads_no_input(job, code, result.read):
                    why = msg("its script opens none of its inputs")
                elif "item" in fixed:
                    why = msg("its script is written for one item")
                else:
                    repairs = () if code == candidate.code else (VARIABLES_NOTE,)
                    result = _with_report(
                        result, code=(code,), typed=False, repairs=first.report.repairs + repairs
                    )
                    return replace(result, fixed_params=tuple(fixed), assumptions=assumptions)
                break
        return _with_report(first, not_kept=to_data(why))

    def _prove(
        self, code: Code, candidate: keeping.Candidate, first: JobResult
    ) -> JobResult | None:
        """The result of this script alone in a fresh stage, if that will do."""
        if candidate.run and code == candidate.code:
            return replace(first, read=candidate.run.read)
        if self._job.step.access == "full":  # whatever it does on the network, it would do twice
            return None
        try:
            result = self._work(code).result
        except Failure:
            return None
        is_same = result.outputs == first.outputs
        if not is_same and (candidate.must_match or result.outputs.keys() != first.outputs.keys()):
            return None
        report = replace(first.report, checks=result.report.checks, printed=result.report.printed)
        return replace(result, report=report)

    def _run_model(self, model: Model, tool_host: ToolHost, resample: bool) -> tuple[Report, str]:
        """Also returns what the first message showed of the data."""
        prompt = PromptBuilder(self._job, model)
        if self._job.rewrite and prompt.refusal():  # the earlier script does not fit
            prompt = PromptBuilder(replace(self._job, rewrite=None), model)
        if refusal := prompt.refusal():
            raise BadInput(refusal)
        mode, state = prompt.mode, SessionState(self._job, tool_host, self._run_checks)

        def feedback(last: Round) -> NextRequest | None:
            state.rounds.append(last)
            return mode.feedback(state)

        documents = self._read_documents(prompt)
        ending = self._sessions.run(
            "worker",
            model,
            mode.system,
            mode.request(prompt.opening(documents), resample),
            feedback,
            tool_host=tool_host,
            handlers=mode.handlers(tool_host),
            example=mode.example(),
            unlisted_tools=mode.unlisted_tools,
            answer_file=mode.answer_file,
        )
        self._raise_if_stopped()
        if ending.reason != "completed":
            raise lessons.failure(ending.cause, tool_host.last_error)
        fields = parse_report(mode.summary(ending.text, state))
        report = Report(
            summary=one_line(fields["summary"], summary_tokens(model, self._job.config) * 3),
            decisions=clip(fields.get("decisions", ""), 1_000),
            open_questions=clip(fields.get("open_questions", ""), 1_000),
            model=model.id,
        )
        return report, sections(prompt.previews, documents)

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
        job, summary = self._job, result.report.summary
        outputs = {name: self._store.path(d) for name, d in result.outputs.items() if d}
        files = verification.visible_files(job, outputs, result.outputs.keys() - outputs.keys())
        with verification.open_stage(job, self._dirs, files) as stage:
            tool_host = ToolHost(stage, "read", self._limits, self._monitor.show)
            try:
                return review(job, model, self._sessions, tool_host, outputs, summary)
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
