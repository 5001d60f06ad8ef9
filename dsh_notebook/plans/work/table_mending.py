"""Two habits of a small model's pandas that give a wrong result with no error."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.files.previews import kind_of
from dsh_notebook.plans.files.table_sample import TableSample
from dsh_notebook.plans.files.tables import TEXT_TABLES, open_table
from dsh_notebook.plans.files.texts import suffix
from dsh_notebook.plans.types import Step
from dsh_notebook.text import some

ENGLISH = re.compile(r"\b(the|of|each|per|and)\b", re.IGNORECASE)
GAPS = r"\b(missing|empty|gaps?|null|na|nans?|(in)?complete|blank|clean\w*)\b"
ROWS = r"\b(rows?|records?|entr(y|ies)|observations?|cases?|lines?)\b"
# With these, a script may use columns that it does not name.
RESHAPING = {"assign", "columns", "drop", "iloc", "join", "merge", "rename", "select_dtypes"}
SAME_OPTION = {"delimiter": "sep", "header": "skiprows"}


def mend_tables(code: str, step: Step, inputs: Mapping[str, Path]) -> tuple[str, list[str]]:
    """The code, and what was done to it."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return code, []
    # A script that takes the marks out of its numbers must get them as they were written.
    own = {"decimal", "thousands"} if _calls(tree, "replace") else set()
    notes = (_complete_reading(call, inputs, own) for call in _calls(tree, "read_csv"))
    done = list(filter(None, notes))
    if _calls(tree, "dropna") and not _may_want_whole_rows(step):
        done += _narrow_dropping(tree, columns_of(inputs))
    return (ast.unparse(tree) if done else code), done


def columns_of(inputs: Mapping[str, Path]) -> list[str]:
    columns = []
    for name, path in inputs.items():
        if kind_of(name) == "table":
            with suppress(BadInput), open_table(name, path) as table:
                columns += table.header
    return list(dict.fromkeys(columns))


def _calls(tree: ast.AST, method: str) -> list[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "attr", "") == method]


def _complete_reading(call: ast.Call, inputs: Mapping[str, Path], own: set[str]) -> str:
    """Add the options that the preview gave, and that the script left out."""
    name = getattr(call.args[0], "value", None) if len(call.args) == 1 else None
    if not isinstance(name, str) or name not in inputs or suffix(name) not in TEXT_TABLES:
        return ""
    given = {SAME_OPTION.get(keyword.arg or "", keyword.arg) for keyword in call.keywords} | own
    added = {}
    with suppress(BadInput):
        options = TableSample(name, inputs[name]).options
        added = {key: value for key, value in options.items() if key not in given}
    if not added or None in given:
        return ""
    call.keywords += [ast.keyword(key, _expression(repr(value))) for key, value in added.items()]
    return f"read {name} with {', '.join(f'{key}={value!r}' for key, value in added.items())}"


def _expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def _may_want_whole_rows(step: Step) -> bool:
    """Whether the task may ask to drop each row that has any gap. Unread, it may."""
    if not ENGLISH.search(step.instructions) or "dropna" in step.instructions:
        return True
    writes_table = any(kind_of(output) == "table" for output in step.outputs)
    return any(
        re.search(GAPS, sentence) and (writes_table or re.search(ROWS, sentence))
        for sentence in re.split(r"(?<=[.?!])\s", step.instructions.lower())
    )


def _narrow_dropping(tree: ast.Module, columns: list[str]) -> list[str]:
    """`df.dropna()` loses rows for gaps in columns that the script never looks at."""
    nodes = list(ast.walk(tree))
    assigned = [(n.targets[0], n.value) for n in nodes if isinstance(n, ast.Assign)]
    frames = {ast.unparse(to) for to, value in assigned if value in _calls(value, "read_csv")}
    frames -= {ast.unparse(to) for to, value in assigned if isinstance(value, ast.Subscript)}
    spelled = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    spelled |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used = [column for column in columns if column in spelled]
    if not used or len(used) == len(columns) or spelled & RESHAPING:
        return []
    made = (getattr(to.slice, "value", None) for to, _ in assigned if isinstance(to, ast.Subscript))
    used = list(dict.fromkeys([*used, *(name for name in made if isinstance(name, str))]))
    done = []
    for call in _calls(tree, "dropna"):
        frame = ast.unparse(call.func).removesuffix(".dropna")
        if frame in frames and not call.args and all(k.arg == "inplace" for k in call.keywords):
            present = f"{frame}.columns.intersection({used!r})"
            call.keywords.append(ast.keyword("subset", _expression(present)))
            done = [f"dropped rows only for gaps in {some(used)}"]
    return done
