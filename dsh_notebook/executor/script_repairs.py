"""Running a whole script in a clean stage, and repairing errors that have one possible fix."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Job
from dsh_notebook.files.formats import is_table, profiles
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


def run_with_repairs(
    job: Job,
    tool_host: ToolHost,
    language: Language,
    code: str,
    cwd: str = "",
    repairs: Sequence[str] = (),
) -> dict[str, object]:
    """Replaces `ToolHost.run` for a model without tools. A repair saves a request."""

    def run(code: str, repairs: Sequence[str]) -> tuple[dict[str, object], Crash]:
        tool_host.stage.reset()
        # What earlier scripts wrote is gone, and only what they printed still counts.
        tool_host.runs = [run._replace(wrote=False) for run in tool_host.runs or ()]
        tool_host.repairs.clear()
        answer = tool_host.run(language, code, cwd, repairs) | {"code": code, "repairs": repairs}
        crash = read_crash(tool_host.last_error)
        prelude_lines = tool_host.with_prelude(language, "").count("\n")
        return answer, crash._replace(line=crash.line - prelude_lines)

    answer, crash = run(code, repairs)
    # At `full` access, resetting the stage does not undo all that a script has done.
    if language != "python" or job.step.access == "full":
        return answer
    for _ in range(MOST_REPAIRS):
        if not (repair := _find_repair(job, code, crash)):
            break
        error = tool_host.last_error
        code, repairs = repair.code, [*repairs, repair.note]
        new_answer, new_crash = run(code, repairs)
        if _is_same_error(crash, new_crash):  # the repair did not help, so it is not reported
            tool_host.stage.reset()
            tool_host.last_error = error
            break
        answer, crash = new_answer, new_crash
    return answer


def _find_repair(job: Job, code: str, crash: Crash) -> Repair | None:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):  # the step's Python may be newer than ours
        return None
    if NOT_JSON.match(crash.error) and NUMPY_TO_JSON not in code:
        return Repair(with_preamble(code, NUMPY_TO_JSON), "let NumPy's numbers be written as JSON")
    if found := NO_FILE.match(crash.error):
        wrong, right = found[1], _intended_input(job, found[1])
    elif found := NO_KEY.match(crash.error):
        wrong, right = found[1], _near_match(found[1], {name: name for name in _columns(job)})
    else:
        return forgotten_import(code, crash)
    if right and (repaired := _replace_literal(code, crash.line, wrong, right)):
        return Repair(repaired, f"read {wrong!r} as {right!r}")
    return None


def _intended_input(job: Job, wrong: str) -> str | None:
    if any(matches(output, wrong) for output in job.step.outputs):
        return None  # an output that is not written yet
    # A name in another folder is another file.
    names = {name: name if "/" in wrong else PurePosixPath(name).name for name in job.inputs}
    return _near_match(wrong.removeprefix("./"), names)


def _columns(job: Job) -> Iterator[str]:
    for name, path in job.inputs.items():
        with suppress(BadInput):
            for profile in profiles(name, path) if is_table(name, path) else ():
                yield from profile.header


def _normalized(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _near_match(wrong: str, candidates: Mapping[str, str]) -> str | None:
    """The one candidate that differs from `wrong` only in case, spaces or underscores."""
    matching = [
        name for name, text in candidates.items() if _normalized(text) == _normalized(wrong)
    ]
    return matching[0] if len(matching) == 1 and matching != [wrong] else None


def _is_same_error(before: Crash, after: Crash) -> bool:
    """Whether the same line still lacks the same name, however it is written."""
    for pattern in (NO_FILE, NO_KEY):
        if (old := pattern.match(before.error)) and (new := pattern.match(after.error)):
            names = {_normalized(found[1].rpartition("/")[2]) for found in (old, new)}
            return before.line == after.line and len(names) == 1
    return False


def _replace_literal(code: str, line: int, wrong: str, right: str) -> str | None:
    """Replace a string in the statement that failed. None if it is unclear which one to replace."""
    tree = ast.parse(code)
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    # Several statements may share the line. Each gives its own expressions.
    nodes = [part for statement in around for part in _expressions(statement)]
    if not (literals := _lookups(nodes, wrong) or _behind_a_variable(tree, nodes, wrong)):
        return None
    subscripts = [n for n in ast.walk(tree) if isinstance(n, ast.Subscript)]
    read = [node for node in subscripts if node.slice in literals]
    owners = {_root(node) for node in read}
    if len(literals) > 1 and (len(read) < len(literals) or len(owners) > 1):
        return None
    for node in subscripts:
        # `df["id"] = df["id"] + 1` may mean to replace the column, or to add one.
        is_stored = not isinstance(node.ctx, ast.Load) and _is_literal(node.slice, wrong)
        if is_stored and _root(node) in owners:
            return None
    return _rewritten(code, literals, wrong, right)


def _expressions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield child
            yield from _expressions(child)


def _is_literal(node: ast.AST, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _root(node: ast.AST) -> str:
    """The variable that an expression such as `df[mask].loc["a"]` starts from."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return ast.dump(node)


def _lookups(nodes: Sequence[ast.AST], wrong: str) -> list[ast.expr]:
    excluded = {part for node in nodes for part in _names_and_values(node)}
    return [
        n for n in nodes if isinstance(n, ast.expr) and _is_literal(n, wrong) and n not in excluded
    ]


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


def _behind_a_variable(tree: ast.AST, nodes: Sequence[ast.AST], wrong: str) -> list[ast.expr]:
    """As in `path = "a.csv"`, where the failing statement is the only one to use it."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name() as target]) if _is_literal(node.value, wrong):
                uses = [name for name in names if name.id == target.id and name is not target]
                if len(uses) == 1 and uses[0] in nodes:
                    return [node.value]
    return []


def _rewritten(code: str, literals: Sequence[ast.expr], wrong: str, right: str) -> str | None:
    lines = code.encode().splitlines(keepends=True)  # the parser counts bytes
    for node in sorted(literals, key=lambda node: -node.col_offset):
        line, start, end = lines[node.lineno - 1], node.col_offset, node.end_col_offset
        literal = line[start:end].decode(errors="replace").replace(wrong, right)
        if node.lineno != node.end_lineno or _value_of(literal) != right:
            return None
        lines[node.lineno - 1] = line[:start] + literal.encode() + line[end:]
    return b"".join(lines).decode()


def _value_of(literal: str) -> object:
    with suppress(SyntaxError, ValueError):
        return ast.literal_eval(literal)
    return None
