"""A system-call filter for what Landlock leaves open, in general or at an older ABI."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct

from . import landlock, supervisor
from .linux import AUDIT_ARCH, NUMBERS, syscall

_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY, _ABSENT, _UNSUPPORTED = _FAIL | errno.EPERM, _FAIL | errno.ENOSYS, _FAIL | errno.ENOTSUP
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_X32_CALLS = 0x40000000
_SET_FILE_FLAGS = [0x40086602, 0x401C5820]  # FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR
_SET_SIGNAL_OWNER = {"fcntl": [8, 15], "ioctl": [0x8901, 0x8902]}


def restrict(abi: int, *, network: bool) -> int | None:
    """Install the filter. Return the descriptor on which the supervisor is asked, if any."""
    rules = _rules(abi, network)
    supervised = [*supervisor.FILE_CALLS]
    if abi < landlock.SIGNAL_ABI:
        supervised += supervisor.SIGNAL_CALLS
    try:
        return _install({**rules, **dict.fromkeys(supervised, _op(_RETURN, _ASK))}, _NEW_LISTENER)
    except OSError:  # a container's runtime may hold the only listener; the probe reports the gap
        _install(rules, 0)
        return None


def _rules(abi: int, network: bool) -> dict[str, bytes]:
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    pairs = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    if abi >= landlock.UNIX_SOCKET_ABI:
        families.append(socket.AF_UNIX)
        pairs.append(socket.SOCK_DGRAM)  # such a pair can also send to a named socket
    rules = {
        "socket": _match(0, [*families], _ALLOW, _DENY),
        "socketpair": _match(1, [*pairs], _ALLOW, _DENY, mask=0xF),
        "prlimit64": _match(0, [0], _ALLOW, _DENY),
        "ioctl": _match(1, _SET_FILE_FLAGS, _DENY, _ALLOW),
    }
    fixed = {
        _DENY: "add_key keyctl request_key msgctl msgrcv msgsnd semctl shmat shmctl",
        _ABSENT: "io_uring_setup file_setattr futimesat",
        _UNSUPPORTED: "setxattr lsetxattr fsetxattr setxattrat "
        "removexattr lremovexattr fremovexattr removexattrat",
    }
    if abi < landlock.SIGNAL_ABI:
        fixed[_ABSENT] += " pidfd_send_signal"
        rules["fcntl"] = _match(1, _SET_SIGNAL_OWNER["fcntl"], _DENY, _ALLOW)
        rules["ioctl"] = _match(1, _SET_SIGNAL_OWNER["ioctl"] + _SET_FILE_FLAGS, _DENY, _ALLOW)
    if abi < landlock.TRUNCATE_ABI:
        fixed[_ABSENT] += " openat2"
        fixed[_DENY] += " truncate"
        without_writing = [os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE]
        for name, flags in (("open", 1), ("openat", 2)):
            rules[name] = _match(flags, without_writing, _DENY, _ALLOW, os.O_TRUNC | os.O_ACCMODE)
    for action, names in fixed.items():
        rules.update(dict.fromkeys(names.split(), _op(_RETURN, action)))
    return rules


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _match(arg: int, values: list[int], then: int, otherwise: int, mask: int = 0xFFFFFFFF) -> bytes:
    tests = b"".join(_op(_IF_EQUAL, value, 0, 1) + _op(_RETURN, then) for value in values)
    return _op(_LOAD, 16 + 8 * arg) + _op(_AND, mask) + tests + _op(_RETURN, otherwise)


def _install(rules: dict[str, bytes], flags: int) -> int:
    code = _op(_LOAD, 4) + _op(_IF_EQUAL, AUDIT_ARCH, 1, 0) + _op(_RETURN, _ABSENT)
    code += _op(_LOAD, 0) + _op(_IF_AT_LEAST, _X32_CALLS, 0, 1) + _op(_RETURN, _ABSENT)
    for name, rule in rules.items():
        if name in NUMBERS:
            code += _op(_IF_EQUAL, NUMBERS[name], 0, len(rule) // 8) + rule
    code += _op(_RETURN, _ALLOW)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    return syscall("seccomp", _SET_MODE_FILTER, flags, program)
