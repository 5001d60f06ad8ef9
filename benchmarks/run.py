"""Time dsh-notebook, and print Markdown tables. It needs Linux and the `test` extra.

    python benchmarks/run.py [--quick] [--peer PYTHON] [SECTION ...]

Every model is a mock on the loopback address. It exits 1 if a target is missed.
"""

import argparse
import os
import platform
import time
from importlib import import_module

from measuring import MISSED

# Each section is a function, in this module. They are imported late, so that the processes whose
# memory is measured do not load them all.
SECTIONS = {
    **dict.fromkeys(("items", "checks", "staging", "latency"), "targets"),
    **dict.fromkeys(("commands", "steps", "harness", "dask"), "features"),
    "previews": "reading",
    "interpreters": "interpreters",
    "sessions": "sessions",
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small sizes, held to no target")
    parser.add_argument("--peer", type=os.path.abspath, help="a Python that has smolagents")
    parser.add_argument("--more", action="store_true", help="also numpy, scipy and matplotlib")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    started, missed = time.monotonic(), False
    cores = len(os.sched_getaffinity(0))
    print(f"Python {platform.python_version()}, {platform.platform()}, {cores} cores.")
    for name in options.sections or SECTIONS:
        section = getattr(import_module(SECTIONS[name]), name)
        print(f"\n### {name.capitalize()}\n\n{' '.join(section.__doc__.split())}\n")
        for number, row in enumerate(section(options)):
            cells = [f"{cell:,.1f}" if isinstance(cell, float) else cell for cell in row]
            print(f"| {' | '.join(cells)} |", flush=True)
            if not number:
                print(f"|---{'|---:' * (len(row) - 1)}|")
            missed |= MISSED in cells
    print(f"\nThis took {time.monotonic() - started:.0f} s.")
    return int(missed and not options.quick)


if __name__ == "__main__":
    raise SystemExit(main())
