"""A verified step as a Markdown cell: what was checked, what was made, and how."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path, PurePath

from dsh_notebook.engine.views import StepView
from dsh_notebook.errors import DshError
from dsh_notebook.files.formats import kind_of
from dsh_notebook.files.previews import table_heads
from dsh_notebook.state.records import Report
from dsh_notebook.text import duration, one_line
from dsh_notebook.ui.hints import Hints
from dsh_notebook.ui.layout import items_line
from dsh_notebook.ui.text import counted, fenced, joined, literal, uncoloured

Attachments = dict[str, dict[str, str]]  # name to media type to base64, as a notebook keeps them

PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
PICTURE_BYTES = 2_000_000
MOST_FILES, ROWS, COLUMNS, CELL_CHARACTERS, TEXT_CHARACTERS = 6, 12, 12, 80, 2_000
OUT_OF_DATE = "**○ Out of date.**"
_EDITED = "Edited by you"
_EARLIER = "<details><summary>Its earlier result</summary>"


def result(view: StepView, hints: Hints | None = None) -> tuple[str, Attachments]:
    """The source and the pictures of a verified step's cell."""
    report = view.report or Report()
    attachments: Attachments = {}
    warnings = _warnings(view, hints)
    verdict = _verdict(view, report)
    if view.edited and (told := next((w for w in warnings if w.startswith(f"⚠ {_EDITED}")), "")):
        warnings.remove(told)
        verdict = f"**✎ {_EDITED}**{told.removeprefix(f'⚠ {_EDITED}')} Yours passed the checks."
    parts = [_heading(view), verdict, *warnings]
    before = " before your edit" if view.edited else ""
    for label, words in (
        ("The model's summary", report.summary),
        ("Its decisions", report.decisions),
        ("Its open questions", report.open_questions),
    ):
        if words:
            parts.append(f"> **{label}**{before} (its own words, not checked): {literal(words)}")
    for name, path in list(view.outputs.items())[:MOST_FILES]:
        title = joined(f"**{literal(name)}**", "your version" if name in view.edited else "")
        parts += _preview(title, name, path, attachments)
    if (more := len(view.outputs) - MOST_FILES) > 0:
        parts.append(f"And {counted(more, 'more file')}.")
    if report.printed.strip():
        parts += [f"**Printed**{before}", fenced(uncoloured(report.printed))]
    passed = [
        f"<code>{literal(each.check)}</code> {literal(each.detail)}" for each in report.checks
    ]
    passed += ["Its declared outputs were written."] * bool(view.step.outputs)
    passed += ["Its code ended without an error."] * bool(view.step.run)
    parts.append("<br>\n✓ ".join(["**Checks that passed**", *passed]))
    if view.transcripts and hints:
        command = hints.command("log", view.step.number)
        parts.append(f"**Transcript:** <code>{literal(command)}</code>")
    if report.code:
        blocks = [fenced(code.source, code.language) for code in report.code]
        label = "The code from before your edit" if view.edited else "The code that ran"
        parts += [f"<details><summary>{label}</summary>", *blocks, "</details>"]
    return "\n\n".join(parts), attachments


def withdrawn(view: StepView, earlier: str, hints: Hints) -> str:
    """The source of a step's cell once it is no longer verified."""
    state = {"running": "It is running again.", "failed": "It failed when it ran again."}
    why = state.get(view.status, literal(view.note) or "It has to run again.")
    return out_of_date(_heading(view), "<br>\n".join([why, *_warnings(view, hints)]), earlier)


def out_of_date(title: str, why: str, earlier: str) -> str:
    """The result in the source `earlier` is folded away. `title` and `why` are Markdown."""
    body = "".join(earlier.split("\n\n", 2)[2:])
    if body and not body.startswith(_EARLIER):
        body = f"{_EARLIER}\n\n{body}\n\n</details>"
    return "\n\n".join([title, f"{OUT_OF_DATE} {why}", body]).rstrip()


def is_withdrawn(source: str) -> bool:
    return source.partition("\n\n")[2].startswith(OUT_OF_DATE)


def _heading(view: StepView) -> str:
    return f"#### {view.step.number}. {literal(view.step.title)}"


def _warnings(view: StepView, hints: Hints | None) -> list[str]:
    return [f"⚠ {literal(hints.named(text) if hints else text)}" for text in view.warnings]


def _verdict(view: StepView, report: Report) -> str:
    if view.edited:
        items = items_line(view.items) if view.items else ""
        return joined(f"**✎ {_EDITED}**", "your version passed the checks", items)
    tokens = report.usage.tokens
    costs = joined(
        counted(report.attempts, "attempt") if report.attempts > 1 else "",
        duration(report.seconds),
        counted(tokens, "token") if tokens else "",
    )
    return joined(
        "**✓ Verified**",
        literal(report.model) or "no model",
        f"{items_line(view.items)}; the report is that of the first" if view.items else costs,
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
        if kind_of(name) == "table":
            return _table(title, *table_heads(name, path, ROWS)[0][1:])
        if suffix in (".md", ".txt", ".json"):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(TEXT_CHARACTERS) + (" …" if file.read(1) else "")
            quoted = f"> <span></span>{literal(text)}"
            return [title, fenced(text, "json") if suffix == ".json" else quoted]
    except (OSError, DshError):
        return [joined(title, "no preview")]
    return [joined(title, counted(size, "byte"))]


def _table(title: str, header: list[str], rows: list[list[str]], more: bool) -> list[str]:
    width = min(len(header), COLUMNS)
    if not width:
        return [title]

    def line(cells: list[str]) -> str:
        return (
            f"| {' | '.join(literal(one_line(cell, CELL_CHARACTERS)) for cell in cells[:width])} |"
        )

    caption = joined(
        title,
        f"first {ROWS} rows" if more else counted(len(rows), "row"),
        f"first {width} of {len(header)} columns" if len(header) > width else "",
    )
    table = "\n".join([line(header), "|" + " --- |" * width, *map(line, rows)])
    # JupyterLab would centre it.
    return [caption, '<div style="display: inline-block">', table, "</div>"]
