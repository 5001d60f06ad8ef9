"""Checking after each cell whether the results that the notebook shows have become stale."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_notebook.notebook.kernel import current_caller

if TYPE_CHECKING:
    from dsh_notebook.notebook.card import Card
    from dsh_notebook.ui.cells import Change
    from dsh_notebook.ui.plan_cells import Cell

SETTLE_S = 0.2  # the cells of Run All come faster, and so share one check
BACKOFF = 10  # the pause after a check, as a multiple of its duration
QUICK_S = 0.05  # a check this quick needs no pause


class StalenessChecker:
    """In an interactive kernel it checks in a thread between cells, so that no cell waits."""

    def __init__(self, shell: Any, cards: "dict[Any, Card]") -> None:
        self._shell, self._cards = shell, cards
        self._due, self._idle = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._next_check_at = 0.0
        self._in_lab = False
        self._saved: set[str] | None = None  # the plans that the notebook showed at the start
        self._corrected: object = None

    def check_after_cells(self) -> None:
        events = self._shell.events
        for name, callback in (
            ("pre_run_cell", self._before_cell),
            ("post_run_cell", self._after_cell),
        ):
            for earlier in list(events.callbacks[name]):  # as after %reload_ext
                if getattr(earlier, "__module__", "") == __name__:
                    events.unregister(name, earlier)
            events.register(name, callback)

    def check_now(self) -> None:
        self._renew_variables()
        self._check()

    def _before_cell(self, info: object) -> None:
        self._idle.clear()

    def _after_cell(self, result: object) -> None:
        caller = current_caller(self._shell)
        self._in_lab |= caller.in_lab
        if not caller.interactive:  # nbclient drops what is sent between cells
            if time.monotonic() >= self._next_check_at:
                self.check_now()
        elif self._cards or self._in_lab:
            self._renew_variables()
            self._due.set()
            if not self._thread:
                self._thread = threading.Thread(target=self._loop, name="dsh-review", daemon=True)
                self._thread.start()
        self._idle.set()

    def _renew_variables(self) -> None:
        for card in list(self._cards.values()):
            if card.command_lock.acquire(blocking=False):  # or a click is starting a run
                card.plan.renew_variables()
                card.command_lock.release()

    def _loop(self) -> None:
        while self._due.wait() and self._idle.wait():
            time.sleep(max(SETTLE_S, self._next_check_at - time.monotonic()))
            if self._idle.is_set():
                self._due.clear()
                self._check()

    def _check(self) -> None:
        started = time.thread_time()
        # A cell that starts meanwhile may change anything, and is followed by another check.
        for card in list(self._cards.values()):
            with suppress(Exception):
                if not card.plan.busy:  # a running plan's card refreshes itself
                    card.refresh()
        with suppress(Exception):
            if self._saved:
                self._check_saved(self._saved)
        took = time.thread_time() - started
        self._next_check_at = time.monotonic() + (took * BACKOFF if took > QUICK_S else 0)
        with suppress(OSError):
            if self._in_lab and self._saved is None:
                self._find_saved_plans()

    def _without_card(self, slugs: set[str]) -> set[str]:
        return slugs - {card.plan.slug for card in list(self._cards.values())}

    def _find_saved_plans(self) -> None:
        here = {path.name.removeprefix(".plan-") for path in Path().glob(".plan-*")}
        if not self._without_card(here):
            return
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.saved_plans import plans_in

        def remember(cells: "list[Cell]") -> "list[Change]":
            self._saved = plans_in(cells)
            self._due.set()
            return []

        self._saved = set()
        edit_cells(remember)

    def _check_saved(self, slugs: set[str]) -> None:
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.saved_plans import corrections, stored_plan

        folder, variables = Path.cwd().resolve(), self._shell.user_ns
        found = (stored_plan(folder, slug, variables) for slug in sorted(self._without_card(slugs)))
        plans = [shown for shown in found if shown]

        def correct(cells: "list[Cell]") -> "list[Change]":
            still = self._without_card(slugs)
            return [
                c for each in plans if each.view.slug in still for c in corrections(each, cells)
            ]

        if plans and plans != self._corrected:
            self._corrected = plans
            edit_cells(correct)
