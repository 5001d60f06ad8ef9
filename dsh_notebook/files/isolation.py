"""Readers of binary formats run in another process, so that no file can take the kernel down."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from dsh_notebook.errors import BadInput
from dsh_notebook.files.texts import Damaged, OverLimit
from dsh_notebook.sandbox import launchers
from dsh_notebook.text import byte_size, one_line

MAX_SECONDS = 120.0
MAX_MEMORY_BYTES = 2_000_000_000
_KEPT_MEMORY_BYTES = 300_000_000  # a process that has grown larger is not used again
_POLL_S = 0.05

T = TypeVar("T")
_slots = threading.BoundedSemaphore(2)  # many items at once must not multiply the memory


def isolated(read: Callable[..., T], name: str, path: Path, *arguments: object) -> T:
    """Call `read(name, path, *arguments)`, a module's function. Raises BadInput."""
    with _slots:
        process = launchers.take_spare(None, _ReaderProcess)
        if process and not process.is_alive():
            process.close()
            process = None
        process = process or _ReaderProcess()
        try:
            result = process.call(name, (read, name, path.absolute(), *arguments))
        except BaseException:
            process.close()
            raise
        if process.memory() > _KEPT_MEMORY_BYTES:
            process.close()
        else:
            launchers.keep_spare(None, process)
    if isinstance(result, BadInput):
        raise result
    return cast("T", result)


class _ReaderProcess:
    def __init__(self) -> None:
        import psutil

        from dsh_notebook.sandbox.sessions import import_path

        path = import_path()
        source = (
            f"import sys; sys.path[:] = {[*path, str(Path(__file__).parents[2])]!a}; "
            f"import dsh_notebook; sys.path[:] = {path!a}; from {__name__} import serve; serve()"
        )
        self._process = psutil.Popen(
            [sys.executable, "-P", "-c", source],
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            cwd=os.path.abspath(os.sep),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Jupyter interrupts the kernel's whole process group
        )
        self._requests = launchers.private(self._process.stdin)
        self._replies = launchers.private(self._process.stdout)
        self._limit = ""  # that it was killed at

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def memory(self) -> int:
        import psutil

        try:  # on Windows, an environment's python.exe starts the real one as its child
            children = self._process.children() if sys.platform == "win32" else []
            return sum(process.memory_info().rss for process in (self._process, *children))
        except psutil.Error:
            return 0

    def call(self, name: str, request: tuple[Any, ...]) -> object:
        done = threading.Event()
        threading.Thread(target=self._watch, args=[done], name="dsh-reader", daemon=True).start()
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            return pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = f"it takes over {self._limit}" if self._limit else "its reader crashed"
            raise (OverLimit if self._limit else BadInput)(
                f"{name} cannot be read: {cause}. Save the part that you need by itself."
            ) from None
        finally:
            done.set()

    def _watch(self, done: threading.Event) -> None:
        deadline = time.monotonic() + MAX_SECONDS
        while not done.wait(_POLL_S):
            if self.memory() > MAX_MEMORY_BYTES:
                self._limit = f"{byte_size(MAX_MEMORY_BYTES)} of memory"
            elif time.monotonic() > deadline:
                self._limit = f"{MAX_SECONDS:g} seconds"
            if self._limit:
                self._kill()
                return

    def _kill(self) -> None:
        import psutil

        with suppress(psutil.Error):
            self._process.kill()

    def close(self) -> None:
        self._kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


def serve() -> None:
    """Answer requests until the other side goes away."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    while True:
        try:
            read, name, *arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            result = read(name, *arguments)
        except BadInput as error:
            result = error
        except MemoryError:
            result = BadInput(f"{name} cannot be read: it takes too much memory.")
        except BaseException as error:  # each library has its own, and Rust's is no Exception
            cause = one_line(str(error), 160).rstrip(".") or type(error).__name__
            result = Damaged(
                f"{name} cannot be read ({cause}). It is damaged, too large, or of another format "
                "than its name says. Save it again."
            )
        pickle.dump(result, replies)
        replies.flush()
