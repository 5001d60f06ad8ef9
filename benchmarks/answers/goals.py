"""Ten goals on tables, texts and code, each with its files and an oracle of its own."""

import csv
import json
import random
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

rng = random.Random(11)
SALES = [
    (rng.choice(["tea", "coffee", "cocoa"]), rng.randint(1, 9), rng.choice([2.5, 3.0, 4.5]))
    for _ in range(60)
]
MARKS = [(f"s{n:02}", rng.choice("AB"), rng.randint(20, 100)) for n in range(30)]
WORDS = [rng.choice(["red", "red", "green", "blue", "amber"]) for _ in range(200)]
LOG = [f"09:{n:02} {rng.choice(['INFO', 'INFO', 'WARN', 'ERROR'])} job {n}" for n in range(50)]
MAILS = [(f"c{n}", rng.choice(["Lyon", "Oslo", "Pune"])) for n in [*range(20), 3, 7, 7]]
TASKS = [{"id": n, "done": rng.random() < 0.4, "hours": rng.randint(1, 8)} for n in range(25)]


class Goal(NamedTuple):
    text: str
    files: dict
    is_right: object  # a function of the folder or, for an open goal, of the files made


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def totals(pairs):
    sums = Counter()
    for key, value in pairs:
        sums[key] += float(value)
    return sums


def is_picture(path):
    return path.read_bytes().startswith(b"\x89PNG")


def prints(folder, code):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    return done.stdout.strip()


sales = {"sales.csv": table("product,quantity,price", SALES)}
marks = {"marks.csv": table("student,group,score", MARKS)}
GOALS = [
    Goal(
        "From sales.csv total the quantity per product into totals.csv with the columns product "
        "and quantity, then draw it as a bar chart in totals.png.",
        sales,
        lambda f: (
            totals((r["product"], r["quantity"]) for r in rows(f / "totals.csv"))
            == totals((p, q) for p, q, _ in SALES)
            and len(rows(f / "totals.csv")) == 3
            and is_picture(f / "totals.png")
        ),
    ),
    Goal(
        "Add a column revenue (quantity times price) to the rows of sales.csv and save them as "
        "priced.csv. Then put the sum of revenue in total.json under the key revenue.",
        sales,
        lambda f: (
            json.loads((f / "total.json").read_text())["revenue"] == sum(q * p for _, q, p in SALES)
            and [float(r["revenue"]) for r in rows(f / "priced.csv")]
            == [q * p for _, q, p in SALES]
        ),
    ),
    Goal(
        "Save the students of marks.csv who scored at least 50 as passed.csv, and write how many "
        "they are to count.json under the key passed.",
        marks,
        lambda f: (
            {r["student"] for r in rows(f / "passed.csv")}
            == {s for s, _, score in MARKS if score >= 50}
            and json.loads((f / "count.json").read_text())["passed"]
            == sum(score >= 50 for *_, score in MARKS)
        ),
    ),
    Goal(
        "Write the highest score of each group in marks.csv to best.csv, with the columns group "
        "and score.",
        marks,
        lambda f: (
            {r["group"]: float(r["score"]) for r in rows(f / "best.csv")}
            == {g: max(score for _, group, score in MARKS if group == g) for g in "AB"}
        ),
    ),
    Goal(
        "Count how often each word occurs in colours.txt, into counts.csv with the columns word "
        "and count.",
        {"colours.txt": " ".join(WORDS) + "\n"},
        lambda f: totals((r["word"], r["count"]) for r in rows(f / "counts.csv")) == Counter(WORDS),
    ),
    Goal(
        "Copy the lines of app.log that contain ERROR to errors.log.",
        {"app.log": "\n".join(LOG) + "\n"},
        lambda f: (
            (f / "errors.log").read_text().strip().splitlines()
            == [line for line in LOG if "ERROR" in line]
        ),
    ),
    Goal(
        "Drop the rows of customers.csv whose id is a repeat, keeping the first, and save the rest "
        "as unique.csv.",
        {"customers.csv": table("id,city", MAILS)},
        lambda f: [(r["id"], r["city"]) for r in rows(f / "unique.csv")] == MAILS[:20],
    ),
    Goal(
        "tasks.json is a list of tasks. Save those that are not done as open.csv with the columns "
        "id and hours.",
        {"tasks.json": json.dumps(TASKS)},
        lambda f: (
            [(int(r["id"]), int(r["hours"])) for r in rows(f / "open.csv")]
            == [(task["id"], task["hours"]) for task in TASKS if not task["done"]]
        ),
    ),
    Goal(
        "The function in stats.py gives a wrong median for a list of even length. Mend stats.py.",
        {"stats.py": "def median(values):\n    return sorted(values)[len(values) // 2]\n"},
        lambda f: (
            prints(f, "from stats import *; print(median([4, 1, 2, 3]), median([3, 1, 2]))")
            in ("2.5 2", "2.5 2.0")
        ),
    ),
    Goal(
        "Summarise notice.txt in two sentences, in summary.md. Say when the library reopens.",
        {
            "notice.txt": "The town library closes on 3 March for repairs to its roof. Books may "
            "be returned at the post office meanwhile, and no fines will be charged. The reading "
            "club moves to the school hall. The library reopens on 14 April with longer hours.\n"
        },
        lambda f: (
            "14" in (text := (f / "summary.md").read_text())
            and "April" in text
            and len(text.split()) < 70
        ),
    ),
]
