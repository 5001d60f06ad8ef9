"""After a script has stopped with an error: how its tables are read, and what they really hold."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from dsh_notebook.executor.assumptions import Data
from dsh_notebook.executor.grids import has_digit
from dsh_notebook.executor.literals import has_token
from dsh_notebook.files.columns import FLOAT, MISSING
from dsh_notebook.text import one_line, quoted

MOST_COLUMNS, MOST_VALUES, SEARCHED_ROWS = 3, 4, 20_000


def column_notes(inputs: Mapping[str, Path], script: str) -> str:
    return "\n".join(islice(_notes(Data(inputs), script), MOST_COLUMNS))


def _notes(data: Data, script: str) -> Iterator[str]:
    for name, table in data.tables:
        needs_care = table.call.options or table.call.then
        if needs_care and len(data.tables) == 1 and str(table.call) not in script:
            yield f"Read {name} with {table.call}"
        for place, column in enumerate(table.columns):
            if column.kind.startswith("text") and has_token(script, column.name):
                rows = islice(data.rows(name, table), SEARCHED_ROWS)
                cells = Counter(cell for row in rows for cell in row[place : place + 1])
                if note := _note(column.name, cells):
                    yield note


def _note(name: str, cells: Counter[str]) -> str:
    """Only for a column that a model may take for numbers."""
    values = Counter({cell: n for cell, n in cells.items() if cell.strip() not in MISSING})
    others = Counter({cell: n for cell, n in values.items() if not FLOAT(cell.strip())})
    if not others or 2 * sum(n for cell, n in values.items() if has_digit(cell)) <= values.total():
        return ""
    shown = ", ".join(quoted(one_line(cell, 30)) for cell, _ in others.most_common(MOST_VALUES))
    if 2 * others.total() > values.total():
        return f"The column {quoted(name)} is text, not numbers. Its values are like {shown}."
    return (
        f"The column {quoted(name)} is read as text: it holds numbers, but {shown} in "
        f"{others.total():,} of {values.total():,} rows. "
        f'pd.to_numeric(df[{quoted(name)}], errors="coerce") makes those missing.'
    )
