"""Putting a name right at the one place where a script failed to find it."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress


def respell(code: str, line: int, typed: str, right: str) -> str | None:
    """The code with nothing else changed, or None if it is in doubt what to change."""
    tree = ast.parse(code)
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    # Several statements may share the line. Each gives its own expressions.
    nodes = [part for statement in around for part in _expressions(statement)]
    if not (places := _places(nodes, typed) or _behind_a_variable(tree, nodes, typed)):
        return None
    subscripts = [n for n in ast.walk(tree) if isinstance(n, ast.Subscript)]
    read = [node for node in subscripts if node.slice in places]
    owners = {_root(node) for node in read}
    if len(places) > 1 and (len(read) < len(places) or len(owners) > 1):
        return None
    for node in subscripts:
        # `df["id"] = df["id"] + 1` may mean to replace the column, or to add one.
        is_stored = not isinstance(node.ctx, ast.Load) and _is_text(node.slice, typed)
        if is_stored and _root(node) in owners:
            return None
    return _rewritten(code, places, typed, right)


def _expressions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield child
            yield from _expressions(child)


def _is_text(node: ast.AST, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _root(node: ast.AST) -> str:
    """The variable that an expression such as `df[mask].loc["a"]` starts from."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return ast.dump(node)


def _places(nodes: Sequence[ast.AST], typed: str) -> list[ast.expr]:
    kept = {part for node in nodes for part in _names_and_values(node)}
    return [n for n in nodes if isinstance(n, ast.expr) and _is_text(n, typed) and n not in kept]


def _names_and_values(node: ast.AST) -> Sequence[ast.AST | None]:
    """The parts of an expression that name something new or are data, and so look nothing up."""
    match node:
        case ast.Dict():
            return node.keys
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Subscript(ctx=ast.Store()):
            return [node.slice]
    return []


def _behind_a_variable(tree: ast.AST, nodes: Sequence[ast.AST], typed: str) -> list[ast.expr]:
    """As in `path = "a.csv"`, where the failing statement is the only one to use it."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name() as target]) if _is_text(node.value, typed):
                uses = [name for name in names if name.id == target.id and name is not target]
                if len(uses) == 1 and uses[0] in nodes:
                    return [node.value]
    return []


def _rewritten(code: str, places: Sequence[ast.expr], typed: str, right: str) -> str | None:
    lines = code.encode().splitlines(keepends=True)  # the parser counts bytes
    for node in sorted(places, key=lambda node: -node.col_offset):
        line, start, end = lines[node.lineno - 1], node.col_offset, node.end_col_offset
        literal = line[start:end].decode(errors="replace").replace(typed, right)
        if node.lineno != node.end_lineno or _value_of(literal) != right:
            return None
        lines[node.lineno - 1] = line[:start] + literal.encode() + line[end:]
    return b"".join(lines).decode()


def _value_of(literal: str) -> object:
    with suppress(SyntaxError, ValueError):
        return ast.literal_eval(literal)
    return None
