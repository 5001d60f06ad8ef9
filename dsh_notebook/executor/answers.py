"""Telling a script that computes its results from one that holds them.

A model has seen the data when it writes its script. Each literal in the script is traced: one that
comes from the task is harmless, and one that comes from the data, or that stands in the result as
it is, may be an answer. A wrong suspicion costs requests, and a missed one a wrong result.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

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
_WRITES = {"str", "float", "int", "print", "dump", "dumps", "append", "writerow", "format"}
_TAKES_OPTIONS = {"open", "round", "encode", "decode", "subplot", "subplots", "seed", "exit"}


class Role(Enum):
    OPTION = auto()  # how to read, index, round or draw
    EXCLUSION = auto()  # a value that is left out, such as the label of a row of totals
    OPERAND = auto()
    VALUE = auto()  # assigned, listed or written as it is


class Literal(NamedTuple):
    value: object
    role: Role
    key: object = None  # where it is a dict's value


class Evidence(NamedTuple):
    task: str  # all that the user wrote, and the names of files, sheets and columns
    seen: str  # what the model was shown of the data
    cells: Iterable[str]  # the texts in the input tables; read only as far as needed
    outputs: Mapping[str, str]  # the text of each output that has one
    has_other_outputs: bool  # such as a chart, in which any text may stand


def find_answer(code: Code, evidence: Evidence) -> str:
    """What the script may hold of an answer, in words. Empty if it computes all."""
    literals, has_branches = _literals(code)
    task = evidence.task.casefold()
    texts = [
        each for each in literals if isinstance(each.value, str) and each.role is not Role.OPTION
    ]
    suspects = (
        _figures(literals, evidence),
        _constant_outputs(texts, evidence, has_branches),
        _constant_fields(literals, evidence),
        (text for text in _sentences(texts, evidence) if text.casefold() not in task),
        _values_of_the_data(code, texts, evidence),
    )
    return one_line(next((found for kind in suspects for found in kind), ""), 60)


def string_literals(code: Code) -> list[str]:
    literals = _literals(code)[0]
    return [e.value for e in literals if isinstance(e.value, str) and e.role is not Role.OPTION]


def has_token(text: str, token: str) -> bool:
    """Whether it stands there whole, and not within a longer word or number."""
    return token in text and bool(
        re.search(rf"(?<![A-Za-z\d]){re.escape(token)}(?![A-Za-z\d])", text)
    )


def _numbers_in(text: str) -> set[float]:
    found = _NUMBER.findall(text)
    parts = (part for number in found for part in (number.replace(",", ""), *number.split(",")))
    return set(map(float, parts))


def _figures(literals: list[Literal], evidence: Evidence) -> Iterator[str]:
    stated = _numbers_in(evidence.task)
    stated |= {round(number / 100, 10) for number in stated}  # 20% is written as 0.2,
    stated |= {round(1 + sign * number, 10) for number in stated for sign in (1, -1)}  # or 1.2
    seen = _numbers_in(evidence.seen)
    written = _numbers_in("\n".join(evidence.outputs.values()))
    for value, role, _ in literals:
        if isinstance(value, str):
            numbers = _numbers_in(_NO_FIGURES.sub(" ", value))
        elif isinstance(value, int | float):
            numbers = {abs(float(value))}
        else:
            continue
        for number in numbers - stated - _COMMON_NUMBERS if role is not Role.OPTION else ():
            is_shown = role is Role.VALUE or isinstance(value, str)
            # A figure of its own may reach a chart or a workbook, where it cannot be looked for.
            is_long = len(f"{number:g}".replace(".", "").strip("0")) > 2
            may_be_written = number in written or (evidence.has_other_outputs and is_long)
            if number in seen or (is_shown and may_be_written):
                yield f"{number:.15g}"


def _constant_outputs(
    texts: list[Literal], evidence: Evidence, has_branches: bool
) -> Iterator[str]:
    """An output with no computed part. A branch may choose among such texts."""
    for content in () if has_branches else evidence.outputs.values():
        lines = [line.strip() for line in content.splitlines() if line.strip()]
        whole = "\n".join(str(each.value) for each in texts).replace("\\n", "\n")
        if lines and all(has_token(whole, line) for line in lines):
            yield content


def _constant_fields(literals: list[Literal], evidence: Evidence) -> Iterator[str]:
    constants = {(each.key, each.value) for each in literals if each.key is not None}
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
    named = [str(each.value) for each in texts if each.role is not Role.EXCLUSION]
    whole, task = "\n".join(named), evidence.task.casefold()
    for cell in evidence.cells if named else ():
        if cell not in whole or not _WORD.search(cell):
            continue
        is_short = len(cell) < 3 and cell.isascii()
        is_stated = has_token(task, cell.casefold()) if is_short else cell.casefold() in task
        is_named = (
            cell in named if is_short and code.language == "python" else has_token(whole, cell)
        )
        if is_named and not is_stated and has_token(evidence.seen, cell):
            yield cell


def _literals(code: Code) -> tuple[list[Literal], bool]:
    """Its literals, and whether it has a branch. Code that is not parsed is one long text."""
    if code.language == "python":
        with suppress(SyntaxError, ValueError, RecursionError):
            tree = ast.parse(code.source)
            has_branches = any(isinstance(node, ast.If | ast.IfExp) for node in ast.walk(tree))
            return list(_walk(tree, Role.OPERAND)), has_branches
    text = re.sub(r"(?m)^\s*(#|//).*|(?<=\s)--?[A-Za-z]\S*", "", code.source)  # comments, options
    return [Literal(text, Role.OPERAND)], bool(re.search(r"\bif\b|\?|\|\|", text))


def _walk(node: ast.AST, role: Role) -> Iterator[Literal]:
    match node:
        case ast.Constant():
            yield Literal(node.value, role)
        case ast.Expr(value=ast.Constant()) | ast.Raise() | ast.Assert():
            pass  # a docstring or a message
        case ast.Call(func=ast.Name(id="print")) if all(k.arg != "file" for k in node.keywords):
            pass
        case ast.Dict() if role is not Role.OPTION:
            for key, value in zip(node.keys, node.values, strict=True):
                yield from _walk(key, Role.OPERAND) if key else ()
                if isinstance(key, ast.Constant) and isinstance(value, ast.Constant):
                    yield Literal(value.value, Role.VALUE, key.value)
                else:
                    yield from _walk(value, Role.VALUE)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _walk(child, _role_of(child, node, role))


def _role_of(child: ast.AST, parent: ast.AST, role: Role) -> Role:
    is_number = isinstance(child, ast.Constant) and not isinstance(child.value, str)
    match parent:
        case ast.Compare(ops=[ast.NotEq() | ast.NotIn()]) | ast.UnaryOp(op=ast.Invert()):
            return Role.OPERAND if is_number else Role.EXCLUSION
        case ast.FormattedValue() if child is parent.format_spec:
            return Role.OPTION
        case ast.keyword(arg="na_values" | "sheet_name" | "encoding" | "dtype" | "parse_dates"):
            return Role.OPTION
        case ast.keyword(arg=name) if name != "nrows" and _is_small_numbers(child, 600):
            return Role.OPTION
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _TAKES_OPTIONS:
            return Role.OPTION if isinstance(child, ast.Constant) else Role.OPERAND
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _WRITES:
            return Role.VALUE
        case ast.Call(func=ast.Attribute()) if _is_small_numbers(child, 12):  # as in `head(3)`
            return Role.OPTION
        case ast.Subscript() if is_number:
            return Role.OPTION
        case ast.Slice() if child is not parent.upper or not is_number:  # `[:12]` counts rows
            return Role.OPTION
        case ast.List() | ast.Tuple() | ast.Set() | ast.UnaryOp() | ast.JoinedStr():
            return Role.VALUE if role is Role.OPERAND else role
        case ast.Assign() | ast.Return():
            return Role.VALUE
    return role if role is Role.EXCLUSION else Role.OPERAND


def _is_small_numbers(node: ast.AST, most: int) -> bool:
    """Such as `dpi=150`, `figsize=(10, 6)` and `skiprows=[0, 1]`."""
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
    is_plain = all(isinstance(p, ast.Constant | ast.Tuple | ast.List | ast.UnaryOp) for p in parts)
    values = (part.value for part in parts if isinstance(part, ast.Constant))
    return is_plain and all(isinstance(value, int | float) and value <= most for value in values)
