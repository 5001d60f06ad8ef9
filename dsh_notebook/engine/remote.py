"""Running a job on a Dask worker, which shares no files with the runner."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import ExecutionDirs, Job, JobMonitor, JobResult
from dsh_notebook.executor.solutions import run_job
from dsh_notebook.harness.runtime import activate
from dsh_notebook.models.types import Model, Usage
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.staging import remove_tree
from dsh_notebook.state.store import Store, file_digest

MOST_BYTES = 1 << 30
POLL_S = 0.05
_unpacking = threading.Lock()


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("dsh-notebook")


class FileBundle:
    """Files as bytes. Once unpacked, they stay on the disk for as long as the bundle lives."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.size = sum(path.stat().st_size for path in files.values())
        if self.size > MOST_BYTES:
            raise DshError(
                f"{self.size:,} bytes of files would go through Dask at once; the limit is "
                f"{MOST_BYTES >> 30} GB. Run this without --dask, or name a large input by an "
                "absolute path that the workers have too."
            )
        self.files = {name: (p.read_bytes(), p.stat()) for name, p in files.items()}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_folder": None}

    def __sizeof__(self) -> int:
        return self.size  # by which Dask manages its memory

    def unpack(self, parent: Path) -> dict[str, Path]:
        with _unpacking:
            folder = self._folder or tempfile.TemporaryDirectory(prefix="dsh-", dir=parent)
            paths = {name: Path(folder.name, str(n)) for n, name in enumerate(self.files)}
            for name, (content, status) in () if self._folder else self.files.items():
                paths[name].write_bytes(content)
                paths[name].chmod(status.st_mode & 0o777 | 0o600)
                os.utime(paths[name], ns=(status.st_atime_ns, status.st_mtime_ns))
            self._folder = folder
        return paths


@dataclass
class RemoteJob:
    job: Job  # without its files
    inputs: FileBundle
    edited: FileBundle | None
    outside: dict[str, str | None]  # inputs with absolute names, and their digests
    confined: bool
    version: str


@dataclass
class RemoteResult:
    result: JobResult | Exception
    outputs: FileBundle  # by digest
    logs: FileBundle
    usage: Usage
    without_tools: list[Model]


def broadcast(bundle: FileBundle) -> FileBundle:
    """As a task, a bundle goes to each worker once, and outlives any of them."""
    return bundle


def run_remote(remote: RemoteJob, shared: FileBundle | None) -> RemoteResult:
    from distributed import get_worker

    worker = get_worker()
    _validate(remote, worker.address)
    folder = Path(worker.local_directory).resolve()
    inputs = (shared.unpack(folder) if shared else {}) | remote.inputs.unpack(folder)
    job = replace(
        remote.job,
        inputs=dict(sorted((inputs | {name: Path(name) for name in remote.outside}).items())),
        edited=remote.edited.unpack(folder) if remote.edited else None,
    )
    root = Path(tempfile.mkdtemp(prefix="dsh-", dir=folder))
    dirs = ExecutionDirs(folder, root, root / "store", root / "logs", probe().enforced)
    result: JobResult | Exception
    try:
        with _cancellation(worker) as cancel:
            monitor = JobMonitor(cancel)
            try:
                activate(job.config)  # so that they stay loaded between jobs
                result = run_job(job, dirs, monitor)
                outputs = FileBundle({d: Store(dirs.store).path(d) for d in result.digests})
            except Exception as error:  # its logs and its cost still go home
                result, outputs = error.with_traceback(None), FileBundle({})
        logs = FileBundle({path.name: path for path in dirs.logs_of(job.step).glob("*.jsonl")})
        return RemoteResult(result, outputs, logs, monitor.usage, monitor.without_tools)
    finally:
        remove_tree(root)


def _validate(remote: RemoteJob, address: str) -> None:
    worker = f"The Dask worker at {address}"
    if remote.version != version():
        raise DshError(f"{worker} has dsh-notebook {version()}. Install {remote.version} there.")
    if remote.confined and not probe().enforced:
        raise DshError(
            f"{worker} has no working sandbox, and the plan was approved to run confined, so it "
            "ran nothing. `dsh-notebook doctor` on that machine says why."
        )
    for name, digest in remote.outside.items():
        if file_digest(Path(name)) != digest:
            raise DshError(
                f"{worker} does not have the same {name}. Put it there, or in the plan's folder."
            )


@contextmanager
def _cancellation(worker: Any) -> Iterator[threading.Event]:
    """Dask does not interrupt a task. It marks one that was cancelled, or whose client is gone."""
    task, cancel = worker.state.tasks[worker.get_current_task()], threading.Event()

    def follow() -> None:
        while not cancel.wait(POLL_S):
            if task.state == "cancelled":
                cancel.set()

    threading.Thread(target=follow, name="dsh cancel", daemon=True).start()
    try:
        yield cancel
    finally:
        cancel.set()
