"""The reviewer of an `important` step. It can run code, and change nothing."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Cancelled, Failure, Job
from dsh_notebook.executor.lessons import LONGEST_LESSON
from dsh_notebook.executor.prompt_builder import previews, token_limit
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens
from dsh_notebook.files.formats import has_reader, is_text, kind_of, read_document
from dsh_notebook.files.texts import read_pieces
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.i18n import from_data
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.state.records import Code, Report
from dsh_notebook.text import clip, fence_for, listed, one_line, sections
from dsh_notebook.tools.host import ToolHost

SYSTEM = (
    "You review another model's work. Trust the files, not its report. Say briefly what you "
    "checked. Your last line is `VERDICT: OK` or `VERDICT: PROBLEMS - ` and what is wrong."
)
SCRIPT_OFFER = (
    "To test the files first, reply with only a ```python block. It can read them, and you will "
    "see what it prints."
)
MOST_SCRIPTS = 3
VERDICT = re.compile(r"VERDICT[*_`\s]*[:：][*_`\s]*", re.IGNORECASE)
APPROVAL = re.compile(r"OK\W*(?<![?？])", re.IGNORECASE)


def review(
    job: Job,
    model: Model,
    sessions: SessionRunner,
    tool_host: ToolHost,
    outputs: Mapping[str, Path],
    report: Report,
) -> CheckResult:
    step, summary = job.step, report.summary
    codes = [Code(step.run, step.code)] if step.run else report.code
    writes_scripts = not model.tools and tool_host.access != "read"
    message = sections(
        f"The plan's goal: {job.objective}",
        job.task,
        f"Its inputs, as they were:\n{previews(job.inputs, model)}" if job.inputs else "",
        _format_code(codes, model),
        listed("Seen while it ran:", [from_data(warning) for warning in report.warnings]),
        f"Its outputs:\n{_format_outputs(outputs, model)}" if outputs else "",
        f"The worker's report: {summary}" if summary else "",
        "Is the task done, and done right? End with your verdict.",
        SCRIPT_OFFER if writes_scripts else "",
    )
    limit = reply_tokens(model, job.config)
    opening = NextRequest(message=message, max_tokens=limit, fences=writes_scripts)
    rounds: list[Round] = []

    def until_no_calls(last: Round) -> NextRequest | None:
        rounds.append(last)
        if not last.calls:
            return None
        if not writes_scripts:
            return NextRequest(max_tokens=limit)
        may_retry = last.failed and len(rounds) < MOST_SCRIPTS
        question = "Mend your script, or give your verdict." if may_retry else "Give your verdict."
        return NextRequest(message=question, max_tokens=limit, fences=may_retry)

    ending = sessions.run("reviewer", model, SYSTEM, opening, until_no_calls, tool_host=tool_host)
    if sessions.monitor.cancel.is_set():
        raise Cancelled
    *before, last = VERDICT.split(ending.text)
    if not before:
        raise Failure(f"The reviewer gave no verdict. {ending.cause}".strip())
    if not APPROVAL.fullmatch(last.strip()):
        found = one_line(last, 600)
        raise Failure(
            f"The reviewer found: {found}",
            one_line(f"A reviewer objects to: {found}", LONGEST_LESSON),
        )
    return CheckResult("important: yes", True, f"{model.id} reviewed it and said OK")


def _format_code(codes: Sequence[Code], model: Model) -> str:
    room = token_limit(model) // max(len(codes), 1)  # in characters: about a quarter of the limit
    blocks = []
    for code in codes:
        fence = fence_for(code.source)
        blocks.append(f"{fence}{code.language}\n{clip(code.source.rstrip(), room)}\n{fence}")
    return "\n".join(["The code that ran:", *blocks]) if blocks else ""


def _format_outputs(files: Mapping[str, Path], model: Model) -> str:
    """Outputs as a reviewer sees them: texts whole while they fit, the others as previews."""
    room, whole = token_limit(model) // 2, {}
    for name, path in files.items():
        is_small_text = is_text(name) and path.stat().st_size < room * 4
        if is_small_text or (has_reader(name) and kind_of(name) == "document"):
            try:
                pieces = (read_pieces if is_small_text else read_document)(name, path)
                text = f"File {name}:\n{''.join(pieces)}"
            except BadInput:  # which its preview reports
                continue
            if (tokens := estimate_tokens(text)) < room:
                whole[name], room = text, room - tokens
    others = {name: path for name, path in files.items() if name not in whole}
    return sections(*whole.values(), previews(others, model))
