"""Repairs to a model's Python for errors that have one possible fix."""

import ast
import re
from typing import NamedTuple

MODULES = (
    "collections csv glob itertools json math os pathlib random re shutil sqlite3 "
    "statistics string sys time"
)
MODULE_IMPORTS = {
    **{name: f"import {name}" for name in MODULES.split()},
    "pd": "import pandas as pd",
    "np": "import numpy as np",
    "plt": "import matplotlib.pyplot as plt",
}
CLASS_IMPORTS = {
    "Path": "from pathlib import Path",
    "Counter": "from collections import Counter",
    "defaultdict": "from collections import defaultdict",
}
IMPORTS = MODULE_IMPORTS | CLASS_IMPORTS
SCRIPT = "<stdin>"  # as a traceback names it


class Repair(NamedTuple):
    code: str
    note: str


class Crash(NamedTuple):
    error: str = ""  # the traceback's last line
    line: int = 0  # of the script
    in_script: bool = False  # raised by the script itself, not by code that it called


def read_crash(stderr: str) -> Crash:
    last = stderr.rpartition("Traceback (most recent call last):")[2]
    frames = re.findall(r'(?m)^  File "(.*)", line (\d+)', last)
    lines = [int(line) for file, line in frames if file == SCRIPT]
    if not lines:
        return Crash()
    # Since Python 3.14, notes on what was being serialised follow the error.
    error = next(iter(re.findall(r"(?m)^\S.*", last)), "")
    return Crash(error, lines[-1], frames[-1][0] == SCRIPT)


def unimported(code: str) -> set[str]:
    """The well-known names that the code never binds, and uses only as their import allows."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return set()
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    used, other = set[str](), set[str]()
    for node in nodes:
        if isinstance(node, ast.Name):
            is_class = node.id in CLASS_IMPORTS and isinstance(node.ctx, ast.Load)
            (used if node in owners or is_class else other).add(node.id)
        elif isinstance(node, ast.alias):
            other.add(node.asname or node.name.split(".")[0])
        elif isinstance(node, ast.arg):
            other.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler):
            other.add(node.name or "")
    return (used - other) & IMPORTS.keys()


def forgotten_import(code: str, crash: Crash) -> Repair | None:
    found = re.match(r"NameError: name '(\w+)' is not defined", crash.error)
    if not (found and crash.in_script and found[1] in unimported(code)):
        return None
    line = IMPORTS[found[1]]
    return Repair(with_preamble(code, f"{line}\n"), f"added `{line}`")


def with_preamble(code: str, preamble: str) -> str:
    """It goes first, but for a docstring and `__future__` imports."""
    tree, start = ast.parse(code), 0
    for number, statement in enumerate(tree.body):
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        if is_future or (number == 0 and ast.get_docstring(tree) is not None):
            start = statement.end_lineno or 0
    lines = code.encode().splitlines(keepends=True)  # as the parser counts them
    return b"".join([*lines[:start], preamble.encode(), *lines[start:]]).decode()
