"""Plugins: a module with `apply(ctx, config)`, whose every registration can be undone."""

import importlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from dsh_notebook.errors import DshError
from dsh_notebook.harness.tool import Effect, Tool

T = TypeVar("T")
Undo = Callable[[], None]


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    name: str  # the module
    config: dict[str, Any] = {}
    disabled: bool = False


class PluginError(DshError):
    """A plugin could not be loaded."""


class Registry:
    """All that the loaded plugins offer."""

    def __init__(self, services: dict[str, Any]) -> None:
        self.services = services
        self.tools: dict[str, Tool] = {}
        self.listeners: dict[str, list[Callable[..., Any]]] = {}

    def load(self, rows: Iterable[Row]) -> Undo:
        """Load all the enabled rows or none of them."""
        with ExitStack() as effects:
            for row in rows:
                if not row.disabled:
                    self._load(row, Context(self, effects))
            return effects.pop_all().close

    def _load(self, row: Row, context: "Context") -> None:
        try:
            module = importlib.import_module(row.name)
            for service in getattr(module, "inject", ()):
                if service not in self.services:
                    raise LookupError(f"it needs the service `{service}`")
            module.apply(context, row.config)
        except Exception as error:
            raise PluginError(
                f"The plugin `{row.id}` ({row.name}) cannot load: {error}. "
                "Mend it, or disable its row."
            ) from error

    def emit(self, event: str, payload: object) -> None:
        for listener in self.listeners.get(event, ()):
            listener(payload)

    def waterfall(self, hook: str, value: Any, last: Callable[[Any], T]) -> T:
        """Pass a value through `listener(value, next)`, each of which may skip or retry `next`."""
        call: Callable[[Any], T] = last
        for listener in reversed(self.listeners.get(hook, ())):
            call = partial(_call_listener, listener, call)
        return call(value)


def _call_listener(listener: Callable[..., T], following: Callable[[Any], T], value: Any) -> T:
    return listener(value, following)


class Context:
    """A plugin's handle on the registry."""

    def __init__(self, registry: Registry, effects: ExitStack) -> None:
        self._registry = registry
        self._effects = effects

    def get(self, service: str) -> Any:
        return self._registry.services.get(service)

    def provide(self, name: str, service: object) -> None:
        self._enter(self._registry.services, name, service)

    def tool(
        self, function: Callable[..., str], effect: Effect | None = None, description: str = ""
    ) -> None:
        """Offer a typed function. With no declared effect it is offered only at `full` access."""
        tool = Tool(function, effect, description)
        self._enter(self._registry.tools, tool.schema.name, tool)

    def on(self, event: str, listener: Callable[..., Any]) -> None:
        listeners = self._registry.listeners.setdefault(event, [])
        listeners.append(listener)
        self._effects.callback(listeners.remove, listener)

    def _enter(self, table: dict[str, T], name: str, entry: T) -> None:
        if name in table:
            raise LookupError(f"the name `{name}` is taken")
        table[name] = entry
        self._effects.callback(table.pop, name)
