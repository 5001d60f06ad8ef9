"""Building the views that every interface shows, warnings and notices included."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from dsh_notebook.engine import approval
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.evidence import agreement_warnings, evidence_of, second_model_offer
from dsh_notebook.engine.graph import TO_START, UNCOMMITTED, UNVERIFIED, Graph, StepState
from dsh_notebook.engine.inputs import outputs_of
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.status import PHASE_COMMANDS, current_status
from dsh_notebook.engine.views import (
    DisagreementView,
    ItemsView,
    PlanView,
    SolutionView,
    SplitView,
    StepView,
)
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import JobMonitor
from dsh_notebook.i18n import from_data, join, msg
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.packages import installed_version
from dsh_notebook.state.history import steps_to_undo
from dsh_notebook.state.journal import MOST_FAILURES_SHOWN
from dsh_notebook.state.ownership import edited_outputs
from dsh_notebook.state.records import Code, Record, Report, RunStatus, State, step_of
from dsh_notebook.state.scripts import NEW_TASK
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import one_line, short_list

MOST_NAMES = 20


def plan_view(context: PlanContext, graph: Graph, usage: Usage) -> PlanView:
    wanted, approved = approval.terms_of(context, graph), context.approval.terms()
    is_approved = approval.is_approved(approved, wanted, graph)
    steps = tuple(_step_view(context, node) for node in graph.steps)
    view = PlanView(
        slug=context.plan.slug,
        name=context.plan.name,
        objective=context.plan.objective,
        folder=context.journal.folder,
        status="ready",
        reason="",
        commands={},
        approved=is_approved,
        changes=approved.changes_to(wanted) if approved and not is_approved else "",
        hosts=wanted.hosts,
        confinement=probe().description,
        needs_unconfined=approval.needs_unconfined(context.plan),
        notices=(*notices(context, steps), *_removal_notice(graph)),
        steps=steps,
        split=None,
        lessons=(),
        usage=usage,
        params=context.plan.params,
    )
    return with_status(context, view, current_status(graph))


def with_status(context: PlanContext, view: PlanView, status: RunStatus) -> PlanView:
    commands, reason = dict(PHASE_COMMANDS[status.phase]), status.translatable_reason
    offer = None
    if status.phase != "running":
        asking = [each.step for each in view.steps if each.status != "ok" and not each.scripts]
        offer = second_model_offer(context.roles, asking)
        if status.phase == "done" and any(each.step.refresh_s == 0 for each in view.steps):
            commands |= PHASE_COMMANDS["ready"]
        if not view.approved:
            commands = {"approve": msg("Approve and run")}
            reason = msg(
                "Nothing runs until you approve it: on its card, with `approve`, or --yes."
            )
        with suppress(DshError):  # there is nothing to undo
            (last,) = steps_to_undo(context.plan, context.journal, None)
            title = one_line(last.title, 30)
            commands["diff"] = msg("Show changes")
            commands["undo"] = msg("Undo step {number} ({title})", number=last.number, title=title)
        if view.approved and any(step.can_freeze for step in view.steps):
            commands["freeze"] = msg("Freeze as code")
        if offer and offer.model:
            commands["add-second-model"] = offer.label
        if context.journal.state.runs:
            commands["forget"] = msg("Forget")
    split = None
    if proposed := status.split:
        steps = context.parse(proposed.text).steps
        split = SplitView(proposed.step, steps[proposed.step - 1 :][: proposed.parts])
    view = replace(
        view,
        status=status.status,
        reason=reason,
        commands=commands,
        split=split,
        disagreement=_disagreement(context, status) if view.approved else None,
        offer=offer,
        lessons=tuple(lesson.text for lesson in context.journal.state.lessons),
    )
    return replace(view, panels=context.runtime.plugins.panel_texts(view))


def _disagreement(context: PlanContext, status: RunStatus) -> DisagreementView | None:
    if status.phase != "disagreement":
        return None
    found = context.journal.state.disagreements[status.step]
    solutions = (
        SolutionView(
            each.solver,
            tuple(pair[number] for pair in found.excerpts),
            each.report.code,
            tuple(map(from_data, each.report.warnings)),
        )
        for number, each in enumerate(found.solutions)
    )
    step = next(step for step in context.plan.steps if step.key == step_of(status.step))
    return DisagreementView(step.number, tuple(solutions))


def notices(context: PlanContext, views: Sequence[StepView]) -> tuple[str, ...]:
    notices = list(context.runtime.config.warnings)
    steps = (v.step for v in views if v.status != "ok" and (v.step.important or not v.scripts))
    for name in {name for step in steps for name in context.roles.names(step)}:
        try:
            context.roles.find(name)
        except DshError as error:
            notices.append(error.message)
    outputs = {name for step in context.plan.steps for name in step.outputs}
    if shared := {n: plan for n, plan in context.written_by_others.items() if n in outputs}:
        notice = msg(
            "{names} is also written by the plan {plans}. "
            "Give each plan its own files, unless one is to edit the other's result.",
            names=short_list(shared),
            plans=short_list(set(shared.values())),
        )
        notices.append(notice)
    return tuple(notices)


def _removal_notice(graph: Graph) -> Iterator[str]:
    files, changes = graph.obsolete_files, []
    if names := short_list([name for name, owner in files.items() if not owner.original], 50):
        changes.append(msg("removes {names}", names=names))
    if names := short_list([name for name, owner in files.items() if owner.original], 50):
        changes.append(msg("puts back your own version of {names}", names=names))
    if len(changes) == 2:
        changes = [msg("{first} and {second}", first=changes[0], second=changes[1])]
    for change in changes:
        yield msg(
            'Running it {changes}, which the plan "{plan}" made earlier and makes no more. '
            "Backups are kept. If this is another plan, give it a name of its own.",
            changes=change,
            plan=graph.plan.name,
        )


def _step_view(context: PlanContext, node: StepState) -> StepView:
    step, model, paths = node.step, None, node.step.inputs
    tokens, limit = context.budgets.get(step.number, (0, 0))
    if any(unit.own for unit in node.units):  # otherwise an item such as /api is only a value
        paths += step.for_each
    with suppress(DshError):
        model = context.roles.worker(step)
    second = context.roles.second(step, model) if model and node.status != "ok" else None
    view = StepView(
        step=step,
        status="todo",
        needs=tuple(source.step.number for source in node.sources),
        outside=(*filter(os.path.isabs, paths), *node.links),
        model=model.id if model else "",
        second_model=second.id if second else "",
        tokens=tokens,
        token_limit=limit,
        undeclared=tuple(approval.undeclared_inputs(node)),
        input_warnings=_input_warnings(node),
        scripts=_scripts(node),
        second_scripts=_scripts(node, seconds=True),
    )
    if not node.waits_for:
        return with_progress(context, view, node, {})
    steps = short_list([str(source.number) for source in node.waits_for])
    note = msg("Will run again if step {steps} gives a new result.", steps=steps)
    return replace(view, note=note if node.recorded() else "", warnings=_early_warnings(view, node))


def with_progress(
    context: PlanContext, view: StepView, node: StepState, monitors: Mapping[str, JobMonitor]
) -> StepView:
    """`view` is from before the run, and the step's sources are now verified."""
    journal, step, status = context.journal, node.step, node.status
    view = replace(view, status=status, note="", failure=None, report=None, outputs={}, edited=())
    view = replace(view, evidence=None, not_kept="", rewritten="", script_diff="")
    view = replace(view, scripts=_scripts(node), second_scripts=_scripts(node, seconds=True))
    if step.for_each and not node.problem:
        view = replace(view, items=_items_view(node, journal.state))
    if status in ("ok", "failed"):
        view = replace(view, transcripts=journal.session_logs(step.key))
    if status != "ok":
        view = replace(view, warnings=_early_warnings(view, node))
        return _unfinished(view, node, journal.state, monitors)
    keys = node.recorded()
    records, edited = [journal.state.records[key] for key in keys], edited_outputs(journal, keys)
    report = records[0].report if records else None
    if changed := next((record.report for record in records if record.report.replaced), None):
        view = replace(view, rewritten=changed.rewritten, script_diff=_script_diff(changed))
    return replace(
        view,
        model=(report and report.model) or view.model,
        attempts=max((record.report.attempts for record in records), default=0),
        report=report,
        evidence=evidence_of(step, records),
        second_model="",
        outputs={n: v.path for key in keys for n, v in outputs_of(journal, key).items() if v},
        edited=edited,
        not_kept=next((from_data(r.report.not_kept) for r in records if r.report.not_kept), ""),
        result_id=digest_of(
            [
                (sorted(r.fingerprint.items()), sorted((r.outputs | r.edits).items()))
                for r in records
            ]
        ),
        made_at=min((record.since for record in records), default=0) / 1000 or None,
        warnings=(
            *_warnings(node, records, edited),
            *_first_warnings(from_data(text) for each in records for text in each.report.warnings),
            *agreement_warnings(step, records),
            *_script_warnings(view, node),
            *_new_versions(step, records, context.roles),
        ),
    )


def _scripts(node: StepState, seconds: bool = False) -> dict[str, Code]:
    scripts = node.library.files_of(node.step)
    return {script.name: script.code for script in scripts if bool(script.first) == seconds}


def _script_diff(report: Report) -> str:
    old = report.replaced.source if report.replaced else ""
    new = "\n".join(code.source for code in report.code)
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "before", "now", lineterm="")
    return "\n".join(lines)


def _script_warnings(view: StepView, node: StepState) -> Iterator[str]:
    if view.rewritten and view.rewritten != NEW_TASK:
        reason = one_line(view.rewritten, 300)
        yield msg(
            "The model wrote a new script, so it may calculate differently. {reason}", reason=reason
        )
    proofs = (script.known.proof for script in node.library.of(node.step) if script.known)
    if fixed := {key: None for proof in proofs for key in proof.fixed}:
        yield msg("Its script needs the model again for another {names}.", names=short_list(fixed))


def _items_view(node: StepState, state: State) -> ItemsView:
    failed = islice(node.having(UnitState.FAILED), MOST_FAILURES_SHOWN)
    return ItemsView(
        total=len(node.units),
        ok=len(node.units) - node.count(*UNVERIFIED, UnitState.SKIPPED),
        failed=node.count(UnitState.FAILED),
        causes={
            u.item or "": state.failures[u.key].cause for u in failed if u.key in state.failures
        },
        skipped=node.items(UnitState.SKIPPED),
    )


def _unfinished(
    view: StepView, node: StepState, state: State, monitors: Mapping[str, JobMonitor]
) -> StepView:
    unit = node.first(UnitState.RUNNING, UnitState.FAILED)
    key = unit.key if unit else node.step.key
    failure = state.failures.get(key)
    attempts, cause = (failure.attempts, failure.cause) if failure else (0, None)
    view = replace(view, attempts=attempts, failure=cause)
    if monitor := monitors.get(key):
        view = replace(
            view, note=join(" · ", [monitor.solution, monitor.activity]), live=monitor.live
        )
    if view.status == "running":
        return replace(view, attempts=attempts + 1)
    if view.status == "failed":
        return replace(view, failure=node.problem.message) if node.problem else view
    if node.problem:
        return replace(view, note=node.problem.message)
    if node.count(UnitState.DISPUTED):
        return replace(view, note=msg("Two solutions differ. Neither has reached the folder."))
    if (unit := node.first(*UNCOMMITTED)) and (record := state.records.get(unit.key)):
        view = replace(view, attempts=record.report.attempts)
    if node.count(UnitState.HELD):
        return replace(view, note=msg("Verified. It reaches the folder when you have answered."))
    if node.count(*TO_START):
        return replace(view, note=node.note)
    return replace(view, note=msg("Verified. It reaches the folder when the run comes to it."))


def _input_warnings(node: StepState) -> tuple[str, ...]:
    if node.step.run or (node.status == "ok" and not node.waits_for):
        return ()
    from dsh_notebook.engine.readability import input_warnings  # a finished plan needs none

    return input_warnings(node)


def _early_warnings(view: StepView, node: StepState) -> tuple[str, ...]:
    return (*_warnings(node, (), ()), *_first_warnings(view.input_warnings))


def _first_warnings(warnings: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(warnings))
    more = len(distinct) - MOST_NAMES
    rest = [msg("More warnings: {n:,}.", n=more)] if more > 0 else []
    return distinct[:MOST_NAMES] + rest


def _warnings(node: StepState, records: Sequence[Record], edited: Sequence[str]) -> tuple[str, ...]:
    """`records` are those of its units, once the step is done."""
    withheld = node.versions.withheld.difference(*(unit.inputs for unit in node.units[:1]))
    deleted = [name for record in records for name, digest in record.outputs.items() if not digest]
    lists = {
        msg("Edited by you, so not as the step made it"): edited,
        msg("Left out, as likely to hold keys (name a file in `inputs` to use it)"): sorted(
            withheld
        ),
        msg("Deleted from the folder (backups are kept)"): deleted,
        msg("Dropped, as they were not declared outputs"): [
            name for record in records for name in record.report.dropped
        ],
        msg("Repairs to the model's code"): [r for each in records for r in each.report.repairs],
        msg("Skipped items"): node.items(UnitState.SKIPPED),
    }
    return tuple(
        msg("{what}: {names}.", what=what, names=short_list(dict.fromkeys(names), MOST_NAMES))
        for what, names in lists.items()
        if names
    )


def _new_versions(step: Step, records: Sequence[Record], roles: ModelRoles) -> Iterator[str]:
    """A changed model or package is shown, and reruns nothing."""
    again = msg("`run --again {number}` redoes it.", number=step.number)
    with suppress(DshError):  # with no model there is nothing to compare
        now = [m.id for retry in (False, True) if records and (m := roles.worker(step, retry))]
        others = {record.report.model for record in records}.difference(now, [""])
        if others and (first := roles.worker(step)) and (second := roles.second(step, first)):
            others.discard(second.id)  # the user chose its solution
        if others:
            yield msg(
                "Made by {earlier}; the step's model is now {model}. {again}",
                earlier=short_list(sorted(others)),
                model=now[0],
                again=again,
            )
    packages = {package for record in records for package in record.report.packages.items()}
    changes = [
        f"{name} {version} (now {installed or 'not installed'})"
        for name, version in sorted(packages)
        if (installed := installed_version(name, roles.config.interpreters)) != version
    ]
    if changes:
        yield msg("Made with {packages}. {again}", packages=short_list(changes), again=again)
