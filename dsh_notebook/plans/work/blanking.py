"""Shown a function that failed its test, a small model copies it. Shown none, it writes it anew."""

import ast
import re

BLANK = "...  # write this"


def without_failing_bodies(source: str, failure: str) -> str:
    """The source, with only the signature and docstring of the functions whose tests failed."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return source
    called = set(re.findall(r"assert(?: |\w+\()(?:not )?(?:\w+\.)*(\w+)\(", failure))
    lines: list[str | None] = [*source.split("\n")]
    for node in reversed(nodes):  # inner functions first
        if isinstance(node, ast.FunctionDef) and node.name in called:
            body = node.body[ast.get_docstring(node) is not None :]
            if body and body[0].lineno > node.lineno:
                first, last = body[0].lineno - 1, node.end_lineno or 0
                indent = source.split("\n")[first][: body[0].col_offset]
                lines[first:last] = [f"{indent}{BLANK}"] + [None] * (last - first - 1)
    return "\n".join(line for line in lines if line is not None)
