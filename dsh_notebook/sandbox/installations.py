"""Where an interpreter keeps its files, asked of the interpreter itself."""

import functools
import os
import subprocess
from collections.abc import Iterable

import msgspec

# Valid in any Python, so that an old one gets a clear message.
_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, site
finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
print("\\n" + json.dumps({
    "version": sys.version_info[:2],
    "executable": sys.executable,
    "prefixes": [sys.prefix, getattr(sys, "base_prefix", sys.prefix)],
    "standard": os.path.dirname(os.__file__),
    "path": sys.path,
    "user_base": site.getuserbase() if site.ENABLE_USER_SITE else "",
    "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else "",
    "editable": [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()],
}))
"""


class Python(msgspec.Struct, frozen=True):
    version: tuple[int, int]
    executable: str
    prefixes: tuple[str, ...]
    standard: str
    path: tuple[str, ...]
    user_base: str
    user_site: str
    editable: tuple[str, ...]  # packages that setuptools finds without a sys.path entry
    stamp: tuple[int, ...] = ()

    def is_library(self, entry: str) -> bool:
        """Whether a sys.path entry is the standard library or holds installed packages."""
        return entry.startswith(self.standard) or entry.endswith(("site-packages", "dist-packages"))

    def current_stamp(self) -> tuple[int, ...]:
        return install_stamp([self.executable, self.user_site, *filter(self.is_library, self.path)])


_known: dict[str, Python] = {}


def install_stamp(paths: Iterable[str]) -> tuple[int, ...]:
    """Changes when something is installed into one of these folders, or removed."""
    return tuple(os.stat(path).st_mtime_ns for path in paths if os.path.exists(path))


def describe_python(path: str) -> Python:
    python = _known.get(path)
    if python is None or python.stamp != python.current_stamp():
        try:
            python = msgspec.json.decode(_ask([path, "-c", _QUESTION]), type=Python)
        except msgspec.DecodeError:
            raise OSError(f"{path} is not a Python interpreter. Correct pythonPath.") from None
        if python.version < (3, 9):
            version = ".".join(map(str, python.version))
            raise OSError(f"{path} is Python {version}. Set pythonPath to Python 3.9 or later.")
        python = _known[path] = msgspec.structs.replace(python, stamp=python.current_stamp())
    return python


@functools.cache
def node_executable(path: str) -> str:
    """The real program, where `path` is a version manager's shim."""
    real = os.path.realpath(path)
    with open(real, "rb") as program:
        if program.read(2) != b"#!" and os.path.basename(real).startswith("node"):
            return real
    answer = os.fsdecode(_ask([path, "-p", "process.execPath"]))
    return answer if os.path.isfile(answer) else real


def _ask(command: list[str]) -> bytes:
    """The last line that a command prints."""
    try:
        done = subprocess.run(
            command,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            cwd=os.path.abspath(os.sep),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
        raise OSError(f"Could not start {command[0]}: {said or 'it gave no answer'}") from None
    return done.stdout.strip().rpartition(b"\n")[2]
