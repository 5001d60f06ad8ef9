"""Counts the rows that pandas drops and the values that it turns missing.

Each counter takes a call's result and then its arguments, under the names that pandas gives them.
"""

from __future__ import annotations

import atexit
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr
from functools import partial
from typing import Any, NamedTuple

from . import log, wrap

MOST_EXAMPLES = 3
MOST_PLACES = 200
SAMPLED_ROWS = 10_000
_INSTALLED = ("site-packages", "dist-packages")

pd: Any = None


class Loss(NamedTuple):
    kind: str
    lost: int
    of: int
    column: str = ""
    examples: tuple[str, ...] = ()
    is_asked_for: bool = False  # the call says just what is to go


_losses: dict[tuple[object, ...], Loss] = {}  # by place in the code, so that a loop adds up


def install(pandas: Any, path: str) -> None:
    global pd
    pd = pandas
    frame, series = pd.DataFrame, pd.Series
    counters: list[tuple[Any, str, Callable[..., Iterable[Loss]]]] = [
        (frame, "dropna", _dropna),
        (frame, "drop_duplicates", _duplicates),
        (pd, "merge", _merge),
        (frame, "merge", _merge),
        (frame, "join", _join),
        (frame, "groupby", _groupby),
        (series, "groupby", _groupby),
        (pd, "pivot_table", _pivot_table),
        (frame, "pivot_table", _pivot_table),
        (pd, "crosstab", _crosstab),
        (pd, "read_csv", partial(_bad_lines, pd.read_csv)),
        (pd, "read_table", partial(_bad_lines, pd.read_table)),
        (pd, "to_numeric", _coerced),
        (pd, "to_datetime", _coerced),
        (pd, "to_timedelta", _coerced),
        (pd, "cut", _cut),
        (series, "map", _mapped),
        (series, "apply", _mapped),
        (series.str, "extract", _extracted),
    ]
    for owner, name, count in counters:
        wrap(owner, name, partial(_before, name, count))
    atexit.register(_write, path)


def _before(
    name: str, count: Callable[..., Iterable[Loss]], args: tuple[Any, ...], options: dict[str, Any]
) -> Callable[[Any], None] | None:
    caller: Any = sys._getframe(2)
    while name.startswith("to_") and caller.f_globals["__name__"].startswith("pandas"):
        caller = caller.f_back  # as in `df.apply(pd.to_numeric)`
    file = caller.f_code.co_filename
    is_pandas = caller.f_globals.get("__name__", "").partition(".")[0] == "pandas"
    if is_pandas or _INSTALLED[0] in file or _INSTALLED[1] in file:  # a library's own working
        return None
    place = (file, caller.f_lineno, name)
    changed = args[0] if options.get("inplace") else None
    if changed is not None:
        args = (changed.copy(deep=False), *args[1:])

    def after(result: Any) -> None:
        for loss in count(result if changed is None else changed, *args, **options):
            _add((*place, loss.column), loss)

    return after


def _add(key: tuple[object, ...], loss: Loss) -> None:
    if earlier := _losses.get(key):
        examples = tuple(dict.fromkeys(earlier.examples + loss.examples))[:MOST_EXAMPLES]
        lost, of = earlier.lost + loss.lost, earlier.of + loss.of
        _losses[key] = loss._replace(lost=lost, of=of, examples=examples)
    elif loss.lost or len(_losses) < MOST_PLACES:
        _losses[key] = loss


def _write(path: str) -> None:
    for (_, _, call, _), loss in [each for each in _losses.items() if each[1].lost][:MOST_PLACES]:
        log(path, type="Loss", call=call, **loss._asdict())


def _examples(values: Any) -> tuple[str, ...]:
    distinct = dict.fromkeys(str(value)[:5_000] for value in values[:100])
    return tuple(distinct)[:MOST_EXAMPLES]


def _name(values: Any) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) else ""


def _listed(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return keys if isinstance(keys, list) else [keys]


def _dropna(result: Any, frame: Any, *_: Any, subset: Any = None, **options: Any) -> Iterator[Loss]:
    if options.get("how") == "all" and subset is None:  # empty rows hold nothing to lose
        return
    lost, columns = len(frame) - len(result), ""
    if lost:
        sample = frame.iloc[:: len(frame) // SAMPLED_ROWS + 1]
        if subset is not None:
            sample = sample[list(subset) if pd.api.types.is_list_like(subset) else [subset]]
        gaps = sample.isna().sum().sort_values(ascending=False, kind="stable")
        columns = ", ".join(map(str, gaps[gaps > 0].index[:MOST_EXAMPLES]))
    # The columns are examples, and so no part of the place where losses add up.
    yield Loss("gaps", lost, len(frame), "", (columns,) if columns else (), subset is not None)


def _duplicates(result: Any, frame: Any, *_: Any, **__: Any) -> Iterator[Loss]:
    if frame.shape[1] > 1:  # of one column, it lists the distinct values
        yield Loss("duplicates", len(frame) - len(result), len(frame), is_asked_for=True)


def _merge(
    result: Any,
    left: Any,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    left_index: bool = False,
    right_index: bool = False,
    *_: Any,
    **__: Any,
) -> Iterator[Loss]:
    """Rows of a lookup table that nothing refers to are no loss, so only the other side counts."""
    if how != "inner":
        return
    left, right = pd.DataFrame(left), pd.DataFrame(right)
    if on is None and left_on is None and not left_index:
        on = list(left.columns.intersection(right.columns))
    keys = left.index if left_index else _keys(left, on if left_on is None else left_on)
    others = right.index if right_index else _keys(right, on if right_on is None else right_on)
    is_lookup = others.is_unique
    if not is_lookup and keys.is_unique:
        keys, others, is_lookup = others, keys, True
    if is_lookup and len(result) == len(keys):
        yield Loss("unmatched", 0, len(keys))
    else:
        unmatched = keys[~keys.isin(others)]
        yield Loss("unmatched", len(unmatched), len(keys), "", _examples(unmatched))


def _join(
    result: Any, frame: Any, other: Any, on: Any = None, how: str = "left", *_: Any, **__: Any
) -> Iterator[Loss]:
    return _merge(result, frame, other, how, left_on=on, left_index=on is None, right_index=True)


def _keys(frame: Any, names: Any) -> Any:
    def values(key: Any) -> Any:
        if not pd.api.types.is_hashable(key):
            return key
        return frame[key] if key in frame.columns else frame.index.get_level_values(key)

    columns = [values(key) for key in _listed(names)]
    return pd.Index(columns[0]) if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)


def _groupby(_: Any, table: Any, by: Any = None, *__: Any, **options: Any) -> Iterator[Loss]:
    if not options.get("dropna", True):
        return
    gaps = None
    names: list[str] = []
    for key in _listed(by):
        key = key.key if isinstance(key, pd.Grouper) else key
        if table.ndim == 2 and pd.api.types.is_hashable(key) and key in table.columns:
            key = table[key]
        if isinstance(key, pd.Series) and (missing := key.isna().to_numpy()).any():
            gaps = missing if gaps is None else gaps | missing
            names += filter(None, [_name(key)])
    lost = 0 if gaps is None else int(gaps.sum())
    yield Loss("no_key", lost, len(table), "", (", ".join(names),) if names else ())


def _pivot_table(
    result: Any,
    data: Any,
    values: Any = None,
    index: Any = None,
    columns: Any = None,
    *_: Any,
    **options: Any,
) -> Iterator[Loss]:
    return _groupby(result, data, _listed(index) + _listed(columns), **options)


def _crosstab(result: Any, index: Any, columns: Any, *_: Any, **options: Any) -> Iterator[Loss]:
    keys = _listed(index) + _listed(columns)
    return _groupby(result, keys[0], keys, **options)


def _bad_lines(read: Any, result: Any, filepath_or_buffer: Any, **options: Any) -> Iterator[Loss]:
    """pandas does not say what it skipped, so a file that has lines to spare is read again."""
    path = filepath_or_buffer
    if options.get("on_bad_lines") not in ("skip", "warn") or not os.path.isfile(path):
        return
    rows = len(result)  # raises for a reader of chunks, which is not counted
    if options.get("header", 0) is not None and "names" not in options and _lines(path) == rows + 1:
        return
    printed = io.StringIO()  # where pandas before 2.2 tells of them
    with warnings.catch_warnings(record=True) as caught, redirect_stderr(printed):
        warnings.simplefilter("always")
        read(path, **{**options, "on_bad_lines": "warn"})
    said = printed.getvalue() + "".join(str(each.message) for each in caught)
    lost = said.count("Skipping line")
    yield Loss("bad_lines", lost, rows + lost, os.path.basename(path))


def _lines(path: Any) -> int:
    count, last = 0, b"\n"
    with open(path, "rb") as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            count, last = count + block.count(b"\n"), block[-1:]
    return count + (last != b"\n")


def _coerced(result: Any, arg: Any, errors: str = "raise", *_: Any, **__: Any) -> Iterator[Loss]:
    if errors != "coerce" or isinstance(arg, (pd.DataFrame, dict)):
        return
    if pd.api.types.is_list_like(arg):
        yield _turned_missing(arg, pd.isna(result))
    elif pd.isna(result) and not pd.isna(arg) and str(arg).strip():
        yield Loss("missing", 1, 1, "", _examples([arg]))
    else:
        yield Loss("missing", 0, 1)


def _cut(result: Any, x: Any, *_: Any, **__: Any) -> Iterator[Loss]:
    yield _turned_missing(x, pd.isna(result[0] if isinstance(result, tuple) else result))


def _mapped(result: Any, series: Any, *args: Any, **options: Any) -> Iterator[Loss]:
    function = args[0] if args else options.get("func", options.get("arg"))
    is_function = callable(function)
    if result.ndim > 1 or len(result) != len(series) or function is pd.to_numeric:
        return
    # A function gives no value on purpose, or is called only for what it does. Where it parses
    # text, though, that is how it fails.
    if is_function and (series.dtype.kind not in "OU" or result.dtype.kind not in "fMm"):
        return
    yield _turned_missing(series, result.isna())._replace(is_asked_for=is_function)


def _extracted(result: Any, strings: Any, *_: Any, **__: Any) -> Iterator[Loss]:
    missing = result.isna() if result.ndim == 1 else result.isna().all(axis=1)
    yield _turned_missing(strings._orig, missing)._replace(is_asked_for=True)


def _turned_missing(source: Any, is_missing: Any) -> Loss:
    """A value that was missing or blank before is no loss."""
    if not is_missing.any():
        return Loss("missing", 0, len(source), _name(source))
    values = source if isinstance(source, pd.Series) else pd.Series(source)
    lost = values[getattr(is_missing, "values", is_missing)]
    lost = lost[lost.notna()]
    if lost.dtype.kind in "OU":
        lost = lost[lost.astype(str).str.strip() != ""]
    return Loss("missing", len(lost), len(source), _name(source), _examples(lost.iloc[:100].array))
