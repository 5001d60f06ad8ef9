"""The Python expression of an `assert` check: parsing it, filling it in, and what it names."""

import ast
import builtins
import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

from dsh_notebook.errors import BadInput

MAX_CHARACTERS = 4_000
MODULES = ("pd", "np", "math", "re")
_PLACEHOLDER = re.compile(r"\{\{\s*\w+\s*\}\}")
_MARK = re.compile(r"_placeholder_(\d+)_")


class Read(NamedTuple):
    """A call of `read`."""

    target: str
    before: bool = False  # the file as it was before the step


class Mentions(NamedTuple):
    names: list[str]  # those that a file or a variable may stand behind
    reads: list[Read]


def parse(expression: str) -> ast.Expression:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(expression, mode="eval")
            compile(tree, "assert", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
        raise BadInput(f"This is no Python expression: {cause}.") from error
    return tree


def validate(expression: str) -> None:
    """Raises BadInput. Placeholders may still be in it."""
    if len(expression) > MAX_CHARACTERS:
        raise BadInput(f"An `assert` may have {MAX_CHARACTERS:,} characters. Use a `command:`.")
    tree = parse(fill(expression, _PLACEHOLDER, lambda _: "x"))
    if isinstance(tree.body, ast.Tuple):
        raise BadInput("An `assert` is one expression, with no message after a comma.")
    mentions(tree)


def fill(
    expression: str, placeholder: re.Pattern[str], value: Callable[[re.Match[str]], str]
) -> str:
    """Put each value in as text, whether its placeholder stands bare or within quotes.

    The values go into the parsed tree, so none can change what the expression does.
    """
    if not placeholder.search(expression):
        return expression
    written: list[str] = []

    def mark(found: re.Match[str]) -> str:
        written.append(found[0])
        return f"_placeholder_{len(written) - 1}_"

    if _MARK.search(expression):
        raise BadInput("A name such as `_placeholder_1_` is reserved.")
    tree, placed = parse(_PLACEHOLDER.sub(mark, expression)), []

    def filled(found: re.Match[str]) -> str:
        placed.append(found[0])
        return placeholder.sub(value, written[int(found[1])])

    class Filler(ast.NodeTransformer):
        def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
            return node

        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            is_text = isinstance(node.value, str)
            return ast.Constant(_MARK.sub(filled, str(node.value))) if is_text else node

        def visit_Name(self, node: ast.Name) -> ast.AST:
            found = _MARK.fullmatch(node.id)
            return ast.Constant(filled(found)) if found else node

    try:
        text = ast.unparse(Filler().visit(tree))
    except RecursionError as error:
        raise BadInput("This expression is nested too deeply.") from error
    if len(placed) < len(written):
        raise BadInput(
            "A placeholder is text, so it cannot be part of a name or of an f-string. "
            'Write `read("sales-{{month}}.csv")` or `sales["{{column}}"]`.'
        )
    return text


def mentions(tree: ast.AST) -> Mentions:
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {call.func for call in calls}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    # `sum(…)` is the function, even beside a file sum.json.
    free = (n.id for n in names if n.id not in bound and not (n in called and is_given(n.id)))
    reads = (_read(c) for c in calls if isinstance(c.func, ast.Name) and c.func.id == "read")
    return Mentions(list(dict.fromkeys(free)), list(dict.fromkeys(reads)))


def is_given(name: str) -> bool:
    """Whether every expression has it."""
    return name in ("read", "approx", *MODULES) or hasattr(builtins, name)


def _read(call: ast.Call) -> Read:
    match call.args, call.keywords:
        case [ast.Constant(str(target))], []:
            return Read(target)
        case [ast.Constant(str(target))], [ast.keyword("before", ast.Constant(bool(before)))]:
            return Read(target, before)
    raise BadInput('`read` takes one name in quotes, as in `read("a b.xlsx#March")`.')


def claims(tree: ast.Expression) -> list[ast.expr]:
    """The parts that must each be true."""
    pending, found = [tree.body], []
    while pending:
        if isinstance(node := pending.pop(), ast.BoolOp) and isinstance(node.op, ast.And):
            pending += node.values
        else:
            found.append(node)
    return found


def columns_used(tree: ast.AST, name: str) -> list[str]:
    """Each text that directly indexes this name, as in `sales["amount"]`."""
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ast.Name(table), ast.Constant(str(column))) if table == name:
                found.append(column)
    return found
