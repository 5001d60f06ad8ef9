"""Proving that one script alone makes a step's outputs, so that it can be kept."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.executor import keeping
from dsh_notebook.executor.job import Failure, Job, JobResult
from dsh_notebook.executor.script_variables import (
    VARIABLES_NOTE,
    fixed_placeholders,
    with_variables,
)
from dsh_notebook.executor.watching.inputs import reads_no_input
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.state.records import Code
from dsh_notebook.state.store import Store

RunScript = Callable[[Code], JobResult]  # in a fresh stage; raises Failure


class SessionWork(NamedTuple):
    result: JobResult
    candidates: list[keeping.Candidate]  # for the script to keep
    seen: keeping.Seen


def with_report(result: JobResult, **changes: object) -> JobResult:
    return replace(result, report=replace(result.report, **changes))


def keep(job: Job, solution: SessionWork, store: Store, run: RunScript) -> JobResult:
    """The result with one proven script as its code, or with the reason that it has none."""
    first = solution.result
    outputs = {name: store.path(d) for name, d in first.outputs.items() if d}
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
            if not (result := _prove(job, code, candidate, first, run)):
                continue
            fixed = fixed_placeholders(job, candidate.code, code)
            if reads_no_input(job, [code], result.read):
                why = msg("its script opens none of its inputs")
            elif "item" in fixed:
                why = msg("its script is written for one item")
            else:
                repairs = () if code == candidate.code else (VARIABLES_NOTE,)
                result = with_report(
                    result, code=(code,), typed=False, repairs=first.report.repairs + repairs
                )
                return replace(result, fixed_params=tuple(fixed), assumptions=assumptions)
            break
    return with_report(first, not_kept=to_data(why))


def _prove(
    job: Job, code: Code, candidate: keeping.Candidate, first: JobResult, run: RunScript
) -> JobResult | None:
    """The result of this script alone in a fresh stage, if that will do."""
    if candidate.run and code == candidate.code:
        return replace(first, read=candidate.run.read)
    if job.step.access == "full":  # whatever it does on the network, it would do twice
        return None
    try:
        result = run(code)
    except Failure:
        return None
    is_same = result.outputs == first.outputs
    if not is_same and (candidate.must_match or result.outputs.keys() != first.outputs.keys()):
        return None
    report = replace(first.report, checks=result.report.checks, printed=result.report.printed)
    return replace(result, report=report)
