"""Repairs to a model's Python that have one safe reading, and so need no request."""

import ast
from collections.abc import Iterable

MODULES = (
    "collections csv glob itertools json math os pathlib random re shutil sqlite3 "
    "statistics string sys time"
)
IMPORTS = {
    **{name: f"import {name}" for name in MODULES.split()},
    "pd": "import pandas as pd",
    "np": "import numpy as np",
    "plt": "import matplotlib.pyplot as plt",
    "stats": "from scipy import stats",
    "Path": "from pathlib import Path",
    "Counter": "from collections import Counter",
    "defaultdict": "from collections import defaultdict",
}


def add_forgotten_imports(code: str, defined: Iterable[str]) -> tuple[str, list[str]]:
    """Import the well-known names that the code uses and never binds, unless `defined` for it."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return code, []
    used, bound = set(), set(defined)
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Call):
            target = node.value if isinstance(node, ast.Attribute) else node.func
            used.add(getattr(target, "id", ""))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.split(".")[0])
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler):
            bound.add(node.name or "")
    if "*" in bound or "__future__" in code:
        return code, []
    added = [line for name, line in IMPORTS.items() if name in used - bound]
    return "\n".join([*added, code]), added
