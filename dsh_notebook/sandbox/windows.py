"""Processes on Windows, where a job object does the watcher's work and nothing is confined."""

import ctypes
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

from dsh_notebook.sandbox.workers import Launch

_EXTENDED_LIMITS, _KILL_ON_CLOSE, _SET_QUOTA_AND_TERMINATE = 9, 0x2000, 0x0101


class Tree:
    """A process whose descendants end with it, or with us."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
        if sys.platform == "win32":
            options["creationflags"] = (
                subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            )
        self.process = subprocess.Popen(argv, env=env, **options)
        self._cleanup = ExitStack()
        self._cleanup.callback(self.process.wait)
        self._cleanup.callback(self.process.kill)
        self._cleanup.callback(_bind_to_job(self.process.pid))

    def kill(self) -> None:
        self._cleanup.close()


def _bind_to_job(pid: int) -> Callable[[], object]:
    """Return what closes the job object. Windows closes it too when this process dies."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.CreateJobObjectW.restype = kernel32.OpenProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel32.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, all zero but for LimitFlags.
        limits = struct.pack("qqINNINII6Q4N", 0, 0, _KILL_ON_CLOSE, *[0] * 16)
        kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        process = ctypes.c_void_p(kernel32.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        kernel32.AssignProcessToJobObject(job, process)
        kernel32.CloseHandle(process)
        return lambda: kernel32.CloseHandle(job)
    return lambda: None


class FileWorker:
    """A Worker whose streams are files, because Windows cannot poll a pipe."""

    def __init__(self, launch: Launch, code: bytes) -> None:
        with ExitStack() as files, ExitStack() as theirs:
            folder = files.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            streams: dict[str, IO[bytes]] = {
                name: theirs.enter_context(open(os.path.join(folder, name), "w+b"))
                for name in ("stdin", "stdout", "stderr")
            }
            streams["stdin"].write(code)
            streams["stdin"].seek(0)
            self._outputs = {
                name: files.enter_context(open(os.path.join(folder, name), "rb", buffering=0))
                for name in ("stdout", "stderr")
            }
            self._tree = Tree(launch.argv, launch.env, cwd=launch.cwd, **streams)
            self.close = files.pop_all().close
        self.kill = self._tree.kill

    @property
    def ended(self) -> bool:
        return self._tree.process.returncode is not None

    @property
    def exit_code(self) -> int:
        return self._tree.process.wait()

    def read(self, timeout_s: float) -> Iterator[tuple[str, bytes]]:
        with suppress(subprocess.TimeoutExpired):
            self._tree.process.wait(timeout_s)
        for name, file in self._outputs.items():
            while data := file.read(1 << 20):
                yield name, data
                if not self.ended:
                    break
