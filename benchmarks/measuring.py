"""What the sections share. Each is a generator of rows, of which the first is the header."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the mock model and the kernel
MISSED = "missed"


def timed(action):
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


def in_turn(rounds, *actions):
    """The median milliseconds of each action. They take turns, so that drift hits all alike."""
    times = [[timed(action)[0] for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def peak_mb(status=None):
    status = status or Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def afresh(function, *arguments):
    """Call a function in a new process, whose memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


@contextmanager
def workplace(**env):
    """An empty current directory, and settings of its own."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as root:
        for name in [name for name in os.environ if name.startswith("DSH_NOTEBOOK_")]:
            del os.environ[name]
        os.environ.update(env, DSH_NOTEBOOK_HOME=f"{root}/home")
        for name in ("home", "folder"):
            Path(root, name).mkdir()
        try:
            with chdir(f"{root}/folder"):
                yield Path.cwd()
        finally:
            os.environ.clear()
            os.environ.update(before)


def set_concurrency(width):
    settings = Path(os.environ["DSH_NOTEBOOK_HOME"], "settings.yaml")
    settings.write_text(f"plan-runner: {{concurrency: {width}}}")


def finished(view):
    assert view.status == "done", view.reason
    return view
