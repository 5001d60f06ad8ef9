"""The read-only reviewer of an `important` step."""

import re
from collections.abc import Mapping
from pathlib import Path

from dsh_notebook.executor import prompts
from dsh_notebook.executor.job import Failure, Job
from dsh_notebook.executor.lessons import LONGEST
from dsh_notebook.executor.prompt_builder import outputs_shown, previews, reply_tokens
from dsh_notebook.executor.sessions import SessionRunner
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.text import one_line, sections
from dsh_notebook.tools.host import ToolHost

VERDICT = re.compile(r"VERDICT[*_`\s]*[:：][*_`\s]*", re.IGNORECASE)
APPROVAL = re.compile(r"OK\W*(?<![?？])", re.IGNORECASE)


def review(
    job: Job,
    model: Model,
    talk: SessionRunner,
    tool_host: ToolHost,
    outputs: Mapping[str, Path],
    summary: str,
) -> CheckResult:
    message = sections(
        f"The plan's goal: {job.objective}",
        prompts.task(job),
        f"Its inputs, as they were:\n{previews(job.inputs, model)}" if job.inputs else "",
        f"Its outputs:\n{outputs_shown(outputs, model)}" if outputs else "",
        f"The worker's report: {summary}" if summary else "",
        "Is the task done, and done right? End with your verdict.",
    )
    opening = NextRequest(message=message, max_tokens=reply_tokens(model, job.config))
    ending = talk.session("review", model, prompts.REVIEWER, opening, tool_host=tool_host)
    *before, last = VERDICT.split(ending.text)
    if not before:
        raise Failure(f"The reviewer gave no verdict. {ending.cause}".strip())
    if not APPROVAL.fullmatch(last.strip()):
        found = one_line(last, 600)
        raise Failure(
            f"The reviewer found: {found}", one_line(f"A reviewer objects to: {found}", LONGEST)
        )
    return CheckResult("important: yes", True, f"{model.id} reviewed it and said OK")
