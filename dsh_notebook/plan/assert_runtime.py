"""Evaluates an `assert` check. This text is run, confined, by the user's Python (3.9 or later)."""

import ast
import builtins
import decimal
import importlib
import json
import math
import numbers
import sqlite3
from typing import Any

MODULES = {"pd": "pandas", "np": "numpy", "math": "math", "re": "re"}
SHOWN_CHARACTERS, SHOWN_ROWS = 300, 8


class Record(dict):  # type: ignore[type-arg]
    """A JSON object whose keys are attributes too, as a table's columns are."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"There is no key {key!r}. The keys are {list(self)[:20]}.")
        return self[key]


class Approx:
    """Equal to a number near it, or to a list, dict, Series or table of such numbers."""

    __array_ufunc__ = None  # so numpy and pandas leave the comparison to this class
    __pandas_priority__ = 10_000

    def __init__(self, expected: Any, rel: "float | None" = None, abs: "float | None" = None):
        self.expected = expected
        self.rel = (1e-6 if abs is None else 0) if rel is None else rel
        self.abs = 1e-12 if abs is None else abs

    def __eq__(self, actual: object) -> bool:
        return self._is_near(actual, self.expected)

    def _is_near(self, actual: Any, expected: Any) -> bool:
        if all(isinstance(v, (numbers.Real, decimal.Decimal)) for v in (actual, expected)):
            return math.isclose(actual, expected, rel_tol=self.rel, abs_tol=self.abs)
        if not (_is_collection(actual) and _is_collection(expected)):
            is_single = not (_is_collection(actual) or _is_collection(expected))
            return is_single and _is_true(actual == expected)
        if _has_labels(actual) and _has_labels(expected):
            labels = list(actual.keys())
            if len(labels) != len(expected.keys()) or set(labels) != set(expected.keys()):
                return False
            return all(self._is_near(actual[label], expected[label]) for label in labels)
        if hasattr(actual, "columns") or isinstance(actual, dict) or isinstance(expected, dict):
            return False
        return len(actual) == len(expected) and all(map(self._is_near, actual, expected))


def _is_collection(value: Any) -> bool:
    return isinstance(value, (dict, list, tuple)) or getattr(value, "ndim", 0) > 0


def _has_labels(value: Any) -> bool:
    """A Series that only numbers its rows has none."""
    if hasattr(value, "columns") or isinstance(value, dict):
        return True
    return hasattr(value, "keys") and not (
        value.index.name is None and value.index.dtype.kind == "i"
    )


def _is_boolean(value: Any) -> bool:
    return type(value).__name__ in ("bool", "bool_")


def _is_true(value: Any) -> bool:
    return _is_boolean(value) and bool(value)


class Recorder(ast.NodeTransformer):
    """Notes the sides of each comparison as it is made, so that the last can be shown."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.values: dict[int, Any] = {}
        self.last: list[tuple[str, Any]] = []
        self.outcome: Any = None

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        start = len(self.texts)
        self.texts += map(ast.unparse, [node.left, *node.comparators])
        places = range(start, len(self.texts))
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        node.left, *node.comparators = (
            _call("__side", side, places[number]) for number, side in enumerate(sides)
        )
        return _call("__compared", node, tuple(places))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A method with one argument, such as `equals` or `isin`, may compare too."""
        method = node.func
        if not (isinstance(method, ast.Attribute) and len(node.args) == 1):
            return self.generic_visit(node)
        start = len(self.texts)
        self.texts += map(ast.unparse, [method.value, node.args[0]])
        self.generic_visit(node)
        method.value = _call("__side", method.value, start)
        if not isinstance(node.args[0], ast.Starred):
            node.args = [_call("__side", node.args[0], start + 1)]
        return _call("__compared", node, (start, start + 1))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        """A comparison before an `and` is not why the rest is false."""
        self.generic_visit(node)
        if isinstance(node.op, ast.And):
            node.values[:-1] = (_call("__settled", value, None) for value in node.values[:-1])
        return node

    def settled(self, value: Any, _: None) -> Any:
        if _is_true(value):
            self.last = []
        return value

    def side(self, value: Any, place: int) -> Any:
        self.values[place] = value
        return value

    def compared(self, outcome: Any, places: "tuple[int, ...]") -> Any:
        sides = [(self.texts[p], self.values.pop(p)) for p in places if p in self.values]
        if _is_boolean(outcome) or str(getattr(outcome, "dtype", "")).startswith("bool"):
            self.last, self.outcome = sides, outcome
        return outcome

    def report(self, passed: bool) -> str:
        lines = []
        for text, value in self.last:
            if not passed and hasattr(self.outcome, "loc") and hasattr(value, "loc"):
                is_alike = value.index.equals(self.outcome.index) and not self.outcome.all()
                value = value[~self.outcome] if is_alike else value  # the rows that fail
            if (shown := _shown(value)) != text:
                lines.append(f"`{text}` is {shown}")
        return "; ".join(lines)


def _call(function: str, value: ast.expr, place: Any) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), [value, ast.Constant(place)], [])


def _shown(value: Any) -> str:
    if isinstance(value, Approx):
        return _shown(value.expected)
    more = ""
    if hasattr(value, "loc"):
        more = f" and {len(value) - SHOWN_ROWS:,} more rows" if len(value) > SHOWN_ROWS else ""
        value = value.head(SHOWN_ROWS).to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    text = f"{value:.12g}" if isinstance(value, float) else repr(value)
    return (text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…") + more


def _load(kind: str, source: Any) -> Any:
    if kind == "json":
        return json.loads(source, object_hook=Record)
    if kind == "text":
        return source
    import pandas as pd

    frames = [eval(call, {"pd": pd, "sqlite3": sqlite3}) for call in source]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def evaluate(
    expression: str, names: Any, reads: Any, scope: "dict[str, Any]"
) -> "tuple[bool, str]":
    tree, recorder = ast.parse(expression, mode="eval"), Recorder()
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    loaded = {key: _load(*source) for key, source in reads.items()}
    modules = {name: importlib.import_module(MODULES[name]) for name in used & MODULES.keys()}
    given = {**vars(builtins), **modules}
    given.update(approx=Approx, read=lambda target, before=False: loaded[target, before])
    scope = {**given, **scope, **{name: _load(*source) for name, source in names.items()}}
    for node in ast.walk(tree):  # a function stays one, whatever a file is called
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names:
            scope[f"_{node.func.id}"] = given.get(node.func.id, scope[node.func.id])
            node.func.id = f"_{node.func.id}"
    scope.update(
        {"__side": recorder.side, "__compared": recorder.compared, "__settled": recorder.settled}
    )
    tree = ast.fix_missing_locations(recorder.visit(tree))
    result = eval(compile(tree, "assert", "eval"), scope)
    if not _is_boolean(result):
        advice = "End it with `.all()`." if _is_collection(result) else "Compare it with something."
        return False, f"Its type is {type(result).__name__}, and it must be True or False. {advice}"
    sides = recorder.report(bool(result))
    return bool(result), f"It is {'true' if result else 'false'}{f': {sides}' if sides else ''}."


def main(expression: str, names: Any, reads: Any, variables: "dict[str, Any]") -> None:
    """Prints the verdict as its last line."""
    try:
        verdict = evaluate(expression, names, reads, variables)
    except Exception as error:
        verdict = False, f"It raised {type(error).__name__}: {str(error)[:SHOWN_CHARACTERS]}"
    print(f"\n{json.dumps(verdict)}")
