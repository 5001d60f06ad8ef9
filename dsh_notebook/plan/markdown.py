"""Scanning a plan's Markdown: comments, headings, fields, prose and code."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_notebook.files.paths import CODE_SPAN
from dsh_notebook.plan.field_reader import FieldReader, ParsedField
from dsh_notebook.plan.fields import LISTS
from dsh_notebook.plan.params import is_declaration

HEADING = re.compile(r"(?P<margin>[\s\u200b\ufeff]*+)(?P<level>[#＃]{1,2}+)(?![#＃])(?P<title>.*)")
NUMBER_PREFIX = re.compile(
    r"(?P<before>step\s*)?(?P<number>\d{1,4})"
    r"(?P<after>(?:[.:](?!\d)|[)：、．）]|\s+[-–—:](?=\s))\s*)(?=\S)",
    re.IGNORECASE,
)
FENCE = re.compile(r"(?P<margin>\s*+)(?P<mark>`{3,}+(?!.*`)|~{3,}+)\s*(?P<language>\w*).*")
OPEN, CLOSE = "<!--", "-->"
# A code span is matched so that it is passed over.
_OPENING = re.compile(rf"(?<!`){CODE_SPAN}|(?<!\\)(?P<escape>\\*+){OPEN}")
_LITERAL = f"To keep `{OPEN}` as text, put it in backticks or after a backslash."


class Block(NamedTuple):
    """A fenced block, by the indexes of its two fences."""

    start: int
    end: int | None  # None if it is never closed
    language: str
    code: str


@dataclass
class Section:
    """What stands under one heading. Lines are keyed by their number in the plan."""

    fields: list[ParsedField] = field(default_factory=list)
    prose: dict[int, str] = field(default_factory=dict)  # fenced blocks included
    blocks: list[Block] = field(default_factory=list)

    def text(self) -> str:
        lines = list(self.prose.values())
        filled = [index for index, line in enumerate(lines) if line.strip()]
        return "\n".join(lines[filled[0] : filled[-1] + 1]) if filled else ""


def unix_text(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def closes(opening: re.Match[str], line: str) -> bool:
    """Whether a line ends the block that a match of FENCE began."""
    bare, mark = line.strip(), opening["mark"]
    is_mark = bare.startswith(mark) and not bare.strip(mark[0])
    return is_mark and _indent(line) < len(opening["margin"]) + 4


def fenced_blocks(lines: list[str]) -> Iterator[Block]:
    numbered = enumerate(lines)
    for start, line in numbered:
        if opening := FENCE.fullmatch(line):
            margin, code, end = len(opening["margin"]), [], None
            for index, inner in numbered:
                if closes(opening, inner):
                    end = index
                    break
                code.append(inner[min(_indent(inner), margin) :])
            yield Block(start, end, opening["language"].lower(), "\n".join(code))


def fenced_lines(lines: list[str]) -> set[int]:
    return {
        index
        for block in fenced_blocks(lines)
        for index in range(block.start, len(lines) if block.end is None else block.end + 1)
    }


def headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """The index, the level (1 or 2) and the title of each heading."""
    fenced = fenced_lines(lines)
    for index, line in enumerate(lines):
        if index not in fenced and (found := HEADING.fullmatch(line)):
            title = re.sub(r" #+$", "", " ".join(found["title"].split()))
            yield index, len(found["level"]), re.sub(r"^\*\*([^*]+)\*\*$", r"\1", title).strip()


def needs_escape(line: str, reader: FieldReader) -> bool:
    """Whether a line, under any leading backslashes, could be read as more than prose."""
    bare = line.lstrip("\\")
    heading = HEADING.fullmatch(bare)
    return bool(
        (heading and len(heading["level"]) == 2)
        or FENCE.fullmatch(bare)
        or is_declaration(bare)
        or reader.read_field(bare, 0, at_top=True)
        or reader.read_field(bare, 0, at_top=False)
    )


def read_section(
    lines: list[str],
    first: int,
    reader: FieldReader,
    *,
    is_step: bool = True,
    skipped: Container[int] = (),
) -> Section:
    """Sort the lines under a heading. `lines[0]` is the heading, on line `first` of the plan."""
    margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    if margin and all(line.startswith(margin) for line in lines if line.strip()):
        lines = [line.removeprefix(margin) for line in lines]
    section, fenced = Section(blocks=list(fenced_blocks(lines))), fenced_lines(lines)
    at_top = is_step
    for index, line in enumerate(lines[1:], 1):
        number = first + index
        if index not in fenced:
            if number in skipped:
                continue
            if found := reader.read_field(line, number, at_top=at_top):
                section.fields.append(found)
                continue
            if line.startswith("\\") and needs_escape(line, reader):
                line = line[1:]
            if line.strip() and section.fields:
                section.fields[-1] = _unless_wrapped(section.fields[-1], number)
        section.prose[number] = line
        at_top = at_top and not line.strip(" \t\xa0\u3000\u200b")
    return section


def _unless_wrapped(last: ParsedField, prose_line: int) -> ParsedField:
    goes_on = "," if last.key in (*LISTS, "columns", "keys") else "\\"
    if last.line == prose_line - 1 and last.text.replace("，", ",").endswith(goes_on):
        return last._replace(problem="A field cannot go on in the next line. Join the two lines.")
    return last


class Comments(NamedTuple):
    lines: list[str]  # the text without them
    spans: list[tuple[int, int]]  # where they stand in the text
    whole_lines: set[int]  # the numbers of the lines that hold nothing else
    problems: list[tuple[int, str]]


def read_comments(text: str) -> Comments:
    """A plan is read as if its HTML comments were not there, with every line in its place."""
    if OPEN not in text:
        return Comments(text.split("\n"), [], set(), [])
    found = Comments([], [], set(), [])
    start, hidden_until, fence = 0, 0, None
    for number, line in enumerate(text.split("\n"), 1):
        end, is_touched = start + len(line), hidden_until > start
        if fence and not is_touched:
            fence = None if closes(fence, line) else fence
        elif is_touched or not (fence := FENCE.fullmatch(line)):
            line, place = "", min(max(start, hidden_until), end)
            while text.find(OPEN, place, end) >= 0 and (mark := _OPENING.search(text, place, end)):
                line, place = line + text[place : mark.start()], mark.end()
                if mark["escape"] != "":
                    line += mark[0].removeprefix("\\")
                    continue
                hidden_until, problem = _end_of_comment(text, mark.start())
                found.spans.append((mark.start(), hidden_until))
                if problem:
                    found.problems.append((number, problem))
                place, is_touched = min(hidden_until, end), True
            line += text[place:end]
            if is_touched and not (line := line.rstrip()):
                found.whole_lines.add(number)
            fence = FENCE.fullmatch(line)
        found.lines.append(line)
        start = end + 1
    return found


def _end_of_comment(text: str, start: int) -> tuple[int, str]:
    """Where it ends, and what is wrong with it."""
    end = text.find(CLOSE, start + 2)  # `<!-->` is a whole comment
    if end < 0:
        return len(text), f"This comment is never closed. End it with `{CLOSE}`. {_LITERAL}"
    # It would hide more than was meant if its end is missing, and less if the two are nested.
    if (inner := text.find(OPEN, start + len(OPEN), end)) >= 0:
        line = text.count("\n", 0, inner) + 1
        return len(text), (
            f"This comment is still open at the `{OPEN}` on line {line}, and comments do not "
            f"nest. End it with `{CLOSE}` before that."
        )
    return end + len(CLOSE), ""


def escape_comments(text: str) -> str:
    """The text, written so that nothing in it opens a comment."""

    def escaped(mark: re.Match[str]) -> str:
        return mark[0] if mark["escape"] is None else f"\\{mark[0]}"

    lines = text.split("\n")
    fenced = fenced_lines(lines)
    return "\n".join(
        _OPENING.sub(escaped, line) if OPEN in line and index not in fenced else line
        for index, line in enumerate(lines)
    )
