"""The parent of each job. It ends the job's processes when the job or the kernel ends.

It writes a line to the control socket when it starts, then the exit code once nothing is left.
The end of input on that socket is the order to kill, so a dead kernel gives the order too.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys

from . import linux, supervisor


def watch(control: socket.socket, *, whole_tree: bool) -> socket.socket:
    """Fork, and return only in the child. `whole_tree` follows processes out of its group."""
    try:
        control.sendall(b"\n")
        if _readable([control.fileno()], timeout_ms=0):
            os._exit(0)
    except OSError:
        os._exit(0)
    whole_tree = whole_tree and sys.platform == "linux"
    if whole_tree:
        linux.prctl(linux.SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, childs_line = socket.socketpair()
    child = os.fork()
    if child == 0:
        line.close()
        os.setsid()
        if sys.platform == "linux":
            linux.prctl(linux.SET_PDEATHSIG, signal.SIGKILL)
        return childs_line
    status = None
    try:
        childs_line.close()
        os.close(0)
        status = _wait(child, control, line)
    finally:
        try:
            if status is None:
                _kill_groups_led_by_children(child)
                os.kill(child, signal.SIGKILL)
                status = os.waitpid(child, 0)[1]
            with contextlib.suppress(OSError):
                os.killpg(child, signal.SIGKILL)
            if whole_tree:
                _kill_orphans()
            control.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
        finally:
            os._exit(0)


def _wait(child: int, control: socket.socket, line: socket.socket) -> int | None:
    """The child's wait status, or None if it is to be killed."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    watched = [signals, control.fileno(), line.fileno()]
    writable: list[str] = []
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return status
        if pid:
            continue
        for fd, event in _readable(watched):
            if fd == control.fileno():
                return None
            if fd == signals:
                if set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                    return None
            elif fd == line.fileno():
                listeners, writable = supervisor.take_over(line)
                watched.remove(fd)
                watched += listeners
            elif event & select.POLLIN:
                supervisor.answer(fd, writable)
            else:
                watched.remove(fd)


def _readable(fds: list[int], timeout_ms: int | None = None) -> list[tuple[int, int]]:
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return poll.poll(timeout_ms)


def _kill_groups_led_by_children(parent: int) -> None:
    """A session's MCP servers lead groups of their own. Only Linux lists a process's children."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):
            with (
                contextlib.suppress(OSError),
                open(f"/proc/{parent}/task/{thread}/children") as pids,
            ):
                for pid in pids.read().split():
                    with contextlib.suppress(OSError):
                        os.killpg(int(pid), signal.SIGKILL)


def _kill_orphans() -> None:
    """Every orphan becomes our child, so killing children until none is left ends the tree."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
            killed = False
            for pid in pids:
                with contextlib.suppress(OSError):
                    if linux.parent_of(pid) == os.getpid():
                        os.kill(pid, signal.SIGKILL)
                        killed = True
                        if os.getpgid(pid) != os.getpgrp():
                            os.killpg(os.getpgid(pid), signal.SIGKILL)
            if not killed:  # what is left runs as another user, as after sudo
                return
            os.waitpid(-1, 0)
