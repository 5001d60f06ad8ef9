"""After each cell, a look at whether the results that the notebook shows still hold."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_notebook.notebook.kernel import caller

if TYPE_CHECKING:
    from dsh_notebook.notebook.card import Card
    from dsh_notebook.ui.cells import Change
    from dsh_notebook.ui.plan_cells import Cell

SETTLE_S = 0.2  # the cells of Run All come faster, and so share one look
REST = 10  # times as long as a look took, before the next
QUICK_S = 0.05  # a look that needs no rest


class Review:
    """Where someone is at the notebook it looks between cells, so that no cell waits for it."""

    def __init__(self, shell: Any, cards: "dict[Any, Card]") -> None:
        self._shell, self._cards = shell, cards
        self._due, self._idle = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._rested_at = 0.0
        self._in_lab = False
        self._saved: set[str] | None = None  # the plans that the notebook showed at the start
        self._told: object = None

    def follow_cells(self) -> None:
        events = self._shell.events
        for name, callback in (("pre_run_cell", self._before), ("post_run_cell", self._after)):
            for earlier in list(events.callbacks[name]):  # as after %reload_ext
                if getattr(earlier, "__module__", "") == __name__:
                    events.unregister(name, earlier)
            events.register(name, callback)

    def now(self) -> None:
        self._renew_variables()
        self._look()

    def _before(self, info: object) -> None:
        self._idle.clear()

    def _after(self, result: object) -> None:
        asker = caller(self._shell)
        self._in_lab |= asker.in_lab
        if not asker.interactive:  # nbclient drops what is sent between cells
            if time.monotonic() >= self._rested_at:
                self.now()
        elif self._cards or self._in_lab:
            self._renew_variables()
            self._due.set()
            if not self._thread:
                self._thread = threading.Thread(target=self._go, name="dsh-review", daemon=True)
                self._thread.start()
        self._idle.set()

    def _renew_variables(self) -> None:
        for card in list(self._cards.values()):
            card.renew_variables()

    def _go(self) -> None:
        while self._due.wait() and self._idle.wait():
            time.sleep(max(SETTLE_S, self._rested_at - time.monotonic()))
            if self._idle.is_set():
                self._due.clear()
                self._look()

    def _look(self) -> None:
        started = time.thread_time()
        # A cell that starts meanwhile may change anything, and is followed by another look.
        for card in list(self._cards.values()):
            with suppress(Exception):
                card.check()
        with suppress(Exception):
            if self._saved:
                self._check_saved(self._saved)
        took = time.thread_time() - started
        self._rested_at = time.monotonic() + (took * REST if took > QUICK_S else 0)
        with suppress(OSError):
            if self._in_lab and self._saved is None:
                self._ask_what_is_saved()

    def _without_card(self, slugs: set[str]) -> set[str]:
        return slugs - {card.plan.slug for card in list(self._cards.values())}

    def _ask_what_is_saved(self) -> None:
        here = {path.name.removeprefix(".plan-") for path in Path().glob(".plan-*")}
        if not self._without_card(here):
            return
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.saved_plans import plans_in

        def learn(cells: "list[Cell]") -> "list[Change]":
            self._saved = plans_in(cells)
            self._due.set()
            return []

        self._saved = set()
        edit_cells(learn)

    def _check_saved(self, slugs: set[str]) -> None:
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.saved_plans import corrections, stored

        folder, variables = Path.cwd().resolve(), self._shell.user_ns
        found = (stored(folder, slug, variables) for slug in sorted(self._without_card(slugs)))
        plans = [shown for shown in found if shown]

        def correct(cells: "list[Cell]") -> "list[Change]":
            still = self._without_card(slugs)
            return [
                c for each in plans if each.view.slug in still for c in corrections(each, cells)
            ]

        if plans and plans != self._told:
            self._told = plans
            edit_cells(correct)
