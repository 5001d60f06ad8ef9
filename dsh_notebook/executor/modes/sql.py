"""The mode for a second solution in another language: the reply is one query, for DuckDB.

Plain code puts it into a script that loads the tables and saves the result.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Failure, Job
from dsh_notebook.executor.modes import SessionState
from dsh_notebook.executor.modes.script import MOST_SCRIPTS, SHELF, ScriptMode, solved_task
from dsh_notebook.files.formats import format_of, is_table, profiles
from dsh_notebook.files.tables import Profile
from dsh_notebook.files.texts import suffix
from dsh_notebook.harness.fences import FENCE
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.types import Message
from dsh_notebook.sandbox.packages import data_libraries
from dsh_notebook.text import clip, quoted, sections

MOST_TABLES = 8
_SAVING = {
    "csv": "result.to_csv({name}, index=False)",
    "tsv": 'result.to_csv({name}, sep="\\t", index=False)',
    "xlsx": "result.to_excel({name}, index=False)",
    "parquet": "result.to_parquet({name}, index=False)",
    "json": 'assert len(result) == 1, "The query must give exactly one row."\n'
    'with open({name}, "w") as file:\n'
    '    file.write(result.to_json(orient="records", double_precision=15)[1:-1])',
}


def can_use_sql(job: Job) -> bool:
    """For a step that makes one table, or one object of known keys, from a few tables."""
    ending, has_keys = suffix(job.sole_output), any(c.kind == "keys" for c in job.step.checks)
    if ending not in _SAVING or (ending == "json" and not has_keys):
        return False
    if not 0 < len(job.inputs) <= MOST_TABLES or not all(map(is_table, job.inputs)):
        return False
    try:
        is_few = 0 < len(_tables(job)) <= MOST_TABLES
    except BadInput:
        return False
    return is_few and {"pandas", "duckdb"} <= {*data_libraries(job.config.interpreters)}


def _tables(job: Job) -> dict[str, tuple[str, Profile]]:
    """Under its name in SQL, each table's place and its profile."""
    tables: dict[str, tuple[str, Profile]] = {}
    for name, path in job.inputs.items():
        for profile in profiles(name, path):
            # The script may serve other items and months, so a name has no part of theirs.
            stem = profile.name or ("data" if name in job.templates else PurePosixPath(name).stem)
            place = f"{name}#{profile.name}" if format_of(name).part else name
            tables[next(n for n in _names(stem) if n not in tables)] = place, profile
    return tables


def _names(stem: str) -> Iterator[str]:
    word = re.sub(r"\W+", "_", stem.lower()).strip("_")
    # The ending keeps a name such as `order` from being a word of SQL.
    yield (name := f"{word}_table" if word[:1].isalpha() else f"table_{word}")
    yield from (f"{name}_{number}" for number in range(2, MOST_TABLES * 1000))


def _query_in(reply: str) -> str:
    blocks = FENCE.finditer(reply)
    return next((b["body"].strip() for b in blocks if b["language"].lower() in ("sql", "")), "")


class SqlMode(ScriptMode):
    system = (
        "You solve each task with one DuckDB SQL query. Each task is new, and has its own tables."
    )
    answer_form = "Give one SELECT query in a ```sql block."

    def example(self) -> tuple[Message, ...]:
        tables = "In SQL, shelf.csv is the table shelf_table."
        if suffix(self.job.sole_output) == "json":
            return solved_task(
                f"{SHELF}\n\nTask: What is the mean number of pages, and how many books have more "
                'than 300?\n\nbooks.json is a JSON object with the keys "mean_pages", "long_books"'
                f"\n\n{tables} {self._ending()}",
                '```sql\nSELECT AVG("Pages") AS mean_pages, COUNT(*) FILTER (WHERE "Pages" > 300) '
                "AS long_books\nFROM shelf_table\n```",
            )
        return solved_task(
            f'{SHELF}\n\nTask: Total the pages per genre.\n\ngenres.csv has the columns "genre", '
            f'"total"\n\n{tables} {self._ending()}',
            '```sql\nSELECT "Genre" AS genre, SUM("Pages") AS total\nFROM shelf_table\n'
            'GROUP BY "Genre"\n```',
        )

    def _ending(self) -> str:
        is_object = suffix(self.job.sole_output) == "json"
        rows = (
            "It must give one row, with a column for each key."
            if is_object
            else "Its rows are saved for you."
        )
        return f"{self.answer_form} {rows}"

    def closing(self, requirements: str) -> str:
        tables = ", ".join(
            f"{place} is the table {name}" for name, (place, _) in _tables(self.job).items()
        )
        return sections(requirements, f"In SQL, {tables}. {self._ending()}")

    def request(self, message: str, resample: bool) -> NextRequest:
        return replace(super().request(message, resample), fences=False)

    def feedback(self, state: SessionState) -> NextRequest | None:
        if not (query := _query_in(state.rounds[-1].text)):
            return None
        self.handlers(state.tool_host)["run"]("python", self._script(query))
        error = re.split(r"\n(?=\S*(?:Error|Exception):)", state.tool_host.last_error.strip())[-1]
        problem = clip(error, 600) or self.problem(state)
        if not problem or len(state.rounds) >= MOST_SCRIPTS:
            return None
        return self.request(f"{problem}\nFix that. {self.answer_form}", resample=True)

    def summary(self, reply: str, state: SessionState) -> str:
        # A tool call may have made the outputs, but that is no other language.
        if not _query_in(reply):
            raise Failure("Its reply holds no query.")
        return super().summary(reply, state)

    def _script(self, query: str) -> str:
        tables = _tables(self.job)
        is_plain = '"""' not in query and "\\" not in query and "\0" not in query
        lines = [
            *(
                ["import sqlite3"]
                if any("sqlite3" in str(p.call) for _, p in tables.values())
                else []
            ),
            "import duckdb",
            "import pandas as pd",
            *(f"duckdb.register({quoted(name)}, {p.call})" for name, (_, p) in tables.items()),
            f'query = """\n{query}\n"""' if is_plain else f"query = {query!r}",
            "result = duckdb.sql(query).df()",
            _SAVING[suffix(self.job.sole_output)].format(name=quoted(self.job.sole_output)),
        ]
        return "\n".join(lines) + "\n"
