"""Import ahead in the fork server, and make a fork of it behave like a fresh interpreter."""

from __future__ import annotations

import atexit
import ctypes
import gc
import importlib
import io
import os
import sys

from . import watching
from .tracing import sitecustomize

_TRACING = os.path.dirname(sitecustomize.__file__)
_STANDARD = os.path.dirname(os.__file__)
_libraries = [
    entry
    for entry in sys.path
    if entry.startswith(_STANDARD) or entry.endswith(("site-packages", "dist-packages"))
]
_environment = dict(os.environ)
_tried: set[str] = set()
_failed: set[str] = set()
_preloaded: list[str] = []
_read_at_start = {"sitecustomize", "usercustomize", "matplotlibrc"}


def preload(modules: list[str]) -> None:
    """Import from installed libraries only: the server is not confined."""
    if _tried.issuperset(modules):
        return
    path = sys.path[:]
    sys.path[:] = _libraries
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                _failed.add(name)
        except BaseException:
            _failed.add(name)
    watching.preload()
    sys.path[:] = path
    compile("", "", "exec")  # the first call builds the compiler's types
    _tried.update(modules)
    _preloaded[:] = set(sys.modules) - {"sys", "builtins", "__main__"}
    _read_at_start.update(name.partition(".")[0] for name in sys.modules)


def prepare() -> None:
    """What a fork can do while it waits for its job."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None
    for entry in set(sys.path) - set(_libraries):
        sys.path_importer_cache.pop(entry, None)


def can_serve(env: dict[str, str]) -> bool:
    """Whether this fork would run the job as a cold interpreter does."""
    if _failed or len(os.listdir("/proc/self/task")) > 1:  # Landlock binds only one thread
        return False
    for folder in (".", *_python_path(env)):
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        for name in names:
            stem, _, suffix = name.partition(".")
            if stem in _read_at_start and suffix.rpartition(".")[2] in ("", "py", "pyc", "so"):
                return False
    return True


def adopt(env: dict[str, str]) -> None:
    """Take on the variables that differ from job to job."""
    os.environ.update(env.items() - _environment.items())
    sys.path[:0] = _python_path(env)
    if watching.LOG in env:
        watching.install()
    if sitecustomize.LOG in env:
        sitecustomize.install()


def _python_path(env: dict[str, str]) -> list[str]:
    entries = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    return [os.path.abspath(entry) for entry in entries if entry != _TRACING]


@atexit.register
def _leave_libraries_standing() -> None:
    """Exit normally, but spare the time of taking the preloaded modules apart."""
    buffered = (io.BufferedWriter, io.BufferedRandom)
    if any(type(it) in buffered and not it.closed for it in gc.get_objects()):
        gc.unfreeze()  # an unclosed file that a library refers to takes the full ending
        return
    kept = [sys.modules.pop(name, None) for name in _preloaded]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
