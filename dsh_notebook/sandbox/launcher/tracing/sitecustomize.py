"""Logs the files that Python opens outside its libraries, so that a changed module is noticed.

This folder is on the PYTHONPATH of confined code, which brings it to every Python that it starts.
It also turns on the hooks of `watching` there.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any

LOG = "DSH_IMPORT_LOG"


def install() -> None:
    log, seen = os.environ[LOG], {os.environ[LOG]}
    installed = (entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages")))
    libraries = (os.path.dirname(os.__file__), *installed)

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" and event != "import":  # the latter names an extension module's file
            return
        path = arguments[0] if event == "open" else arguments[1]
        if not isinstance(path, str) or path in seen or path.startswith(libraries):
            return
        if os.path.isabs(path):
            seen.add(path)
            with open(log, "ab") as file:
                file.write(os.fsencode(path) + b"\0")

    sys.addaudithook(note)


def _watch() -> None:
    """Our package need not be installed here, so its folder is given as `launchers.boot` does."""
    package = sys.modules["_dsh_launcher"] = type(sys)("_dsh_launcher")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    __import__("_dsh_launcher.watching", fromlist=["install"]).install()


if __name__ == "sitecustomize":
    if "DSH_WATCH_LOG" in os.environ:
        _watch()
    if LOG in os.environ:
        install()
    # The installation's own sitecustomize still has to run.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    _this = sys.modules.pop(__name__)
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
    except ModuleNotFoundError:
        sys.modules[__name__] = _this
