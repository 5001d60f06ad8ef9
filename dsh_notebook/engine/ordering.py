"""Which earlier steps a step must wait for, so that any order gives the written order's result."""

from collections import defaultdict

from dsh_notebook.files.patterns import literal_start, may_overlap, starting_with
from dsh_notebook.plan.model import Plan, Step


def is_barrier(step: Step) -> bool:
    return step.whole_folder or step.access == "full" or step.stop


def may_write(step: Step, pattern: str) -> bool:
    return step.access == "full" or any(may_overlap(pattern, output) for output in step.outputs)


def sources(plan: Plan) -> dict[int, tuple[Step, ...]]:
    """For each step, the earlier ones whose results it may read.

    Nothing else holds a step back: it reads versions from the store, and commits go in order.
    """
    writers: defaultdict[str, list[Step]] = defaultdict(list)  # by how their outputs begin
    for step in plan.steps:
        for start in {""} if step.access == "full" else set(map(literal_start, step.outputs)):
            writers[start].append(step)
    starts = sorted(writers)

    def of(step: Step) -> tuple[Step, ...]:
        if step.whole_folder:
            return plan.steps[: step.number - 1]
        numbers = set(step.after)
        # A later step may have changed what the items of `step N` wrote.
        named = [o for n in step.after for o in plan.step(n).outputs if o != "{{out}}"]
        for pattern in {*step.inputs, *step.for_each, *named}:
            start = literal_start(pattern)
            alike = [*(start[:end] for end in range(len(start))), *starting_with(start, starts)]
            numbers.update(
                writer.number
                for each in alike
                for writer in writers.get(each, ())
                if writer.number < step.number and may_write(writer, pattern)
            )
        return tuple(plan.steps[number - 1] for number in sorted(numbers))

    return {step.number: of(step) for step in plan.steps}
