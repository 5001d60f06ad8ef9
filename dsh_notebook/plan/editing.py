"""Changing parts of a step or of the parameters, while every other byte of the plan stays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import quote
from dsh_notebook.plan.field_reader import FieldReader
from dsh_notebook.plan.markdown import (
    NUMBER_PREFIX,
    escape_comments,
    fenced_blocks,
    fenced_lines,
    headings,
    read_comments,
    unix_text,
)
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import read_declaration
from dsh_notebook.plan.rewrite import as_prose, field_line
from dsh_notebook.sandbox.languages import SPELLINGS
from dsh_notebook.text import fence_for


class _Line(NamedTuple):
    closing: str  # the end of a comment that began above, or all of a line within one
    body: str
    comments: list[str]  # those in the body
    opening: str  # a comment that goes on below


class _Lines:
    """A plan's lines, from 1. No edit loses a comment or lands in one."""

    def __init__(self, text: str) -> None:
        found = read_comments(text)
        self.bare, self.only_comments = ["", *found.lines], found.whole_lines
        self._lines: dict[int, _Line] = {}
        self._bodies: dict[int, str] = {}
        self._added: dict[int, list[str]] = {}
        start = 0
        for number, line in enumerate(text.split("\n"), 1):
            end = start + len(line)
            near = [(a, b) for a, b in found.spans if a <= end and b > start]
            first = next((min(b, end) for a, b in near if a < start), start)
            last = next((max(a, first) for a, b in near if b > end), end)
            inner = [text[a:b] for a, b in near if a >= start and b <= end]
            self._lines[number] = _Line(text[start:first], text[first:last], inner, text[last:end])
            start = end + 1

    def replace(self, number: int, text: str) -> None:
        """With no text the line goes."""
        self._bodies[number] = text

    def add_after(self, number: int, text: str) -> None:
        self._added.setdefault(number, []).append(text)

    def text(self) -> str:
        result = []
        for number, line in self._lines.items():
            body, added = line.body, self._added.get(number, [])
            if number in self._bodies:
                body = " ".join(filter(None, [self._bodies[number], *line.comments]))
            whole = line.closing + body + ("" if added else line.opening)
            if whole or number not in self._bodies:
                result.append(whole)
            result += [*added, line.opening] if added and line.opening else added
        return "\n".join(result)


def edit_step(
    plan: Plan,
    step: Step,
    *,
    fields: Mapping[int, Sequence[tuple[str, str]]] = {},
    instructions: str = "",
    code: str = "",
    title: str = "",
) -> str:
    """The plan's text with just these parts of a step changed.

    `fields` holds what takes the place of the field on each line, and under 0 the new ones.
    A `run` step's code goes with its `run` field.
    """
    lines, reader = _Lines(plan.text), FieldReader(plan.checks)
    heading = lines.bare[step.line]
    margin = heading[: len(heading) - len(heading.lstrip())]

    def indented(text: str) -> str:
        return "\n".join(line and margin + line for line in text.split("\n"))

    def written(pairs: Sequence[tuple[str, str]]) -> str:
        return indented(escape_comments("\n".join(field_line(*pair, reader) for pair in pairs)))

    own = range(step.line + 1, step.line + step.text.count("\n") + 1)
    block = _code_lines(step)
    others = {*(field.line for field in step.fields), *block, *lines.only_comments}
    prose = [number for number in own if number not in others and lines.bare[number].strip()]
    top = min([*prose, *block, own.stop])
    last_field = max([step.line, *(field.line for field in step.fields if field.line < top)])

    if title:
        [(_, _, old)] = headings([heading])
        prefix = NUMBER_PREFIX.match(old)
        new = f"## {prefix[0] if prefix else ''}{' '.join(title.split())}"
        lines.replace(step.line, indented(escape_comments(new)))
    for number, pairs in fields.items():
        if number:
            lines.replace(number, written(pairs))
        elif pairs:
            lines.add_after(last_field, written(pairs))
    if instructions.strip():
        for number in range(prose[0], prose[-1] + 1) if prose else ():
            if number not in others:
                lines.replace(number, "")
        new = indented(escape_comments(as_prose(instructions, reader, keep_blocks=not step.run)))
        # Above all that was not at the top, so that no line is read as another kind than before.
        if prose and prose[0] == top:
            lines.add_after(top, new)
        else:
            lines.add_after(last_field, f"\n{new}")
    if code or not all(fields.get(f.line, True) for f in step.fields if f.key == "run"):
        for number in block:
            lines.replace(number, "")
    if code:
        fence, body = fence_for(code), unix_text(code).rstrip("\n")
        language = lines.bare[block[0]].strip().lstrip("`~")
        lines.replace(block[0], indented(f"{fence}{language}"))
        lines.add_after(block[0], indented(f"{body}\n{fence}"))
    return lines.text()


def _code_lines(step: Step) -> range:
    if not step.run:
        return range(0)
    blocks = list(fenced_blocks(step.text.split("\n")))
    named = [block for block in blocks if SPELLINGS.get(block.language) == step.run]
    block = (named or [block for block in blocks if not block.language])[0]
    return range(step.line + block.start, step.line + (block.end or 0) + 1)


def declaration(defaults: Mapping[str, str]) -> str:
    """The line that declares these parameters."""
    for spell in (str, quote, '"{}"'.format):
        line = "- params: " + ", ".join(f"{name} = {spell(v)}" for name, v in defaults.items())
        with suppress(BadInput):
            if read_declaration(line) == list(defaults.items()):
                return escape_comments(line)
    raise BadInput(f"The defaults of {', '.join(defaults)} cannot be written. Use plainer ones.")


def edit_params(plan: Plan, defaults: Mapping[str, str | None]) -> str:
    """The plan's text with these defaults. None takes a parameter out."""
    lines = _Lines(plan.text)
    head = lines.bare[1 : plan.steps[0].line]
    changes = {name.lower(): value for name, value in defaults.items()}
    last, fenced = next(headings(head))[0] + 1, fenced_lines(head)
    margin = head[last - 1][: len(head[last - 1]) - len(head[last - 1].lstrip())]
    for number, line in enumerate(head, 1):
        if number - 1 not in fenced and (old := dict(read_declaration(line) or ())):
            new = {name: changes.pop(name.lower(), value) for name, value in old.items()}
            if new != old:
                kept = {name: value for name, value in new.items() if value is not None}
                lines.replace(number, margin + declaration(kept) if kept else "")
            last = number
    for name, value in defaults.items():
        if value is not None and name.lower() in changes:
            lines.add_after(last, margin + declaration({name: value}))
    return lines.text()
