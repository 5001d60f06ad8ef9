"""From a desk to what is shown of its plan, with the commands that apply."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.views import PlanView, SplitView, StepView
from dsh_notebook.errors import DshError
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.state import history
from dsh_notebook.state.phases import commands_of, status_of
from dsh_notebook.state.records import RunStatus
from dsh_notebook.text import one_line, short_list


def plan_view(context: PlanContext, graph: Graph, usage: Usage) -> PlanView:
    steps = context.step_views(graph)
    terms, approved = context.terms(graph), context.approval.terms()
    is_approved = context.is_approved(graph)
    view = PlanView(
        slug=context.plan.slug,
        name=context.plan.name,
        objective=context.plan.objective,
        folder=context.journal.folder,
        status="ready",
        reason="",
        commands={},
        approved=is_approved,
        changes=approved.changes_to(terms) if approved and not is_approved else "",
        hosts=terms.hosts,
        confinement=probe().description,
        needs_unconfined=context.needs_unconfined(),
        notices=(*notices(context), *_removal_notice(graph)),
        steps=(),
        split=None,
        lessons=(),
        usage=usage,
    )
    return updated(context, view, steps, context.standing(graph, steps), usage)


def updated(
    context: PlanContext,
    view: PlanView,
    steps: Sequence[StepView],
    standing: RunStatus,
    usage: Usage,
) -> PlanView:
    commands, reason = dict(commands_of(standing.phase)), standing.reason
    if standing.phase != "running":
        if not view.approved:
            commands = {"approve": "Approve and run"}
            reason = "Nothing runs until you approve it: on its card, with `approve`, or --yes."
        with suppress(DshError):  # there is nothing to undo
            (last,) = history.chosen_steps(context.plan, context.journal, None)
            undo = f"Undo step {last.number} ({one_line(last.title, 30)})"
            commands |= {"diff": "Show changes", "undo": undo}
        if view.approved and any(can_freeze(step) for step in steps):
            commands["freeze"] = "Freeze as code"
        if context.journal.state.runs:
            commands["forget"] = "Forget"
    split = None
    if proposed := standing.split:
        parts = parse_plan(proposed.text, context.plan.checks).steps[proposed.step - 1 :][
            : proposed.parts
        ]
        split = SplitView(proposed.step, parts)
    view = replace(
        view,
        status=status_of(standing.phase),
        reason=reason,
        commands=commands,
        steps=tuple(steps),
        split=split,
        lessons=tuple(lesson.text for lesson in context.journal.state.lessons),
        usage=usage,
    )
    return replace(view, panels=context.roles.runtime.plugins.panel_texts(view))


def notices(context: PlanContext) -> tuple[str, ...]:
    notices = list(context.roles.config.warnings)
    for name in {name for step in context.plan.steps for name in context.roles.names(step)}:
        try:
            context.roles.find(name)
        except DshError as error:
            notices.append(str(error))
    outputs = {name for step in context.plan.steps for name in step.outputs}
    if shared := {n: plan for n, plan in context.written_by_others.items() if n in outputs}:
        notices.append(
            f"{short_list(shared)} is also written by the plan {short_list(set(shared.values()))}. "
            "Give each plan its own files, unless one is to edit the other's result."
        )
    return tuple(notices)


def _removal_notice(graph: Graph) -> list[str]:
    files = graph.obsolete_files
    removed = short_list([name for name, placed in files.items() if not placed.original], 50)
    restored = short_list([name for name, placed in files.items() if placed.original], 50)
    changes = [f"removes {removed}"] if removed else []
    changes += [f"puts back your own version of {restored}"] if restored else []
    if not changes:
        return []
    return [
        f'Running it {" and ".join(changes)}, which the plan "{graph.plan.name}" made earlier and '
        "makes no more. Backups are kept. If this is another plan, give it a name of its own."
    ]


def can_freeze(view: StepView) -> bool:
    return bool(view.report and view.report.code and not view.step.for_each)
