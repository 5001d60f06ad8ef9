"""Writing steps, and changing a plan's text without disturbing the rest."""

import re
from collections.abc import Callable, Sequence

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import split_names
from dsh_notebook.plan.checks import CHECKS, Checks
from dsh_notebook.plan.field_reader import FieldReader
from dsh_notebook.plan.fields import FIELDS, STEP_REFERENCE, FieldSpec
from dsh_notebook.plan.markdown import (
    HEADING,
    NUMBER_PREFIX,
    escape_comments,
    fenced_blocks,
    fenced_lines,
    needs_escape,
    read_comments,
    unix_text,
)
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.text import fence_for, sections


def render_step(
    title: str,
    instructions: str,
    *,
    fields: Sequence[tuple[str, str]],
    code: str = "",
    language: str = "",
    checks: Checks = CHECKS,
) -> str:
    """Exactly one step with just these fields, whatever the texts hold.

    `code` adds the `run` field if it is missing. A wrong value is left for `parse_plan` to report.
    """
    reader = FieldReader(checks)
    written = [_field(key, value, reader) for key, value in fields]
    run = next((value for key, value in written if key == "run"), "")
    if code and not run:
        run = language or "python"
        written.append(_field("run", run, reader))
    head = [f"## {' '.join(title.split())}", *(field_line(*field, reader) for field in written)]
    parts = ["\n".join(head), as_prose(instructions, reader, keep_blocks=not run)]
    if code:
        fence = fence_for(code)
        body = unix_text(code).rstrip("\n")
        parts.append(f"{fence}{re.sub(r'[^A-Za-z0-9]', '', language or run)}\n{body}\n{fence}")
    return escape_comments("\n\n".join(filter(None, parts))) + "\n"


def _field(typed: str, value: str, reader: FieldReader) -> tuple[str, str]:
    key = reader.known_key(typed)
    if key is None:
        raise BadInput(f"{typed!r} is neither a field nor a check.")
    if "\n" in unix_text(value.strip()):
        raise BadInput(f"The value of `{key}` must be one line.")
    return key, value.strip()


def field_line(key: str, value: str, reader: FieldReader) -> str:
    return "- {}: {}".format(*_field(key, value, reader))


def as_prose(text: str, reader: FieldReader, *, keep_blocks: bool) -> str:
    lines = unix_text(text).split("\n")
    keep_blocks = keep_blocks and all(block.end is not None for block in fenced_blocks(lines))
    fenced = fenced_lines(lines) if keep_blocks else set()
    escaped = (
        f"\\{line}" if index not in fenced and needs_escape(line, reader) else line
        for index, line in enumerate(lines)
    )
    return "\n".join(escaped).strip("\n")


def step_fields(
    step: Step, only: Callable[[FieldSpec], bool] | None = None
) -> list[tuple[str, str]]:
    """The step's fields and checks as the author wrote them, or `only` such fields."""
    fields = (f for f in step.fields if not only or (f.key in FIELDS and only(FIELDS[f.key])))
    return [(field.key, field.text) for field in fields]


def with_code(plan: Plan, step: Step, language: str, code: str, remark: str = "") -> str:
    """The plan's text with this step as a `run` step. A remark follows its instructions."""
    dropped = step_fields(step, lambda spec: spec.needs_model)
    rendered = render_step(
        step.title,
        sections(step.as_written(step.instructions), remark),
        fields=[field for field in step_fields(step) if field not in dropped],
        code=code,
        language=language,
        checks=plan.checks,
    )
    return replace_step(plan, step.number, [rendered])


def with_remark(plan: Plan, step: Step, remark: str) -> str:
    """The plan's text with a paragraph at the end of a step. All else stays as it is written."""
    lines, end = plan.text.split("\n"), step.line + step.text.count("\n")
    prose = escape_comments(as_prose(remark, FieldReader(plan.checks), keep_blocks=False))
    margin = re.match(r"\s*", lines[step.line - 1])
    indented = [(margin[0] if margin else "") + line for line in prose.split("\n")]
    return "\n".join([*lines[:end], "", *indented, *lines[end:]])


def replace_step(plan: Plan, number: int, new_steps: Sequence[str]) -> str:
    """The plan's text with rendered steps in the place of one.

    A `step N` inside a new step is left alone, so it counts in the new plan. The old step's
    comments follow the new steps.
    """
    lines, old, added = plan.text.split("\n"), plan.step(number), len(new_steps) - 1
    comments = read_comments(plan.text).spans
    # Numbers are looked for here, where all but the comments stands at its own place.
    bare = _blanked(plan.text, comments).split("\n")
    for step in plan.steps[number:] if added else ():
        heading = lines[step.line - 1]
        if prefix := _number_prefix(bare[step.line - 1]):
            start, end = prefix.span("number")
            lines[step.line - 1] = (
                f"{heading[:start]}{int(prefix['number']) + added}{heading[end:]}"
            )
        for field in step.fields:
            if field.key == "inputs":
                index = field.line - 1
                lines[index] = _renumber(lines[index], bare[index], field.text, number, added)

    texts = [text.strip("\n") for text in new_steps]
    if prefix := _number_prefix(bare[old.line - 1]):
        texts = [_numbered(text, prefix, offset) for offset, text in enumerate(texts)]
    first, last = old.line - 1, old.line + old.text.count("\n")
    start = sum(len(line) + 1 for line in lines[:first])
    end = start + len("\n".join(lines[first:last]))
    # Of a comment that runs over the step's edge, only the part within is taken out and put back.
    within = [(max(a, start), min(b, end), a < start) for a, b in comments if a < end and b > start]
    closing = [plan.text[a:b] for a, b, began_above in within if began_above]
    kept = [plan.text[a:b] for a, b, began_above in within if not began_above]
    parts = [*closing, *texts, *kept]
    lines[first:last] = ["\n\n".join(parts)] if parts else []
    return "\n".join(lines)


def _blanked(text: str, spans: Sequence[tuple[int, int]]) -> str:
    parts, place = [], 0
    for start, end in spans:
        parts += [text[place:start], re.sub(".", " ", text[start:end])]
        place = end
    return "".join(parts) + text[place:]


def _title_start(heading: str) -> int:
    found = HEADING.match(heading)
    return found.end() - len(found["title"].lstrip().removeprefix("**")) if found else 0


def _number_prefix(heading: str) -> re.Match[str] | None:
    return NUMBER_PREFIX.match(heading, _title_start(heading))


def _numbered(text: str, like: re.Match[str], offset: int) -> str:
    """A rendered step, numbered in the style of the heading that it replaces."""
    own = _number_prefix(text.partition("\n")[0])
    start, end = own.span() if own else (_title_start(text),) * 2
    prefix = f"{like['before'] or ''}{int(like['number']) + offset}{like['after']}"
    return f"{text[:start]}{prefix}{text[end:]}"


def _renumber(line: str, bare: str, value: str, first: int, added: int) -> str:
    # `step 2 notes.txt` is a file, so only a whole entry is a reference.
    is_whole = (
        found[0] == name for name in split_names(value) for found in STEP_REFERENCE.finditer(name)
    )

    references = [found for found in STEP_REFERENCE.finditer(bare) if next(is_whole, False)]
    for found in reversed(references):
        if int(found[1]) >= first:
            line = f"{line[: found.start(1)]}{int(found[1]) + added}{line[found.end(1) :]}"
    return line
