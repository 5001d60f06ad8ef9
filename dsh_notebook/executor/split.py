"""A model's proposal to split a step that failed twice. The last part keeps its checks."""

import time

import msgspec
from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import ExecutionDirs, Job, JobMonitor
from dsh_notebook.executor.prompt_builder import previews, requirements, task_message
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens
from dsh_notebook.files.paths import format_paths
from dsh_notebook.files.patterns import may_overlap
from dsh_notebook.i18n import msg
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import Params
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step, step_fields
from dsh_notebook.plan.unfilling import unfill
from dsh_notebook.state.records import Split
from dsh_notebook.text import sections
from dsh_notebook.tools.secrets import Mask

SYSTEM = (
    "A step failed twice. You split it into 2 to 4 smaller steps, each doing a real part of the "
    "work. Answer in JSON only."
)
FORM = (
    'Answer as {"parts": [{"title": "...", "instructions": "...", "outputs": ["file"]}, ...]}. '
    "Each part but the last writes a new file, which the later parts read."
)


class Part(Struct):
    title: str
    instructions: str
    outputs: list[str] | str = []


def propose(plan: Plan, job: Job, model: Model, dirs: ExecutionDirs, monitor: JobMonitor) -> Split:
    import json_repair

    monitor.activity = msg("Proposing a split…")
    deadline = time.monotonic() + job.limit_s
    sessions = SessionRunner(
        job.config,
        dirs.logs_of(job.step),
        monitor,
        lambda: monitor.cancel.is_set() or time.monotonic() > deadline,
        Mask(job.secrets),
    )
    closing = sections(requirements(job.step), FORM)
    message = task_message(job, job.summaries, previews(job.inputs, model), closing)
    reply = sessions.ask("split", model, SYSTEM, message, reply_tokens(model, job.config))
    found = json_repair.loads(reply.text)
    parts = msgspec.convert(found.get("parts") if isinstance(found, dict) else found, list[Part])
    if not 2 <= len(parts) <= 4:
        raise BadInput("A split has 2 to 4 parts.")
    text = replace_step(plan, job.step.number, _render_parts(plan, job.step, parts))
    return Split(job.step.number, len(parts), parse_plan(text, plan.checks).text)


def _render_parts(plan: Plan, step: Step, parts: list[Part]) -> list[str]:
    original = step_fields(step)
    shared = step_fields(step, lambda spec: spec.shared_by_parts)
    shared += [("access", "full")] if step.access == "full" else []
    in_use = [pattern for other in plan.steps for pattern in (*other.inputs, *other.outputs)]
    made: list[str] = []
    texts = []
    for part in parts:
        instructions = _as_written(part.instructions, plan, step)
        reads = [("inputs", format_paths(made))] if made and not step.whole_folder else []
        if part is parts[-1]:
            fields = [*reads, *original]
        else:
            outputs = [part.outputs] if isinstance(part.outputs, str) else part.outputs
            # Under a name that the plan uses, a result would arrive without its checks.
            if any(
                may_overlap(Params(plan.params).fill(name), used)
                for name in outputs
                for used in in_use
            ):
                raise BadInput("An early part would write a file that the plan already uses.")
            outputs = [_as_written(name, plan, step) for name in outputs]
            fields = [*shared, *reads, ("outputs", format_paths(outputs))]
            made += outputs
        texts.append(render_step(part.title, instructions, fields=fields, checks=plan.checks))
    return texts


def _as_written(text: str, plan: Plan, step: Step) -> str:
    """The model saw the parameters' values, and the parts must hold for other values too."""
    named = Params(step.params).named_in(f"{plan.written_objective}\n{step.text}")
    values = {name: step.params[name] for name in named}
    paths = {name: step.as_written(name) for name in (*step.inputs, *step.outputs)}
    return unfill(text, values, paths)
