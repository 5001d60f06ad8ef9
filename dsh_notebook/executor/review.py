"""The read-only reviewer of an `important` step."""

import re
from collections.abc import Mapping
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Cancelled, Failure, Job
from dsh_notebook.executor.lessons import LONGEST_LESSON
from dsh_notebook.executor.prompt_builder import previews, token_limit
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens
from dsh_notebook.files.formats import has_reader, is_text, kind_of, read_document
from dsh_notebook.files.texts import read_pieces
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.text import one_line, sections
from dsh_notebook.tools.host import ToolHost

SYSTEM = (
    "You review another model's work. Trust the files, not its report. Say briefly what you "
    "checked. Your last line is `VERDICT: OK` or `VERDICT: PROBLEMS - ` and what is wrong."
)
VERDICT = re.compile(r"VERDICT[*_`\s]*[:：][*_`\s]*", re.IGNORECASE)
APPROVAL = re.compile(r"OK\W*(?<![?？])", re.IGNORECASE)


def review(
    job: Job,
    model: Model,
    sessions: SessionRunner,
    tool_host: ToolHost,
    outputs: Mapping[str, Path],
    summary: str,
) -> CheckResult:
    message = sections(
        f"The plan's goal: {job.objective}",
        job.task,
        f"Its inputs, as they were:\n{previews(job.inputs, model)}" if job.inputs else "",
        f"Its outputs:\n{_format_outputs(outputs, model)}" if outputs else "",
        f"The worker's report: {summary}" if summary else "",
        "Is the task done, and done right? End with your verdict.",
    )
    opening = NextRequest(message=message, max_tokens=reply_tokens(model, job.config))

    def until_no_calls(last: Round) -> NextRequest | None:
        return NextRequest(max_tokens=opening.max_tokens) if last.calls else None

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
