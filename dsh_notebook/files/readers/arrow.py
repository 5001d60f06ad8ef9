"""Parquet and Feather files, read by pyarrow."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dsh_notebook.files.columns import count_cells, describe_column, stored_kind
from dsh_notebook.files.tables import Call, Column, Profile, Row, Table, clipped
from dsh_notebook.files.texts import suffix
from dsh_notebook.text import quoted

_SAMPLE_ROWS, _SAMPLE_CELLS = 2_000, 50_000
_TAIL_BYTES = 32_000_000  # the last row is shown if its row group is no larger


def tables(name: str, path: Path) -> Iterator["_ArrowTable"]:
    with pa.OSFile(str(path)) as file:
        yield _Parquet(name, file) if suffix(name) == "parquet" else _Feather(name, file)


class _ArrowTable(Table):
    function = ""

    def __init__(self, name: str, schema: Any, total: int) -> None:
        self._file, self._schema, self._total = name, schema, total
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores an index as a column, and makes up a name if it has none.
        self.header = [n for n in schema.names if not n.startswith("__index_level_")]
        self._places = [place for place, n in enumerate(schema.names) if n in self.header]
        self._has_index = any(name in self.header for name in index if isinstance(name, str))
        self._size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.header), 1)), 20)

    @abstractmethod
    def batches(self) -> Iterator[Any]: ...

    @abstractmethod
    def last_batch(self) -> Any:
        """None if it would be slow to reach."""

    def _texts(self, batch: Any) -> list[Row]:
        columns = [_texts(batch.column(place)) for place in self._places]
        return list(map(list, zip(*columns, strict=True)))

    def rows(self) -> Iterator[Row]:
        return (row for batch in self.batches() for row in self._texts(batch))

    def data(self) -> Iterator[Row]:
        return self.rows()

    def count(self, limit: int) -> int:
        return min(self._total, limit)

    def profile(self) -> Profile:
        rows: list[Row] = []
        for batch in self.batches():
            rows += self._texts(batch)
            if len(rows) >= self._size:
                break
        last = rows[-1:]
        if len(rows) < self._total:
            batch = self.last_batch()
            last = self._texts(batch.slice(len(batch) - 1)) if batch else []
        columns = []
        for place, cells in zip(self._places, count_cells(len(self.header), rows), strict=True):
            field = self._schema.field(place)
            kind = stored_kind(cells) if _is_text(field.type) else _kind(field.type)
            column = describe_column(field.name, cells, kind, missing=[""])
            columns.append(column if rows else Column(field.name, _kind(field.type)))
        return Profile(
            "",
            self.header,
            columns,
            Call(
                self.function, quoted(self._file), {}, ".reset_index()" if self._has_index else ""
            ),
            head=clipped(rows),
            rows=self._total,
            sampled=0 if len(rows) == self._total else len(rows),
            first=clipped(rows, 3),
            last=clipped(last)[0] if last and len(rows) > 3 else [],
        )

    def load(self) -> Any:
        import pandas as pd

        table = pa.Table.from_batches(self.batches(), self._schema)
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # A gap would make them floats, which round large ones.
            if pa.types.is_integer(column.type) and name in frame and frame[name].dtype.kind == "f":
                frame[name] = pd.array(column.to_pylist())
        return frame


class _Parquet(_ArrowTable):
    function = "read_parquet"

    def __init__(self, name: str, file: Any) -> None:
        # With a buffer, a column is read page by page however large its row group is.
        self._source = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        super().__init__(name, self._source.schema_arrow, self._source.metadata.num_rows)

    def batches(self) -> Iterator[Any]:
        yield from self._source.iter_batches(self._size, use_threads=False)

    def last_batch(self) -> Any:
        last, batch = self._source.num_row_groups - 1, None
        if self._source.metadata.row_group(last).total_byte_size <= _TAIL_BYTES:
            for found in self._source.iter_batches(8192, [last], use_threads=False):
                batch = found
        return batch


class _Feather(_ArrowTable):
    function = "read_feather"

    def __init__(self, name: str, file: Any) -> None:
        self._source = pa.ipc.open_file(file)
        self._count = self._source.num_record_batches
        total = sum(len(self._source.get_batch(number)) for number in range(self._count))
        super().__init__(name, self._source.schema, total)

    def batches(self) -> Iterator[Any]:
        for batch in map(self._source.get_batch, range(self._count)):
            for start in range(0, len(batch), self._size):
                yield batch.slice(start, self._size)

    def last_batch(self) -> Any:
        return self._source.get_batch(self._count - 1)


def _kind(kind: Any) -> str:
    """In the words that other tables' columns have."""
    if pa.types.is_integer(kind):
        return "int"
    return "float" if pa.types.is_floating(kind) else "text" if _is_text(kind) else str(kind)[:60]


def _is_text(kind: Any) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view()
    )


def _texts(column: Any) -> list[str]:
    if pa.types.is_timestamp(column.type):  # as Python values, some would import pandas
        column = column.cast(pa.string())
    return [
        "" if value is None else f"<{len(value)} bytes>" if type(value) is bytes else str(value)
        for value in column.to_pylist()
    ]
