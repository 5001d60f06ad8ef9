"""The kernel's side of the launchers: start them on first use, and let them go when idle."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar, cast

IDLE_SECONDS = 300.0
_MOST_KEPT = 12
SOURCE = Path(__file__).with_name("launcher")


class Closable(Protocol):
    def close(self) -> None: ...


_Kept = TypeVar("_Kept", bound=Closable)


def boot(module: str) -> str:
    """Python source that calls a launcher module's main(), where our package is not installed."""
    return (
        "import sys; sys.path[:] = filter(None, sys.path); "
        "package = sys.modules['_dsh_launcher'] = type(sys)('_dsh_launcher'); "
        f"package.__path__ = [{str(SOURCE)!a}]; "
        f"from _dsh_launcher.{module} import main; main()"
    )


def can_fork() -> bool:
    return sys.platform == "linux" and os.environ.get("DSH_NOTEBOOK_SPAWN") != "cold"


def inherited() -> tuple[bytes, ...]:
    """What else a child takes from this process, which one started earlier may lack."""
    if sys.platform != "linux":
        return ()
    with open("/proc/self/status", "rb") as status:
        return tuple(re.findall(rb"\n(?:Umask|Uid|Gid|Cpus_allowed):.*", status.read()))


class _Pool:
    """Idle fork servers and processes started ahead, oldest first."""

    def __init__(self) -> None:
        self.private: weakref.WeakSet[Closable] = weakref.WeakSet()
        self._start_empty()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._after_fork)

    def _start_empty(self) -> None:
        self.lock = threading.RLock()
        self._kept: dict[Hashable, tuple[Closable, float]] = {}
        self._sweeping = False

    def _after_fork(self) -> None:
        for end in list(self.private):
            end.close()
        self._start_empty()

    def take(self, key: Hashable) -> Closable | None:
        with self.lock:
            return self._kept.pop(key, (None, 0))[0]

    def keep(self, key: Hashable, thing: Closable) -> None:
        with self.lock:
            self._drop(key)
            self._kept[key] = (thing, time.monotonic())
            if len(self._kept) > _MOST_KEPT:
                self._drop(next(iter(self._kept)))
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, name="dsh-launchers", daemon=True).start()

    def _drop(self, key: Hashable) -> None:
        if thing := self.take(key):
            thing.close()

    def _sweep(self) -> None:
        while True:
            time.sleep(IDLE_SECONDS / 10)
            with self.lock:
                for key, (_, since) in list(self._kept.items()):
                    if time.monotonic() - since > IDLE_SECONDS:
                        self._drop(key)
                if not self._kept:
                    self._sweeping = False
                    return


_pool = _Pool()


def private(end: _Kept) -> _Kept:
    """Close a pipe or socket in any fork that the user's code makes of the kernel.

    A copy left open there would hide the end of input, and with it the kernel's death.
    """
    with _pool.lock:
        _pool.private.add(end)
    return end


def take_spare(key: Hashable, kind: type[_Kept]) -> _Kept | None:
    return cast("_Kept | None", _pool.take((kind, key)))


def keep_spare(key: Hashable, spare: Closable) -> None:
    _pool.keep((type(spare), key), spare)


class Watched:
    """A process under a watcher. The control socket is described in launcher/watcher.py."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        streams: Sequence[int],
        *,
        fork: bool,
        preload: Sequence[str] = (),
        variant: Hashable = None,
    ) -> None:
        """Order a process with these three streams. Each `variant` has its own fork server."""
        self.control, theirs = map(private, socket.socketpair())
        self._received = b""
        self.ended = False
        fds = [theirs.fileno(), *streams]
        with theirs:
            if fork:
                _order(command, env, variant, preload, fds)
            else:
                _spawn([*command, *map(str, fds)], env, subprocess.DEVNULL, fds)

    def listen(self, timeout_s: float | None = 0) -> None:
        """Read what the watcher has sent, waiting at most this long for each part."""
        self.control.settimeout(timeout_s)
        try:
            while not self.ended:
                data = self.control.recv(64)
                self._received += data
                self.ended = not data or self._received.rstrip()[-1:].isdigit()
        except (BlockingIOError, TimeoutError):
            pass
        except ConnectionError:
            self.ended = True

    def kill(self) -> None:
        """Return once the processes are gone. An order that has not started never will."""
        if not self.ended:
            try:
                self.control.shutdown(socket.SHUT_WR)
            except OSError:  # macOS, when the watcher has just left
                self.listen()
            self.listen()
            if self._received:
                self.listen(timeout_s=10)
            self.ended = True

    @property
    def exit_code(self) -> int:
        words = self._received.split()
        if not words or b"unstarted" in words:
            return -1
        return 129 if words[0] == b"-1" else int(words[0])  # SIGHUP, as a shell reports it


def _order(
    command: Sequence[str],
    env: Mapping[str, str],
    variant: Hashable,
    preload: Sequence[str],
    fds: list[int],
) -> None:
    """Have a fork server start the process, first starting that server if there is none."""
    key = (*command, frozenset(env.items()), variant, inherited())
    message = [" ".join(["sys", *preload]).encode()]
    with _pool.lock:
        if server := take_spare(key, socket.socket):
            try:
                socket.send_fds(server, message, fds)
            except ConnectionError:
                server.close()
                server = None
        if not server:
            server, theirs = map(private, socket.socketpair())
            with theirs:
                _spawn(command, env, theirs.fileno())
                socket.send_fds(server, message, fds)
        keep_spare(key, server)


def _spawn(
    command: Sequence[str], env: Mapping[str, str], stdin: int, fds: Sequence[int] = ()
) -> None:
    process = subprocess.Popen(
        command,
        env=env,
        cwd="/",
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=fds,
        start_new_session=True,  # Jupyter interrupts the kernel's whole process group
    )
    threading.Thread(target=process.wait, name="dsh-launcher", daemon=True).start()
