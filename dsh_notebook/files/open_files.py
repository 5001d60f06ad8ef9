"""Whether a program has a file open. It would go on writing to the old one after a replacement."""

import os
import sys
from pathlib import Path

from dsh_notebook.files.databases import duckdb_log, sqlite_logs


def sign_of_use(path: Path) -> str:
    """What shows that the file is in use, in words; nothing if it is free."""
    # An idle journal may stay for good, but a write-ahead log goes with the last connection.
    logs = [
        log
        for log, start in sqlite_logs(path).items()
        if any(start) or (log.endswith("-wal") and not _is_left_over(log))
    ]
    office_locks = [f"{path.parent}/~${path.name}", f"{path.parent}/.~lock.{path.name}#"]
    for marker in (*logs, duckdb_log(str(path)), *office_locks):
        if os.path.exists(marker):
            return f"{os.path.basename(marker)} lies beside it"
    return "it is open for writing" if _is_open_for_writing(path) else ""


def _is_left_over(empty_log: str) -> bool:
    """A read-only connection cannot remove the log when it closes."""
    is_ours = sys.platform == "linux" and os.stat(empty_log).st_uid == os.getuid()
    return is_ours and not _open_modes(empty_log)


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Windows refuses the replacement itself."""
    if sys.platform != "linux":
        return False
    import fcntl
    import signal

    try:
        with path.open("rb") as file:
            # Breaking a lease sends a signal, and the default one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        # Network file systems refuse leases for other reasons too.
        return bool(_open_modes(path) - {"r"})
    except OSError:  # another user's file, or a file system without leases
        return False
    return False


def _open_modes(path: Path | str) -> set[str]:
    """The modes in which the processes that we can see have the file open."""
    import psutil

    real = os.path.realpath(path)
    processes = psutil.process_iter(["open_files"], ad_value=())
    opened = (file for process in processes for file in process.info["open_files"])
    return {file.mode for file in opened if file.path == real}
