"""Drafts a plan for each of the project's ten goals, runs it, and asks the goal's oracle.

    python benchmarks/answers/drafts.py RESULTS.jsonl [JOBS]

Goals already in RESULTS are not tried again.
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from goals import GOALS

from dsh_notebook import DshError, draft_plan, load_plan


def attempt(goal, folder):
    for name, text in goal.files.items():
        (folder / name).write_text(text)
    try:
        plan = load_plan(draft_plan(goal.text, folder), folder)
    except DshError as error:
        return {"valid": False, "done": False, "right": False, "plan": str(error)}
    plan.approve()
    view = plan.run()
    try:
        right = view.status == "done" and bool(goal.is_right(folder))
    except (OSError, ValueError, KeyError, TypeError):
        right = False
    logs = [plan.log(step.step.number) for step in view.steps]
    row = {"valid": True, "done": view.status == "done", "right": right}
    return row | {"plan": plan.text, "transcript": "\n\n".join(logs)}


def main(results, jobs):
    def rows():
        return [json.loads(line) for line in results.read_text().splitlines()]

    def record(number):
        with tempfile.TemporaryDirectory() as folder:
            row = attempt(GOALS[number], Path(folder))
        with results.open("a") as file:
            file.write(json.dumps({"id": number} | row) + "\n")

    results.touch()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(record, sorted(set(range(len(GOALS))) - {row["id"] for row in rows()})))
    for name in ("valid", "done", "right"):
        print(f"{name}: {sum(row[name] for row in rows())} of {len(GOALS)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
