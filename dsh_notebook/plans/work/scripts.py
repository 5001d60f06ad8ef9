"""Running the scripts of a model without tools. Each is whole, so each gets a clean stage."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from dsh_notebook.plans.work.job import Job
from dsh_notebook.plans.work.table_mending import columns_of, mend_tables
from dsh_notebook.sandbox.types import Language
from dsh_notebook.tools.workbench import Workbench

MOST_REPAIRS = 4
NUMPY_TO_JSON = "import json\njson.JSONEncoder.default = lambda self, value: value.tolist()\n"

Repair = tuple[str, str]  # the mended code, and what was done


class Scripts:
    def __init__(self, bench: Workbench, job: Job) -> None:
        self._bench = bench
        self._step = job.step
        self._inputs = job.inputs

    def run(
        self, language: Language, code: str, cwd: str = "", mended: Sequence[str] = ()
    ) -> dict[str, object]:
        """Stands in for `Workbench.run`. An error with one safe repair costs no request."""
        for _ in range(MOST_REPAIRS + 1):
            if language == "python":  # after a repair too, which may have put a name right
                code, done = mend_tables(code, self._step, self._inputs)
                mended = [*mended, *done]
            self._bench.stage.reset()
            self._bench.worked.clear()
            self._bench.mended.clear()
            answer = self._bench.run(language, code, cwd, mended)
            error = self._bench.last_error.strip().rpartition("\n")[2]
            repair = self._repair(code, error) if language == "python" else None
            if repair is None or repair[0] == code:
                break
            code, mended = repair[0], [*mended, repair[1]]
        return answer

    def _repair(self, code: str, error: str) -> Repair | None:
        if re.search(r"type (u?int\d+|float\d+|bool_?|ndarray) is not JSON serializable", error):
            if NUMPY_TO_JSON not in code:
                return NUMPY_TO_JSON + code, "let NumPy's numbers be written as JSON"
        elif found := re.search(r"No such file or directory: '([^']+)'", error):
            names = {name: PurePosixPath(name).name for name in self._inputs}
            return _respell(code, found[1], _same(PurePosixPath(found[1]).name, names))
        elif found := re.match(r"KeyError: '(?:Column not found: )?(.+)'$", error):
            return _respell(
                code, found[1], _same(found[1], {c: c for c in columns_of(self._inputs)})
            )
        return None


def _same(typed: str, candidates: Mapping[str, str]) -> str | None:
    """The one candidate that differs from what was typed only in case, spaces or underscores."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_]+", " ", name).strip().casefold()

    fitting = [name for name, spelling in candidates.items() if plain(spelling) == plain(typed)]
    return fitting[0] if len(fitting) == 1 else None


def _respell(code: str, typed: str, right: str | None) -> Repair | None:
    """Mend the name where it is read from: as a key of a result, it may be what was asked for."""
    if right is None or right == typed:
        return None
    tree = ast.parse(code)
    kept = {id(part) for node in ast.walk(tree) for part in _names_and_values(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value == typed and id(node) not in kept:
            node.value = right
    return ast.unparse(tree), f"read {typed!r} as {right!r}"


def _names_and_values(node: ast.AST) -> Sequence[ast.AST | None]:
    """The parts of a node that name something new or are data, and so read no column."""
    match node:
        case ast.Dict():
            return node.keys
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Assign(targets=[ast.Attribute(attr="columns")]):
            return list(ast.walk(node.value))
    return []
