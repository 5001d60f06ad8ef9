"""A verified step as a Markdown cell: what was checked, what was made, and how."""

from base64 import b64encode
from hashlib import sha256
from itertools import chain
from pathlib import Path, PurePath

from dsh_notebook.engine.views import StepView
from dsh_notebook.errors import DshError
from dsh_notebook.files.formats import format_of, is_table
from dsh_notebook.files.previews import preview_text, table_heads
from dsh_notebook.state.records import Report
from dsh_notebook.text import duration, one_line, short_list
from dsh_notebook.ui.hints import Hints
from dsh_notebook.ui.origins import age, origin
from dsh_notebook.ui.params import described
from dsh_notebook.ui.summaries import evidence_line, is_quiet, items_line
from dsh_notebook.ui.text import counted, escape_md, escape_message, fenced, joined, strip_colours

Attachments = dict[str, dict[str, str]]  # name to media type to base64, as a notebook keeps them

PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
PICTURE_BYTES = 2_000_000
MOST_FILES, ROWS, COLUMNS, CELL_CHARACTERS, TEXT_CHARACTERS = 6, 12, 12, 80, 2_000
MOST_NAMES = 20
MOST_TABLES = 3  # of one workbook or database
OUT_OF_DATE = "**○ Out of date.**"
_EARLIER = "<details><summary>Its earlier result</summary>"


def result(view: StepView, hints: Hints | None = None) -> tuple[str, Attachments]:
    """The source and the pictures of a verified step's cell."""
    report = view.report or Report()
    attachments: Attachments = {}
    parts = [
        _heading(view),
        _verdict(view, report),
        *_about(view, hints),
        *result_warnings(view, hints),
    ]
    before = " before your edit" if view.edited else ""
    for label, words in (
        ("The model's summary", report.summary),
        ("Its decisions", report.decisions),
        ("Its open questions", report.open_questions),
    ):
        if words:
            parts.append(f"> **{label}**{before} (its own words, not checked): {escape_md(words)}")
    for name, path in list(view.outputs.items())[:MOST_FILES]:
        title = joined(f"**{escape_md(name)}**", "your version" if name in view.edited else "")
        parts += _preview(title, name, path, attachments)
    if (more := len(view.outputs) - MOST_FILES) > 0:
        parts.append(f"And {counted(more, 'more file')}.")
    if report.printed.strip():
        parts += [f"**Printed**{before}", fenced(strip_colours(report.printed))]
    passed = [
        f"<code>{escape_md(each.check)}</code> {escape_md(each.detail)}" for each in report.checks
    ]
    if view.step.outputs:
        passed.append("Its declared outputs were written.")
    if view.step.run:
        passed.append("Its code ended without an error.")
    parts.append("<br>\n✓ ".join(["**Checks that passed**", *passed]))
    if view.transcripts and hints and (view.items or report.usage.requests or not report.reused):
        command = hints._replace(params=view.step.params).command("log", view.step.number)
        parts.append(f"**Transcript:** <code>{escape_md(command)}</code>")
    if report.code:
        blocks = [fenced(code.source, code.language) for code in report.code]
        label = "The code from before your edit" if view.edited else "The code that ran"
        parts += [f"<details><summary>{label}</summary>", *blocks, "</details>"]
    for second in report.confirmations if not view.edited else ():
        if blocks := [fenced(code.source, code.language) for code in second.code]:
            parts += ["<details><summary>The second solution</summary>", *blocks, "</details>"]
    if view.script_diff:
        why, changes = f"Why: {escape_md(view.rewritten)}", fenced(view.script_diff, "diff")
        parts += [
            "<details><summary>How the model changed its script</summary>",
            why,
            changes,
            "</details>",
        ]
    return "\n\n".join(parts), attachments


def result_warnings(view: StepView, hints: Hints | None) -> list[str]:
    """The first warning of an edited step is about the edit, which the verdict reports."""
    return _warnings(view, hints)[bool(view.edited) :]


def _about(view: StepView, hints: Hints | None) -> list[str]:
    """Apart from the verdict, so that it stays with a result that is folded away."""
    step, evidence = view.step, evidence_line(view)
    lines = [
        escape_message(hints.expand(evidence) if hints else evidence),
        f"**For** {escape_md(described(step.params))}" if step.params else "",
        escape_md(origin(view)),
        f"**Secrets:** {escape_md(', '.join(step.secrets))}" if step.secrets else "",
    ]
    return ["<br>\n".join(filter(None, lines))] if any(lines) else []


def withdrawn(view: StepView, earlier: str, hints: Hints) -> str:
    """The source of a step's cell once it is no longer verified."""
    state = {"running": "It is running again.", "failed": "It failed when it ran again."}
    values = described(view.step.params)
    unrun = f"It has to run for {values}." if values else "It has to run again."
    why = state.get(view.status, escape_md(view.note or unrun))
    return out_of_date(_heading(view), "<br>\n".join([why, *_warnings(view, hints)]), earlier)


def out_of_date(title: str, why: str, earlier: str) -> str:
    """A notice, with the result in `earlier` folded below it. `title` and `why` are Markdown."""
    body = "".join(earlier.split("\n\n", 2)[2:])
    if body and not body.startswith(_EARLIER):
        body = f"{_EARLIER}\n\n{body}\n\n</details>"
    return "\n\n".join([title, f"{OUT_OF_DATE} {why}", body]).rstrip()


def reinstated(source: str, verdict: str) -> str:
    """The result that `out_of_date` folded away."""
    title, _, body = [*source.split("\n\n", 2), "", ""][:3]
    body = body.removeprefix(f"{_EARLIER}\n\n").removesuffix("\n\n</details>")
    return "\n\n".join([title, verdict, body])


def is_withdrawn(source: str) -> bool:
    return source.partition("\n\n")[2].startswith(OUT_OF_DATE)


def _heading(view: StepView) -> str:
    return f"#### {view.step.number}. {escape_md(view.step.title)}"


def _warnings(view: StepView, hints: Hints | None) -> list[str]:
    return [f"⚠ {escape_md(hints.expand(text) if hints else text)}" for text in view.warnings]


def _verdict(view: StepView, report: Report) -> str:
    if view.edited:
        names = escape_md(short_list(view.edited, MOST_NAMES))
        return f"**✎ Edited by you**, so not as the step made it: {names}. Yours passed the checks."
    verified = "✓ Verified · checked only" if is_quiet(view) else "**✓ Verified**"
    if view.is_confirmed:
        verified = "**✓ Verified · confirmed**"
    if report.from_lock:
        return joined(verified, items_line(view.items) if view.items else "")
    tokens = report.usage.tokens
    costs = joined(
        counted(report.attempts, "attempt") if report.attempts > 1 else "",
        duration(report.seconds),
        counted(tokens, "token") if tokens else "",
    )
    return joined(
        verified,
        escape_md(report.model) or "no model",
        f"{items_line(view.items)}; the report is that of the first" if view.items else costs,
        age(view, saved=True),
    )


def _preview(title: str, name: str, path: Path, attachments: Attachments) -> list[str]:
    suffix = PurePath(name).suffix.lower()
    try:
        size = path.stat().st_size
        if suffix in PICTURES and size <= PICTURE_BYTES:
            content = path.read_bytes()
            key = sha256(content).hexdigest()[:12] + suffix
            attachments[key] = {f"image/{PICTURES[suffix]}": b64encode(content).decode()}
            return [title, f"![The picture in this file](attachment:{key})"]
        if is_table(name, path) and (heads := table_heads(name, path, ROWS)):
            titles = [joined(title, escape_md(h.name)) if len(heads) > 1 else title for h in heads]
            tables = (_table(t, *h[1:]) for t, h in zip(titles[:MOST_TABLES], heads, strict=False))
            others = short_list([head.name for head in heads[MOST_TABLES:]], 20)
            rest = [joined(title, f"also {escape_md(others)}")] if others else []
            return [*chain.from_iterable(tables), *rest]
        if suffix in (".md", ".txt", ".json") or format_of(name).document:
            text = preview_text(name, path, TEXT_CHARACTERS)
            quoted = f"> <span></span>{escape_md(text)}"
            return [title, fenced(text, "json") if suffix == ".json" else quoted]
    except (OSError, DshError):
        return [joined(title, "no preview")]
    return [joined(title, counted(size, "byte"))]


def _table(title: str, header: list[str], rows: list[list[str]], more: bool) -> list[str]:
    width = min(len(header), COLUMNS)
    if not width:
        return [title]

    def line(cells: list[str]) -> str:
        texts = (escape_md(one_line(cell, CELL_CHARACTERS)) for cell in cells[:width])
        return f"| {' | '.join(texts)} |"

    caption = joined(
        title,
        f"first {ROWS} rows" if more else counted(len(rows), "row"),
        f"first {width} of {len(header)} columns" if len(header) > width else "",
    )
    table = "\n".join([line(header), "|" + " --- |" * width, *map(line, rows)])
    # JupyterLab would centre it.
    return [caption, '<div style="display: inline-block">', table, "</div>"]
