"""From a desk to what is shown of its plan, with the commands that apply."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.models.types import Usage
from dsh_notebook.plans.language.format import parse_plan
from dsh_notebook.plans.record import history
from dsh_notebook.plans.record.state import Standing
from dsh_notebook.plans.record.transitions import commands_of, status_of
from dsh_notebook.plans.running.desk import Desk
from dsh_notebook.plans.running.survey import Survey
from dsh_notebook.plans.views import PlanView, SplitView, StepView
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.text import one_line, some


def plan_view(desk: Desk, survey: Survey, usage: Usage) -> PlanView:
    steps = desk.step_views(survey)
    terms, approved = desk.terms(survey), desk.approval.terms()
    is_approved = desk.is_approved(survey)
    view = PlanView(
        slug=desk.plan.slug,
        name=desk.plan.name,
        objective=desk.plan.objective,
        folder=desk.journal.folder,
        status="ready",
        reason="",
        commands={},
        approved=is_approved,
        changes=approved.changes_to(terms) if approved and not is_approved else "",
        hosts=terms.hosts,
        confinement=probe().description,
        needs_unconfined=desk.needs_unconfined(),
        notices=(*notices(desk), *_removal_notice(survey)),
        steps=(),
        split=None,
        lessons=(),
        usage=usage,
    )
    return updated(desk, view, steps, desk.standing(survey, steps), usage)


def updated(
    desk: Desk, view: PlanView, steps: Sequence[StepView], standing: Standing, usage: Usage
) -> PlanView:
    commands, reason = dict(commands_of(standing.phase)), standing.reason
    if standing.phase != "running":
        if not view.approved:
            commands = {"approve": "Approve and run"}
            reason = "Nothing runs until you approve it: on its card, with `approve`, or --yes."
        with suppress(DshError):  # there is nothing to undo
            (last,) = history.chosen_steps(desk.plan, desk.journal, None)
            undo = f"Undo step {last.number} ({one_line(last.title, 30)})"
            commands |= {"diff": "Show changes", "undo": undo}
        if view.approved and any(can_freeze(step) for step in steps):
            commands["freeze"] = "Freeze as code"
        if desk.journal.state.runs:
            commands["forget"] = "Forget"
    split = None
    if proposed := standing.split:
        parts = parse_plan(proposed.text).steps[proposed.step - 1 :][: proposed.parts]
        split = SplitView(proposed.step, parts)
    return replace(
        view,
        status=status_of(standing.phase),
        reason=reason,
        commands=commands,
        steps=tuple(steps),
        split=split,
        lessons=tuple(lesson.text for lesson in desk.journal.state.lessons),
        usage=usage,
    )


def notices(desk: Desk) -> tuple[str, ...]:
    notices = list(desk.cast.config.warnings)
    for name in {name for step in desk.plan.steps for name in desk.cast.names(step)}:
        try:
            desk.cast.find(name)
        except DshError as error:
            notices.append(str(error))
    outputs = {name for step in desk.plan.steps for name in step.outputs}
    if shared := {n: plan for n, plan in desk.written_by_others.items() if n in outputs}:
        notices.append(
            f"{some(shared)} is also written by the plan {some(set(shared.values()))}. "
            "Give each plan its own files, unless one is to edit the other's result."
        )
    return tuple(notices)


def _removal_notice(survey: Survey) -> list[str]:
    files = survey.obsolete_files
    removed = some([name for name, placed in files.items() if not placed.original], 50)
    restored = some([name for name, placed in files.items() if placed.original], 50)
    changes = [f"removes {removed}"] if removed else []
    changes += [f"puts back your own version of {restored}"] if restored else []
    if not changes:
        return []
    return [
        f'Running it {" and ".join(changes)}, which the plan "{survey.plan.name}" made earlier and '
        "makes no more. Backups are kept. If this is another plan, give it a name of its own."
    ]


def can_freeze(view: StepView) -> bool:
    return bool(view.report and view.report.code and not view.step.for_each)
