"""What models are told. A small model follows a short prompt, and a server caches a stable one."""

from dsh_notebook.executor.job import Job
from dsh_notebook.plan.checks import requirement
from dsh_notebook.plan.model import Step
from dsh_notebook.text import listed, sections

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
REPORT_FORM = "Reply with the report: Summary, Files, Decisions, Open questions."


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
