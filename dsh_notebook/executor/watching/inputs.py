"""Whether a step's outputs come from its inputs."""

import ast
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dsh_notebook.executor import variables, verification
from dsh_notebook.executor.assumptions import Data
from dsh_notebook.executor.job import ExecutionDirs, Job
from dsh_notebook.executor.literals import has_token, lists_files, tree_of, uses_variable
from dsh_notebook.files.formats import is_text, kind_of
from dsh_notebook.sandbox.types import Result
from dsh_notebook.state.records import Code
from dsh_notebook.state.store import bytes_digest
from dsh_notebook.text import one_line
from dsh_notebook.tools.host import Limits, ToolHost

PREVIEWED_BYTES = 1_000  # a text of this size is shown whole in its preview
LABEL_BYTES = 40


def reads_no_input(job: Job, codes: Sequence[Code], read: frozenset[str] | None) -> bool:
    files = [name for name in job.inputs if not variables.is_staged(name)]
    if read is None or any(map(os.path.isabs, files)) or not read.isdisjoint(files):
        return False
    needs_files = files and not (job.step.whole_folder or any(map(lists_files, codes)))
    uses_variables = any(uses_variable(code, name) for code in codes for name in job.step.vars)
    return bool(needs_files or job.step.vars) and not uses_variables


def may_use_variable(code: Code, name: str) -> bool:
    """In doubt it does, as where SQL names it. It does not if it first gives it another value."""
    tree = tree_of(code)
    for statement in tree.body if tree else ():
        if isinstance(statement, ast.Assign) and _mentions(statement.value, name):
            return True
        if _mentions(statement, name):
            targets = statement.targets if isinstance(statement, ast.Assign) else []
            return name not in map(ast.unparse, targets)
    return not tree and has_token(code.source, name)


def _mentions(node: ast.AST, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", ast.unparse(node)))


def data_inputs(job: Job) -> dict[str, Path]:
    """The declared inputs that results are computed from: no code, pictures or single values."""
    files = {
        name: path
        for name, path in job.inputs.items()
        if kind_of(name) in ("table", "data", "document")
        and not (variables.is_staged(name) or job.step.whole_folder)
    }
    staged = {name: job.inputs[variables.staged_name(name)] for name in job.step.vars}
    return files | {name: path for name, path in staged.items() if variables.columns(path)}


def is_previewed_whole(name: str, path: Path) -> bool:
    if kind_of(name) != "table":
        return is_text(name) and path.stat().st_size <= PREVIEWED_BYTES
    tables = (table for _, table in Data({name: path}).tables)
    return all(table.rows is not None and table.rows <= len(table.first) + 1 for table in tables)


def hidden_error(
    job: Job, dirs: ExecutionDirs, limits: Limits, code: Code, outputs: Mapping[str, Path]
) -> str:
    """The error that a script caught, if it then wrote what it also writes with no data at all.

    Running it tells this for any library, and leaves alone a script that recovers from an error.
    """
    is_repeatable = job.step.access != "full" and not any(map(os.path.isabs, job.inputs))
    if not is_repeatable or not (raising := _with_errors_raised(code)):
        return ""

    def run(source: str, files: Mapping[str, Path], names: Collection[str]) -> tuple[Result, bool]:
        """Also returns whether it gave the same outputs."""
        with verification.open_stage(job, dirs, files) as stage:
            tool_host = ToolHost(stage, job.step.access, limits, show=lambda _: None)
            source = variables.prelude(stage.path, list(names)) + source
            result = tool_host.execute("python", source, limits.interpreters.timeout_ms)
            written, _ = stage.changes()
            return result, all(
                name in written and bytes_digest(stage.locate(name)) == bytes_digest(path)
                for name, path in outputs.items()
            )

    data = data_inputs(job)
    others = {name: path for name, path in job.inputs.items() if name not in data}
    without_data, is_same = run(code.source, others, {*job.step.vars} - data.keys())
    if not without_data.ok:
        return ""
    raised, _ = run(raising, job.inputs, job.step.vars)
    if raised.ok or raised.timed_out or raised.cancelled:
        return ""
    error = raised.stderr.strip().rpartition("\n")[2]
    is_only_error = all(_is_only(error.partition(": ")[2], path) for path in outputs.values())
    return one_line(error, 300) if is_same or is_only_error else ""


def _is_only(message: str, path: Path) -> bool:
    """Whether a file is an error's message with a label, and too short to hold results too."""
    is_short = path.stat().st_size <= len(message) + LABEL_BYTES
    return bool(message) and is_short and message.encode(errors="replace") in path.read_bytes()


def _with_errors_raised(code: Code) -> str:
    """The script with each `except` raising its error again. Empty if it has none."""
    if not tree_of(code):
        return ""
    tree = ast.parse(code.source)  # the cached tree must stay as it is
    handlers = [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]
    for handler in handlers:
        handler.body = [ast.Raise()]
    return ast.unparse(tree) if handlers else ""
