"""A matplotlib backend that saves each shown figure where the notebook cell will find it."""

import atexit
import os
import time
from typing import Any

from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


@atexit.register
def show(*_args: Any, **_options: Any) -> None:
    for number in pyplot.get_fignums():
        path = os.path.join(os.environ["DSH_FIGURES"], f"{time.time_ns()}-{number:04}.png")
        pyplot.figure(number).savefig(path, bbox_inches="tight")
    pyplot.close("all")
