"""JSON lines: one object on each line, whose keys are the columns."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.files.columns import count_cells, describe_column, value_kind
from dsh_notebook.files.tables import COUNTED_BYTES, Call, Profile, Row, Table, clipped, exact_frame
from dsh_notebook.files.texts import MAX_JSON_BYTES, encoding_of, open_text
from dsh_notebook.text import quoted

MAX_KEYS = 2_000
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 2_000, 2_000_000
_TAIL_BYTES = 1 << 16
# pandas makes dates of the numbers in columns with such names.
_DATE_NAME = re.compile(r"(?i).*_(at|time)|timestamp.*|modified|date|datetime").fullmatch


def tables(name: str, path: Path) -> Iterator["JsonLines"]:
    yield JsonLines(name, path)


class JsonLines(Table):
    def __init__(self, name: str, path: Path) -> None:
        self._file, self._path, self._encoding = name, path, encoding_of(name, path)
        self._sample: list[dict[str, Any]] = []
        self._total: int | None = 0
        self._last: dict[str, Any] = {}
        keys: dict[str, Any] = {}
        is_small, characters = path.stat().st_size <= COUNTED_BYTES, 0
        for number, (record, size) in enumerate(self._records(), 1):
            if number <= _SAMPLE_LINES and characters <= _SAMPLE_CHARACTERS:
                self._sample.append(record)
            elif not is_small:
                self._total, self._last = None, self._last_record()
                break
            keys |= record
            self._total, self._last, characters = number, record, characters + size
        if len(keys) > MAX_KEYS:
            raise BadInput(f"{name} has over {MAX_KEYS:,} different keys, too many for a table.")
        self._keys = list(keys)
        self.header = list(map(_text, keys))

    def _records(self) -> Iterator[tuple[dict[str, Any], int]]:
        """A line that is no object is a row with the one column `0`, as it is in pandas."""
        with open_text(self._file, self._path, encoding=self._encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_JSON_BYTES), ""), 1):
                try:
                    if line.strip():
                        yield _record(line), len(line)
                except (ValueError, RecursionError) as error:
                    raise BadInput(
                        f"{self._file} has no whole JSON value on line {number}. "
                        f"It starts: {line[:60]!r}"
                    ) from error

    def _last_record(self) -> dict[str, Any]:
        with self._path.open("rb") as file:
            file.seek(-_TAIL_BYTES, 2)
            line = file.read().rstrip().rpartition(b"\n")[2]
        try:
            return _record(line.decode(self._encoding))
        except (ValueError, RecursionError):  # it is longer than what was read
            return {}

    def _row(self, record: dict[str, Any]) -> Row:
        return [_text(record.get(key)) for key in self._keys]

    def rows(self) -> Iterator[Row]:
        return (self._row(record) for record, _ in self._records())

    def data(self) -> Iterator[Row]:
        return self.rows()

    def profile(self) -> Profile:
        rows, columns = list(map(self._row, self._sample)), []
        for key, cells in zip(self._keys, count_cells(len(self._keys), rows), strict=True):
            held = [record.get(key) for record in self._sample]
            column = describe_column(_text(key), cells, value_kind(held, cells), missing=[""])
            columns.append(column._replace(missing=held.count(None)))
        options: dict[str, Any] = {"lines": True, "dtype": False, "precise_float": True}
        if any(map(_DATE_NAME, self.header)):
            options["convert_dates"] = False
        if self._encoding != "utf-8":
            options["encoding"] = self._encoding
        return Profile(
            "",
            self.header,
            columns,
            Call("read_json", quoted(self._file), options),
            head=clipped(rows),
            rows=self._total,
            sampled=0 if self._total == len(rows) else len(rows),
            first=clipped(rows, 3),
            last=clipped([self._row(self._last)])[0] if self._last and len(rows) > 3 else [],
        )

    def load(self) -> Any:
        records = [record for record, _ in self._records()]
        keys = list({key: None for record in records for key in record})
        return exact_frame(keys, [[record.get(key) for key in keys] for record in records])


def _record(line: str) -> dict[str, Any]:
    value = json.loads(line)
    if isinstance(value, list):
        return {str(place): entry for place, entry in enumerate(value)}
    return value if isinstance(value, dict) else {"0": value}


def _text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell half a character
