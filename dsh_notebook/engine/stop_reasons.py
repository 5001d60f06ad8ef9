"""Why a run ended, and what the user can do next."""

from collections.abc import Collection, Iterable

from dsh_notebook.engine.step_state import StepState
from dsh_notebook.errors import explain
from dsh_notebook.executor.job import Cancelled, Failure
from dsh_notebook.plan.model import Step
from dsh_notebook.state.commit import Committer
from dsh_notebook.state.records import RunStatus, Split, State
from dsh_notebook.text import clip, short_list

PAUSED = RunStatus("paused", "You paused it. `resume` goes on from here.")
STOPPED = RunStatus(
    "stopped", "You stopped it. Unfinished steps changed nothing. `resume` goes on."
)
CUT_OFF = RunStatus(
    "paused", "The run was cut off, as by a restart. `resume` goes on where it was."
)
BATTERY = RunStatus(
    "waiting", "This computer is on battery (`pauseOnBattery`). Plug it in to go on."
)
REFUSED = RunStatus("failed", "You refused the split. Edit the step, or `retry` it as it is.")
EDIT_OR_RETRY = "Edit the step, or `retry` it."


def on_battery() -> bool:
    import psutil

    battery = psutil.sensors_battery()
    return battery is not None and battery.power_plugged is False


def error(cause: Exception) -> RunStatus:
    return RunStatus("paused", f"{explain(cause)} Once that is mended, `resume` goes on.")


def done(committer: Committer, steps: Iterable[StepState]) -> RunStatus:
    skipped = [unit.item or "" for progress in steps for unit in progress.skipped.values()]
    note = f"Skipped: {short_list(skipped)}." if skipped else ""
    return RunStatus("done", f"{note} {_removal(committer)}".strip())


def _removal(committer: Committer) -> str:
    sentences = []
    if committer.withdrawn:
        sentences.append(
            f"Removed {short_list(committer.withdrawn)}, which the plan no longer makes."
        )
    if committer.restored:
        sentences.append(
            f"Restored {short_list(committer.restored)}, which the plan no longer changes."
        )
    return " ".join([*sentences, "Backups are kept."]) if sentences else ""


def overtaken(steps: Iterable[StepState]) -> RunStatus | None:
    """Whether something that a step used was changed during the run."""
    for progress in steps:
        if len(progress.todo) > len(progress.edited):
            reason = f"{_named(progress.step)} is already out of date. {progress.note}"
            if progress.step.whole_folder:
                reason += " It sees the whole folder: with `inputs`, other files may change."
            return RunStatus("ready", reason)
    return None


def stop_point(step: Step, committer: Committer) -> RunStatus:
    reason = f"{_named(step)} is a stop point. Look at its results, then `resume`."
    return RunStatus("paused", f"{reason} {_removal(committer)}".strip())


def conflict(edits: dict[str, str], by_a_plan: bool) -> RunStatus:
    who, whose = ("Another plan", "that") if by_a_plan else ("You", "your")
    reason = (
        f"{who} changed {short_list(edits)}, which a verified result would replace. "
        f"`skip` keeps {whose} version; `resume` replaces it and keeps a backup."
    )
    return RunStatus("conflict", reason, conflicts=edits)


def repeated_edit(edits: dict[str, str]) -> RunStatus:
    reason = (
        f"{short_list(edits)} was already edited in place by a plan that has been forgotten. "
        "`skip` keeps it as it is; `resume` edits it once more and keeps a backup."
    )
    return RunStatus("conflict", reason, conflicts=edits)


def lost_inputs(names: Collection[str]) -> Failure:
    return Failure(
        f"The stored copy of {short_list(names)}, which this step starts from, is damaged or "
        "gone. Put your original back in the folder, or `forget` the plan to go on from the folder as "
        "it is."
    )


def bad_edit(step: Step, failure: Failure) -> Failure:
    return Failure(
        f"Your edit of its output is kept, but does not pass. {failure.cause}\n"
        f"Mend the file, or redo the step with `run --again {step.number}`."
    )


def failed(progress: StepState, state: State) -> RunStatus:
    step = _named(progress.step)
    if progress.problem:
        return RunStatus("failed", f"{step} cannot start. {progress.problem}")
    cause = " ".join(clip(state.troubles[next(iter(progress.failed))].cause, 400).split())
    cause += "" if cause.endswith((".", "?", "!")) else "."
    if not progress.step.for_each:
        return RunStatus("failed", f"{step} failed. {cause} {EDIT_OR_RETRY}")
    items = [unit.item or "" for unit in progress.failed.values()]
    return RunStatus(
        "items",
        f"{step}: {len(items)} of {len(progress.units)} items failed ({short_list(items)}). {cause} "
        "`retry` tries them again; `skip` goes on without them.",
        step=progress.step.key,
    )


def with_split(failure: RunStatus, split: Split | Exception) -> RunStatus:
    if isinstance(split, Cancelled):
        return failure
    if isinstance(split, Exception):
        return RunStatus("failed", f"{failure.reason} No usable split was proposed.")
    reason = failure.reason.removesuffix(EDIT_OR_RETRY)
    return RunStatus(
        "split",
        f"{reason}A split into {split.parts} steps is proposed: `accept-split` or `refuse-split`.",
        split=split,
    )


def _named(step: Step) -> str:
    return f"Step {step.number} ({step.title})"
