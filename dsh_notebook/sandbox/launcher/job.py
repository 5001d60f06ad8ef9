"""One run of code: read the job from stdin, confine this process, become the interpreter."""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
from collections.abc import Callable

from . import landlock, linux, seccomp, server, supervisor


def main() -> None:
    if len(sys.argv) > 1:  # a cold launcher always execs, so it need not import what follows
        _start(*server.launch(lambda modules: None, whole_tree=True), can_serve=lambda env: False)
    from . import python, warm

    line, control = server.launch(warm.preload, whole_tree=True)
    warm.prepare()
    python.open_streams()
    warm.adopt(_start(line, control, warm.can_serve))
    python.run()


def _start(
    line: socket.socket, control: socket.socket, can_serve: Callable[[dict[str, str]], bool]
) -> dict[str, str]:
    """Exec the job's command, or return its environment if this process can run the code."""
    with line, control:
        job = json.loads(_read(int(_read(10))))
        try:
            os.chdir(job["cwd"])
            in_place = job["python"] and can_serve(job["env"])
            if job["landlock"]:
                _confine(line, **job["landlock"])
            if not in_place:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
                    signal.signal(number, signal.SIG_DFL)
                os.execve(job["argv"][0], job["argv"], job["env"])
        except (OSError, ValueError) as error:
            os.write(2, f"Could not start {job['argv'][0]}: {error}\n".encode(errors="replace"))
            control.sendall(b"unstarted\n")
            os._exit(1)
    return dict(job["env"])


def _read(size: int) -> bytes:
    """Read without a buffer, because the code that follows belongs to the interpreter."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or os._exit(0)
    return data


def _confine(line: socket.socket, abi: int, paths: dict[str, list[str]], network: bool) -> None:
    abi = min(landlock.abi(), landlock.NEWEST_ABI, abi)
    linux.drop_privileges()
    landlock.restrict(paths, abi)
    listener = seccomp.restrict(abi, network=network)
    if listener is not None:
        supervisor.hand_over(line, listener, paths["write"])
