"""Notebook variables, copied for a step as data. Nothing is pickled, so loading runs no code."""

import base64
import datetime
import decimal
import json
import re
import sys
import tempfile
import uuid
import zoneinfo
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.state.store import Version, file_digest
from dsh_notebook.text import one_line, quoted, short_list

FOLDER = ".vars"  # in the stage
LOADER = f"{FOLDER}/loader.py"


def staged_name(variable: str) -> str:
    return f"{FOLDER}/{variable}.json"


def is_staged(name: str) -> bool:
    return name.startswith(f"{FOLDER}/")


def prelude(stage: Path, names: Sequence[str]) -> str:
    """One line of Python that defines the variables."""
    if not names:
        return ""
    loader = f"__import__('runpy').run_path({str(stage / LOADER)!a})"
    return f"globals().update({loader}['load']({str(stage / FOLDER)!a}, {list(names)!a}))\n"


def description(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        return str(json.loads(file.readline()))


def columns(path: Path) -> list[str]:
    """Of a frame, those that its description names."""
    line = description(path).partition("\nColumns: ")[2].partition("\n")[0]
    return re.findall(r'"(?:[^"\\]|\\.)*"', line)


def text_columns(path: Path) -> list[str]:
    """Of a frame, those that hold no numbers."""
    line = description(path).partition("\nColumns: ")[2].partition("\n")[0]
    typed = re.findall(r'("(?:[^"\\]|\\.)*") \((\w+)', line)
    return [name for name, kind in typed if not re.match("(?i)u?int|float|double|decimal", kind)]


def shape(path: Path) -> list[str]:
    """The variable's type and columns."""
    kind = re.search(r"as a ([\w ]+?)(?: of |:)", description(path))
    return [kind[1] if kind else "", *columns(path)]


class VariableProblem(BadInput):
    """A variable is not there, or cannot be copied."""


class Variables:
    """Takes each variable's copy once, so that a run sees it as it was when the run began."""

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self.namespace = namespace
        self._copies: dict[str, Version] = {}

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="dsh-vars-")

    def files(self, names: Sequence[str]) -> dict[str, Version]:
        if not names:
            return {}
        loader = Path(__file__).with_name("variable_loader.py")
        # An upgrade changes the loader, but not what a step is given.
        return {staged_name(name): self._copy(name) for name in names} | {
            LOADER: Version("", loader)
        }

    def _copy(self, name: str) -> Version:
        if name not in self._copies:
            if name not in self.namespace:
                raise VariableProblem(
                    f"The variable `{name}` is not defined. Run the cell that sets it."
                )
            value, path = self.namespace[name], Path(self._folder.name, str(len(self._copies)))
            try:
                data = json.dumps(_encode(value))
            except (TypeError, RecursionError) as error:
                what = error if isinstance(error, TypeError) else "itself"
                raise VariableProblem(
                    f"The variable `{name}` cannot be copied as data: it holds {what}. "
                    "Use a DataFrame, an array, or lists and dicts of plain values."
                ) from error
            path.write_text(f"{json.dumps(_describe(name, value))}\n{data}")
            self._copies[name] = Version(file_digest(path) or "", path)
        return self._copies[name]


def _describe(name: str, value: Any) -> str:
    head = f"The variable {name} is already defined, as a {type(value).__name__}"
    library = _library(value)
    if library in ("polars", "pyarrow") and hasattr(value, "schema"):
        names = value.columns if library == "polars" else value.column_names
        kinds = value.dtypes if library == "polars" else value.schema.types
        columns = [f"{quoted(c)} ({t})" for c, t in zip(names, kinds, strict=True)]
        top = value.slice(0, 2)
        records = top.to_dicts() if library == "polars" else top.to_pylist()
        rows = "\n".join("|".join(map(str, list(row.values())[:20])) for row in records)[:400]
        return (
            f"The variable {name} is already defined, as a {library} {type(value).__name__} of "
            f"{len(value)} rows.\nColumns: {short_list(columns, 60)}\nFirst rows:\n{rows}"
        )
    if hasattr(value, "columns"):
        columns = [
            f"{json.dumps(str(c), ensure_ascii=False)} ({t})" for c, t in value.dtypes.items()
        ]
        rows = value.iloc[:2, :20].to_csv(index=False, header=False, sep="|")[:400]
        levels = [quoted(level) for level in value.index.names if level is not None]
        index = f"\nIn its index, not among its columns: {', '.join(levels)}" if levels else ""
        listed = short_list(columns, 60)
        return f"{head} of {len(value)} rows.{index}\nColumns: {listed}\nFirst rows:\n{rows}"
    shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
    shown = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
    return f"{head}{shape}: {one_line(repr(shown)[:1_000], 300)}"


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _encode_all(values: Iterable[object]) -> list[object]:
    return [_encode(value) for value in values]


def _encode(value: Any) -> object:
    library = _library(value)
    if library in ("polars", "pyarrow"):
        kind, *parts = _polars_parts(value) if library == "polars" else _arrow_parts(value)
        return {kind: _encode_all(parts)}
    if library == "pandas" or hasattr(value, "_constructor"):
        kind, *parts = _pandas_parts(value)
        return {kind: _encode_all(parts)}
    if library == "numpy":
        return _numpy(value)
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return _encode_all(value)
        case tuple():
            return {"tuple": _encode_all(value)}
        case set() | frozenset():
            return {"set": _encode_all(sorted(value, key=repr))}
        case dict():
            return {"dict": [_encode_all(pair) for pair in value.items()]}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case decimal.Decimal():
            return {"decimal": str(value)}
        case complex():
            return {"complex": [value.real, value.imag]}
        case uuid.UUID():
            return {"uuid": value.hex}
        case PurePath():
            return {"path": str(value)}
        case zoneinfo.ZoneInfo() if value.key:
            return {"zone": value.key}
        case datetime.datetime() | datetime.time() if key := _zone_key(value.tzinfo):
            return {"local": _encode_all([value.replace(tzinfo=None), key, _fold(value, key)])}
        case datetime.time():
            return {"time": value.isoformat()}
        case datetime.datetime():
            return {"datetime": value.isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.timedelta():
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
    raise _unsupported(value)


def _unsupported(value: object) -> TypeError:
    library = "" if _library(value) in ("builtins", "__main__") else f" of {_library(value)}"
    return TypeError(f"a {type(value).__name__}{library}")


def _zone_key(zone: Any) -> str:
    """The name of a time zone of zoneinfo, pytz or dateutil. A fixed offset has none."""
    file = str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
    key = getattr(zone, "key", None) or getattr(zone, "zone", None) or file
    return "" if key.startswith("/") else str(key)


def _fold(value: datetime.datetime | datetime.time, key: str) -> int:
    """Which of two like times it is, when the clocks go back. pytz tells it by the offset."""
    if isinstance(value, datetime.time):
        return value.fold
    return int(
        value.replace(tzinfo=zoneinfo.ZoneInfo(key), fold=0).utcoffset() != value.utcoffset()
    )


def _pandas_zone(zone: Any) -> str:
    if key := _zone_key(zone):
        return key
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError("times in a zone that has no name")
    return str(datetime.timezone(offset))


def _polars_parts(value: Any) -> tuple[Any, ...]:
    pl = sys.modules["polars"]
    if isinstance(value, pl.LazyFrame):
        raise TypeError("a query that has not run, whose `collect()` gives a DataFrame")
    if not isinstance(value, pl.DataFrame | pl.Series):
        raise _unsupported(value)
    frame = value.to_frame() if isinstance(value, pl.Series) else value
    if pl.Object in frame.dtypes:
        raise TypeError("a polars column of Python objects")
    return "polars", frame.rechunk().write_ipc(None).getvalue(), isinstance(value, pl.Series)


def _arrow_parts(value: Any) -> tuple[Any, ...]:
    pa = sys.modules["pyarrow"]
    if not isinstance(value, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        raise _unsupported(value)
    is_column = isinstance(value, pa.Array | pa.ChunkedArray)
    table, sink = pa.table({"": value} if is_column else value), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table.combine_chunks())
    form = "Array" if isinstance(value, pa.Array) else type(value).__name__
    return "arrow", sink.getvalue().to_pybytes(), form


def _numpy(value: Any) -> object:
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.generic):
        return {"scalar": _numpy(numpy.asarray(value))}
    if type(value) is not numpy.ndarray or value.dtype.kind == "V":
        raise TypeError(f"a {type(value).__name__} of a special kind")
    if value.dtype.kind in "OT":
        return {"objects": [value.dtype.kind, value.shape, _encode_all(value.flat)]}
    return {"array": [value.dtype.str, value.shape, _encode(value.tobytes())]}


def _pandas_parts(value: Any) -> tuple[Any, ...]:
    pd = sys.modules["pandas"]
    match value:
        case pd.DataFrame():
            return "frame", value.columns, value.index, [_values(c) for _, c in value.items()]
        case pd.Series():
            return "series", _values(value), value.index, value.name
        case pd.RangeIndex():
            return "range", value.start, value.stop, value.step, value.name
        case pd.MultiIndex():
            return "levels", *map(value.get_level_values, range(value.nlevels))
        case pd.Index():
            freq = value.freqstr if isinstance(value, pd.DatetimeIndex) else None
            return "index", _values(value), value.name, freq
        case pd.Categorical():
            return "category", value.codes, value.categories, value.ordered
        case pd.arrays.DatetimeArray() if value.tz:
            return "zoned", value.tz_convert(None).to_numpy(), _pandas_zone(value.tz)
        case pd.arrays.SparseArray():
            return "sparse", value.to_dense(), value.fill_value
        case pd.api.extensions.ExtensionArray() if isinstance(value.dtype, pd.ArrowDtype):
            return "arrow_backed", value.__arrow_array__()
        case pd.api.extensions.ExtensionArray():
            return "typed", value.tolist(), str(value.dtype)
        case pd.Timestamp():
            return "timestamp", value.isoformat(), value.tz and _pandas_zone(value.tz)
        case pd.Timedelta():
            return "span", value.value
        case pd.Period():
            return "period", str(value), value.freqstr
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
    if value is pd.NA or value is pd.NaT:
        return ("na" if value is pd.NA else "nat",)
    raise _unsupported(value)


def _values(column: Any) -> Any:
    is_numpy = isinstance(column.dtype, sys.modules["numpy"].dtype)
    return column.to_numpy() if is_numpy else column.array
