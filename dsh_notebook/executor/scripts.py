"""Running the scripts of a model without tools. Each is whole, so each gets a clean stage."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.respelling import respell
from dsh_notebook.files.formats import kind_of, open_table
from dsh_notebook.files.patterns import matches
from dsh_notebook.sandbox.types import Language
from dsh_notebook.tools.host import ToolHost
from dsh_notebook.tools.repairs import Crash, Repair, forgotten_import, read_crash, with_preamble

MOST_REPAIRS = 8
NUMPY_TO_JSON = """import json
import numpy
def _numpy_to_json(self, value, otherwise=json.JSONEncoder.default):
    plain = value.tolist() if isinstance(value, (numpy.generic, numpy.ndarray)) else None
    return plain if plain is not None and value.dtype.kind in "biuf" else otherwise(self, value)
json.JSONEncoder.default = _numpy_to_json
"""
NOT_JSON = re.compile(r"TypeError: .* type (u?int\d+|float(16|32)|bool_?|ndarray) is not JSON")
NO_FILE = re.compile(r"FileNotFoundError: .*No such file or directory: '([^']+)'$")
NO_KEY = re.compile(r"KeyError: '(?:Column not found: )?(.+)'$")


class Scripts:
    def __init__(self, tool_host: ToolHost, job: Job) -> None:
        self._tool_host = tool_host
        self._step = job.step
        self._inputs = job.inputs

    def run(
        self, language: Language, code: str, cwd: str = "", mended: Sequence[str] = ()
    ) -> dict[str, object]:
        """Stands in for `Workbench.run`. An error with one possible repair costs no request."""
        answer, crash = self._run(language, code, cwd, mended)
        # At `full` access a clean stage does not undo all that a script has done.
        for _ in range(MOST_REPAIRS if language == "python" and self._step.access != "full" else 0):
            repair = self._repair(code, crash)
            if repair is None:
                break
            error = self._tool_host.last_error
            tried, following = self._run(language, repair.code, cwd, [*mended, repair.note])
            if _is_same_fault(crash, following):  # that was not the cause
                self._tool_host.stage.reset()
                self._tool_host.last_error = error
                break
            code, mended, answer, crash = repair.code, [*mended, repair.note], tried, following
        return answer | {"code": code, "mended": mended}

    def _run(
        self, language: Language, code: str, cwd: str, mended: Sequence[str]
    ) -> tuple[dict[str, object], Crash]:
        self._tool_host.stage.reset()
        self._tool_host.worked.clear()
        self._tool_host.mended.clear()
        answer = self._tool_host.run(language, code, cwd, mended)
        crash = read_crash(self._tool_host.last_error)
        above = self._tool_host.whole(language, "").count("\n")
        return answer, crash._replace(line=crash.line - above)

    def _repair(self, code: str, crash: Crash) -> Repair | None:
        try:
            ast.parse(code)
        except (SyntaxError, ValueError):  # the step's Python may be newer than ours
            return None
        if NOT_JSON.match(crash.error) and NUMPY_TO_JSON not in code:
            note = "let NumPy's numbers be written as JSON"
            return Repair(with_preamble(code, NUMPY_TO_JSON), note)
        if found := NO_FILE.match(crash.error):
            typed, right = found[1], self._input_called(found[1])
        elif found := NO_KEY.match(crash.error):
            typed, right = found[1], _same(found[1], {name: name for name in self._columns()})
        else:
            return forgotten_import(code, crash)
        if right and (respelled := respell(code, crash.line, typed, right)):
            return Repair(respelled, f"read {typed!r} as {right!r}")
        return None

    def _input_called(self, typed: str) -> str | None:
        if any(matches(output, typed) for output in self._step.outputs):
            return None  # it may be yet to be written
        # A name in another folder is another file.
        names = {n: n if "/" in typed else PurePosixPath(n).name for n in self._inputs}
        return _same(typed.removeprefix("./"), names)

    def _columns(self) -> Iterable[str]:
        for name, path in self._inputs.items():
            if kind_of(name) == "table":
                with suppress(BadInput), open_table(name, path) as table:
                    yield from table.header


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _same(typed: str, candidates: Mapping[str, str]) -> str | None:
    """The one candidate that differs from what was typed only in case, spaces or underscores."""
    fitting = [name for name, spelling in candidates.items() if _plain(spelling) == _plain(typed)]
    return fitting[0] if len(fitting) == 1 and fitting != [typed] else None


def _is_same_fault(before: Crash, after: Crash) -> bool:
    """Whether the same line still lacks the same name, in either spelling."""
    for pattern in (NO_FILE, NO_KEY):
        if (old := pattern.match(before.error)) and (new := pattern.match(after.error)):
            names = {_plain(found[1].rpartition("/")[2]) for found in (old, new)}
            return before.line == after.line and len(names) == 1
    return False
