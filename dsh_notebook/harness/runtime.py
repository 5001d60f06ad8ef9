"""A configuration with its plugins loaded. A command loads one, and passes it down."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from dsh_notebook.harness.config import Config, load_config
from dsh_notebook.harness.modules import plugin_digest
from dsh_notebook.harness.plugins import Registry, Row, Undo
from dsh_notebook.models import discovery, replay
from dsh_notebook.models.types import Model


class Runtime(Struct, frozen=True):
    config: Config
    plugins: Registry

    def find_model(self, name: str = "") -> Model:
        runner = self.config.runner
        return replay.chosen(name, runner.default_model) or discovery.find_model(
            name,
            runner.models,
            default=runner.default_model,
            default_window=runner.default_window,
            ollama_url=runner.ollama_url,
            providers=self.plugins.providers,
        )

    def find_second_model(self, first: Model) -> Model:
        """A different local one. Raises ModelUnavailable."""
        runner = self.config.runner
        if first.provider == "replay":
            return replay.second(first)
        return discovery.find_second_model(
            first,
            {} if first.provider == "embedded" else runner.models,
            default_window=runner.default_window,
            ollama_url=runner.ollama_url,
            providers=self.plugins.providers,
        )

    def is_reachable(self, model: Model) -> bool:
        return discovery.is_reachable(model, self.plugins.providers)


class _Loaded(Struct):
    registry: Registry
    unload: Undo
    holders: int = 0


class _PluginCache:
    """Keeps the plugins of the latest configuration loaded, and any that a job still uses."""

    def __init__(self) -> None:
        self._loaded: dict[str, _Loaded] = {}
        self._latest = ExitStack()
        self._lock = threading.RLock()

    @contextmanager
    def hold(self, rows: Sequence[Row]) -> Iterator[Registry]:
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

    def switch_to(self, rows: Sequence[Row]) -> Registry:
        with self._lock, ExitStack() as holding:
            registry = holding.enter_context(self.hold(rows))
            self._latest.close()
            self._latest = holding.pop_all()
            return registry


_plugins = _PluginCache()


def load_runtime(patches: Sequence[Path] = ()) -> Runtime:
    return activate(load_config(patches))


def activate(config: Config) -> Runtime:
    """Load its plugins in place of the last ones. If that fails, those stay."""
    return Runtime(config, _plugins.switch_to(config.rows))


@contextmanager
def hold(config: Config) -> Iterator[Runtime]:
    """Its plugins stay loaded, whatever is activated meanwhile."""
    with _plugins.hold(config.rows) as registry:
        yield Runtime(config, registry)
