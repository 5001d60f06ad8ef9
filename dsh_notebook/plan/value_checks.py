"""The checks on the values in a table or a text: `unique`, `values` and `numbers`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.columns import FLOAT
from dsh_notebook.files.figures import file_texts, unsourced_figures
from dsh_notebook.files.formats import open_table
from dsh_notebook.plan.check_files import (
    Files,
    Finding,
    StepContext,
    Verdict,
    column_places,
    listed,
    part_of,
    required,
    subject_of,
)
from dsh_notebook.plan.model import Check
from dsh_notebook.text import short_list


def _cells(
    check: Check, name: str, path: Path, columns: Sequence[str]
) -> Iterator[tuple[str, ...]]:
    with open_table(name, path, part_of(check, name)) as table:
        places = column_places(subject_of(check, name), table.header, columns)
        for row in table.rows:
            yield tuple(row[place].strip() if place < len(row) else "" for place in places)


def unique(check: Check, name: str, path: Path) -> Verdict:
    subject, columns = subject_of(check, name), listed(check.values)
    seen: dict[tuple[str, ...], int] = {}
    for number, key in enumerate(_cells(check, name, path, check.values), 1):
        if (first := seen.setdefault(key, number)) != number:
            return (
                False,
                f"{subject} has {listed(key)} as {columns} in data rows {first} and {number}.",
            )
    return True, f"No {columns} repeats in the {len(seen):,} rows of {subject}."


def values(check: Check, name: str, path: Path) -> Verdict:
    def plain(cell: str) -> str | Decimal:
        """A gap in its column turns 1 into 1.0, but 01 is a code."""
        is_number = FLOAT(cell) and len(cell) < 20 and not (cell[0] == "0" and cell[1:2].isdigit())
        return Decimal(cell) if is_number else cell

    column, *allowed = check.values
    subject, known = subject_of(check, name), set(map(plain, allowed))
    cells = Counter(cell for [cell] in _cells(check, name, path, [column]))
    if others := [cell for cell in cells if plain(cell) not in known]:
        count = sum(cells[cell] for cell in others)
        return False, (
            f"{column!r} in {subject} holds {listed(others, 10)}, in {count:,} of "
            f"{cells.total():,} rows. It may hold only {listed(allowed)}."
        )
    return True, f"{column!r} in {subject} holds only {listed(cells)}."


def numbers(check: Check, files: Files, step: StepContext) -> Finding:
    named = [replace(check, target=source) for source in check.values]
    texts, confirms = required(check, files), False
    # A text that was edited in place is held against what it was.
    sources = [(n, part_of(each, n)) for each in named for n in required(each, files)]
    paths = {**files, **{name: step.inputs.get(name) for name in texts}}
    if not (sources := [(name, part) for name, part in sources if paths[name]]):
        raise BadInput(f"{check.target} cannot be the source of its own figures.")
    given = [(n, part) for n, part in sources if n not in step.outputs or n in texts]

    def unsourced(text: str, among: list[tuple[str, str]]) -> list[str]:
        contents = (file_texts(name, paths[name] or files[name], part) for name, part in among)
        return unsourced_figures(text, chain([step.task, *(n for n, _ in sources)], *contents))

    where, count = short_list(list(dict.fromkeys(name for name, _ in sources))), 0
    for name in texts:
        text = "\n".join(file_texts(name, files[name], part_of(check, name)))
        if missing := unsourced(text, sources):
            return Finding(
                False,
                f"{name} states {short_list(missing, 10)}, which neither {where} nor the "
                "instructions hold. Take each figure from there.",
            )
        count += (quoted := len(unsourced(text, [])))
        if quoted and name in step.outputs and (given == sources or not unsourced(text, given)):
            confirms = True
    if not count:
        return Finding(True, f"{short_list(texts)} takes no figure from {where}.")
    return Finding(True, f"Each figure in {short_list(texts)} is in {where}.", confirms)
