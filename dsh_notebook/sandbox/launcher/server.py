"""A launcher's main loop: turn each order into a watched process."""

from __future__ import annotations

import gc
import os
import signal
import socket
import sys
from collections.abc import Callable

from .watcher import watch


def launch(
    preload: Callable[[list[str]], None], *, whole_tree: bool
) -> tuple[socket.socket, socket.socket]:
    """Return only in a new watched process, with its sockets to the watcher and to the kernel.

    An order is four descriptors: control, stdin, stdout and stderr. A cold launcher finds them
    on its command line; a fork server receives them on its stdin.
    """
    control, *streams = [int(fd) for fd in sys.argv[1:]] or _serve(preload)
    for target, fd in enumerate(streams):
        os.dup2(fd, target)
    for fd in set(streams):
        os.close(fd)
    os.set_inheritable(control, False)
    to_kernel = socket.socket(fileno=control)
    return watch(to_kernel, whole_tree=whole_tree), to_kernel


def _serve(preload: Callable[[list[str]], None]) -> list[int]:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as orders:
        while True:
            modules, fds, _, _ = socket.recv_fds(orders, 1 << 16, 4)
            if not modules:
                os._exit(0)
            preload(modules.decode().split())
            gc.freeze()  # or the child's first collection copies every page
            if os.fork() == 0:
                return fds
            for fd in fds:
                os.close(fd)
