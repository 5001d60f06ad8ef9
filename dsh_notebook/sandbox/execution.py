"""Run a process to its end, its time limit or its cancellation, and collect its output."""

import codecs
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing

from dsh_notebook.sandbox.types import Result
from dsh_notebook.sandbox.workers import Launch, Worker

if sys.platform == "win32":
    from dsh_notebook.sandbox.windows import FileWorker as _start
else:
    _start = Worker.start

_CANCEL_POLL_S = 0.02
LIMIT = 1 << 20
_HALF = LIMIT // 2


class Output:
    """Keeps the head and the tail. The head is passed on as it comes, the rest at the end."""

    def __init__(self, name: str, on_output: Callable[[str, str], None] | None) -> None:
        self._name = name
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._parts: list[str] = []
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        room = max(0, _HALF - self._size)
        self._size += len(data)
        self._tail += data[room:]
        del self._tail[:-_HALF]
        self._emit(self._decoder.decode(data[:room]))

    def finish(self) -> str:
        if self._size > LIMIT:
            self._decoder.reset()
            self._tail = self._tail.lstrip(bytes(range(0x80, 0xC0)))  # half a character
            self._emit(f"\n[{self._name} truncated at 1 MB]\n")
        self._emit(self._decoder.decode(bytes(self._tail), final=True))
        return "".join(self._parts)

    def _emit(self, text: str) -> None:
        if text:
            self._parts.append(text)
            if self._on_output:
                self._on_output(self._name, text)


def execute(
    make_launch: Callable[[], Launch],
    code: str,
    timeout_s: float,
    cancel: threading.Event | None = None,
    on_output: Callable[[str, str], None] | None = None,
    on_start: Callable[[], None] = lambda: None,
) -> Result:
    """An OSError on the way to a running process becomes a result with exit code -1."""
    began = time.monotonic()
    outputs = {name: Output(name, on_output) for name in ("stdout", "stderr")}
    cancel = cancel or threading.Event()
    exit_code, timed_out, cancelled = -1, False, cancel.is_set()
    worker = None
    try:
        if not cancelled:
            worker = _start(make_launch(), code.encode(errors="replace"))
    except (OSError, ValueError) as error:
        outputs["stderr"].add(f"{error}\n".encode(errors="replace"))
    except KeyboardInterrupt:
        cancelled = True
    if worker:
        with closing(worker):
            deadline = time.monotonic() + timeout_s
            try:
                on_start()
                while not (worker.ended or timed_out or cancelled):
                    for name, data in worker.read(_CANCEL_POLL_S):
                        outputs[name].add(data)
                    if not worker.ended:
                        cancelled = cancel.is_set()
                        timed_out = not cancelled and time.monotonic() >= deadline
            except KeyboardInterrupt:
                cancelled = True
            finally:
                worker.kill()
            for name, data in worker.read(0):
                outputs[name].add(data)
            exit_code = worker.exit_code
    stdout, stderr = (output.finish() for output in outputs.values())
    if exit_code == -1 and not (stderr or timed_out or cancelled):
        stderr = "The launcher was killed, or its Python lacks the ctypes module.\n"
    return Result(
        ok=exit_code == 0 and not timed_out and not cancelled,
        exit_code=exit_code,
        stdout=stdout,
        stderr=stderr,
        duration_ms=round((time.monotonic() - began) * 1000),
        timed_out=timed_out,
        cancelled=cancelled,
    )
