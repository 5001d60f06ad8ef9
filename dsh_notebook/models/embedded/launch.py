"""Finds the running server of an embedded model, or starts one that outlives this process."""

import os
import re
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_notebook.models.embedded import weights
from dsh_notebook.models.types import Model, ModelUnavailable

_SECRET = re.compile("KEY|SECRET|TOKEN|PASSWORD", re.IGNORECASE)
# A session's children are ended with it, but the server is shared. So it is a grandchild.
_PARENT = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], start_new_session=True))"


class Endpoint(msgspec.Struct, frozen=True):
    url: str
    key: str
    log: Path

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"}


def start(model: Model) -> Endpoint:
    """Returns once the server answers."""
    file = weights.quantised(Path(model.model))
    name = weights.short_digest(str(file), file.stat().st_mtime_ns, model.window, model.slots)
    address = _private_folder() / f"{name}.json"
    log = address.with_suffix(".log")
    child = None
    while True:
        if _is_running(address):
            with suppress(FileNotFoundError):
                return Endpoint(**msgspec.json.decode(address.read_bytes()), log=log)
        elif child is None or child.poll() == 0:  # 0: it gave way to one that has ended since
            child = _spawn([str(file), str(address), str(model.window), str(model.slots)], log)
        elif child.returncode:
            raise ModelUnavailable(
                f"The embedded model {model.id} could not be loaded: its file may be damaged, or "
                f"memory short. See {log}. Replace {file}, or choose a smaller model or `window`."
            )
        time.sleep(0.02)


def _is_running(address: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(address.with_suffix(".lock"), timeout=0):
            address.unlink(missing_ok=True)  # a killed server's port may now be anyone's
            return False
    except filelock.Timeout:
        return True


def _spawn(arguments: list[str], log: Path) -> "subprocess.Popen[bytes]":
    server = [sys.executable, "-P", "-m", f"{__package__}.server", *arguments]
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _PARENT, *server],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=os.path.abspath(os.sep),
            env={name: value for name, value in os.environ.items() if not _SECRET.search(name)},
            start_new_session=True,
            creationflags=flags,
        )


def _private_folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    parent = runtime if os.access(runtime, os.W_OK) else tempfile.gettempdir()
    if sys.platform == "win32":  # each user has a temporary folder of their own
        folder = Path(parent, "dsh-notebook-models")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder
    folder = Path(parent, f"dsh-notebook-models-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ModelUnavailable(
            f"{folder} is open to other users, so the embedded model will not keep its key there. "
            "Remove it, or set XDG_RUNTIME_DIR to a folder of your own."
        )
    return folder
