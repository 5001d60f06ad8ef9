"""Right answers and tokens on a folder of questions, for dsh-notebook and for smolagents.

    python benchmarks/answers/evaluate.py TASKS RESULTS.jsonl [--peer PYTHON] [--agree 1]

TASKS holds `questions.jsonl` (id, level, table, question, constraints, answers) and `tables/`.
The model is the one that dsh-notebook is set up with. Questions already in RESULTS are not asked
again, so a run can be resumed. PYTHON is an interpreter that has smolagents.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from meter import metered

from dsh_notebook import load_plan
from dsh_notebook.harness.log import read_events
from dsh_notebook.harness.transcripts import transcript


def task_text(question):
    keys = ", ".join(f'"{key}"' for key in question["answers"])
    return (
        f"The data is in the file {question['table']}. {question['question']}\n"
        f"{question['constraints']}\n"
        f"Write the result to answer.json as a JSON object with the keys {keys} "
        "and numbers as values."
    )


def equals(value, label):
    decimals = len(label.partition(".")[2])
    try:
        return round(float(value), decimals) == float(label)
    except (TypeError, ValueError):
        return False


def file_is_right(path, question):
    try:
        found = json.loads(path.read_text())
        return all(equals(found[key], label) for key, label in question["answers"].items())
    except (OSError, ValueError, KeyError, TypeError):
        return False


def ask_product(folder, question, options):
    agree = f"- agree: {options.agree}\n" if options.agree else ""
    plan = load_plan(
        f"# Question\n\n## Answer\n- inputs: `{question['table']}`\n- outputs: answer.json\n"
        f"- keys: answer.json :: {', '.join(question['answers'])}\n"
        f"{agree}- timeout: 2h\n\n{task_text(question)}\n",
        folder,
    )
    plan.approve()
    view = plan.run(background=True)
    # Stopped before it asks for a split, which no one is there to accept.
    while view.status == "running":
        view = plan.wait(0.2)
        if view.status == "running" and view.steps[0].status == "failed":
            plan.stop()
            view = plan.wait()
    if view.status == "paused" and not (view.split or view.disagreement):
        raise SystemExit(view.reason)
    step, journal = view.steps[0], plan.context.journal
    rivals = [s for each in journal.state.disagreements.values() for s in each.solutions]
    return {
        "outcome": step.evidence.level if step.evidence else "paused" if rivals else "failed",
        "right": view.status == "done" and file_is_right(folder / "answer.json", question),
        "offered": [
            file_is_right(journal.store.path(s.outputs["answer.json"]), question) for s in rivals
        ],
        "evidence": step.evidence and step.evidence.detail,
        "warnings": step.warnings,
        "kept": [*step.scripts, *step.second_scripts],
        "requests": view.usage.requests,
        "tokens": view.usage.tokens,
        "transcript": "\n".join(
            transcript(read_events(log)) for log in sorted(journal.root.glob("sessions/*/*.jsonl"))
        ),
    }


def ask_peer(folder, question, options):
    with metered(options.requests) as meter:
        script = Path(__file__).resolve().with_name("smolagents_peer.py")
        command = [options.peer, script, meter.url, task_text(question), str(options.requests)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    numbers = re.findall(r"-?\d+\.?\d*", done.stdout.rpartition("FINAL:")[2])
    said = all(any(equals(n, label) for n in numbers) for label in question["answers"].values())
    return {
        "right": said or file_is_right(folder / "answer.json", question),
        "requests": meter.usage.requests,
        "tokens": meter.usage.tokens,
        "transcript": done.stdout,
    }


def summarise(rows):
    for level in sorted({row["level"] for row in rows}):
        some = [row for row in rows if row["level"] == level]
        line = f"{level}: {sum(row['right'] for row in some)} of {len(some)} right"
        for outcome in ("confirmed", "checked") if "outcome" in some[0] else ():
            done = [row for row in some if row["outcome"] == outcome]
            line += f", {len(done)} {outcome} ({sum(not row['right'] for row in done)} wrong)"
        if paused := [row for row in some if row.get("offered")]:
            with_right = sum(any(row["offered"]) for row in paused)
            line += f", {len(paused)} paused ({with_right} with a right solution to choose)"
        for name in ("requests", "tokens"):
            line += f", {sum(row[name] for row in some) / len(some):,.1f} {name} a question"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--peer", help="ask smolagents, run by this Python")
    parser.add_argument("--level")
    parser.add_argument("--every", type=int, default=1, help="ask only every n-th question")
    parser.add_argument("--agree", type=int, help="1 for no second solution")
    parser.add_argument("--requests", type=int, default=4, help="the peer's cap for a question")
    parser.add_argument("--jobs", type=int, default=1, help="questions asked side by side")
    options = parser.parse_args()

    def read(path):
        return [json.loads(line) for line in path.read_text().splitlines()]

    def ask(question):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(options.tasks / "tables" / question["table"], folder)
            started = time.monotonic()
            row = (ask_peer if options.peer else ask_product)(Path(folder), question, options)
        row |= {"id": question["id"], "level": question["level"]}
        with options.results.open("a") as results:
            results.write(json.dumps(row | {"seconds": round(time.monotonic() - started)}) + "\n")

    questions = read(options.tasks / "questions.jsonl")
    questions = [q for q in questions if options.level in (None, q["level"])]
    questions = questions[options.every - 1 :: options.every]
    options.results.touch()
    asked = {row["id"] for row in read(options.results)}
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(ask, [question for question in questions if question["id"] not in asked]))
    wanted = {question["id"] for question in questions}
    summarise([row for row in read(options.results) if row["id"] in wanted])


if __name__ == "__main__":
    main()
