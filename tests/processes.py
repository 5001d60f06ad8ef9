"""Looking at processes, any of which may end while we look."""

from contextlib import suppress

import psutil


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


def sleeping(parent):
    """The ids of the `sleep` commands that run below a process."""
    pids = []
    for child in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            pids += [child.pid] if child.name() == "sleep" else []
    return [pid for pid in pids if not is_gone(pid)]
