"""Plugins: a module with `apply(ctx, config)`, whose every registration can be undone."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dsh_notebook.errors import DshError
from dsh_notebook.harness.modules import import_plugin, is_file, plugin_digest
from dsh_notebook.harness.tool import Effect, Tool
from dsh_notebook.harness.usage import PluginUsage
from dsh_notebook.models.provider import Provider
from dsh_notebook.models.providers import PROVIDERS

T = TypeVar("T")
Undo = Callable[[], None]

HOOKS = (
    *("agent/pre-step", "agent/request", "agent/turn-stopping", "system-prompt/assemble"),
    *("llm/stream", "tools/pre-execute", "tools/execute", "tools/post-execute"),
)


class Row(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    name: str  # a module, or the path of a .py file
    config: dict[str, Any] = {}
    disabled: bool = False
    roles: tuple[str, ...] = ()  # the kinds of session that load it; all, if there are none


class PluginError(DshError):
    """A plugin is missing or invalid."""


class PluginLoadError(PluginError):
    """A row's plugin failed to load. `args[0]` is the cause, without the advice."""

    def __str__(self) -> str:
        return f"{self.args[0]} Fix it, or disable its row."


class Registry:
    """All that the loaded plugins offer."""

    def __init__(self, services: dict[str, Any]) -> None:
        self.services = services
        self.tools: dict[str, Tool] = {}
        self.checks: dict[str, Any] = {}  # `plan.checks.available_checks` reads them
        self.providers: dict[str, Provider] = dict(PROVIDERS)
        self.panels: dict[str, Callable[[Any], str]] = {}
        self.listeners: dict[str, list[Callable[..., Any]]] = {}
        self.usage = PluginUsage()

    def load(self, rows: Iterable[Row]) -> Undo:
        """Load all the enabled rows or none of them, each once the services it needs are there."""
        waiting = []
        for row in (row for row in rows if not row.disabled):
            with _as_load_error(row):
                self.usage.digests[row.id] = plugin_digest(row.name, row.config)
                waiting.append((row, import_plugin(row.name)))
        with ExitStack() as effects:
            while waiting:
                ready = (entry for entry in waiting if not self._missing_services(entry[1]))
                row, module = entry = next(ready, waiting[0])
                waiting.remove(entry)
                with _as_load_error(row):
                    if missing := self._missing_services(module):
                        raise LookupError(f"it needs the service `{missing[0]}`")
                    kind = getattr(module, "Config", dict)
                    config = msgspec.convert(row.config, kind, strict=False)
                    module.apply(Context(self, effects, row.id), config)
            return effects.pop_all().close

    def _missing_services(self, module: object) -> list[str]:
        return [name for name in getattr(module, "inject", ()) if name not in self.services]

    def require(self, service: str) -> Any:
        if service not in self.services:
            raise PluginError(f"No plugin provides `{service}`. Enable its row, or insert another.")
        self.usage.called.add(self.usage.service_owners.get(service, ""))
        return self.services[service]

    def panel_texts(self, view: object) -> dict[str, str]:
        texts = {}
        for title, describe in self.panels.items():
            try:
                texts[title] = str(describe(view))
            except Exception as error:
                texts[title] = f"This panel failed: {type(error).__name__}: {error}"
        return texts

    def emit(self, event: str, payload: object) -> None:
        for listener in tuple(self.listeners.get(event, ())):
            _call_safely(listener, payload)

    def waterfall(self, hook: str, value: Any, last: Callable[[Any], T]) -> T:
        """Pass a value through `listener(value, next)`, each of which may skip or retry `next`."""
        call: Callable[[Any], T] = last
        for listener in reversed(self.listeners.get(hook, ())):
            call = partial(_call_listener, listener, call)
        return call(value)


def _call_listener(listener: Callable[..., T], following: Callable[[Any], T], value: Any) -> T:
    return listener(value, following)


def _call_safely(function: Callable[..., object], *arguments: object) -> None:
    """One failing observer or cleanup must not break the rest."""
    try:
        function(*arguments)
    except Exception:
        traceback.print_exc()


@contextmanager
def _as_load_error(row: Row) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == row.name]
        line = lines[-1] if lines and is_file(row.name) else ""
        raise PluginLoadError(
            f"The plugin `{row.id}` ({row.name}) cannot load: {str(error).rstrip('.')}{line}."
        ) from error


class Context:
    """A plugin's handle on the registry."""

    def __init__(self, registry: Registry, effects: ExitStack, row_id: str) -> None:
        self._row_id = row_id
        self._usage = registry.usage
        self._registry = registry
        self._effects = effects
        self.emit = registry.emit
        self.waterfall = registry.waterfall

    def get(self, service: str) -> Any:
        self._usage.needs[self._row_id].add(self._usage.service_owners.get(service, ""))
        return self._registry.services.get(service)

    def provide(self, name: str, service: object) -> None:
        self._register(self._registry.services, name, service)
        self._usage.service_owners[name] = self._row_id

    def depends_on(self, key: str, digest: str) -> None:
        """Record a further dependency of the session's result."""
        self._usage.files[key] = digest

    def tool(
        self,
        function: Callable[..., object],
        effect: Effect | None = None,
        description: str = "",
        *,
        name: str = "",
        parameters: dict[str, Any] | None = None,
    ) -> None:
        """Offer a typed function. With no declared effect it is offered only at `full` access."""
        tool = Tool(function, effect, description, name, parameters)
        tool.function = self._usage.tracked(self._row_id, function)
        self._register(self._registry.tools, tool.schema.name, tool)

    def check(self, check: Any) -> None:
        """Add a `CheckKind`, or `function(path, text)` as the check `function: FILE :: text`."""
        name = (check.__name__ if callable(check) else check.name).lower()
        self._register(self._registry.checks, name, check)
        self._usage.check_owners[name] = self._row_id

    def provider(self, name: str, provider: Provider) -> None:
        if name in PROVIDERS:
            raise LookupError(f"the provider `{name}` is built in")
        self._register(self._registry.providers, name, provider)

    def panel(self, title: str, describe: Callable[[Any], str]) -> None:
        """Show `describe(plan_view)` as text on each plan's card."""
        self._register(self._registry.panels, title, describe)

    def on(self, event: str, listener: Callable[..., Any]) -> None:
        if event not in HOOKS and (meant := get_close_matches(event.lower(), HOOKS, 1, 0.9)):
            raise LookupError(f"the hook is spelled `{meant[0]}`, not `{event}`")
        table = self._registry.listeners
        listener = self._usage.tracked(self._row_id, listener) if event in HOOKS else listener
        table.setdefault(event, []).append(listener)

        def remove() -> None:
            table[event].remove(listener)
            if not table[event]:
                del table[event]

        self.effect(remove)

    def effect(self, undo: Callable[[], object]) -> None:
        """Have `undo` called when the plugin is unloaded."""
        self._effects.callback(_call_safely, undo)

    def _register(self, table: dict[str, T], name: str, entry: T) -> None:
        if name in table:
            raise LookupError(f"the name `{name}` is taken")
        table[name] = entry
        self.effect(lambda: table.pop(name))
