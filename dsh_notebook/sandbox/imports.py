"""Which of the user's own modules, on PYTHONPATH or installed as editable, confined code used.

Each file is named from its entry of the search path, as `helpers/rates.py` is.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from dsh_notebook.filenames import from_os, to_os
from dsh_notebook.sandbox.grants import importable, inside, projects
from dsh_notebook.sandbox.installations import describe_python
from dsh_notebook.sandbox.interpreters import interpreter_path
from dsh_notebook.sandbox.launcher.tracing.sitecustomize import LOG
from dsh_notebook.sandbox.launchers import SOURCE
from dsh_notebook.sandbox.types import Interpreters

MOST_LOG_BYTES = 10 << 20
TRACING = {"PYTHONPATH": str(SOURCE / "tracing")}  # brings our hooks to every Python


def read_log(path: Path) -> bytes:
    """A log is the code's to write, so it is not trusted."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(MOST_LOG_BYTES)
    return b""


def _search_path(interpreters: Interpreters, folder: str) -> list[str]:
    try:
        return projects(describe_python(interpreter_path("python", interpreters)), folder)
    except OSError:  # a shell works without Python
        return []


def find_module_file(name: str, interpreters: Interpreters, folder: str) -> str:
    """The file that Python would now find under this name, or the archive that has the name."""
    for entry in _search_path(interpreters, folder):
        path = os.path.join(entry, to_os(name))
        for candidate in (path, entry) if os.path.basename(entry) == to_os(name) else (path,):
            if os.path.isfile(candidate):
                return candidate
    return ""


class ImportTracer:
    """Collects the modules that the code of one attempt uses."""

    def __init__(self, interpreters: Interpreters, folder: Path) -> None:
        self._entries = _search_path(interpreters, str(folder))
        self.names: set[str] = set()

    def environment(self, scratch: Path) -> dict[str, str]:
        if not self._entries:
            return {}
        return {LOG: str(scratch / "imports.log"), **TRACING}

    def collect(self, scratch: Path) -> None:
        """Call it once the code has ended."""
        if self._entries:
            paths = set(read_log(scratch / "imports.log").split(b"\0"))
            self.names.update(name for path in paths for name in self._names_of(os.fsdecode(path)))

    def _names_of(self, path: str) -> Iterator[str]:
        with suppress(ValueError):
            path = source_from_cache(path)
        real = os.path.realpath(path)
        if not os.path.isfile(real) or inside(real, os.path.realpath(SOURCE)):
            return
        for entry in self._entries:
            if real == entry:
                yield from_os(os.path.basename(entry))
            elif inside(real, entry) and any(inside(real, top) for top in importable(entry)):
                yield from_os(Path(real).relative_to(entry).as_posix())
