"""Whether models fit in this computer's memory."""

from contextlib import suppress
from pathlib import Path

# For the system, the notebook and the code of a step.
_RESERVE = 2e9
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def fits(needed: float) -> bool:
    """Judged by all memory, not by what is free, so that the choice of a model stays the same."""
    return needed + _RESERVE <= total()


def total() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
