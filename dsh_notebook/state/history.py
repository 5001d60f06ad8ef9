"""What the steps did: `log` and `diff` show it."""

import difflib
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.errors import DshError
from dsh_notebook.filenames import from_os, to_os
from dsh_notebook.harness.log import read_events
from dsh_notebook.harness.transcripts import transcript
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Before, Digest, step_of
from dsh_notebook.text import one_line

LARGEST_DIFF_BYTES = 1 << 20
SHOWN_ENTRIES = 200
SHOWN_SESSIONS = 8


def session_logs(journal: Journal, step: Step) -> tuple[Path, ...]:
    return tuple(
        sorted((journal.root / "sessions" / to_os(step.key)).glob("*.jsonl"))[-SHOWN_SESSIONS:]
    )


def log(journal: Journal, step: Step | None) -> str:
    if logs := session_logs(journal, step) if step else ():
        return "\n\n".join(
            f"=== {from_os(path.relative_to(journal.folder))} ===\n{transcript(read_events(path))}"
            for path in logs
        )
    lines = (
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(entry.time / 1000))}  "
        f"{entry.event:<9} {one_line(entry.text or entry.name, 300)}".rstrip()
        for entry in journal.entries()
        if entry.event != "landed"
        and (
            not step
            or step.key in map(step_of, {**entry.records, **entry.commits, **entry.troubles})
        )
    )
    return "\n".join(deque(lines, SHOWN_ENTRIES)) or "Nothing has happened yet."


def chosen_steps(plan: Plan, journal: Journal, first: Step | None) -> list[Step]:
    """A step and all after it, or else the last step of the latest run that committed any."""
    runs = {step_of(unit): 0 for unit in journal.state.commits}
    for unit, commit in journal.state.commits.items():
        runs[step_of(unit)] = max(runs[step_of(unit)], commit.run)
    steps = [s for s in plan.steps if s.key in runs and s.number >= (first.number if first else 0)]
    if not steps:
        raise DshError("No step has changed the folder" + (" from there on." if first else " yet."))
    return steps if first else [max(steps, key=lambda step: (runs[step.key], step.number))]


def committed_units(journal: Journal, steps: Sequence[Step]) -> list[str]:
    numbers = {step.key: step.number for step in steps}
    units = (unit for unit in journal.state.commits if step_of(unit) in numbers)
    return sorted(units, key=lambda unit: numbers[step_of(unit)])


def changes_by(journal: Journal, steps: Sequence[Step]) -> dict[str, tuple[Before, Digest]]:
    """Each file as it was before these steps, and as they left it."""
    state = journal.state
    changes: dict[str, tuple[Before, Digest]] = {}
    for unit in committed_units(journal, steps):
        for name, before in state.commits[unit].before.items():
            if name in state.records[unit].outputs:
                after = state.records[unit].outputs[name]
            elif placed := state.placed.get(name):
                after = placed.digest
            else:
                after = before.placed.original if before.placed else None
            changes[name] = (changes[name][0] if name in changes else before, after)
    return changes


def diff(journal: Journal, steps: Sequence[Step]) -> str:
    changes = sorted(changes_by(journal, steps).items())
    parts = [file_diff(journal, name, old.digest, new) for name, (old, new) in changes]
    return "".join(parts) or "No file was changed."


def file_diff(journal: Journal, name: str, old: Digest, new: Digest) -> str:
    if old == new:
        return ""
    if not all(journal.store.holds(digest) for digest in (old, new) if digest):
        return f"--- a/{name}\n+++ b/{name}\nA stored version is damaged or gone\n"
    paths = [journal.store.path(digest) if digest else None for digest in (old, new)]
    sizes = [path.stat().st_size if path else 0 for path in paths]
    labels = (f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null")
    if max(sizes) <= LARGEST_DIFF_BYTES:
        contents = [path.read_bytes() if path else b"" for path in paths]
        if any(contents) and not any(b"\0" in content for content in contents):
            before, after = (c.decode(errors="replace").splitlines(True) for c in contents)
            lines = difflib.unified_diff(before, after, *labels)
            return "".join(line if line.endswith("\n") else line + "\n" for line in lines)
    return f"--- {labels[0]}\n+++ {labels[1]}\n{sizes[0]:,} bytes became {sizes[1]:,} bytes\n"
