"""A run's progress: a live display in a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from dsh_notebook.engine.views import PlanView, StepView
from dsh_notebook.text import duration
from dsh_notebook.ui.origins import age, origin
from dsh_notebook.ui.summaries import is_quiet, items_line, mark, totals
from dsh_notebook.ui.text import joined, printable, strip_colours

if TYPE_CHECKING:
    from rich.console import RenderableType

_COLOURS = {"todo": "dim", "running": "blue", "ok": "green", "failed": "red"}
_LIVE_LINES = 6


@contextmanager
def progress(out: TextIO) -> Iterator[Callable[[PlanView], None]]:
    """Gives a function to call with each new view."""
    if not out.isatty():
        yield _Lines(out).show
        return
    from rich.console import Console
    from rich.live import Live

    started, console = time.monotonic(), Console(file=out)
    with Live(console=console, refresh_per_second=10) as live:
        yield lambda view: live.update(_screen(view, time.monotonic() - started, console.height))


class _Lines:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._printed: dict[tuple[str, str], object] = {}

    def show(self, view: PlanView) -> None:
        for step in view.steps:
            key, state = (view.slug, step.step.name), (step.status, step.attempts)
            if step.status != "todo" and self._printed.get(key) != state:
                line = joined(f"{mark(step)} {_title(step)}", _detail(step))
                print(printable(line), file=self._out, flush=True)
            self._printed[key] = state


def _screen(view: PlanView, elapsed: float, height: int) -> "RenderableType":
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    def line(*parts: tuple[str, str]) -> Text:
        safe = [(printable(text).replace("\n", " "), style) for text, style in parts]
        return Text.assemble(*safe, no_wrap=True, overflow="ellipsis")

    room = max(3, height - _LIVE_LINES - 4)
    reached = next((n for n, step in enumerate(view.steps) if step.status != "ok"), len(view.steps))
    first = max(0, min(reached - 1, len(view.steps) - room))
    grid = Table.grid(padding=(0, 1))
    grid.add_column(width=1)
    grid.add_row("", line((view.name, "bold")))
    watched = next((step for step in view.steps if step.live), None)
    for step in view.steps[first : first + room]:
        sign: Any = Text(mark(step), "dim" if is_quiet(step) else _COLOURS[step.status])
        if step.status == "running":
            sign = Spinner("dots", style="blue")
            sign.start_time = 0  # so that a new one turns in step with the one it replaces
        grid.add_row(sign, line((_title(step), ""), (f"  {_detail(step)}", "dim")))
        if step is watched:
            for printed in strip_colours(step.live).splitlines()[-_LIVE_LINES:]:
                grid.add_row("", line((f"│ {printed}", "dim")))
    grid.add_row("", line((totals(view, elapsed), "dim")))
    return grid


def _title(step: StepView) -> str:
    return f"{step.step.number}. {step.step.title}"


def _detail(step: StepView) -> str:
    verdict = "edited by you, and checked" if step.edited else "verified"
    return joined(
        verdict if step.status == "ok" else step.note,
        "confirmed" if step.is_confirmed else "",
        "checked only" if is_quiet(step) else "",
        items_line(step.items) if step.items else "",
        f"attempt {step.attempts}" if step.attempts > 1 else "",
        duration(step.report.seconds) if step.report and not step.report.from_lock else "",
        age(step),
        "" if step.not_kept else origin(step),  # the run's report has room for the reason
        (step.failure or "") if step.status == "failed" else "",
    )
