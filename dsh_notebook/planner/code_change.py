"""Making the code of `run` steps follow a revision of what they are to do."""

from collections.abc import Callable, Iterable

from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import Failure
from dsh_notebook.executor.script_edit import Unchanged
from dsh_notebook.plan.editing import edit_step
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import variable
from dsh_notebook.text import sections


def with_edited_code(
    plan: Plan,
    earlier: Iterable[tuple[Step, Step]],
    feedback: str,
    edit: Callable[[Step, str], str],
    parse: Callable[[str], Plan],
) -> Plan:
    """`earlier` pairs steps of the plan with what they were. `edit` gives a step's new code."""
    for step, old in earlier:
        before, now = _work(old), _work(step)
        if not step.run or before == now:
            continue
        changes = [
            f"Its {key} were: {before[key] or 'none'}\nThey are now: {now[key] or 'none'}"
            for key in now
            if now[key] != before[key]
        ]
        changes += [
            f"Take {{{{{name}}}}} from the environment variable {variable(name)}."
            for name in step.params
            if f"{{{{{name}}}}}" in str(now)
        ]
        try:
            code = edit(step, sections(feedback, *changes))
        except Failure as failure:
            is_same_task = all(now[key] == before[key] for key in ("instructions", "outputs"))
            if isinstance(failure, Unchanged) and is_same_task:
                continue  # the code may already use what the step is now given
            raise DshError(
                f"The plan was not changed: the code of step {step.number} would still do what "
                f"it did. {failure.cause}\nUse `fix {step.number} …`, or edit the step yourself."
            ) from None
        plan = parse(edit_step(plan, plan.step(step.number), code=code))
    return plan


def _work(step: Step) -> dict[str, str]:
    """What code has to agree with."""
    lists = {
        "inputs": ["."] * step.whole_folder + [*step.inputs],
        "outputs": step.outputs,
        "items": step.for_each,
        "variables": step.vars,
        "secrets (environment variables)": step.secrets,
    }
    work = {key: ", ".join(sorted(map(step.as_written, names))) for key, names in lists.items()}
    return work | {"instructions": step.as_written(step.instructions)}
