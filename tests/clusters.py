"""A real Dask scheduler on the loopback address, with workers in processes of their own."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster


@contextmanager
def scheduler():
    """Gives a client of a scheduler that has no workers yet."""
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    quiet = {"dashboard": False}
    with (
        LocalCluster(n_workers=0, processes=False, scheduler_kwargs=quiet, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def workers(client, *folders, **env):
    """One worker for each folder, which is its current directory, its scratch and its home."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--no-nanny", "--nthreads", "1", "--local-directory", "."]
    wanted = len(client.nthreads()) + len(folders)
    with ExitStack() as cleanup:
        started = []
        for folder in folders:
            folder.mkdir()
            own = os.environ | {"DSH_NOTEBOOK_HOME": str(folder / "home")} | env
            process = subprocess.Popen(command, cwd=folder, env=own, stderr=subprocess.DEVNULL)
            started.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        client.wait_for_workers(wanted, timeout=120)
        yield started
