"""Turning a verified model step into a `run` step that holds its script."""

import threading

from dsh_notebook.engine.approval import require_approval
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import StepState
from dsh_notebook.engine.view_builder import plan_view
from dsh_notebook.engine.views import StepView
from dsh_notebook.errors import DshError
from dsh_notebook.executor.assumptions import DATES, DOUBTS, KEYS, TEXTS
from dsh_notebook.executor.job import Failure, Job, JobMonitor
from dsh_notebook.executor.keeping import joined
from dsh_notebook.executor.literals import has_token
from dsh_notebook.executor.solutions import run_job
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.rewrite import with_code
from dsh_notebook.state.records import Code
from dsh_notebook.text import short_list


def freeze(context: PlanContext, number: int | None) -> str:
    """The plan's text with this step frozen, or else the last one that can be."""
    with context.locked():
        require_approval(context, graph := context.graph())
        views = plan_view(context, graph, Usage()).steps
        if number is not None:
            views = (views[context.plan.step(number).number - 1],)
        if not (view := next((each for each in reversed(views) if each.can_freeze), None)):
            why = next(
                (f" This one needs the model: {v.not_kept}." for v in views if v.not_kept), ""
            )
            raise DshError(f"Only a verified model step with one script can be frozen.{why}")
        node = graph.steps[view.step.number - 1]
        code = next(iter(view.scripts.values()), None) or _proven(context, node, view)
        if cause := _why_not_general(node, code):
            raise DshError(
                f"Step {view.step.number} was not frozen. {cause} Use `fix` to change that."
            )
        return with_code(context.plan, view.step, code.language, code.source)


def _why_not_general(node: StepState, code: Code) -> str:
    """Once it is frozen, nothing sends a script back to the model."""
    proofs = (script.known.proof for script in node.library.of(node.step) if script.known)
    if fixed := [key for proof in proofs for key in proof.fixed]:
        return f"Its script is written for the present {short_list(fixed)}."
    for proof in (script.known.proof for script in node.library.of(node.step) if script.known):
        if kinds := [
            kind for kind in proof.assumptions if kind not in (TEXTS, DATES, KEYS, DOUBTS)
        ]:
            return f"Its script is written for the present {short_list(kinds)}."
    unit = node.units[0]
    named = {*map(literal_name, (*unit.step.inputs, *unit.step.outputs))}
    for name in unit.inputs.keys() - named:
        pattern = next((pattern for pattern in unit.step.inputs if matches(pattern, name)), "")
        if pattern and has_token(code.source, name.rpartition("/")[2]):
            return f"Its script names {name}, and would ignore a new file in `{pattern}`."
    return ""


def _proven(context: PlanContext, node: StepState, view: StepView) -> Code:
    """For a result of format 1, which kept no script: what makes the same files afresh."""
    unit, record = node.units[0], context.journal.state.records[node.step.key]
    cause = "Its code gives other results: the model also wrote files by itself."
    candidates = list(dict.fromkeys([record.report.code[-1], joined(record.report.code)]))
    for code in candidates:
        text = with_code(context.plan, node.step, code.language, code.source)
        job = Job(
            step=context.parse(text).step(node.step.number),
            objective=context.plan.objective,
            inputs={name: version.path for name, version in unit.inputs.items()},
            env=unit.env,
            config=context.runtime.config,
        )
        try:
            with context.dirs() as dirs:
                result = run_job(job, dirs, JobMonitor(threading.Event()))
        except Failure as failure:
            cause = f"In a fresh stage its code does not pass. {failure.cause}"
            continue
        if result.outputs == record.outputs or (code is candidates[-1] and not record.report.typed):
            return code
    raise DshError(f"Step {view.step.number} was not frozen. {cause}")
