"""A matplotlib backend that saves each shown figure where the notebook cell will find it."""

from __future__ import annotations

import atexit
import io
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg

if "_dsh_launcher" in sys.modules:  # it is not in a Python that the cell's code starts
    # matplotlib itself warns in the cell of each character that is still missing.
    import_module("_dsh_launcher.watching.fonts").install(on_missing=lambda characters: None)


def show(*_args: Any, **_options: Any) -> None:
    for error in _save_all().values():
        raise error


@atexit.register
def _show_the_rest() -> None:
    """It is too late to set the exit code, so a file tells the cell of a failure."""
    for number, error in _save_all().items():
        cause = "".join(traceback.format_exception_only(type(error), error))
        print(f"Figure {number} cannot be drawn. {cause}", end="", file=sys.stderr)
        Path(os.environ["DSH_FIGURES"], "failed").touch()


def _save_all() -> dict[int, Exception]:
    """Returns why each of the others cannot be drawn."""
    errors = {}
    for number in pyplot.get_fignums():
        picture = io.BytesIO()
        try:
            pyplot.figure(number).savefig(picture, format="png", bbox_inches="tight")
        except Exception as error:
            errors[number] = error
        else:
            name = f"{time.time_ns()}-{number:04}.png"
            Path(os.environ["DSH_FIGURES"], name).write_bytes(picture.getvalue())
    pyplot.close("all")
    return errors
