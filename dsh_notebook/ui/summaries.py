"""Marks and single lines on a plan and its steps, for the card, the terminal and cells."""

from dsh_notebook.engine.views import ItemsView, PlanView, StepView
from dsh_notebook.i18n import msg, plural
from dsh_notebook.models.replay import HOST as RECORDED_HOST
from dsh_notebook.text import duration
from dsh_notebook.ui.hints import hints_for
from dsh_notebook.ui.params import described
from dsh_notebook.ui.text import joined

MARKS = {"todo": "○", "running": "◐", "ok": "✓", "failed": "✕"}


def all_notices(view: PlanView) -> tuple[str, ...]:
    return (*view.notices, view.offer.notice) if view.offer else view.notices


def verified_count(view: PlanView) -> int:
    return sum(step.status == "ok" for step in view.steps)


def mark(view: StepView) -> str:
    return "✎" if view.edited and view.status == "ok" else MARKS[view.status]


def is_quiet(view: StepView) -> bool:
    """A model's result that only passed its checks gets no green tick."""
    return bool(view.evidence and view.evidence.level == "checked" and not view.step.run)


def evidence_line(view: StepView) -> str:
    if not (view.evidence and view.evidence.detail):
        return ""
    if view.is_confirmed:
        return msg("Confirmed. {detail}", detail=view.evidence.detail)
    return msg("Not confirmed. {detail}", detail=view.evidence.detail)


def totals(view: PlanView, elapsed: float | None = None, costs: bool = True) -> str:
    usage, steps, ok = view.usage, len(view.steps), verified_count(view)
    parts: list[str] = [
        plural("{ok} of {n:,} step verified", "{ok} of {n:,} steps verified", steps, ok=ok)
    ]
    if confirmed := sum(step.is_confirmed for step in view.steps):
        parts.append(msg("{n:,} confirmed", n=confirmed))
    if elapsed and elapsed >= 0.5:
        parts.append(duration(elapsed))
    if not costs:
        parts += [msg("recorded replies")] if RECORDED_HOST in view.hosts else []
    elif usage.requests:
        parts.append(plural("{n:,} model request", "{n:,} model requests", usage.requests))
        parts.append(plural("{n:,} token", "{n:,} tokens", usage.tokens))
        if RECORDED_HOST in view.hosts:
            parts.append(msg("recorded replies"))
    return joined(*parts)


def outcome(view: PlanView, command: str, program: str, costs: bool = True) -> str:
    """One line on the plan's status after a command. In a notebook the card has the costs."""
    name = f"{view.name} ({described(view.params)})" if view.params else view.name
    if view.status == "running" and command in ("pause", "stop"):
        return f"{name}: asked to {command}."
    state = "approved" if command == "approve" else view.status if view.approved else "not approved"
    reason = hints_for(view, program).expand(view.reason)
    return f"{name}: {state}. {totals(view, costs=costs)}. {reason}".rstrip()


def items_line(items: ItemsView) -> str:
    total, ok = items.total, items.ok
    return joined(
        plural("{ok:,} of {n:,} item verified", "{ok:,} of {n:,} items verified", total, ok=ok),
        msg("{n:,} failed", n=items.failed) if items.failed else "",
        msg("{n:,} skipped", n=len(items.skipped)) if items.skipped else "",
    )
