"""Finding the one script to keep among all that a model ran."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.executor import variables
from dsh_notebook.executor.answers import Evidence, find_answer
from dsh_notebook.executor.assumptions import Data, assumptions_of
from dsh_notebook.executor.job import Job, Reuse
from dsh_notebook.executor.literals import (
    Role,
    has_token,
    literals,
)
from dsh_notebook.files.formats import is_text
from dsh_notebook.files.texts import suffix
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.staging import Stage
from dsh_notebook.state.records import Assumptions, Code
from dsh_notebook.text import short_list
from dsh_notebook.tools.host import ScriptRun

SEARCHED_ROWS = 100_000
SEARCHED_CHARACTERS = 1_000_000


class Seen(NamedTuple):
    """What a model had been shown of the data when it wrote its script."""

    files: str = ""
    results: str = ""  # of its own earlier calls, and of earlier steps


class Candidate(NamedTuple):
    code: Code
    run: ScriptRun | None  # if it has already made the outputs, alone and in a fresh stage
    must_match: bool  # it is only a part of the work, so it must give the very same files


def candidates(runs: Sequence[ScriptRun], stage: Stage, wrote_directly: bool) -> list[Candidate]:
    """The likeliest first. Call it while the stage is there."""
    writers = [run for run in runs if run.wrote]
    codes = [_code(run.language, run.code) for run in writers if run.ok]
    if len(writers) == len(codes) == 1 and writers[0].began_fresh and not wrote_directly:
        return [Candidate(codes[0], writers[0], must_match=False)]
    found = [Candidate(code, None, must_match=True) for code in codes[-1:]]
    if len(set(codes)) > 1 or not wrote_directly:
        is_whole = not wrote_directly and len(codes) == len(writers)
        found += [Candidate(joined(codes), None, must_match=not is_whole)] if codes else []
    for name in stage.changes()[0] if codes else ():  # a script that it saved and then ran
        for language, row in LANGUAGES.items():
            if name.endswith(row.ending) and any(name in code.source for code in codes):
                source = stage.locate(name).read_text("utf-8", "replace")
                found.append(Candidate(_code(language, source), None, must_match=True))
    return found


def _code(language: str, source: str) -> Code:
    return Code(language, source.replace("\r\n", "\n").strip("\n") + "\n")


def joined(codes: Sequence[Code]) -> Code:
    """Several scripts as one."""
    if len(codes) == 1 or all(code.language == "python" for code in codes):
        return _code(codes[0].language, "\n".join(code.source for code in codes))
    parts = ["import subprocess\n"]
    for code in codes:
        row = LANGUAGES[code.language]
        command = [*row.programs[:1], *row.from_argument, code.source]
        is_python = code.language == "python"
        parts.append(code.source if is_python else f"subprocess.run({command!r}, check=True)\n")
    return _code("python", "\n".join(parts))


class Review(NamedTuple):
    answer: str  # what the script may hold of one
    assumptions: Assumptions


def review(job: Job, code: Code, seen: Seen, outputs: Mapping[str, Path]) -> Review:
    data, task = Data(job.inputs), _task(job, outputs)
    for _, table in data.tables:
        task += "\n".join(["", table.name, *table.header, str(table.call)])
    task += "\n".join(["", *(name for path in data.variables for name in variables.columns(path))])
    texts = {n: _text(path) for n, path in outputs.items() if is_text(n) or not suffix(n)}
    filters = _filters(data, code, task, seen.results, "\n".join(texts.values()))
    labels = {label for _, table in data.tables for label in table.left_out}
    allowed = labels.union(*filters.values())
    cells = (cell for cell in distinct_texts(data) if cell not in allowed)
    evidence = Evidence(task, "\n".join(seen), cells, texts, len(texts) < len(outputs))
    has_data = job.inputs or job.env or job.step.access == "full"
    answer = find_answer(code, evidence) if has_data else ""
    return Review(answer, assumptions_of(data, code, _task(job, outputs), filters))


def _filters(data: Data, code: Code, task: str, results: str, written: str) -> dict[str, set[str]]:
    """The categories that the script selects rows by, such as `paid`, for each column.

    Such a value is a rule and no answer if the task names another of the column, or if the model
    had seen no result that could make it one.
    """
    compared = (each for each in literals(code) if each.role is Role.COMPARED)
    named, found = "\n".join(str(each.value) for each in compared), dict[str, set[str]]()
    for _, table in data.tables:
        is_partly_seen = table.rows is None or table.rows > len(table.first) + 1
        for header, column in zip(table.header, table.columns, strict=False):
            stated = {value for value in column.values if value.casefold() in task.casefold()}
            for value in {*column.values} - stated:
                is_rule = stated or (is_partly_seen and not has_token(results, value))
                if is_rule and has_token(named, value) and not has_token(written, value):
                    found.setdefault(header, set()).add(value)
    return found


def unread_cause(reuse: Reuse, read: frozenset[str] | None) -> str:
    """Why a kept script's result may leave out some of the data."""
    if untraced := [name for name in reuse.new_inputs if read is None or os.path.isabs(name)]:
        return (
            f"It cannot be told here whether the script opens {short_list(untraced)}, which is new."
        )
    names = () if read is None else (*reuse.new_inputs, *reuse.read_before)
    unread = [name for name in names if name not in (read or ())]
    return f"The script does not open {short_list(unread)}." if unread else ""


def _task(job: Job, outputs: Iterable[str]) -> str:
    """All that the user wrote, and the names of the files."""
    checks = [f"{check.target} {' '.join(check.values)}" for check in job.step.checks]
    texts = [*job.prose, job.step.title, *checks, *job.inputs, *outputs, *job.env.values()]
    earlier = literals(job.rewrite.code) if job.rewrite and job.rewrite.is_users else ()
    return "\n".join([*texts, *(str(each.value) for each in earlier)])


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(SEARCHED_CHARACTERS)


def distinct_texts(data: Data) -> Iterator[str]:
    """The distinct texts in the inputs' tables, JSON values and variables."""
    cells = {value for value in data.json_values() if isinstance(value, str)}
    for path in data.variables:
        cells.update(re.split(r"[|\n'\"]", variables.description(path).partition("\n")[2]))
    for name, table in data.tables:
        rows = chain([table.last], islice(data.rows(name, table), SEARCHED_ROWS))
        cells.update(cell for row in rows for cell in row)
    yield from sorted({cell.strip() for cell in cells})
