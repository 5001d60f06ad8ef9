"""The plugins that are loaded in the kernel, for their checks, providers, panels and policies."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from dsh_notebook.harness.modules import is_file
from dsh_notebook.harness.plugins import PluginError, Registry, Row
from dsh_notebook.models.providers import PROVIDERS

T = TypeVar("T")


class Active:
    def __init__(self) -> None:
        self.registry = Registry({})
        self._loaded: object = None
        self._effects = ExitStack()
        self._lock = threading.RLock()

    def use(
        self,
        rows: Sequence[Row],
        checks: dict[str, T],
        as_check: Callable[[str, Any], T],
    ) -> Registry:
        """Switch to these rows, adding their kinds to `checks`. If that fails, the old stay."""
        files = [row.name for row in rows if is_file(row.name) and os.path.exists(row.name)]
        wanted = (tuple(rows), [os.stat(name).st_mtime_ns for name in files])
        with self._lock, ExitStack() as effects:
            if wanted != self._loaded:
                old, new = self.registry, Registry({"host": None, "session": None})
                effects.callback(new.load(rows))
                kinds = {name: as_check(name, function) for name, function in new.checks.items()}
                _refuse_clashes(checks, old.checks, kinds)
                _refuse_clashes(PROVIDERS, old.providers, new.providers)
                _swap(checks, old.checks, kinds)
                _swap(PROVIDERS, old.providers, new.providers)
                self._effects.close()
                self.registry, self._loaded, self._effects = new, wanted, effects.pop_all()
            return self.registry

    def panels(self, view: object) -> dict[str, str]:
        shown = {}
        for title, describe in self.registry.panels.items():
            try:
                shown[title] = str(describe(view))
            except Exception as error:
                shown[title] = f"This panel failed: {type(error).__name__}: {error}"
        return shown


def _refuse_clashes(
    table: Mapping[str, object], old: Mapping[str, object], new: Mapping[str, object]
) -> None:
    for name in (table.keys() - old.keys()) & new.keys():
        raise PluginError(f"A plugin adds `{name}`, which is built in. Give it another name.")


def _swap(table: dict[str, T], old: Mapping[str, object], new: Mapping[str, T]) -> None:
    table.update(new)
    for name in old.keys() - new.keys():
        del table[name]


ACTIVE = Active()
