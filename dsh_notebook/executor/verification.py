"""Staging a step's files, and checking in plain code that its outputs are as declared."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.executor import lessons, variables
from dsh_notebook.executor.answers import figures_in, numbers_in
from dsh_notebook.executor.job import ExecutionDirs, Failure, Job
from dsh_notebook.executor.literals import SMALL, literals
from dsh_notebook.files.databases import CHECKPOINT, sqlite_database_of
from dsh_notebook.files.folder import is_ordinary, is_reserved
from dsh_notebook.files.formats import damage, format_of, kind_of
from dsh_notebook.files.patterns import literal_base, literal_name, matches
from dsh_notebook.plan.check_files import StepContext
from dsh_notebook.plan.checks import Checks, run_check
from dsh_notebook.plan.model import CheckResult, Step
from dsh_notebook.sandbox.packages import has_calamine
from dsh_notebook.sandbox.staging import Stage, Stamp
from dsh_notebook.sandbox.types import Result
from dsh_notebook.state.records import Code
from dsh_notebook.text import clip, short_list
from dsh_notebook.tools.host import Limits, ToolHost

MOST_OPENED_OUTPUTS = 100
MOST_OUTPUT_FILES = 100_000
MOST_OUTPUT_BYTES = 100 << 30


class StageChanges(Struct, frozen=True):
    """The changes in a stage, classified by the step's declared outputs."""

    written: dict[str, Stamp]
    removed: list[str]
    dropped: list[str]  # changes outside the declared outputs
    unwritten: list[str]  # declared outputs that are missing
    has_link: bool  # one of those is a symbolic link


def is_output(step: Step, name: str) -> bool:
    if step.access == "full" and is_ordinary(name):
        return True
    return any(matches(pattern, name) for pattern in step.outputs) and not is_reserved(name)


def open_stage(job: Job, dirs: ExecutionDirs, files: Mapping[str, Path]) -> Stage:
    staged = {name: path for name, path in files.items() if not os.path.isabs(name)}
    folders = [
        os.path.dirname(name) if (name := literal_name(pattern)) else literal_base(pattern)
        for pattern in job.step.outputs
    ]
    return Stage(dirs.stages, staged, folders)


def _close_databases(tool_host: ToolHost) -> None:
    """Code that ended with a SQLite database still open has left part of it in a log."""
    written, _ = tool_host.stage.changes()
    logs = (name for name in written if name.endswith(("-wal", "-journal")))
    names = [
        log.rpartition("-")[0] for log in logs if sqlite_database_of(tool_host.stage.locate(log))
    ]
    if names:
        result = tool_host.execute("python", CHECKPOINT.format(names=names), quiet=True)
        if not result.ok:
            raise Failure(
                f"{short_list(names)} was left open and is unreadable. {result.stderr[-300:]}"
            )


def stage_changes(step: Step, stage: Stage) -> StageChanges:
    written, gone = stage.changes()
    outputs = {name: stamp for name, stamp in written.items() if is_output(step, name)}
    # A file that is declared by name must be there; within a folder or glob, one may be removed.
    named = {literal_name(pattern) for pattern in step.outputs}
    removed = [name for name in gone if is_output(step, name) and name not in named]
    touched = {*outputs, *removed}
    dropped = [name for name in (*written, *gone) if name not in touched]
    unwritten = [p for p in step.outputs if not any(matches(p, name) for name in touched)]
    return StageChanges(
        outputs,
        removed,
        sorted(
            name for name in dropped if not {"__pycache__", ".pytest_cache"} & {*name.split("/")}
        ),
        unwritten,
        any(os.path.islink(stage.locate(name)) for name in unwritten),
    )


def final_changes(step: Step, tool_host: ToolHost) -> StageChanges:
    """The changes once the work has ended. Raises Failure if outputs are missing or too large."""
    _close_databases(tool_host)
    changes = stage_changes(step, tool_host.stage)
    if changes.unwritten:
        raise lessons.failure(unwritten_cause(changes), tool_host.last_error, changes.unwritten)
    size = sum(size for _, size, _, _ in changes.written.values())
    if len(changes.written) > MOST_OUTPUT_FILES or size > MOST_OUTPUT_BYTES:
        raise Failure(
            f"Its outputs are {len(changes.written):,} files of {size:,} bytes; the limit for one "
            f"attempt is {MOST_OUTPUT_FILES:,} files and {MOST_OUTPUT_BYTES >> 30} GB. "
            "Divide the work with `for_each`."
        )
    for name in (*changes.written, *changes.dropped) if (mask := tool_host.limits.mask) else ():
        if mask(name) != name:
            raise Failure(f"The name of the file {mask(name)} holds a secret.")
        if name in changes.written and (secret := mask.found_in(tool_host.stage.locate(name))):
            raise Failure(f"{name} holds the secret {secret}.", "Write no secret to any file.")
    return changes


def refuse_empty_outputs(step: Step, stage: Stage, stderr: str) -> None:
    written = stage_changes(step, stage).written
    if empty := [name for name, (_, size, _, _) in written.items() if not size]:
        raise Failure(
            f"It left {short_list(empty)} empty, and printed an error. If both are expected, "
            f"add `2>/dev/null || true` to that command.\n{clip(stderr.strip(), 1_500)}"
        )


def unwritten_cause(changes: StageChanges) -> str:
    instead = (
        f" Only undeclared files were: {short_list(changes.dropped)}." if changes.dropped else ""
    )
    link = " A link is no output: copy the file." if changes.has_link else ""
    return f"{short_list(changes.unwritten)} was not written.{link}{instead}"


def damaged_cause(outputs: Mapping[str, Path]) -> str:
    """A model may write plain text under the name of a workbook or a PDF."""
    binary = [name for name in outputs if not format_of(name).is_text][:MOST_OPENED_OUTPUTS]
    return next(filter(None, (damage(name, outputs[name]) for name in binary)), "")


def visible_files(
    job: Job, outputs: Mapping[str, Path], removed: Collection[str]
) -> dict[str, Path]:
    """What checks and reviewers see: the original inputs, overlaid with the outputs."""
    files = {name: path for name, path in job.inputs.items() if name not in removed} | dict(outputs)
    # At `full` a step may change any input, but not the test that its outputs are judged by.
    for name in {*outputs, *removed} & job.inputs.keys() if job.step.outputs else ():
        if not any(matches(pattern, name) for pattern in job.step.outputs):
            files[name] = job.inputs[name]
    return files


def run_checks(
    job: Job,
    dirs: ExecutionDirs,
    limits: Limits,
    files: Mapping[str, Path],
    show: Callable[[str], None],
    kinds: Checks,
) -> list[CheckResult]:
    def run_command(command: str) -> Result:
        # Each command gets copies of its own, so none can change what another sees or is committed.
        with open_stage(job, dirs, files) as stage:
            tool_host = ToolHost(stage, job.step.access, limits, show)
            result = tool_host.execute("sh", command, job.config.runner.command_timeout_ms)
            written, gone = stage.changes()
            hint = tool_host.record_result(result)
        if changed := [name for name in (*written, *gone) if name in files]:
            hint = f"A check may not change the files, and this one changed {short_list(changed)}."
            result = replace(result, ok=False, exit_code=result.exit_code or 1)
        # The stage is gone, and its path means nothing to a user or a model.
        stdout, stderr = (
            text.replace(f"{stage.path}/", "") for text in (result.stdout, result.stderr)
        )
        return replace(result, stdout=stdout, stderr=f"{stderr}\n{hint}".strip())

    def run_python(code: str, needed: Mapping[str, Path], names: Sequence[str]) -> Result:
        copies = [variables.LOADER, *map(variables.staged_name, names)] if names else []
        with open_stage(job, dirs, {**needed, **{n: job.inputs[n] for n in copies}}) as stage:
            tool_host = ToolHost(stage, "read-shell", limits, show)
            code = variables.prelude(stage.path, names) + code
            return tool_host.execute(
                "python", code, job.config.runner.command_timeout_ms, quiet=True
            )

    context = StepContext(
        inputs=job.inputs,
        outputs={name for name, path in files.items() if _is_written(job, name, path)},
        task="\n".join([job.task, job.objective, *job.step.params.values()]),
        variables=job.step.vars,
        allows_null=allows_null(job),
        run_python=run_python,
        has_calamine=partial(has_calamine, job.config.interpreters),
    )
    results = (run_check(check, files, run_command, kinds, context) for check in job.step.checks)
    return [replace(result, detail=limits.mask(result.detail)) for result in results]


def _is_written(job: Job, name: str, path: Path) -> bool:
    return is_output(job.step, name) and path != job.inputs.get(name)


def allows_null(job: Job) -> bool:
    """A document may lack a fact, whereas a null from a table is a calculation that failed."""
    kinds = {kind_of(name) for name in job.inputs}
    return not job.step.run and kinds == {"document"}


def asserted_values(job: Job, results: Sequence[CheckResult]) -> str:
    """The sides of each `assert`, which a model is shown if it fails."""
    pairs = zip(job.step.checks, results, strict=True)
    return "\n".join(result.detail for check, result in pairs if check.syntax == "expression")


def without_copied_values(
    job: Job, results: Sequence[CheckResult], codes: Sequence[Code]
) -> tuple[CheckResult, ...]:
    """An `assert` confirms nothing if the model's code holds the value that it expects."""
    if job.step.run or not (shown := numbers_in(asserted_values(job, results))):
        return tuple(results)
    stated = numbers_in("\n".join([job.task, job.objective, *(c.target for c in job.step.checks)]))
    held = (figures_in(each.value) for code in codes for each in literals(code))
    copied = [n for n in shown.intersection(chain(*held)) - stated - {100} if n > SMALL or n % 1]
    note = f" That confirms nothing, since the script holds {copied[0]:.12g}." if copied else ""
    return tuple(
        replace(result, confirms=False, detail=result.detail + note)
        if copied and result.confirms and check.syntax == "expression"
        else result
        for check, result in zip(job.step.checks, results, strict=True)
    )


def failed_cause(results: Sequence[CheckResult]) -> str:
    return "\n".join(f"The check `{r.check}` failed: {r.detail}" for r in results if not r.passed)
