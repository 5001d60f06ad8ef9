"""Telling a script that computes its results from one that holds them.

A model has seen the data when it writes its script. Each literal in the script is traced: one that
comes from the task is harmless, and one that comes from the data, or that stands in the result as
it is, may be an answer. A wrong suspicion costs requests, and a missed one a wrong result.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from dsh_notebook.executor.literals import SMALL, Literal, Role, has_branches, has_token
from dsh_notebook.executor.literals import literals as literals_of
from dsh_notebook.state.records import Code
from dsh_notebook.text import one_line

_COMMON_NUMBERS = {0.0, 1.0, 2.0, 100.0}
_NUMBER = re.compile(r"(?<![A-Za-z\d_$#])\d+(?:,\d{3})*(?:\.\d+)?(?![A-Za-z\d_])")
# Formats, counts in a regular expression, and the names of files and encodings.
_NO_FIGURES = re.compile(
    r"\{[^{}\"']*\}|%[-+\d.,']*[A-Za-z]|\\\d|\[[^\]]*\d-\d[^\]]*\]|[\w./-]+\.[A-Za-z]\w{0,7}\b"
    r"|(?i:utf|latin|iso)-[\d-]+|^\s*\d\.\s",
    re.ASCII | re.MULTILINE,
)
_SENTENCE = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=[。！？]))[^\W\d_a-z][^.!?。！？\n]*[.!?。！？]", re.M
)
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W\d_]+")


class Evidence(NamedTuple):
    task: str  # all that the user wrote, and the names of files, sheets and columns
    seen: str  # what the model was shown of the data
    cells: Iterable[str]  # the inputs' texts that it may not name; read only as far as needed
    outputs: Mapping[str, str]  # the text of each output that has one
    has_other_outputs: bool  # such as a chart, in which any text may stand


def find_answer(code: Code, evidence: Evidence) -> str:
    """What the script may hold of an answer, in words. Empty if it computes all."""
    literals, task = literals_of(code), evidence.task.casefold()
    texts = [e for e in literals if isinstance(e.value, str) and e.role is not Role.OPTION]
    suspects = (
        _figures(code, literals, evidence),
        _constant_outputs(texts, evidence, has_branches(code)),
        _constant_fields(code, literals, evidence),
        (text for text in _sentences(texts, evidence) if text.casefold() not in task),
        _values_of_the_data(code, texts, evidence),
    )
    return one_line(next((found for kind in suspects for found in kind), ""), 60)


def numbers_in(text: str) -> set[float]:
    found = _NUMBER.findall(text)
    parts = (part for number in found for part in (number.replace(",", ""), *number.split(",")))
    return set(map(float, parts))


def figures_in(literal: object) -> set[float]:
    if isinstance(literal, str):
        return numbers_in(_NO_FIGURES.sub(" ", literal))
    return {abs(float(literal))} if isinstance(literal, int | float) else set()


def _figures(code: Code, literals: list[Literal], evidence: Evidence) -> Iterator[str]:
    stated = numbers_in(evidence.task)
    stated |= {round(number / 100, 10) for number in stated}  # 20% is written as 0.2,
    stated |= {round(1 + sign * number, 10) for number in stated for sign in (1, -1)}  # or 1.2
    seen, written = numbers_in(evidence.seen), numbers_in("\n".join(evidence.outputs.values()))
    for value, role, _ in literals:
        numbers = figures_in(value) - stated - _COMMON_NUMBERS
        for number in numbers if role not in (Role.OPTION, Role.POSITION) else ():
            is_shown = role is Role.VALUE or isinstance(value, str)
            # Any data holds small numbers, so one counts only if it is passed straight on.
            if number <= SMALL and number.is_integer():
                if is_shown and number in written and _is_passed_on(code, value):
                    yield f"{number:g}"
                continue
            # A figure of its own may reach a chart or a workbook, where it cannot be looked for.
            is_long = len(f"{number:g}".replace(".", "").strip("0")) > 2
            may_be_written = number in written or (evidence.has_other_outputs and is_long)
            if number in seen or (is_shown and may_be_written):
                yield f"{number:.15g}"


def _is_passed_on(code: Code, value: object) -> bool:
    if isinstance(value, str):
        return not value.lstrip().startswith("#")  # a heading's number
    # A name that stands for it may also be the argument of a call, as in `head(TOP)`.
    names = re.findall(rf"(?m)^\s*(\w+) *= *{value} *(?:#.*)?$", code.source)
    return not any(re.search(rf"(?<!str)[(:,]\s*{n}\s*[),\]]", code.source) for n in names)


def _constant_outputs(texts: list[Literal], evidence: Evidence, branches: bool) -> Iterator[str]:
    """An output with no computed part. A branch may choose among such texts."""
    for content in () if branches else evidence.outputs.values():
        lines = [line.strip() for line in content.splitlines() if line.strip()]
        whole = "\n".join(str(each.value) for each in texts).replace("\\n", "\n")
        if lines and all(has_token(whole, line) for line in lines):
            yield content


def _constant_fields(code: Code, literals: list[Literal], evidence: Evidence) -> Iterator[str]:
    constants = {(each.key, each.value) for each in literals if each.key is not None}
    if "+=" in code.source:  # a counter starts at 0, and may stay there
        constants = {(key, value) for key, value in constants if value != 0}
    for content in evidence.outputs.values() if constants else ():
        fields: list[tuple[str, object]] = []
        with suppress(ValueError, RecursionError):
            json.loads(content, object_pairs_hook=fields.extend)
        for key, value in fields:
            if isinstance(value, str | int | float) and (key, value) in constants:
                yield f"{key}: {value}"


def _sentences(texts: list[Literal], evidence: Evidence) -> Iterator[str]:
    """Statements with no computed part. Headings and labels are none."""
    written = "\n".join(evidence.outputs.values())
    bodies = (text.splitlines()[1:] for text in evidence.outputs.values())  # under any header
    lines = {line.strip() for body in bodies for line in body[:10_000]}
    for text in (str(each.value).replace("\\n", "\n") for each in texts):
        for sentence in _SENTENCE.findall(re.sub(r"""(?m)(?:^[-* >]+|["'])""", "\n", text)):
            is_written = sentence in written or evidence.has_other_outputs
            if is_written and len(_WORD.findall(sentence)) >= 3:
                yield sentence
        for line in map(str.strip, text.splitlines()):
            if line in lines and line[:1] not in "#|<!" and len(_WORD.findall(line)) >= 6:
                yield line


def _values_of_the_data(code: Code, texts: list[Literal], evidence: Evidence) -> Iterator[str]:
    """Such as the name of the best region, or a list of all regions."""
    named = [str(each.value).casefold() for each in texts if each.role is not Role.EXCLUSION]
    whole, task = "\n".join(named), evidence.task.casefold()
    for cell in evidence.cells if named else ():
        if (text := cell.casefold()) not in whole or not _WORD.search(cell):
            continue
        is_short = len(text) < 3 and text.isascii()
        is_stated = has_token(task, text) if is_short else text in task
        is_named = (
            text in named if is_short and code.language == "python" else has_token(whole, text)
        )
        if is_named and not is_stated and has_token(evidence.seen, cell):
            yield cell
