"""HTML comments. A plan is read as if they were not there, with every line in its place."""

import re
from typing import NamedTuple

from dsh_notebook.files.paths import CODE_SPAN
from dsh_notebook.plan.markdown import FENCE, closes, fenced_lines

OPEN, CLOSE = "<!--", "-->"
# A code span is matched so that it is passed over.
_OPENING = re.compile(rf"(?<!`){CODE_SPAN}|(?<!\\)(?P<escape>\\*+){OPEN}")
_LITERAL = f"To keep `{OPEN}` as text, put it in backticks or after a backslash."


class Comments(NamedTuple):
    lines: list[str]  # the text without them
    spans: list[tuple[int, int]]  # where they stand in the text
    whole_lines: set[int]  # the numbers of the lines that hold nothing else
    problems: list[tuple[int, str]]


def read_comments(text: str) -> Comments:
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
