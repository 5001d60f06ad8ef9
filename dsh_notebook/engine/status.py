"""A plan's status: how it follows from the graph and the journal, and what the user is told."""

from collections.abc import Iterable
from typing import Any

from dsh_notebook.engine.graph import Graph, StepState
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.units import Unit
from dsh_notebook.errors import DshError, explain
from dsh_notebook.i18n import join, msg, to_data
from dsh_notebook.plan.model import Step
from dsh_notebook.state.commit import Committer
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import other_owners
from dsh_notebook.state.records import Phase, RunStatus, Split, State
from dsh_notebook.state.store import plan_digest
from dsh_notebook.text import clip, one_line, short_list

_STOP, _RESUME = {"stop": msg("Stop")}, {"resume": msg("Resume")}
# The commands that lead out of each phase, with the labels of their buttons.
PHASE_COMMANDS: dict[Phase, dict[str, Any]] = {
    "ready": {"run": msg("Run")},
    "running": {"pause": msg("Pause"), **_STOP},
    "paused": _RESUME | _STOP,
    "waiting": _RESUME | _STOP,
    "conflict": {
        "skip": msg("Keep my version"),
        "resume": msg("Replace it (a backup is kept)"),
        **_STOP,
    },
    "disagreement": {"choose": msg("Use this result"), **_STOP},
    "split": {
        "accept-split": msg("Accept this split"),
        "refuse-split": msg("Refuse and stop"),
        "retry": msg("Retry"),
        **_STOP,
    },
    "items": {"retry": msg("Retry the failed items"), "skip": msg("Go on without them"), **_STOP},
    "failed": {"retry": msg("Retry the step")},
    "stopped": {**_RESUME},
    "done": {},
}


def _status(phase: Phase, *sentences: str, **fields: Any) -> RunStatus:
    reason = join(" ", sentences)
    return RunStatus(phase, str(reason), to_data(reason) if reason else None, **fields)


ELSEWHERE = _status("running", msg("It is running in another kernel or terminal."))
PAUSING = _status("running", msg("Pausing once the work under way has finished."))
PAUSED = _status("paused", msg("You paused it. `resume` goes on from here."))
STOPPED = _status(
    "stopped", msg("You stopped it. Unfinished steps changed nothing. `resume` goes on.")
)
CUT_OFF = _status(
    "paused", msg("The run was cut off, as by a restart. `resume` goes on where it was.")
)
BATTERY = _status(
    "waiting", msg("This computer is on battery (`pauseOnBattery`). Plug it in to go on.")
)
REFUSED = _status("failed", msg("You refused the split. Edit the step, or `retry` it as it is."))
CHOSEN = msg("You chose it over a solution that differed.")


def current_status(graph: Graph) -> RunStatus:
    """How the last run ended, as far as that still holds."""
    journal = graph.journal
    last, steps = journal.state.status, {node.status for node in graph.steps}
    if last.phase == "running" and journal.is_locked():
        return ELSEWHERE
    if journal.state.unfinished:
        return last if last.phase == "paused" else CUT_OFF
    is_fixed = last.phase in ("failed", "split", "items") and "failed" not in steps
    if last.phase == "disagreement":
        nodes = (node for node in graph.steps if not node.waits_for)
        is_fixed = all(u.key != last.step for n in nodes for u in n.having(UnitState.DISPUTED))
    is_edited = last.plan != plan_digest(graph.plan) and last.phase != "ready"
    is_done = steps == {"ok"} and not graph.has_retired_units
    if (last.phase == "done" and not is_done) or is_fixed or is_edited:
        last = RunStatus()
    if is_done and last.phase not in ("paused", "stopped", "done"):
        return RunStatus("done")
    return CUT_OFF if last.phase == "running" else last


def require(graph: Graph, command: str) -> RunStatus:
    """The current status, if the command applies to it."""
    status = current_status(graph)
    if command not in PHASE_COMMANDS[status.phase]:
        fitting = (
            " or ".join(f"`{name}`" for name in PHASE_COMMANDS[status.phase]) or "`run --again`"
        )
        raise DshError(
            f"`{command}` does not apply now: the plan is {status.status}. Use {fitting}."
        )
    return status


def error(cause: Exception) -> RunStatus:
    return _status("paused", explain(cause), msg("Once that is mended, `resume` goes on."))


def no_model(step: Step, reason: str, cause: Exception) -> RunStatus:
    """`reason` says why its kept script does not serve, if it has one."""
    if not reason:
        return error(cause)
    what = msg("{step} needs the model, as its script no longer serves.", step=_named(step))
    return _status("paused", what, one_line(reason, 400), error(cause).translatable_reason)


def script_unfit(step: Step, cause: str) -> RunStatus:
    what = msg("The script of {step} no longer serves.", step=_named(step))
    return _status("paused", what, " ".join(clip(cause, 800).split()))


def model_away(cause: Exception) -> RunStatus:
    return _status("waiting", str(cause), msg("No attempt was used up."))


def done(committer: Committer, nodes: Iterable[StepState]) -> RunStatus:
    skipped = [item for node in nodes for item in node.items(UnitState.SKIPPED)]
    note = msg("Skipped: {items}.", items=short_list(skipped)) if skipped else ""
    return _status("done", note, *_taken_back(committer))


def stop_point(step: Step, committer: Committer) -> RunStatus:
    reason = msg("{step} is a stop point. Look at its results, then `resume`.", step=_named(step))
    return _status("paused", reason, *_taken_back(committer))


def _taken_back(committer: Committer) -> list[str]:
    sentences = []
    if names := short_list(committer.removed):
        sentences.append(msg("Removed {names}, which the plan no longer makes.", names=names))
    if names := short_list(committer.restored):
        sentences.append(msg("Restored {names}, which the plan no longer changes.", names=names))
    return [*sentences, msg("Backups are kept.")] if sentences else []


def changed_during_run(graph: Graph) -> RunStatus | None:
    if not (node := next((node for node in graph.steps if node.count(UnitState.STALE)), None)):
        return None
    reason = [msg("{step} is already out of date.", step=_named(node.step)), node.note]
    if node.step.whole_folder:
        reason.append(msg("It sees the whole folder: with `inputs`, other files may change."))
    return _status("ready", *reason)


def conflict(edits: dict[str, str], committer: Committer, journal: Journal) -> RunStatus:
    if all(map(committer.is_for_other_values, edits)):
        reason = msg(
            "{names} was edited in place for other values of the parameters, and this result "
            "starts from your original. `skip` keeps the file; `resume` replaces it and keeps a "
            "backup. To gather results, write one file for each value, and join them in a step.",
            names=short_list(edits),
        )
    elif all(committer.was_edited_before(*edit) for edit in edits.items()):
        reason = msg(
            "{names} was already edited in place by a plan that has been forgotten. "
            "`skip` keeps it as it is; `resume` edits it once more and keeps a backup.",
            names=short_list(edits),
        )
    elif all(other_owners(journal, *edit) for edit in edits.items()):
        reason = msg(
            "Another plan changed {names}, which a verified result would replace. "
            "`skip` keeps that version; `resume` replaces it and keeps a backup.",
            names=short_list(edits),
        )
    else:
        reason = msg(
            "You changed {names}, which a verified result would replace. "
            "`skip` keeps your version; `resume` replaces it and keeps a backup.",
            names=short_list(edits),
        )
    return _status("conflict", reason, conflicts=edits)


def disagreement(unit: Unit) -> RunStatus:
    step = _named(unit.written)
    what = msg("{step}: two solutions give different results.", step=step)
    if unit.item is not None:
        what = msg(
            "{step}: two solutions give different results for {item}.", step=step, item=unit.item
        )
    advice = msg("Take one with `choose 1` or `choose 2`, or say what is meant with `fix`.")
    return _status("disagreement", what, advice, step=unit.key)


def failed(node: StepState, state: State, split: Split | Exception | None = None) -> RunStatus:
    """`split` is what came of asking a model to split the step."""
    step, unit = _named(node.step), node.first(UnitState.FAILED)
    if not unit:
        problem = node.problem.message if node.problem else ""
        return _status("failed", msg("{step} cannot start.", step=step), problem)
    cause = " ".join(clip(state.failures[unit.key].cause, 400).split())
    if not cause.endswith((".", "?", "!")):
        cause += "."
    if node.step.for_each:
        items = node.items(UnitState.FAILED)
        what = msg(
            "{step}: {failed} of {total} items failed ({items}).",
            step=step,
            failed=len(items),
            total=len(node.units),
            items=short_list(items),
        )
        advice = msg("`retry` tries them again; `skip` goes on without them.")
        return _status("items", what, cause, advice, step=node.step.key)
    what = msg("{step} failed.", step=step)
    if isinstance(split, Split):
        advice = msg(
            "A split into {parts} steps is proposed: `accept-split` or `refuse-split`.",
            parts=split.parts,
        )
        return _status("split", what, cause, advice, split=split)
    no_split = msg("No usable split was proposed.") if split else ""
    return _status("failed", what, cause, msg("Edit the step, or `retry` it."), no_split)


def _named(step: Step) -> str:
    return msg("Step {number} ({title})", number=step.number, title=step.title)
