"""A process that runs one job, as the kernel sees it on Linux and macOS."""

import json
import os
import re
import select
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from io import FileIO
from typing import Any

from msgspec import Struct

from dsh_notebook.sandbox import launchers

# These differ from job to job, so a fork takes them on. A change to any other starts a new server.
_PER_JOB = ("DSH_", "PYTHONPATH", "COLUMNS", "POLARS_")
_BURST_S = 0.005  # calls this close together leave no gap in which to start ahead
_PIPE_LIMIT = 1 << 20  # the most that a pipe can hold, so one read empties it
# The server imports without confinement and then forks, so only libraries known to bear both.
_LIBRARIES = "numpy|pandas|scipy|matplotlib|seaborn|sklearn|statsmodels|sympy|networkx|openpyxl|PIL"
_MODULE = re.compile(
    rf"({_LIBRARIES})(\.(?!test|conftest|setup|distutils|f2py)[A-Za-z]\w*)?\b", re.A
)
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from +([\w.]+) +)?import +\(?([\w., ]+)", re.MULTILINE)
# Code that sets a variable or the search path before importing expects the import to see it.
_PREPARES_IMPORTS = re.compile(
    r"environ\[[^\]\n]*\] *=[^=]|environ\.(update|setdefault|pop)|putenv|sys\.(path|modules)"
)
_MOST = 24


class Launch(Struct):
    """A command that reads its code from stdin."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    launcher: str  # the Python that starts it
    python: bool = False  # a fork of the launcher may stand in for the command
    preload: tuple[str, ...] = ()
    stamp: Hashable = None  # changes when the installation does
    server_env: dict[str, str] = {}  # in place of the job's own values
    landlock: dict[str, Any] | None = None
    repeats: bool = False  # the next job will likely be the same, so it may be started ahead
    once: bool = False  # no launcher stays behind for it

    def forks(self) -> bool:
        return launchers.can_fork() and not self.once

    def weight(self) -> int:
        """Forking a large server is slow, so nothing, NumPy alone and the rest each have one."""
        return max((1 if name.startswith("numpy") else 2 for name in self.preload), default=0)

    def header(self) -> bytes:
        names = ("argv", "cwd", "env", "python", "landlock")
        text = json.dumps({name: getattr(self, name) for name in names}).encode()
        return b"%10d%b" % (len(text), text)


class Worker:
    """Started ahead: `start` takes the one that waits, and orders the next."""

    def __init__(self, launch: Launch, env: dict[str, str], early: bytes) -> None:
        stdin, self._stdin = _pipe()
        (out, stdout), (err, stderr) = _pipe(), _pipe()
        self._outputs = {"stdout": out, "stderr": err}
        for end in (self._stdin, out, err):
            os.set_blocking(end.fileno(), False)
        with stdin, stdout, stderr:
            self._process = launchers.Watched(
                [launch.launcher, "-u", "-c", launchers.boot("job")],
                env,
                [stdin.fileno(), stdout.fileno(), stderr.fileno()],
                fork=launch.forks(),
                preload=launch.preload,
                variant=(launch.stamp, launch.weight()),
            )
        self._unsent = memoryview(early)
        self._ordered = time.monotonic()
        self._make_next: Callable[[], None] | None = None
        self._send()

    @classmethod
    def start(cls, launch: Launch, code: bytes) -> "Worker":
        env = {name: value for name, value in launch.env.items() if not name.startswith(_PER_JOB)}
        env |= launch.server_env
        forks = launch.forks()
        early = launch.header() if launch.repeats and not (launch.python and forks) else b""
        place = os.stat(launch.cwd).st_ino if early else None
        server = (launch.launcher, frozenset(env.items()), launch.stamp, launchers.inherited())
        key = (server, launch.preload, forks, early, place)
        worker = launchers.take_spare(key, cls)
        if worker and worker._has_left():
            worker.close()
            worker = None
        in_burst = worker and time.monotonic() - worker._ordered < _BURST_S
        worker = worker or cls(launch, env, early)
        worker._unsent = memoryview(
            b"".join([worker._unsent, b"" if early else launch.header(), code])
        )
        worker._feed()
        if not launch.once:
            worker._make_next = lambda: launchers.keep_spare(key, cls(launch, env, early))
            if in_burst:
                worker._order_next()
        return worker

    @property
    def ended(self) -> bool:
        return self._process.ended

    @property
    def exit_code(self) -> int:
        return self._process.exit_code

    def read(self, timeout_s: float) -> Iterator[tuple[str, bytes]]:
        """Wait for news, then give what each stream holds."""
        poll = select.poll()
        poll.register(self._process.control, select.POLLIN)
        for pipe in self._outputs.values():
            poll.register(pipe, select.POLLIN)
        if not self._stdin.closed:
            poll.register(self._stdin, select.POLLOUT)
        poll.poll(timeout_s * 1000)
        self._feed()
        self._process.listen()
        for name, pipe in list(self._outputs.items()):
            if data := pipe.read(_PIPE_LIMIT):
                yield name, data
            elif data is not None:
                self._outputs.pop(name).close()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.control.close()
        for pipe in (self._stdin, *self._outputs.values()):
            pipe.close()
        self._order_next()

    def _order_next(self) -> None:
        """Usually once the job is over, so as not to take a core from it."""
        make, self._make_next = self._make_next, None
        if make:
            with suppress(OSError):
                make()

    def _has_left(self) -> bool:
        self._process.listen()
        return self.ended

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")

    def _feed(self) -> None:
        if not self._stdin.closed:
            self._send()
            if not self._unsent:
                self._stdin.close()


def _pipe() -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return launchers.private(FileIO(reading)), launchers.private(FileIO(writing, "w"))


def modules_to_preload(code: str) -> tuple[str, ...]:
    if _PREPARES_IMPORTS.search(code):
        return ()
    modules = set()
    for package, names in _IMPORT.findall(code):
        for name in filter(str.strip, names.split(",")):
            if match := _MODULE.match(f"{package}.{name.split()[0]}".lstrip(".")):
                modules.add(match[0][:100])
    if "pandas" in modules and re.search(r"\.(plot|hist|boxplot)\b", code):
        modules.add("matplotlib.pyplot")
    return tuple(sorted(modules)[:_MOST])
