"""Logs each blank figure that matplotlib saves, by the digest of its file."""

from __future__ import annotations

import atexit
import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from . import fonts, log, wrap

_is_blank: dict[str, bool] = {}  # for each file that was still open after a figure went into it


def install(module: Any, path: str) -> None:
    wrap(module.Figure, "savefig", partial(_before_saving, path))
    atexit.register(_log_open_files, path)
    fonts.install(lambda characters: log(path, type="Undrawn", characters=characters))


def _before_saving(
    path: str, args: tuple[Any, ...], options: dict[str, Any]
) -> Callable[[Any], None]:
    figure, target = args[0], args[1] if len(args) > 1 else options["fname"]

    def after(_: object) -> None:
        is_blank = not _shows_something(figure)
        if isinstance(target, io.BytesIO):
            if is_blank:
                _log_blank(path, target.getvalue())
        elif isinstance(target, (str, os.PathLike)):
            if is_blank:
                _log_file(path, target)
        else:  # an open file, or `PdfPages`, which is blank only if all its pages are
            name = os.path.abspath(
                (target._file.fh if hasattr(target, "infodict") else target).name
            )
            _is_blank[name] = is_blank and _is_blank.get(name, True)

    return after


def _log_blank(path: str, content: bytes) -> None:
    log(path, type="Blank", digest=hashlib.sha256(content).hexdigest())


def _log_file(path: str, name: Any) -> None:
    with suppress(OSError), open(name, "rb") as file:
        _log_blank(path, file.read())


def _log_open_files(path: str) -> None:
    for name, is_blank in _is_blank.items():
        if is_blank:
            _log_file(path, name)


def _shows_something(figure: Any) -> bool:
    """Titles, labels, legends and colour bars are nothing without data."""
    plots = [axes for axes in figure.axes if not hasattr(axes, "_colorbar")]
    if any(map(_has_data, plots)) or figure.images or figure.artists:
        return True
    if figure.lines or figure.patches or any(map(_shows_something, getattr(figure, "subfigs", ()))):
        return True
    titles = [getattr(figure, f"_sup{name}", None) for name in ("title", "xlabel", "ylabel")]
    has_text = any(text.get_text().strip() for text in figure.texts if text not in titles)
    return has_text and not any(axes.axison for axes in plots)


def _has_data(axes: Any) -> bool:
    if axes.tables or axes.artists or any(map(_has_data, axes.child_axes)):
        return True
    return (
        any(text.get_text().strip() for text in axes.texts)
        or any(_has_point(line.get_xydata()) for line in axes.lines)
        or any(_has_point(patch.get_verts()) for patch in axes.patches)
        or any(_has_point(image.get_array().reshape(-1, 1)) for image in axes.images)
        or any(map(_has_shapes, axes.collections))
    )


def _has_shapes(collection: Any) -> bool:
    if type(collection).__name__ == "PathCollection":  # a scatter plot has one path, its marker
        return _has_point(collection.get_offsets())
    if type(collection).__name__ in ("LineCollection", "PolyCollection"):
        return bool(collection.get_paths())
    return True


def _has_point(points: Any) -> bool:
    import numpy

    if not len(points):
        return False
    return bool(numpy.ma.filled(numpy.isfinite(points), False).all(axis=1).any())
