"""Finding plugins' code, though never in the working folder unless a row names the file."""

import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

import msgspec

from dsh_notebook.sandbox.sessions import import_path

ENTRY_POINTS = "dsh_notebook.plugins"
_imported: dict[str, str] = {}  # each package's digest when it was imported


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
    digest = files_digest(_own_sources(name))
    if _imported.setdefault(top, digest) != digest:
        _imported[top] = digest
        for loaded in [each for each in sys.modules if each.partition(".")[0] == top]:
            # Its bytecode is trusted for as long as the source has the same size and second.
            with suppress(OSError):
                os.unlink(getattr(sys.modules.pop(loaded), "__cached__", None) or "")
    return importlib.import_module(name)


def _own_sources(name: str) -> list[Path]:
    """A plugin's source files, unless it is built in or among the installed packages."""
    if is_file(name):
        return [Path(name)] if os.path.isfile(name) else []
    top = name.partition(".")[0]
    try:
        spec = None if top == "dsh_notebook" else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if not (spec and spec.origin and is_file(spec.origin)):
        return []
    origin = Path(spec.origin)
    if {"site-packages", "dist-packages"} & {*origin.parts}:
        return []
    return sorted(origin.parent.rglob("*.py")) if origin.stem == "__init__" else [origin]


def files_digest(paths: Iterable[Path]) -> str:
    digests = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return hashlib.sha256(digests).hexdigest()[:16]


def plugin_digest(name: str, config: Mapping[str, object]) -> str:
    """Of a plugin's code and config. Empty for one that is built in or installed."""
    if not (sources := _own_sources(name)):
        return ""
    settings = msgspec.json.encode(config, order="deterministic", enc_hook=str)
    return hashlib.sha256(files_digest(sources).encode() + settings).hexdigest()[:16]


def installed() -> tuple[tuple[str, str, str], ...]:
    """The id, module and package of each plugin that `pip install` has added."""
    folders = filter(os.path.isdir, import_path())
    return _installed(tuple((folder, os.stat(folder).st_mtime_ns) for folder in folders))


@lru_cache(maxsize=1)
def _installed(folders: tuple[tuple[str, int], ...]) -> tuple[tuple[str, str, str], ...]:
    # Importing importlib.metadata and parsing every package's list would slow each command.
    lists = (path for folder, _ in folders for path in Path(folder).glob("*-info/entry_points.txt"))
    if not any(ENTRY_POINTS.encode() in path.read_bytes() for path in lists if path.is_file()):
        return ()
    from importlib.metadata import distributions

    found = {
        (point.name, point.module, package.name)
        for package in distributions(path=[folder for folder, _ in folders])
        for point in package.entry_points.select(group=ENTRY_POINTS)
    }
    return tuple(sorted(found))
