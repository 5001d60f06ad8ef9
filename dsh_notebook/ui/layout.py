"""What is shown of a plan. Until it is approved, nothing that approval allows is folded."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from dsh_notebook.engine.views import ItemsView, PlanView, SplitView, StepView
from dsh_notebook.models.replay import HOST as RECORDED_HOST
from dsh_notebook.plan.checks import describe
from dsh_notebook.plan.fields import FIELDS, given_fields
from dsh_notebook.plan.model import Step
from dsh_notebook.text import duration, short_list
from dsh_notebook.ui.commands import COMMANDS
from dsh_notebook.ui.hints import MAGIC, Hints, hints_for
from dsh_notebook.ui.language import tr
from dsh_notebook.ui.text import counted, joined, uncoloured
from dsh_notebook.ui.tree import Node, node, optional

MARKS = {"todo": "○", "running": "◐", "ok": "✓", "failed": "✕"}
_STEP_STATES = {"todo": "to do", "running": "running", "ok": "verified", "failed": "failed"}
_TONES = {"running": "busy", "ok": "good", "done": "good", "failed": "bad", "stopped": "bad"}
_ACCESS = {
    "read": "Reads its inputs and runs no code. No network.",
    "read-shell": "Runs code and changes no file. No network.",
    "write": "Runs code and writes only its outputs. No network.",
    "full": "Runs code, uses the network, and may change any file that it sees.",
}
_MOST_LISTED = 10


class Live(NamedTuple):
    """What only a live card knows of a step."""

    seconds_left: float | None = None
    controls: tuple[Node, ...] = ()


def layout(
    view: PlanView,
    *controls: Node | None,
    elapsed: float | None = None,
    live: Mapping[int, Live] = {},
    program: str = MAGIC,
) -> Node:
    """The whole plan, with the front end's own controls at its foot."""
    verified = sum(step.status == "ok" for step in view.steps)
    hints = hints_for(view, program)
    tone = _TONES.get(view.status, "warn") if view.approved else "warn"
    return node(
        ".card",
        node(
            ".head",
            node(
                ".line", node("span.name", view.name), node(f"span.chip.{tone}", tr(_status(view)))
            ),
            optional(".prose", view.objective),
        ),
        node("progress.bar", value=str(verified), max=str(len(view.steps)))
        if view.status == "running"
        else None,
        _box("Changed since you approved it", diff(view.changes)) if view.changes else None,
        node(
            ".steps.scroll" if view.approved and len(view.steps) > _MOST_LISTED else ".steps",
            *(
                _step(step, view.approved, live.get(step.step.number, Live()), hints)
                for step in view.steps
            ),
        ),
        *(_box(title, _prose(text)) for title, text in view.panels.items()),
        _split(view.split) if view.split else None,
        node(
            ".foot",
            None if view.approved else _terms(view),
            *(node(".callout.warn", *_worded(hints.named(notice))) for notice in view.notices),
            node(".prose", *_worded(hints.named(tr(view.reason))), role="status"),
            *controls,
            _folded(f"Lessons ({len(view.lessons)})", *map(_prose, view.lessons))
            if view.lessons
            else None,
            _folded("What was approved", _terms(view)) if view.approved else None,
            node(".muted", tr(totals(view, elapsed))),
        ),
    )


def seen(view: PlanView) -> str:
    """A digest of all that a decision about the plan, as it is shown, rests on."""
    steps = [(s.step, s.status, s.model, s.outside, s.undeclared) for s in view.steps]
    terms = (view.objective, view.hosts, view.confinement, view.approved, sorted(view.notices))
    standing = (view.status, view.reason, view.split)
    return sha256(ascii((steps, terms, standing)).encode()).hexdigest()[:16]


def is_out_of_date(view: PlanView) -> bool:
    """It has run, and a step's note tells why its result no longer holds."""
    stale = any(step.status == "todo" and step.note for step in view.steps)
    return stale and view.status == "ready" and "forget" in view.commands


def _status(view: PlanView) -> str:
    if not view.approved:
        return "Needs approval"
    return "Out of date" if is_out_of_date(view) else view.status.capitalize()


def mark(view: StepView) -> str:
    return "✎" if view.edited and view.status == "ok" else MARKS[view.status]


def totals(view: PlanView, elapsed: float | None = None) -> str:
    verified = sum(step.status == "ok" for step in view.steps)
    usage = view.usage
    return joined(
        f"{verified} of {counted(len(view.steps), 'step')} verified",
        duration(elapsed) if elapsed and elapsed >= 0.5 else "",
        counted(usage.requests, "model request") if usage.requests else "",
        counted(usage.tokens, "token") if usage.requests else "",
        "recorded replies" if usage.requests and RECORDED_HOST in view.hosts else "",
    )


def outcome(view: PlanView, command: str, program: str) -> str:
    """One line on where a command has left the plan."""
    if view.status == "running" and command in ("pause", "stop"):
        return f"{view.name}: asked to {command}."
    state = "approved" if command == "approve" else view.status if view.approved else "not approved"
    reason = hints_for(view, program).named(view.reason)
    return f"{view.name}: {state}. {totals(view)}. {reason}".rstrip()


def run_report(view: PlanView, command: str, program: str) -> str:
    """The outcome of a run, under every warning."""
    warnings = [notice for notice in view.notices if notice not in view.reason]
    for each in view.steps:
        warnings += [f"Step {each.step.number} ({each.step.title}): {w}" for w in each.warnings]
    hints = hints_for(view, program)
    return "\n".join([*(f"⚠ {hints.named(w)}" for w in warnings), outcome(view, command, program)])


def items_line(items: ItemsView) -> str:
    return joined(
        f"{items.ok:,} of {counted(items.total, 'item')} verified",
        f"{items.failed:,} failed" if items.failed else "",
        f"{len(items.skipped):,} skipped" if items.skipped else "",
    )


def diff(text: str) -> Node:
    tones = {"+": ".added", "-": ".removed"}
    lines = text.rstrip("\n").splitlines(keepends=True)
    return node("pre.code", *(node(f"span{tones.get(line[0], '')}", line) for line in lines))


def _step(view: StepView, approved: bool, live: Live, hints: Hints) -> Node:
    step, report = view.step, view.report
    tone = _TONES.get(view.status, "plain")
    checks = report.checks if report else ()
    # It quotes the step's own output, where a bare word is no command.
    failure = hints.named(uncoloured(view.failure or "").strip(), but=tuple(COMMANDS))
    return node(
        ".step",
        node(
            ".line",
            node(f"span.mark.ink-{tone}", mark(view), title=tr(_STEP_STATES[view.status])),
            node("span.title", f"{step.number}. {step.title}"),
            *_chips(view),
        ),
        node(
            ".body",
            optional(".muted", tr(view.note)),
            _items(view.items, live.seconds_left) if view.items else None,
            optional(".callout.bad", *_worded(failure)) if view.status != "ok" else None,
            *(node(".callout.warn", *_worded(f"⚠ {hints.named(tr(w))}")) for w in view.warnings),
            optional("pre.code.live", "\n".join(uncoloured(view.live).splitlines()[-8:])),
            *(
                node(
                    ".line",
                    node("span.ink-good", "✓") if result.passed else node("span.ink-bad", "✕"),
                    node("span.mono", result.check),
                    optional("span.muted", result.detail),
                )
                for result in checks
            ),
            node(".callout.warn", tr(f"The model asks: {report.open_questions}"))
            if report and report.open_questions
            else None,
            _folded("Details", _scope(step, view.outside))
            if approved
            else _scope(step, view.outside, view.undeclared),
            *live.controls,
        ),
        key=step.key,
    )


def _chips(view: StepView) -> Iterable[Node]:
    step = view.step
    if view.edited:
        yield node("span.chip.warn", tr("Edited by you"))
    yield node("span.chip", f"run: {step.run}" if step.run else view.model or "model")
    yield node(
        "span.chip.warn" if step.access == "full" else "span.chip", tr(f"{step.access} access")
    )
    for text in (
        view.needs and f"after {short_list([str(number) for number in view.needs])}",
        *(chip(value) for key, value in given_fields(step).items() if (chip := FIELDS[key].chip)),
        view.tokens and f"{view.tokens:,} of {view.token_limit:,} tokens",
        view.attempts > 1 and f"attempt {view.attempts}",
        view.report and duration(view.report.seconds),
    ):
        if isinstance(text, str):
            yield node("span.chip", tr(text))


def _scope(step: Step, outside: tuple[str, ...] = (), undeclared: tuple[str, ...] = ()) -> Node:
    """All that a step may do."""
    reads = [node("span.mono", name) for name in step.inputs if name not in outside]
    reads += [
        node("span.mono.warn", tr(f"{name} (outside the folder, read-only)")) for name in outside
    ]
    if step.whole_folder:
        reads.insert(0, node("span", tr("The whole folder.")))
    return _table(
        ("Access", _prose(tr(_ACCESS[step.access]))),
        *(
            (FIELDS[key].label, node(".mono", FIELDS[key].format(value)))
            for key, value in given_fields(step).items()
            if FIELDS[key].label
        ),
        ("Reads", optional(".line", *reads)),
        ("Model sees", _names(undeclared) if undeclared else None),
        ("Writes", optional(".line", *(node("span.mono", name) for name in step.outputs))),
        ("Checks", optional("", *(node(".mono", describe(check)) for check in step.checks))),
        ("Instructions", None if step.run else optional("pre.quote", step.instructions.strip())),
        ("Code", optional("pre.code", step.code.strip("\n"))),
    )


def _names(undeclared: tuple[str, ...]) -> Node:
    why = f"{counted(len(undeclared), 'file')}, as the step declares no inputs:"
    names = "\n".join(name.replace("\n", r"\n") for name in undeclared)
    return node("", _prose(tr(why)), node("pre.code.names", names, tabindex="0"))


def _items(items: ItemsView, seconds_left: float | None) -> Node:
    left = f"about {duration(seconds_left)} left" if seconds_left else ""
    failed = list(items.causes.items())
    return node(
        ".items",
        node("progress.bar", value=str(items.ok), max=str(items.total)),
        node(".muted", tr(joined(items_line(items), left))),
        *(node(".callout.bad", f"{item}: {cause}") for item, cause in failed[:_MOST_LISTED]),
    )


def _split(split: SplitView) -> Node:
    return _box(
        f"The model proposes to split step {split.step}",
        *(
            node(".part", node(".title", f"{split.step}.{index} {part.title}"), _scope(part))
            for index, part in enumerate(split.parts, 1)
        ),
    )


def _terms(view: PlanView) -> Node:
    confinement = " ".join(map(tr, re.split(r"(?<=\.) (?=[A-Z])", view.confinement)))
    return _table(
        ("Folder", node(".mono", str(view.folder))),
        ("Data goes to", _prose(", ".join(view.hosts) or tr("No model."))),
        ("Confinement", node(".callout.bad" if view.needs_unconfined else "", confinement)),
    )


def _table(*rows: tuple[str, Node | None]) -> Node:
    cells = [(node(".label", tr(label)), node(".value", value)) for label, value in rows if value]
    return node(".table", *(node(".row", *pair) for pair in cells))


def _box(title: str, *children: Node) -> Node:
    return node(".box", node(".title", tr(title)), *children)


def _folded(title: str, *children: Node) -> Node:
    return node("details.fold", node("summary.muted", tr(title)), *children, key=title.split()[0])


def _worded(text: str) -> list[Node | str]:
    """One of our messages, with the commands in its backticks set apart."""
    pieces = re.split(r"`([^`\n]+)`", text)
    return [node("span.word", piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _prose(text: str) -> Node:
    return node(".prose", text)
