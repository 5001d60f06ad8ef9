"""The checks on values that a draft gets, and those of a model's that it does not.

Such a check can confirm a step, and a wrong one would drive the step to a wrong result. So a model
only says what its step does. That is held against the goal and the data, and in doubt no check is
made.
"""

import ast
import keyword
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.figures import figures
from dsh_notebook.files.formats import chosen_profile, is_table, kind_of, open_table
from dsh_notebook.files.number_words import written_numbers
from dsh_notebook.files.paths import format_paths, split_names, unquote
from dsh_notebook.files.tables import Column
from dsh_notebook.files.texts import suffix
from dsh_notebook.plan import expressions
from dsh_notebook.planner.naming import with_names
from dsh_notebook.planner.proposal import Proposal, lines_of, names_of
from dsh_notebook.text import quoted

GROUPING = ("sum", "count", "mean", "median", "max", "min")
SUMMARISING = (*GROUPING, "pick")
MOST_ROWS = 200_000  # of a table whose totals are to reconcile: each is looked at


class _Source(NamedTuple):
    """The one table of the user's that a step reads."""

    name: str
    path: Path
    columns: dict[str, Column]


class CheckDeriver:
    def __init__(self, goal: str, files: Mapping[str, Path]) -> None:
        self._goal = goal
        self._files = files
        self._words = with_names(goal, dict.fromkeys(files, " ")).casefold()

    def derived(self, step: Proposal, earlier: Sequence[Proposal]) -> list[str]:
        """The checks that follow from what an outline says of a step."""
        makers = {name: each for each in earlier for name in names_of(each.outputs)}
        tables = _quoted_tables(step, makers)
        if tables and step.does in ("text", ""):
            if all(makers[name].does in SUMMARISING for name in tables):
                return [
                    f"numbers: {format_paths(names_of(step.outputs))} :: {format_paths(tables)}"
                ]
            return []
        with suppress(BadInput):
            if step.does in GROUPING and (source := self._source(step, makers)):
                return list(self._of_groups(step, source))
        return []

    def is_founded(self, check: str, step: Proposal, made: Collection[str]) -> bool:
        """Whether a check that a model wrote out may stay. Only one that can confirm is judged."""
        kind, _, text = (part.strip() for part in check.partition(":"))
        if kind.lower() not in ("assert", "numbers") or unquote(text) in self._goal:
            return True
        with suppress(BadInput):
            if kind.lower() == "numbers":
                sources = split_names(text.partition("::")[2])
                return bool(sources) and {*sources} == {*_quoted_tables(step, made)}
            tree, source = expressions.parse(unquote(text)), self._source(step, made)
            named = expressions.mentions(tree)
            own = {PurePosixPath(name).stem for name in names_of(step.outputs)}
            if not named.reads and all(n in own or expressions.is_given(n) for n in named.names):
                return True
            if source and (column := _reconciled_column(tree, source.name)):
                return len(self._named(source) - {column}) <= 1 and self._sums_all(source, column)
        return False

    def _source(self, step: Proposal, made: Collection[str]) -> _Source | None:
        inputs = names_of(step.inputs)
        if len(inputs) != 1 or step.for_each or step.vars or inputs[0] in made:
            return None
        if (name := inputs[0]) not in self._files or name in names_of(step.outputs):
            return None
        columns = chosen_profile(name, self._files[name]).columns if is_table(name) else []
        return _Source(name, self._files[name], {column.name: column for column in columns})

    def _named(self, source: _Source) -> set[str]:
        return {name for name in source.columns if self._is_named(name)}

    def _is_named(self, text: str) -> bool:
        """At the start of a word, so that a plural names it too. A single letter must be whole."""
        text = text.strip().casefold()
        if not text or text not in self._words:
            return False
        end = "(?![a-z0-9])" if len(text) < 3 else ""
        return (
            bool(re.search(rf"(?<![a-z0-9]){re.escape(text)}{end}", self._words))
            or not text.isascii()
        )

    def _of_groups(self, step: Proposal, source: _Source) -> Iterator[str]:
        outputs, keys = names_of(step.outputs), names_of(step.by)
        if len(outputs) != 1 or suffix(outputs[0]) != "csv" or not keys:
            return
        # Any other column that the goal names may be a further key, or a condition.
        if self._named(source) - {step.of} != {*keys}:
            return
        output = format_paths(outputs)
        stated = [name for line in lines_of(step.checks) for name in _columns_of(line)]
        stated = stated if all(map(self._is_named, stated)) else []
        if stated and not {*keys} <= {*stated}:
            return
        yield f"unique: {output} :: {format_paths(keys)}"
        if step.does != "sum" or step.only or (stated and step.of not in stated):
            return
        has_all_keys = not any(source.columns[key].missing for key in keys)
        if has_all_keys and self._sums_all(source, step.of):
            yield f"columns: {output} :: {format_paths([*keys, step.of])}"
            made, given = (_column(name, step.of) for name in (outputs[0], source.name))
            # The totals may be rounded to cents.
            margin = ", abs=0.5" if source.columns[step.of].kind == "float" else ""
            yield f"assert: {made}.sum() == approx({given}.sum(){margin})"

    def _sums_all(self, source: _Source, column: str) -> bool:
        """Whether neither the goal nor the data gives a reason to leave a row out."""
        if column not in self._named(source) or source.columns[column].kind not in ("int", "float"):
            return False
        profile = chosen_profile(source.name, source.path)
        # One is also an article in Chinese.
        has_figures = figures(self._words) or any(n > 1 for n in written_numbers(self._words))
        if has_figures or profile.doubtful or "{{" in self._goal:
            return False
        with open_table(source.name, source.path) as table:
            rows = [tuple(row) for row in islice(table.rows, MOST_ROWS + 1)]
        place = list(source.columns).index(column)
        is_signed = any(cell.startswith("-") for row in rows for cell in row[place : place + 1])
        if is_signed or len(rows) > MOST_ROWS or len(set(rows)) < len(rows):
            return False
        return not any(map(self._is_named, {cell for row in rows for cell in row}))


def _quoted_tables(step: Proposal, made: Collection[str]) -> list[str]:
    """The tables of a step that writes one text from earlier steps' results alone."""
    inputs, outputs = names_of(step.inputs), names_of(step.outputs)
    if len(outputs) != 1 or kind_of(outputs[0]) != "document" or step.for_each or step.vars:
        return []
    tables = [name for name in inputs if kind_of(name) != "picture"]
    are_results = all(
        name in made and (is_table(name) or suffix(name) == "json") for name in tables
    )
    return tables if are_results else []


def _columns_of(check: str) -> list[str]:
    return split_names(check.partition("::")[2]) if check.startswith("columns:") else []


def _column(file: str, column: str) -> str:
    stem = PurePosixPath(file).stem
    is_name = stem.isidentifier() and not keyword.iskeyword(stem) and not expressions.is_given(stem)
    return f"{stem if is_name else f'read({quoted(file)})'}[{quoted(column)}]"


def _reconciled_column(tree: ast.Expression, source: str) -> str:
    """The source's column in `a.x.sum() == approx(source.y.sum())`, whichever way round."""
    match tree.body:
        case ast.Compare(left, [ast.Eq()], [right]):
            sums = dict(filter(None, map(_summed, (left, right))))
            return sums.get(PurePosixPath(source).stem, "") if len(sums) == 2 else ""
    return ""


def _summed(side: ast.expr) -> tuple[str, str] | None:
    """The table and the column."""
    match side:
        case ast.Call(ast.Name("approx"), [inner]):
            return _summed(inner)
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name(table), column), "sum"), []):
            return table, column
        case ast.Call(
            ast.Attribute(ast.Subscript(ast.Name(table), ast.Constant(str(column))), "sum"), []
        ):
            return table, column
    return None
