"""Turning a verified model step into a `run` step that holds the code that worked."""

import threading
from collections.abc import Sequence

from dsh_notebook.engine.approval import require_approval
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import StepState
from dsh_notebook.engine.view_builder import plan_view
from dsh_notebook.errors import DshError
from dsh_notebook.executor.attempt import run_job
from dsh_notebook.executor.job import ExecutionDirs, Failure, Job, JobMonitor
from dsh_notebook.harness.config import Config
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import Plan
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step, step_fields
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.state.records import Code, Record


def freeze(context: PlanContext, number: int | None) -> str:
    """The plan's text with this step frozen, or else the last one that can be."""
    with context.locked(), context.dirs() as dirs:
        require_approval(context, graph := context.graph())
        steps = [view.step for view in plan_view(context, graph, Usage()).steps if view.can_freeze]
        if not (steps := [s for s in steps if number is None or s is context.plan.step(number)]):
            raise DshError(
                "Only a verified model step that ran code, and has no `for_each`, can be frozen."
            )
        node, record = graph.steps[steps[-1].number - 1], graph.journal.state.records[steps[-1].key]
        return _frozen_text(context.plan, node, record, graph.config, dirs)


def _frozen_text(
    plan: Plan, node: StepState, record: Record, config: Config, dirs: ExecutionDirs
) -> str:
    """The plan with the step frozen, once its code has passed the checks in a fresh stage."""
    step, unit = node.step, node.units[0]
    for_models = step_fields(step, lambda spec: spec.needs_model)
    fields = [field for field in step_fields(step) if field not in for_models]
    cause = "The model wrote its outputs without running any code."
    candidates = _candidates(record.report.code)
    for code in candidates:
        rendered = render_step(
            step.title,
            step.instructions,
            fields=fields,
            code=code.source,
            language=code.language,
            checks=plan.checks,
        )
        text = replace_step(plan, step.number, [rendered])
        job = Job(
            step=parse_plan(text, plan.checks).steps[step.number - 1],
            objective=plan.objective,
            inputs={name: version.path for name, version in unit.inputs.items()},
            env=unit.env,
            config=config,
        )
        try:
            result = run_job(job, dirs, JobMonitor(threading.Event()))
        except Failure as failure:
            cause = f"In a fresh stage its code does not pass. {failure.cause}"
            continue
        # The last script alone will do only if it gives the very same files.
        if result.outputs == record.outputs:
            return text
        if record.report.typed:
            cause = "Its code gives other results: the model also wrote files by itself."
        elif code is candidates[-1]:
            return text
    raise DshError(f"Step {step.number} was not frozen. {cause}")


def _candidates(worked: Sequence[Code]) -> list[Code]:
    if len(worked) < 2:
        return list(worked)
    imports = ["import subprocess\n"] * any(code.language != "python" for code in worked)
    return [worked[-1], Code("python", "\n".join([*imports, *map(_as_python, worked)]))]


def _as_python(code: Code) -> str:
    if code.language == "python":
        return f"{code.source.rstrip()}\n"
    row = LANGUAGES[code.language]
    program = [row.programs[0], *row.from_argument]
    return f"subprocess.run({[*program, code.source]!r}, check=True)\n"
