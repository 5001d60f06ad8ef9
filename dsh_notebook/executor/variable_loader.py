"""Gives a step its notebook variables. This text is run by the user's Python (3.9 or later)."""

import base64
import datetime
import decimal
import json
import os
import pathlib
import uuid
import zoneinfo
from typing import Any

PLAIN: "dict[str, Any]" = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "bytes": base64.b64decode,
    "decimal": decimal.Decimal,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "local": lambda parts: parts[0].replace(tzinfo=zoneinfo.ZoneInfo(parts[1]), fold=parts[2]),
    "zone": zoneinfo.ZoneInfo,
    "complex": lambda parts: complex(*parts),
    "uuid": uuid.UUID,
    "path": pathlib.Path,
    "date": datetime.date.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
}


def decode(tagged: "dict[str, Any]") -> Any:
    """Each JSON object is one value: its kind, and the parts that it is made from."""
    [(kind, parts)] = tagged.items()
    if kind in PLAIN:
        return PLAIN[kind](parts)
    if kind in ("array", "objects", "scalar"):
        return _numpy(kind, parts)
    if kind == "polars":
        return _polars(*parts)
    return _arrow(*parts) if kind == "arrow" else _pandas(kind, parts)


def _polars(data: bytes, is_series: bool) -> Any:
    import polars

    frame = polars.read_ipc(data)
    return frame.to_series() if is_series else frame


def _arrow(data: bytes, form: str) -> Any:
    import pyarrow

    table = pyarrow.ipc.open_stream(data).read_all()
    if form == "RecordBatch":
        return pyarrow.record_batch([c.combine_chunks() for c in table.columns], table.schema)
    if form == "Table":
        return table
    return table.column(0).combine_chunks() if form == "Array" else table.column(0)


def _numpy(kind: str, parts: Any) -> Any:
    import numpy

    if kind == "scalar":
        return parts[()]
    dtype, shape, data = parts
    if kind == "array":
        return numpy.frombuffer(data, dtype).reshape(shape).copy()
    return numpy.fromiter(data, object, len(data)).reshape(shape).astype(dtype)


def _pandas(kind: str, parts: Any) -> Any:
    import pandas as pd

    if kind == "frame":
        columns, index, values = parts
        frame = pd.DataFrame({n: pd.Series(v, dtype=v.dtype) for n, v in enumerate(values)})
        frame = frame if values else pd.DataFrame(index=index)
        return frame.set_axis(index).set_axis(columns, axis=1)
    makers: dict[str, Any] = {
        "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
        "index": lambda values, name, freq: (
            pd.DatetimeIndex(values, name=name, freq=freq)
            if freq and not freq.lstrip("0123456789").startswith("C")  # it has its own calendar
            else pd.Index(values, values.dtype, name=name, tupleize_cols=False)
        ),
        "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
        "levels": lambda *levels: pd.MultiIndex.from_arrays(levels),
        "category": pd.Categorical.from_codes,
        "zoned": lambda utc, zone: pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).array,
        "arrow_backed": lambda values: pd.arrays.ArrowExtensionArray(values),
        "sparse": lambda values, fill: pd.arrays.SparseArray(values, fill_value=fill),
        "typed": lambda values, dtype: pd.array(values, dtype),
        "timestamp": lambda text, zone: (
            pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        ),
        "span": pd.Timedelta,
        "period": pd.Period,
        "interval": pd.Interval,
        "na": lambda: pd.NA,
        "nat": lambda: pd.NaT,
    }
    return makers[kind](*parts)


def load(folder: str, names: "list[str]") -> "dict[str, Any]":
    values = {}
    for name in names:
        with open(os.path.join(folder, f"{name}.json"), encoding="utf-8") as file:
            file.readline()  # the description for prompts
            values[name] = json.load(file, object_hook=decode)
    return values
