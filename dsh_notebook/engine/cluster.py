"""Running jobs through Dask: each goes out with its files, and its result returns with its own."""

import os
import re
import threading
import time
import warnings
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dsh_notebook.engine.remote import (
    POLL_S,
    FileBundle,
    RemoteJob,
    RemoteResult,
    broadcast,
    run_remote,
    version,
)
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.executor.job import Cancelled, ExecutionDirs, Job, JobMonitor, JobResult
from dsh_notebook.i18n import msg
from dsh_notebook.state.store import Store, file_digest
from dsh_notebook.storage import save

CONNECT_S = 10
RECOUNT_S = 2
MOST_UNDER_WAY = 512


class DaskScheduler:
    """A `distributed.Client` of the user's, or an address. Nothing is sent before `connect`."""

    def __init__(self, given: Any) -> None:
        if not find_spec("distributed"):
            raise BadInput("--dask needs Dask: pip install 'dsh-notebook[dask]'.")
        self._client = None
        if isinstance(given, str) and re.fullmatch(r"(\w+://)?[\w.:\[\]-]+:\d+", given):
            self.address = given if "://" in given else f"tcp://{given}"
        elif hasattr(given, "submit") and getattr(given, "scheduler", None):
            self._client, self.address = given, given.scheduler.address
        else:
            raise BadInput(
                "--dask takes an open `distributed.Client`, or a scheduler's address such as "
                f"tcp://10.0.0.5:8786, and {given!r:.80} is neither."
            )
        self.host = f"the Dask scheduler at {self.address} and its workers"

    @contextmanager
    def connect(self) -> Iterator["Cluster"]:
        import distributed

        dask: Any = distributed
        warnings.filterwarnings("ignore", "Sending large graph")  # files are meant to be in it
        if self._client and self._client.status != "running":
            raise DshError(f"The client of {self.address} is closed. Name an open one with --dask.")
        try:
            own = self._client or dask.Client(self.address, timeout=CONNECT_S, set_as_default=False)
        except OSError as error:
            raise DshError(f"No Dask scheduler answers at {self.address}.") from error
        with nullcontext() if self._client else own:
            yield Cluster(own, self.address)


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._lock = threading.Lock()
        self._shared: dict[str, tuple[object, Any]] = {}  # by step: what it holds, and its future
        self._count()

    def _count(self) -> None:
        self._counted = time.monotonic()
        self._threads = sum(self._client.nthreads().values())
        # Twice the threads, so that a worker's next job is there when it finishes one.
        self.room = min(2 * max(self._threads, 1), MOST_UNDER_WAY)

    def run_job(
        self, job: Job, dirs: ExecutionDirs, monitor: JobMonitor, shared: Collection[str]
    ) -> JobResult:
        """Like `solutions.run_job`. The inputs in `shared` are the same for the step's items."""
        monitor.activity = (
            msg("Working on the cluster…") if self._threads else msg("Waiting for a worker…")
        )
        staged = {name: path for name, path in job.inputs.items() if not os.path.isabs(name)}
        remote_job = RemoteJob(
            replace(job, inputs={}, edited=None),
            FileBundle({name: path for name, path in staged.items() if name not in shared}),
            None if job.edited is None else FileBundle(job.edited),
            {name: file_digest(path) for name, path in job.inputs.items() if name not in staged},
            dirs.confined,
            version(),
        )
        common = self._share(job.step.key, {n: path for n, path in staged.items() if n in shared})
        remote = self._await(self._submit(run_remote, remote_job, common), monitor)
        monitor.usage, monitor.without_tools = remote.usage, remote.without_tools
        for name, (content, _) in remote.logs.files.items():
            save(dirs.logs_of(job.step) / Path(name).name, content)
        if isinstance(remote.result, Exception):
            raise remote.result
        for digest, path in remote.outputs.unpack(dirs.stages).items():
            if Store(dirs.store).take(path) != digest:
                raise DshError("An output was damaged on its way from a Dask worker.")
        if time.monotonic() - self._counted > RECOUNT_S:
            with suppress(Exception):  # the next job will tell of a lost scheduler
                self._count()
        return remote.result

    def _share(self, step: str, files: dict[str, Path]) -> Any:
        content = {name: file_digest(path) for name, path in files.items()}
        with self._lock:
            if files and (step not in self._shared or self._shared[step][0] != content):
                self._shared[step] = content, self._submit(broadcast, FileBundle(files))
            return self._shared[step][1] if files else None

    def _submit(self, function: object, *arguments: object) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def _await(self, future: Any, monitor: JobMonitor) -> RemoteResult:
        """The scheduler itself gives a lost worker's job to another."""
        from distributed import KilledWorker

        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        try:
            while not ended.wait(POLL_S):
                if monitor.cancel.is_set():
                    raise Cancelled
            remote: RemoteResult = future.result()
        except KilledWorker as error:
            raise DshError(
                "Several Dask workers died with the same item, perhaps for lack of memory. "
                "No attempt was used up."
            ) from error
        except CancelledError as error:
            raise DshError(
                f"The Dask scheduler at {self._address} was lost. No attempt was used up."
            ) from error
        finally:
            future.release()
        return remote
