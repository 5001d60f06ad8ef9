"""One run of code: read the job from stdin, confine this process, become the interpreter."""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
from typing import Any

from . import landlock, linux, python, seccomp, server, supervisor, warm


def main() -> None:
    forked = len(sys.argv) == 1
    line, control = server.launch(warm.preload, whole_tree=True)
    with line, control:
        warm.prepare()
        python.open_streams()
        job = json.loads(_read(int(_read(10))))
        try:
            os.chdir(job["cwd"])
            in_place = forked and job["python"] and warm.can_serve(job["env"])
            if job["landlock"]:
                _confine(job["landlock"], line)
            if not in_place:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
                    signal.signal(number, signal.SIG_DFL)
                os.execve(job["argv"][0], job["argv"], job["env"])
        except (OSError, ValueError) as error:
            os.write(2, f"Could not start {job['argv'][0]}: {error}\n".encode(errors="replace"))
            control.sendall(b"unstarted\n")
            os._exit(1)
    warm.adopt(job["env"])
    python.run()


def _read(size: int) -> bytes:
    """Read without a buffer, because the code that follows belongs to the interpreter."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or os._exit(0)
    return data


def _confine(rules: dict[str, Any], line: socket.socket) -> None:
    abi = min(landlock.abi(), landlock.NEWEST_ABI, rules["abi"])
    linux.drop_privileges()
    landlock.restrict(rules["paths"], abi)
    listener = seccomp.restrict(abi, network=rules["network"])
    if listener is not None:
        supervisor.hand_over(line, listener, rules["paths"]["write"])
