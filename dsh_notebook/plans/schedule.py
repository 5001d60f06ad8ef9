"""Which earlier steps a step must wait for, so that any order gives the written order's result."""

from dsh_notebook.plans.patterns import may_overlap
from dsh_notebook.plans.types import Plan, Step


def is_barrier(step: Step) -> bool:
    return step.whole_folder or step.access == "full" or step.stop


def may_write(step: Step, pattern: str) -> bool:
    return step.access == "full" or any(may_overlap(pattern, output) for output in step.outputs)


def sources(plan: Plan) -> dict[int, tuple[Step, ...]]:
    """For each step, the earlier ones whose results it may read.

    Nothing else holds a step back: it reads versions from the store, and commits go in order.
    """
    return {
        step.number: tuple(
            earlier
            for earlier in plan.steps[: step.number - 1]
            if step.whole_folder
            or earlier.number in step.after
            or any(may_write(earlier, pattern) for pattern in (*step.inputs, *step.for_each))
        )
        for step in plan.steps
    }
