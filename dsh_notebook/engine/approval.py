"""Deciding whether the user's approval covers what a run would do."""

from msgspec.structs import replace

from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.graph import TO_START, Graph, StepState
from dsh_notebook.errors import DshError
from dsh_notebook.executor.variables import is_staged
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.i18n import msg
from dsh_notebook.plan.model import Plan
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.state.approvals import Terms
from dsh_notebook.text import short_list


def terms_of(context: PlanContext, graph: Graph) -> Terms:
    """What approving the plan would allow now."""
    links = {link for node in graph.steps for link in node.links}
    undeclared = {name for node in graph.steps for name in undeclared_inputs(node)}
    hosts = (*context.roles.hosts(graph.plan), *([context.dask.host] if context.dask else []))
    return Terms(
        graph.plan.text,
        hosts,
        probe().name,
        tuple(sorted(links)),
        tuple(sorted(undeclared)),
        graph.library.texts(),
    )


def is_approved(approved: Terms | None, wanted: Terms, graph: Graph) -> bool:
    if all(node.verified for node in graph.steps):  # their models have seen the files
        wanted = replace(wanted, undeclared=())
    return bool(approved and approved.covers(wanted))


def approve(context: PlanContext, unconfined: bool) -> None:
    if needs_unconfined(context.plan) and not unconfined:
        raise DshError(
            msg(
                "No sandbox works here, so this plan's code would run with all your rights. "
                "If you accept that, approve it with --unconfined."
            )
        )
    context.approval.give(terms_of(context, context.graph()))


def require_approval(context: PlanContext, graph: Graph) -> Terms:
    approved = context.approval.terms()
    if not (approved and is_approved(approved, terms_of(context, graph), graph)):
        raise DshError(
            f"The plan {'has changed since it was' if approved else 'is not'} approved, so "
            "nothing was run. Approve it on its card, with `approve`, or with --yes."
        )
    return approved


def require_step_approval(node: StepState, approved: Terms) -> None:
    """During a run, since the folder may have changed after it began."""
    if links := sorted(set(node.links).difference(approved.links)):
        raise DshError(f"The input {links[0]} leads out of the folder. Approve the plan again.")
    unapproved = sorted(set(undeclared_inputs(node)).difference(approved.undeclared))
    if unapproved and node.count(*TO_START):
        raise DshError(
            f"The model of step {node.step.number} would see {short_list(unapproved)}, which the "
            "approval does not name. Approve the plan again, or give the step `inputs`."
        )


def needs_unconfined(plan: Plan) -> bool:
    return not probe().enforced and any(step.access != "read" for step in plan.steps)


def undeclared_inputs(node: StepState) -> list[str]:
    """The user's files that the step's model sees only because it sees the whole folder."""
    step = node.step
    if not (step.whole_folder and step.uses_model and node.units):
        return []
    named = [*step.inputs, *filter(literal_name, step.outputs)]
    return [
        name
        for name, version in node.units[0].shared.items()
        if not (version.maker or is_staged(name) or any(matches(p, name) for p in named))
    ]
