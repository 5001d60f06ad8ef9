"""Finding plugins' code, though never in the working folder unless a row names the file."""

import importlib
import importlib.util
import os
import sys
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from dsh_notebook.sandbox.sessions import import_path

ENTRY_POINTS = "dsh_notebook.plugins"


def is_file(name: str) -> bool:
    return name.endswith(".py")


def import_plugin(name: str) -> ModuleType:
    if is_file(name):
        # Not through the import system, whose caches would hide an edit.
        module = ModuleType(f"dsh_plugin_{abs(hash(name))}")
        module.__file__ = name
        sys.modules[module.__name__] = module
        exec(compile(Path(name).read_bytes(), name, "exec"), vars(module))
        return module
    top = name.partition(".")[0]
    if top != "dsh_notebook" and (here := PathFinder.find_spec(top, [os.getcwd()])):
        found = importlib.util.find_spec(top)
        if found and found.origin == here.origin:
            raise ImportError(f"`{top}` is in the working folder, so name it by its .py path")
    return importlib.import_module(name)


def installed() -> tuple[tuple[str, str, str], ...]:
    """The id, module and package of each plugin that `pip install` has added."""
    folders = filter(os.path.isdir, import_path())
    return _installed(tuple((folder, os.stat(folder).st_mtime_ns) for folder in folders))


@lru_cache(maxsize=1)
def _installed(folders: tuple[tuple[str, int], ...]) -> tuple[tuple[str, str, str], ...]:
    from importlib.metadata import distributions

    found = {
        (point.name, point.module, package.name)
        for package in distributions(path=[folder for folder, _ in folders])
        for point in package.entry_points.select(group=ENTRY_POINTS)
    }
    return tuple(sorted(found))
