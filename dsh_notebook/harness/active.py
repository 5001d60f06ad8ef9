"""The plugins that are loaded in the kernel, for their checks, providers, panels and policies."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from dsh_notebook.harness.modules import plugin_digest
from dsh_notebook.harness.plugins import PluginError, Registry, Row, Undo
from dsh_notebook.models.providers import PROVIDERS

T = TypeVar("T")


@dataclass
class _Loaded:
    registry: Registry
    unload: Undo
    holders: int = 0


class Active:
    def __init__(self) -> None:
        self.registry = Registry({})
        self._loaded: dict[str, _Loaded] = {}
        self._release = ExitStack()
        self._lock = threading.RLock()

    @contextmanager
    def held(self, rows: Sequence[Row]) -> Iterator[Registry]:
        """These rows' plugins. They stay loaded, whatever the kernel switches to meanwhile."""
        key = repr((tuple(rows), [plugin_digest(row.name, {}) for row in rows]))
        with self._lock:
            if key not in self._loaded:
                registry = Registry({"host": None, "session": None})
                self._loaded[key] = _Loaded(registry, registry.load(rows))
            loaded = self._loaded[key]
            loaded.holders += 1
        try:
            yield loaded.registry
        finally:
            with self._lock:
                loaded.holders -= 1
                if not loaded.holders:
                    self._loaded.pop(key).unload()

    def use(
        self,
        rows: Sequence[Row],
        checks: dict[str, T],
        as_check: Callable[[str, Any], T],
    ) -> Registry:
        """Switch to these rows, adding their kinds to `checks`. If that fails, the old stay."""
        with self._lock, ExitStack() as holding:
            old, new = self.registry, holding.enter_context(self.held(rows))
            if new is not old:
                kinds = {name: as_check(name, function) for name, function in new.checks.items()}
                _refuse_clashes(checks, old.checks, kinds)
                _refuse_clashes(PROVIDERS, old.providers, new.providers)
                _swap(checks, old.checks, kinds)
                _swap(PROVIDERS, old.providers, new.providers)
                self._release.close()
                self.registry, self._release = new, holding.pop_all()
            return new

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
