"""Decides, in the watcher, the calls that neither Landlock nor a filter can judge.

Landlock ignores chmod, chown and utime, and a filter cannot read a path. So the watcher opens
the file, sees where it lies and makes the change itself: the code cannot swap the path between
the check and the change. See seccomp_unotify(2).
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import struct

from . import linux

# A call's arguments in order: Descriptor, Path, Mode, Times, Flags, or one that is not needed.
FILE_CALLS = {
    "chmod": "PM",
    "fchmod": "DM",
    "fchmodat": "DPM",
    "fchmodat2": "DPMF",
    "chown": "P",
    "lchown": "P",
    "fchown": "D",
    "fchownat": "DP--F",
    "utime": "PT",
    "utimes": "PT",
    "utimensat": "DPTF",
}
SIGNAL_CALLS = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"]

_NAMES = {number: name for name, number in linux.NUMBERS.items()}
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100


def hand_over(line: socket.socket, listener: int, writable: list[str]) -> None:
    socket.send_fds(line, [b"\0"], [listener])
    line.sendall(os.fsencode("\0".join(writable)))
    os.close(listener)


def take_over(line: socket.socket) -> tuple[list[int], list[str]]:
    """The listener and the writable paths, or nothing if the job is not confined."""
    listeners = socket.recv_fds(line, 1, 1)[1]
    with line.makefile("rb") as rest:
        return listeners, [path for path in os.fsdecode(rest.read()).split("\0") if path]


def answer(listener: int, writable: list[str]) -> None:
    with contextlib.suppress(OSError):  # the caller may have been killed meanwhile
        notice = bytearray(80)
        fcntl.ioctl(listener, _RECEIVE, notice)
        ticket, pid, _, number, _, _, *args = struct.unpack("QIIiIQ6q", notice)
        name, error, flags = _NAMES[number], 0, 0
        try:
            if name in FILE_CALLS:
                _change_file(name, pid, dict(zip(FILE_CALLS[name], args)), writable)
            else:
                _check_signal(ctypes.c_int(args[0]).value)
                flags = _CONTINUE
        except OSError as failure:
            error = failure.errno or errno.EPERM
        except (OverflowError, ValueError):
            error = errno.EFAULT
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", ticket, 0, -error, flags))


def _check_signal(target: int) -> None:
    """Allow the caller's own group, and a process or group leader that descends from us."""
    if target == 0:
        return
    pid = abs(target)
    try:
        while pid > 1:
            pid = linux.parent_of(pid)
            if pid == os.getpid():
                return
    except FileNotFoundError:
        raise OSError(errno.ESRCH, "no such process") from None
    raise OSError(errno.EPERM, "not a process of this job")


def _change_file(name: str, pid: int, args: dict[str, int], writable: list[str]) -> None:
    path = _memory(pid, args["P"], 4096).partition(b"\0")[0] if args.get("P") else b""
    if path.startswith(b"/proc/self/"):
        path = b"/proc/%d/" % pid + path.removeprefix(b"/proc/self/")
    start = ctypes.c_int(args.get("D", _AT_FDCWD)).value
    base = b"/proc/%d/" % pid + (b"cwd" if start == _AT_FDCWD else b"fd/%d" % start)
    no_follow = path and (name == "lchown" or args.get("F", 0) & _AT_SYMLINK_NOFOLLOW)
    fd = os.open(
        os.path.join(base, path) if path else base, os.O_PATH | (os.O_NOFOLLOW if no_follow else 0)
    )
    try:
        pinned = f"/proc/self/fd/{fd}"
        place = os.readlink(pinned) + "/"
        if not any(place.startswith(root.rstrip("/") + "/") for root in writable):
            raise OSError(errno.EACCES, "not writable")
        if "M" in args:
            os.chmod(pinned, args["M"] & 0o1777)
        elif "T" in args:
            times = _memory(pid, args["T"], 32).ljust(32, b"\0") if args["T"] else None
            folder = [_AT_FDCWD] if "D" in args else []
            linux.syscall(name, *folder, pinned.encode(), times, 0)
        # chown succeeds and changes nothing, so that `tar x` and `cp -p` work for root.
    finally:
        os.close(fd)


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
