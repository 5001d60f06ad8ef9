"""Drafts a plan for each goal of a set, runs it, and asks the goal's judge.

    python benchmarks/answers/drafts.py RESULTS.jsonl [--set named|open] [--only 0 3] [--jobs N]

The ten `named` goals name their output files, and the twenty `open` goals do not. Each goal adds
one line to RESULTS, and goals already there are not tried again. A run that pauses is not right.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from goals import GOALS, Goal
from open_goals import OPEN_GOALS

from dsh_notebook import DshError, draft_plan, load_plan

SETS = {"named": GOALS, "open": OPEN_GOALS}


def made_files(goal: Goal, folder: Path) -> list[Path]:
    """What the run added to the folder, apart from the plan, its scripts and its records."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and (name := path.relative_to(folder).as_posix()) not in goal.files
        and not name.startswith((".", "PLAN"))
    ]


def attempt(goal: Goal, folder: Path, by_content: bool) -> dict:
    for name, text in goal.files.items():
        (folder / name).write_text(text, encoding="utf-8")
    try:
        plan = load_plan(draft_plan(goal.text, folder), folder)
    except DshError as error:
        return {"valid": False, "done": False, "right": False, "evidence": [], "plan": str(error)}
    plan.approve()
    view = plan.run()
    done = view.status == "done"
    try:
        right = done and bool(goal.is_right(made_files(goal, folder) if by_content else folder))
    except (OSError, ValueError, KeyError, TypeError):
        right = False
    return {
        "valid": True,
        "done": done,
        "right": right,
        "status": view.status,
        "evidence": [step.evidence and step.evidence.level for step in view.steps],
        "plan": plan.text,
        "transcript": "\n\n".join(plan.log(step.step.number) for step in view.steps),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--set", choices=SETS, default="named")
    parser.add_argument("--only", type=int, nargs="+", help="the goals' numbers, from 0")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    goals = SETS[options.set]
    chosen = set(options.only or range(len(goals)))

    def rows() -> list[dict]:
        saved = map(json.loads, options.results.read_text().splitlines())
        return [row for row in saved if row["set"] == options.set and row["id"] in chosen]

    def record(number: int) -> None:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            row = attempt(goals[number], Path(folder), by_content=options.set == "open")
        row = {"set": options.set, "id": number, "seconds": round(time.monotonic() - start)} | row
        with options.results.open("a") as file:
            file.write(json.dumps(row) + "\n")
        print(number, {name: row[name] for name in ("valid", "done", "right", "evidence")})

    options.results.touch()
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(record, sorted(chosen - {row["id"] for row in rows()})))
    for name in ("valid", "done", "right"):
        print(f"{name}: {sum(row[name] for row in rows())} of {len(chosen)}")
    print("steps by evidence:", dict(Counter(each for row in rows() for each in row["evidence"])))


if __name__ == "__main__":
    main()
