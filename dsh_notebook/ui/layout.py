"""What is shown of a plan. Until it is approved, nothing that approval allows is folded."""

import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from dsh_notebook.engine.views import ItemsView, PlanView, SplitView, StepView
from dsh_notebook.i18n import join, msg, plural, translate
from dsh_notebook.plan.checks import describe
from dsh_notebook.plan.fields import FIELDS, given_fields
from dsh_notebook.plan.model import Step
from dsh_notebook.state.records import Code
from dsh_notebook.text import duration, one_line, short_list
from dsh_notebook.ui.commands import COMMANDS
from dsh_notebook.ui.disagreements import side_by_side
from dsh_notebook.ui.hints import MAGIC, Hints, hints_for
from dsh_notebook.ui.origins import age, origin
from dsh_notebook.ui.params import described
from dsh_notebook.ui.summaries import (
    all_notices,
    evidence_line,
    is_quiet,
    items_line,
    mark,
    outcome,
    totals,
    verified_count,
)
from dsh_notebook.ui.text import joined, strip_colours
from dsh_notebook.ui.tree import Node, as_text, node, optional, translated

_STEP_STATUSES = {
    "todo": msg("to do"),
    "running": msg("running"),
    "ok": msg("verified"),
    "failed": msg("failed"),
}
_PLAN_STATUSES = {
    "ready": msg("Ready"),
    "running": msg("Running"),
    "paused": msg("Paused"),
    "stopped": msg("Stopped"),
    "done": msg("Done"),
}
_TONES = {"running": "busy", "ok": "good", "done": "good", "failed": "bad", "stopped": "bad"}
_ACCESS = {  # the chip, and the row among the details
    "read": (msg("read access"), msg("Reads its inputs and runs no code. No network.")),
    "read-shell": (msg("read-shell access"), msg("Runs code and changes no file. No network.")),
    "write": (msg("write access"), msg("Runs code and writes only its outputs. No network.")),
    "full": (
        msg("full access"),
        msg("Runs code, uses the network, and may change any file that it sees."),
    ),
}
_MOST_LISTED = 10


class Live(NamedTuple):
    """What a live card adds to a step."""

    seconds_left: float | None = None
    controls: tuple[Node, ...] = ()


def layout(
    view: PlanView,
    *controls: Node | None,
    elapsed: float | None = None,
    live: Mapping[int, Live] = {},
    choices: Sequence[Node] = (),
    program: str = MAGIC,
    language: str = "en",
    saved: bool = False,
) -> Node:
    """The whole plan, with the front end's own controls at the bottom.

    A card that is `saved` in a notebook leaves out what would differ after a run with no work.
    """
    hints = hints_for(view, program)
    tone = _TONES.get(view.status, "warn") if view.approved else "warn"
    title = node(".line", node("span.name", view.name), node(f"span.chip.{tone}", _status(view)))
    steps = (
        _step(step, view.approved, live.get(step.step.number, Live()), hints, language, saved)
        for step in view.steps
    )
    scrolls = view.approved and len(view.steps) > _MOST_LISTED
    bar = node("progress.bar", value=str(verified_count(view)), max=str(len(view.steps)))
    lessons = msg("Lessons ({n})", n=len(view.lessons))
    card = node(
        ".card",
        node(".head", title, optional(".prose", view.objective), _values(view)),
        bar if view.status == "running" else None,
        _box(msg("Changed since you approved it"), diff(view.changes)) if view.changes else None,
        node(".steps.scroll" if scrolls else ".steps", *steps),
        *(_box(title, _prose(text)) for title, text in view.panels.items()),
        _split(view.split) if view.split else None,
        side_by_side(view.disagreement, choices) if view.disagreement else None,
        node(
            ".foot",
            None if view.approved else _terms(view),
            *(
                node(".callout.warn", *_message(text, hints, language))
                for text in all_notices(view)
            ),
            node(".prose", *_message(view.reason, hints, language), role="status"),
            *controls,
            _folded(lessons, *map(_prose, view.lessons)) if view.lessons else None,
            _folded(msg("What was approved"), _terms(view, saved)) if view.approved else None,
            node(".muted", totals(view, elapsed, costs=not saved)),
        ),
    )
    return translated(card, language)


def view_digest(view: PlanView) -> str:
    """A digest of everything shown that a user's decision depends on."""
    steps = [
        (s.step, s.status, s.model, s.outside, s.undeclared, s.scripts, s.second_scripts)
        for s in view.steps
    ]
    terms = (view.objective, view.hosts, view.confinement, view.approved, sorted(view.notices))
    status = (view.status, view.reason, view.split, view.disagreement, view.offer)
    return sha256(ascii((steps, terms, status, view.params)).encode()).hexdigest()[:16]


def result_digest(view: StepView) -> str:
    """Which result a verified step shows. It is the same in every clone of the folder."""
    step, scripts = view.step, sorted((n, c.source.split()) for n, c in view.scripts.items())
    shown = (step.number, step.text.split(), step.params, view.result_id, scripts)
    return sha256(ascii(shown).encode()).hexdigest()[:16]


def is_out_of_date(view: PlanView) -> bool:
    """Whether the plan has run before, and one of its results is now stale."""
    stale = any(step.status == "todo" and step.note for step in view.steps)
    return stale and view.status == "ready" and "forget" in view.commands


def _status(view: PlanView) -> str:
    if not view.approved:
        return msg("Needs approval")
    return msg("Out of date") if is_out_of_date(view) else _PLAN_STATUSES[view.status]


def run_report(view: PlanView, command: str, program: str) -> str:
    """Every warning, and then the outcome of the run."""
    hints = hints_for(view, program)
    lines = [
        f"⚠ {hints.expand(notice)}" for notice in all_notices(view) if notice not in view.reason
    ]
    for each in view.steps:
        step = f"Step {each.step.number} ({each.step.title})"
        lines += [f"⚠ {step}: {hints.expand(warning)}" for warning in each.warnings]
        if evidence := evidence_line(each):
            lines.append(f"{step}: {hints.expand(evidence)}")
        if each.not_kept:
            lines.append(f"{step}: {origin(each)}")
        if each.script_diff and view.usage.requests:  # otherwise an earlier run has shown it
            lines.append(f"{step}: {as_text(_rewrite(each))}")
    return "\n".join([*lines, outcome(view, command, program)])


def diff(text: str, selector: str = "pre.code") -> Node:
    tones = {"+": ".added", "-": ".removed"}
    lines = text.rstrip("\n").splitlines(keepends=True)
    return node(selector, *(node(f"span{tones.get(line[0], '')}", line) for line in lines))


def _values(view: PlanView) -> Node | None:
    values = [node("span.word", described({name: value})) for name, value in view.params.items()]
    return node(".line.values", node("span.muted", msg("For")), *values) if values else None


def _rewrite(view: StepView) -> Node:
    """Where the reason is a surprise, a warning has given it."""
    is_told = any(one_line(view.rewritten, 100)[:-1] in warning for warning in view.warnings)
    title = join(" ", ["" if is_told else view.rewritten, msg("The model changed its script:")])
    hunks = view.script_diff[max(0, view.script_diff.find("@@")) :]
    return node("", node(".muted", title), diff(hunks, "pre.code.names"))


def _step(
    view: StepView, approved: bool, live: Live, hints: Hints, language: str, saved: bool
) -> Node:
    step, report = view.step, view.report
    tone = "quiet" if is_quiet(view) else _TONES.get(view.status, "plain")
    evidence = _message(evidence_line(view), hints, language)
    checks = (
        node(
            ".line",
            node("span.ink-good", "✓") if result.passed else node("span.ink-bad", "✕"),
            node("span.mono", result.check),
            optional("span.muted", result.detail),
        )
        for result in (report.checks if report else ())
    )
    # A failure quotes the step's own output, where a bare word is not a command.
    failure = hints.expand(strip_colours(view.failure or "").strip(), but=tuple(COMMANDS))
    warnings = (join(" ", ["⚠", warning]) for warning in view.warnings)
    asked = report.open_questions if report else ""
    scope = _scope(
        step, view.outside, () if approved else view.undeclared, view.scripts | view.second_scripts
    )
    return node(
        ".step",
        node(
            ".line",
            node(f"span.mark.ink-{tone}", mark(view), title=_STEP_STATUSES[view.status]),
            node("span.title", f"{step.number}. {step.title}"),
            *_chips(view, saved),
            _secrets(step) if approved else None,  # otherwise they are in its scope
        ),
        node(
            ".body",
            optional(".muted", view.note),
            _items(view.items, live.seconds_left) if view.items else None,
            optional(".callout.bad", *_code_spans(failure)) if view.status != "ok" else None,
            *(node(".callout.warn", *_message(text, hints, language)) for text in warnings),
            optional("pre.code.live", "\n".join(strip_colours(view.live).splitlines()[-8:])),
            _rewrite(view) if view.script_diff else None,
            optional(".muted.prose" if is_quiet(view) else ".prose", *evidence),
            *checks,
            optional(".muted.prose", *_code_spans(translate(origin(view), language))),
            node(".callout.warn", msg("The model asks: {text}", text=asked)) if asked else None,
            _folded(msg("Details"), scope) if approved else scope,
            *live.controls,
        ),
        key=step.name,
    )


def _chips(view: StepView, saved: bool) -> Iterable[Node]:
    step = view.step
    if view.edited:
        yield node("span.chip.warn", msg("Edited by you"))
    if view.is_confirmed:
        yield node("span.chip.good", msg("confirmed"))
    elif is_quiet(view):
        yield node("span.chip", msg("checked only"))
    yield node("span.chip", _worker(view))
    if view.second_model and not view.scripts:
        yield node("span.chip", msg("second: {model}", model=view.second_model))
    yield node("span.chip.warn" if step.access == "full" else "span.chip", _ACCESS[step.access][0])
    if view.needs:
        yield node("span.chip", msg("after {steps}", steps=short_list([*map(str, view.needs)])))
    for key, value in given_fields(step).items():
        if chip := FIELDS[key].chip:
            yield node("span.chip", chip(value))
    if view.tokens and not (saved and view.report):
        tokens = msg("{n:,} of {limit:,} tokens", n=view.tokens, limit=view.token_limit)
        yield node("span.chip", tokens)
    if view.attempts > 1:
        yield node("span.chip", msg("attempt {n}", n=view.attempts))
    if view.report and not view.report.from_lock:
        yield node("span.chip", duration(view.report.seconds))
    if made := age(view, saved):
        yield node("span.chip", made)


def _secrets(step: Step) -> Node | None:
    names = msg("secrets: {names}", names=", ".join(step.secrets))
    return node("span.chip", names) if step.secrets else None


def _worker(view: StepView) -> str:
    if view.step.run:
        return f"run: {view.step.run}"
    if (report := view.report) and report.from_lock:
        return "lock.json"
    is_reused = report and report.reused and not view.items
    return msg("kept script") if is_reused else view.model or msg("model")


def _scope(
    step: Step,
    outside: tuple[str, ...] = (),
    undeclared: tuple[str, ...] = (),
    scripts: Mapping[str, Code] = {},
) -> Node:
    """Everything that a step is allowed to do."""
    reads = [node("span", msg("The whole folder."))] if step.whole_folder else []
    reads += [node("span.mono", name) for name in step.inputs if name not in outside]
    for name in outside:
        reads += [node("span.mono.warn", msg("{name} (outside the folder, read-only)", name=name))]
    instructions = "" if step.run else step.instructions.strip()
    return _table(
        (msg("Access"), _prose(_ACCESS[step.access][1])),
        *(
            (FIELDS[key].label, node(".mono", FIELDS[key].format(value)))
            for key, value in given_fields(step).items()
            if FIELDS[key].label
        ),
        (msg("Reads"), optional(".line", *reads)),
        (msg("Model sees"), _undeclared(undeclared) if undeclared else None),
        (msg("Writes"), optional(".line", *(node("span.mono", name) for name in step.outputs))),
        (msg("Checks"), optional("", *(node(".mono", describe(check)) for check in step.checks))),
        (msg("Instructions"), optional("pre.quote", instructions)),
        (msg("Code"), optional("pre.code", step.code.strip("\n"))),
        *((msg("Kept script"), _script(name, code)) for name, code in scripts.items()),
    )


def _script(name: str, code: Code) -> Node:
    return node("", node(".mono", name), node("pre.code", code.source.strip("\n")))


def _undeclared(files: tuple[str, ...]) -> Node:
    why = plural(
        "{n:,} file, as the step declares no inputs:",
        "{n:,} files, as the step declares no inputs:",
        len(files),
    )
    names = "\n".join(name.replace("\n", r"\n") for name in files)
    return node("", _prose(why), node("pre.code.names", names, tabindex="0"))


def _items(items: ItemsView, seconds_left: float | None) -> Node:
    left = msg("about {time} left", time=duration(seconds_left)) if seconds_left else ""
    failed = list(items.causes.items())
    return node(
        ".items",
        node("progress.bar", value=str(items.ok), max=str(items.total)),
        node(".muted", joined(items_line(items), left)),
        *(node(".callout.bad", f"{item}: {cause}") for item, cause in failed[:_MOST_LISTED]),
    )


def _split(split: SplitView) -> Node:
    parts = (
        node(".part", node(".title", f"{split.step}.{index} {part.title}"), _scope(part))
        for index, part in enumerate(split.parts, 1)
    )
    return _box(msg("The model proposes to split step {step}", step=split.step), *parts)


def _terms(view: PlanView, saved: bool = False) -> Node:
    tone = ".callout.bad" if view.needs_unconfined else ""
    return _table(
        (msg("Folder"), None if saved else node(".mono", str(view.folder))),
        (msg("Data goes to"), _prose(", ".join(view.hosts) or msg("No model."))),
        (msg("Confinement"), node(tone, view.confinement)),
    )


def _table(*rows: tuple[str, Node | None]) -> Node:
    cells = [(node(".label", label), node(".value", value)) for label, value in rows if value]
    return node(".table", *(node(".row", *pair) for pair in cells))


def _box(title: str, *children: Node) -> Node:
    return node(".box", node(".title", title), *children)


def _folded(title: str, *children: Node) -> Node:
    return node("details.fold", node("summary.muted", title), *children, key=title.split()[0])


def _message(text: str, hints: Hints, language: str) -> list[Node | str]:
    """A message that may suggest commands. It is translated first, as expanding them edits it."""
    return _code_spans(hints.expand(translate(text, language)))


def _code_spans(text: str) -> list[Node | str]:
    pieces = re.split(r"`([^`\n]+)`", text)
    return [node("span.word", piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _prose(text: str) -> Node:
    return node(".prose", text)
