"""Which files a process may use. See the kernel's userspace-api/landlock.rst."""

from __future__ import annotations

import os
import stat
import struct

from .linux import syscall

NEWEST_ABI = 9  # later ones add nothing that the seccomp filter leaves open
TRUNCATE_ABI, SIGNAL_ABI, UNIX_SOCKET_ABI = 3, 6, 9

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REMOVE_FILE, _MAKE_CHAR, _MAKE_REG, _MAKE_BLOCK = 1 << 5, 1 << 6, 1 << 8, 1 << 11
_TRUNCATE, _IOCTL_DEV = 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": ~(_MAKE_CHAR | _MAKE_BLOCK),
    "use": _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV | _MAKE_REG | _REMOVE_FILE,
}
_RIGHT_COUNTS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16, 6: 16, 7: 16, 8: 16, 9: 17}
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def abi() -> int:
    return syscall("landlock_create_ruleset", None, 0, 1)


def restrict(paths: dict[str, list[str]], abi: int) -> None:
    """Allow only these paths from now on. The process must have a single thread."""
    handled = (1 << _RIGHT_COUNTS[abi]) - 1
    scoped = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SIGNAL_ABI else 0
    attributes = struct.pack("QQQ", handled, 0, scoped)
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    for kind, rights in _RIGHTS.items():
        for path in paths[kind]:
            try:
                fd = os.open(path, os.O_PATH)
            except OSError:
                continue
            applicable = handled if stat.S_ISDIR(os.fstat(fd).st_mode) else handled & _FILE_RIGHTS
            if allowed := rights & applicable:
                syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", allowed, fd), 0)
            os.close(fd)
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
