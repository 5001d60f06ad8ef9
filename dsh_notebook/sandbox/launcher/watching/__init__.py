"""Hooks in pandas and matplotlib that log what a step's code lost and drew.

A library is hooked when the code imports it, so code that uses neither pays nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LOG = "DSH_WATCH_LOG"
FONT_FOLDERS = "DSH_FONT_FOLDERS"
_HOOKS = {"pandas": "losses", "matplotlib.figure": "charts"}  # a library's module, and ours for it


def install() -> None:
    waiting = set(_HOOKS) - set(sys.modules)
    for library in set(_HOOKS) - waiting:
        _hook(library)
    if waiting:
        sys.meta_path.insert(0, _AfterImport(waiting))


def preload() -> None:
    """Import our modules for the libraries that are loaded, and hook nothing yet."""
    for library in _HOOKS.keys() & sys.modules.keys():
        _module_for(library)


def _module_for(library: str) -> Any:
    return __import__(f"{__name__}.{_HOOKS[library]}", fromlist=["install"])


def _hook(library: str) -> None:
    try:  # noqa: SIM105
        _module_for(library).install(sys.modules[library], os.environ[LOG])
    except Exception:  # an unknown version, or a file of the user's with the library's name
        pass


class _AfterImport:
    """A finder that finds nothing itself, and hooks a module once it has been run."""

    def __init__(self, waiting: set[str]) -> None:
        self._waiting = waiting

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or type(spec.loader).__name__ != "SourceFileLoader":
            return spec
        loader: Any = spec.loader

        def exec_module(module: object) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._waiting.discard(name)
            _hook(name)

        loader.exec_module = exec_module
        return spec


def log(path: str, **event: object) -> None:
    import json

    try:
        with open(path, "a", encoding="ascii") as file:
            file.write(json.dumps(event) + "\n")
    except OSError:
        pass


def wrap(
    owner: Any,
    name: str,
    before: Callable[[tuple[Any, ...], dict[str, Any]], Callable[[Any], object] | None],
) -> None:
    """Call `before` with each call's arguments, and what it returns with the call's result.

    The wrapper passes for a function of the library. pandas and matplotlib blame a warning on the
    first frame outside them, which they tell by its file or its module's name.
    """
    from functools import update_wrapper
    from types import FunctionType

    original = getattr(owner, name, None)
    if original is None:
        return

    def wrapper(*args: Any, **options: Any) -> Any:
        try:
            after = before(args, options)
        except Exception:
            after = None
        try:
            result = original(*args, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        if after:
            try:  # noqa: SIM105
                after(result)
            except Exception:
                pass
        return result

    library = sys.modules[original.__module__.partition(".")[0]]
    code = wrapper.__code__.replace(co_filename=os.path.join(library.__path__[0], "<watched>"))
    namespace = {"__name__": library.__name__, "__builtins__": __builtins__}
    watched = FunctionType(code, namespace, closure=wrapper.__closure__)
    update_wrapper(watched, original)
    if isinstance(owner, type):  # pickle finds a function by these names
        watched.__module__, watched.__qualname__ = owner.__module__, f"{owner.__name__}.{name}"
    else:
        watched.__module__ = owner.__name__
    setattr(owner, name, watched)
