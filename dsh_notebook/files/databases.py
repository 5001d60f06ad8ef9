"""A database that is open has part of its content in a log file beside it."""

import filecmp
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from dsh_notebook.sandbox.staging import Stamp, is_settled, stamp

LOCK_WAIT_S = 5
# Each of SQLite's logs, and how it begins. A journal's header is zeroed while it is not needed.
_SQLITE_LOGS = {"-wal": (b"\x37\x7f\x06",), "-journal": (b"\xd9\xd5\x05", b"\0\0\0")}
_DUCKDB_ENDINGS = (".duckdb", ".ddb", ".db")
# In another process, because closing a file drops every lock that this process holds on it, those
# of the notebook's own connection too.
_SNAPSHOT = f"""
import pathlib, shutil, sqlite3, sys
source, target, has_log = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3]
before = source.stat().st_ctime_ns
if not has_log:
    shutil.copyfile(source, target)
if has_log or source.stat().st_ctime_ns != before:
    database = sqlite3.connect(source.as_uri() + "?mode=ro", uri=True, timeout={LOCK_WAIT_S})
    database.execute("BEGIN")
    database.execute("SELECT count(*) FROM sqlite_master").fetchall()
    database.backup(sqlite3.connect(target))
"""
# Run in a stage, on the databases that a step's code wrote and did not close.
CHECKPOINT = """
import sqlite3
for name in {names!a}:
    database = sqlite3.connect(name)
    database.execute("SELECT count(*) FROM sqlite_master").fetchall()
    database.close()
"""

_snapshots: dict[Path, tuple[Path, list[Stamp]]] = {}  # with the stamps that it was taken at
_taking = threading.Lock()


def sqlite_logs(path: Path) -> dict[str, bytes]:
    """The path and the first bytes of each log beside a SQLite database."""
    logs = {}
    for ending, beginnings in _SQLITE_LOGS.items():
        if os.path.isfile(log := f"{path}{ending}"):
            with open(log, "rb") as file:
                if (start := file.read(3)) in (b"", *beginnings):
                    logs[log] = start
    return logs


def sqlite_database_of(path: Path) -> Path | None:
    """The database that this file is a log or the shared index of."""
    base, _, ending = path.name.rpartition("-")
    if not base or ending not in ("wal", "shm", "journal"):
        return None
    database = path.with_name(base)
    log = f"{database}-wal" if ending == "shm" else str(path)
    return database if database.is_file() and log in sqlite_logs(database) else None


def duckdb_log(name: str) -> str:
    """DuckDB replays a copy of its log, so the two files are staged together."""
    return f"{name}.wal" if name.endswith(_DUCKDB_ENDINGS) else ""


def readable(path: Path) -> Path:
    """A file with all of this one's content: itself, or a snapshot of an open SQLite database."""
    real = path.resolve() if os.path.islink(path) else path
    if not (logs := sqlite_logs(real)) or not real.is_file():
        return path
    with _taking:
        statuses = [os.stat(name) for name in (str(real), *filter(os.path.exists, logs))]
        stamps = [stamp(status) for status in statuses]
        snapshot, taken_at = _snapshots.get(real, (Path(_folder().name, str(len(_snapshots))), []))
        if taken_at != stamps:
            _take_snapshot(real, snapshot, has_log=any(map(any, logs.values())))
            _snapshots[real] = snapshot, stamps if all(map(is_settled, statuses)) else []
    return snapshot


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dsh-databases-")


def _take_snapshot(database: Path, snapshot: Path, has_log: bool) -> None:
    draft = snapshot.with_suffix(".tmp")
    arguments = [str(database.absolute()), str(draft), "yes" if has_log else ""]
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _SNAPSHOT, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition(": ")[2]
            problem = f"Commit or close what has this database open ({cause})"
            raise OSError(0, problem, str(database))
        draft.chmod(database.stat().st_mode & 0o777 | 0o600)
        filecmp.clear_cache()
        if not (snapshot.exists() and filecmp.cmp(draft, snapshot, shallow=False)):
            draft.replace(snapshot)
    finally:
        draft.unlink(missing_ok=True)
