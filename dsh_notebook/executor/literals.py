"""The literals of a script, each with the part that it plays there."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from dsh_notebook.state.records import Code

SMALL = 12  # a number up to this is taken for a position or a count
_WRITES = {"str", "float", "int", "print", "dump", "dumps", "append", "writerow", "format"}
_TAKES_OPTIONS = {"open", "round", "encode", "decode", "subplot", "subplots", "seed", "exit"}
_LISTS_FILES = {
    "listdir",
    "scandir",
    "walk",
    "glob",
    "iglob",
    "rglob",
    "iterdir",
    "getsize",
    "stat",
}
_READING_OPTIONS = {"na_values", "sheet_name", "encoding", "dtype", "parse_dates"}
_READING_OPTIONS |= {"skiprows", "skipfooter", "header", "axis", "indent"}


class Role(Enum):
    OPTION = auto()  # how to read, round or draw
    POSITION = auto()  # an index or a count, such as of rows
    EXCLUSION = auto()  # a value that is left out, such as the label of a row of totals
    COMPARED = auto()
    OPERAND = auto()
    VALUE = auto()  # assigned, listed or written as it is


class Literal(NamedTuple):
    value: object
    role: Role
    key: object = None  # where it is a dict's value


@lru_cache(maxsize=64)
def tree_of(code: Code) -> ast.Module | None:
    """None for another language, or a Python that is newer than ours."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse(code.source) if code.language == "python" else None
    return None


def literals(code: Code) -> list[Literal]:
    """Code that is not parsed is one long text."""
    if tree := tree_of(code):
        return list(_walk(tree, Role.OPERAND))
    text = re.sub(r"(?m)^\s*(#|//).*|(?<=\s)--?[A-Za-z]\S*", "", code.source)  # comments, options
    return [Literal(text, Role.OPERAND)]


def texts(code: Code) -> list[str]:
    found = literals(code)
    return [
        each.value for each in found if isinstance(each.value, str) and each.role is not Role.OPTION
    ]


def has_branches(code: Code) -> bool:
    if tree := tree_of(code):
        return any(isinstance(node, ast.If | ast.IfExp) for node in ast.walk(tree))
    return bool(re.search(r"\bif\b|\?|\|\|", code.source))


def uses_variable(code: Code, name: str) -> bool:
    """Whether it reads a variable that was defined before it."""
    if not (tree := tree_of(code)):
        return False
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
    # In `df = df.dropna()` the right side comes first.
    first = min(uses, key=lambda node: (node.lineno, -node.col_offset), default=None)
    return bool(first and isinstance(first.ctx, ast.Load))


def lists_files(code: Code) -> bool:
    """Whether it looks at the names of files, which takes no opening of them."""
    if not (tree := tree_of(code)):
        return bool(re.search(r"\b(ls|find|stat|du|readdir\w*)\b", code.source))
    calls = (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(call.rpartition(".")[2] in _LISTS_FILES for call in calls)


def has_token(text: str, token: str) -> bool:
    """Whether it stands there whole, and not within a longer word or number."""
    pattern = rf"(?<![A-Za-z\d]){re.escape(token)}(?![A-Za-z\d])"
    return token in text and bool(re.search(pattern, text))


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
            return Role.COMPARED if is_number else Role.EXCLUSION
        case ast.Compare() | ast.Call(func=ast.Attribute(attr="isin" | "eq" | "query")):
            return role if role is Role.EXCLUSION else Role.COMPARED
        case ast.FormattedValue() if child is parent.format_spec:
            return Role.OPTION
        case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mult()):  # a line of dashes
            return Role.OPTION
        case ast.keyword(arg=name) if name in _READING_OPTIONS:
            return Role.OPTION
        case ast.keyword() if _are_numbers(child, 600):  # `dpi=150`, `figsize=(10, 6)`, `nrows=9`
            return Role.POSITION if is_number else Role.OPTION
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _TAKES_OPTIONS:
            return Role.OPTION if isinstance(child, ast.Constant) else Role.OPERAND
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _WRITES:
            return Role.VALUE
        case ast.Subscript() | ast.Slice() if is_number:
            return Role.POSITION
        case ast.List() | ast.Tuple() | ast.Set() | ast.UnaryOp() | ast.JoinedStr():
            return Role.VALUE if role is Role.OPERAND else role
        case ast.Assign(targets=[ast.Subscript()]) if _are_numbers(child, SMALL):  # a setting
            return Role.POSITION
        case ast.Assign() | ast.Return():
            return Role.VALUE
    return role if role is Role.EXCLUSION else Role.OPERAND


def _are_numbers(node: ast.AST, most: int) -> bool:
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
    is_plain = all(isinstance(p, ast.Constant | ast.Tuple | ast.List | ast.UnaryOp) for p in parts)
    values = (part.value for part in parts if isinstance(part, ast.Constant))
    return is_plain and all(isinstance(value, int | float) and value <= most for value in values)
