"""Many files of one kind in one folder, which a plan names by a glob."""

import glob
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

FEWEST = 4


def group_by_glob(files: Iterable[str], goal: str) -> dict[str, list[str]]:
    """Each glob, with its files. Those that the goal names are meant one by one."""
    found = defaultdict(list)
    for name in files:
        path = PurePosixPath(name)
        if path.suffix:
            found[str(PurePosixPath(glob.escape(str(path.parent)), f"*{path.suffix}"))].append(name)
    return {
        pattern: names
        for pattern, names in found.items()
        if len(names) >= FEWEST and not any(PurePosixPath(name).name in goal for name in names)
    }
