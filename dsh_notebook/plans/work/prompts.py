"""What models are told. A small model follows a short prompt, and a server caches a stable one."""

import re
from collections.abc import Sequence

from dsh_notebook.harness.fences import FENCE
from dsh_notebook.plans.files.checks import requirement
from dsh_notebook.plans.types import Step
from dsh_notebook.plans.work.job import Job

WITH_TOOLS = (
    "You do one step of a plan, in the current folder. Act with the tools. Ask nothing and "
    "invent nothing. End with a short report: Summary, Files, Decisions, Open questions."
)
WITH_CODE = (
    "You solve each task with one short Python script, then say in one sentence what it does. "
    "Each task is new, and has its own files."
)
# A small model drops a fence around prose but keeps to JSON, which tells a text from a mere claim.
WITH_TEXT = "You do each task using only the facts in its files. Answer in JSON only."
WITH_SOURCE = "You write one Python file, whole and with nothing left out, and no explanation."
NOTE_TAKER = "You take short notes on one part of a long text. Keep names and figures exact."
REVIEWER = (
    "You review another model's work. Trust the files, not its report. Say briefly what you "
    "checked. Your last line is `VERDICT: OK` or `VERDICT: PROBLEMS - ` and what is wrong."
)
SPLITTER = (
    "A step failed twice. You split it into 2 to 4 smaller steps, each doing a real part of the "
    "work. Answer in JSON only."
)
PLANNER = (
    "You draft a plan, and do none of its work. Look at the files if you must, then record the "
    "plan with plan_begin and plan_add_step. Use few steps, each writing its own files. A step's "
    "worker sees only its instructions and inputs, so put in every name, column and rule that it "
    "needs. Give checks that a wrong result would fail, and never guess a result. For one task on "
    "many files use for_each, with {{item}} and {{stem}}. Give access `full` only to a step that "
    "needs the network."
)
OUTLINER = """You turn a goal into a plan, with one step for each file that the goal asks for. \
Answer in JSON only. For example:

Goal: From loans.csv count the loans per branch into branches.csv with the columns branch and \
loans, then draw them as branches.png.
{"name": "Loans by branch", "steps": [\
{"title": "Count loans", "inputs": ["loans.csv"], "outputs": ["branches.csv"], \
"instructions": "Count the loans per branch, with the columns branch and loans.", \
"checks": ["columns: branches.csv :: branch, loans"]}, \
{"title": "Chart", "inputs": ["branches.csv"], "outputs": ["branches.png"], \
"instructions": "Draw the loans per branch as a bar chart.", \
"checks": ["exists: branches.png"]}]}"""
OUTLINE_CHANGES = (
    'Answer as {"steps": [...], "remove": ["title"]}, with only the steps that are new or '
    "changed. A changed step keeps its title."
)
REPORT_FORM = "Reply with the report: Summary, Files, Decisions, Open questions."

REPORT_HEADING = re.compile(
    r"(?im)^[\s#>*_\d.-]*(summary|files|decisions|open questions|摘要|总结|文件|决定|待解决问题)"
    r"[*_ ]*(?:[:：][*_]*|$)"
)
REPORT_FIELDS = {
    **dict.fromkeys(("summary", "摘要", "总结"), "summary"),
    **dict.fromkeys(("decisions", "决定"), "decisions"),
    **dict.fromkeys(("open questions", "待解决问题"), "open_questions"),
}


def sections(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def listed(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {line}" for line in lines)]) if lines else ""


def task(job: Job) -> str:
    step = job.step
    item = f" (item: {job.env['DSH_ITEM']})" if "DSH_ITEM" in job.env else ""
    return f"Task: {step.title}{item}\n{step.instructions}"


def demands(step: Step) -> str:
    outputs = [f"Write {', '.join(step.outputs)}."] if step.outputs else []
    return "\n".join(outputs + [requirement(check) for check in step.checks])


def opening(job: Job, files: str, closing: str) -> str:
    """The task comes last, where a small model looks."""
    return sections(
        f"The plan's goal: {job.objective}" if job.objective else "",
        listed("Earlier steps:", job.summaries),
        files,
        listed("Lessons:", job.lessons),
        f"The last attempt failed: {job.cause}" if job.cause else "",
        task(job),
        closing,
    )


def about_script(reply: str) -> str:
    """What a reply says of its script. It was written first, so any result in it is invented."""
    sentences = re.split(r"(?<=[.:!])\s+", FENCE.sub("\n", reply).strip())
    return " ".join(s for s in sentences if re.match(r"(It|This|The (script|code))\b.*\.$", s))


def read_report(text: str) -> dict[str, str]:
    """The summary, decisions and open questions in a model's last words."""
    preamble, *rest = REPORT_HEADING.split(text)
    found = {"summary": preamble.strip()}
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        empty = body.strip(" \n-*.。").lower() in ("", "none", "n/a", "无")
        if not empty and heading.lower() in REPORT_FIELDS:
            found[REPORT_FIELDS[heading.lower()]] = body.strip()
    return found
