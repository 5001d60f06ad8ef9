"""From a step's progress to what is shown of it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, islice

from msgspec.structs import replace

from dsh_notebook.engine.graph import Graph, undeclared_inputs
from dsh_notebook.engine.inputs import outputs_of
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.engine.views import ItemsView, StepView
from dsh_notebook.engine.warnings import edited_outputs, step_warnings
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import JobMonitor
from dsh_notebook.executor.variables import VariableProblem
from dsh_notebook.state.history import session_logs
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import MOST_FAILURES_SHOWN
from dsh_notebook.text import short_list


def surveyed(
    graph: Graph, journal: Journal, roles: ModelRoles, budgets: Mapping[int, tuple[int, int]]
) -> list[StepView]:
    views = []
    for progress in graph.steps:
        step = progress.step
        tokens, limit = budgets.get(step.number, (0, 0))
        has_files = any(unit.own for unit in progress.units)  # or an item such as /api is a value
        paths = (*step.inputs, *step.for_each * has_files)
        view = StepView(
            step=step,
            status="todo",
            needs=tuple(source.step.number for source in progress.sources),
            outside=(*filter(os.path.isabs, paths), *graph.links[step.number]),
            tokens=tokens,
            token_limit=limit,
            undeclared=tuple(undeclared_inputs(progress)),
            warnings=step_warnings(progress, (), (), roles),
        )
        with suppress(DshError):
            model = roles.worker(step)
            view = replace(view, model=model.id if model else "")
        if not (waiting := graph.waits_for[step.number]):
            view = with_progress(view, progress, journal, roles, {})
        elif progress.recorded():
            steps = short_list([str(number) for number in waiting])
            view = replace(view, note=f"Will run again if step {steps} gives a new result.")
        views.append(view)
    return views


def with_progress(
    view: StepView,
    progress: StepState,
    journal: Journal,
    roles: ModelRoles,
    monitors: Mapping[str, JobMonitor],
) -> StepView:
    state = journal.state
    items = None
    if progress.step.for_each and not progress.problem:
        open_units = (progress.todo, progress.running, progress.failed, progress.skipped)
        items = ItemsView(
            total=len(progress.units),
            ok=len(progress.units) - sum(map(len, open_units)),
            failed=len(progress.failed),
            causes={
                unit.item or "": state.troubles[key].cause
                for key, unit in islice(progress.failed.items(), MOST_FAILURES_SHOWN)
                if key in state.troubles
            },
            skipped=tuple(unit.item or "" for unit in progress.skipped.values()),
        )
    view = replace(view, items=items, note="", failure=None, report=None, outputs={})
    keys = progress.recorded() if progress.done else []
    records, edited = [state.records[key] for key in keys], edited_outputs(journal, keys)
    view = replace(view, edited=edited, warnings=step_warnings(progress, records, edited, roles))
    if progress.done or (progress.failed and not progress.running):
        view = replace(view, transcripts=session_logs(journal, progress.step))

    if progress.done:
        reports = [record.report for record in records]
        outputs = {n: v.path for key in keys for n, v in outputs_of(journal, key).items() if v}
        attempts = max((report.attempts for report in reports), default=0)
        first = next(iter(reports), None)
        view = replace(view, model=first.model) if first and first.model else view
        return replace(view, status="ok", attempts=attempts, report=first, outputs=outputs)
    first_key = next(iter([*islice(progress.running, 1), *islice(progress.failed, 1)]), "")
    trouble = state.troubles.get(first_key or progress.step.key)
    view = replace(
        view,
        attempts=trouble.attempts if trouble else 0,
        failure=trouble.cause if trouble else None,
    )
    if monitor := monitors.get(first_key):
        view = replace(view, note=str(monitor.activity), live=monitor.live)
    if progress.running:
        return replace(view, status="running", attempts=view.attempts + 1)
    if isinstance(progress.problem, VariableProblem):  # a terminal has no notebook to look in
        return replace(view, status="todo", note=str(progress.problem))
    if progress.problem:
        return replace(view, status="failed", failure=str(progress.problem))
    if progress.failed:
        return replace(view, status="failed")
    waits = "Verified. It reaches the folder when "
    unit = next(chain(progress.held, progress.uncommitted), None)
    if unit and (record := state.records.get(unit.key)):
        view = replace(view, attempts=record.report.attempts)
    if progress.held:
        return replace(view, status="todo", note=f"{waits}you have answered.")
    note = progress.note if progress.todo else f"{waits}the run comes to it."
    return replace(view, status="todo", note=note)
