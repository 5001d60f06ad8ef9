"""Adding the user's correction to a step, so that the model edits its script."""

import threading

from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.reuse import task_digest
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.job import Cancelled, Failure, Job, JobMonitor
from dsh_notebook.executor.script_edit import edit_script
from dsh_notebook.i18n import msg
from dsh_notebook.plan.rewrite import with_code, with_remark
from dsh_notebook.state.records import Code

LONGEST_CORRECTION = 8_000


def fix(context: PlanContext, words: str, number: int | None, monitor: JobMonitor | None) -> str:
    """The plan's new text. By default the step is the first that is stuck, or else the last."""
    if not 0 < len(words.strip()) <= LONGEST_CORRECTION:
        raise BadInput(f"Say what to correct, in at most {LONGEST_CORRECTION:,} characters.")
    plan, remark = context.plan, f"Correction: {words.strip()}"
    with context.locked():
        graph = context.graph()
        failed = (
            node.step
            for node in graph.steps
            if node.status == "failed" or node.count(UnitState.DISPUTED)
        )
        step = next(failed, plan.steps[-1]) if number is None else plan.step(number)
        if not step.run:
            text = with_remark(plan, step, remark)
            fixed = context.parse(text)
            graph.library.allow_rewrite(step, task_digest(fixed, fixed.step(step.number)))
            return text
        # A `run` step's code stands in the plan, so it is edited now and approved before it runs.
        model = context.roles.find("")
        job = Job(step=step, objective=plan.objective, inputs={}, config=graph.config)
        with context.dirs() as dirs:
            monitor = monitor or JobMonitor(threading.Event())
            try:
                old, logs = Code(step.run, step.code), dirs.logs_of(step)
                code = edit_script(job, old, words, model, logs, monitor)
            except Failure as failure:
                raise DshError(f"Step {step.number} was not changed. {failure.cause}") from None
            except Cancelled:
                raise DshError(msg("Cancelled. The step was not changed.")) from None
        return with_code(plan, step, step.run, code, remark)
