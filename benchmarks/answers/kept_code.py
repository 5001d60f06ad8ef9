"""Kept scripts on the model that dsh-notebook finds, such as the embedded one.

    python benchmarks/answers/kept_code.py [chain] [items] [monthly]

Every result is compared with one that is worked out here. It exits 1 if a target is missed.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl

sys.path.append(str(Path(__file__).parents[1]))
from measuring import finished, in_turn, timed, workplace

from dsh_notebook import load_plan

REGIONS = ["North", "South", "East", "West"]
CHAIN = """# Sales
## Totals
- inputs: sales.csv
- outputs: totals.csv
- columns: totals.csv :: region, total

Total the amount per region.

## Chart
- inputs: totals.csv
- outputs: totals.png

Draw the total of each region as a bar chart.

## Summary
- inputs: totals.csv
- outputs: summary.json
- keys: summary.json :: largest, sum

Find the largest total, and the sum of all totals.
"""
ITEMS = """# Shops
## Sum
- for_each: shops/*.csv
- outputs: sums/{{stem}}.json
- keys: sums/{{stem}}.json :: total
"""
MONTHLY = """# Monthly report
params: month = 2026-10

## Totals
- inputs: sales-{{month}}.xlsx
- outputs: totals-{{month}}.csv
- columns: totals-{{month}}.csv :: region, total

Total the amount per region.

## Report
- inputs: totals-{{month}}.csv
- outputs: report-{{month}}.md

List each region with its total.
"""


def rows(seed, count):
    chance = random.Random(seed)
    statuses = ["paid", "paid", "paid", "cancelled"]
    return [
        (REGIONS[n % 4], chance.choice(statuses), chance.randint(20, 999)) for n in range(count)
    ]


def write_table(name, data):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([("region", "status", "amount"), *data])


def totals(data):
    return {region: sum(row[2] for row in data if row[0] == region) for region in REGIONS}


def approved(text):
    plan = load_plan(text)
    plan.approve()
    return plan


def report(what, value, is_met):
    print(f"| {what} | {value} | {'met' if is_met else 'missed'} |", flush=True)
    return is_met


def chain():
    seeds = iter(range(100))

    def new_data():
        write_table("sales.csv", data := rows(next(seeds), 2_000))
        return totals(data)

    def run(text=CHAIN):
        expected, view = new_data(), finished(approved(text).run())
        summary = {"largest": max(expected.values()), "sum": sum(expected.values())}
        assert json.loads(Path("summary.json").read_text()) == summary
        return view

    def by_hand():
        with tempfile.TemporaryDirectory() as copy:
            write_table(f"{copy}/sales.csv", rows(next(seeds), 2_000))
            for script in scripts:
                subprocess.run([sys.executable, script], cwd=copy, check=True, capture_output=True)

    def in_terminal():
        new_data()
        command = [sys.executable, "-m", "dsh_notebook", "run"]
        subprocess.run(command, check=True, capture_output=True)

    first, view = timed(run)
    scripts = [Path(step.report.script).absolute() for step in view.steps]
    requests = run().usage.requests
    again, terminal, hand = in_turn(5, run, in_terminal, by_hand)
    yield report("Requests on new data", requests, requests == 0)
    for where, took in (("a kernel", again), ("a terminal", terminal)):
        against_first = f"{took:,.0f} ms against {first:,.0f} ms: {first / took:.0f}x faster"
        yield report(
            f"New data in {where}, against the first run", against_first, first / took >= 50
        )
        against_hand = f"{took:,.0f} ms against {hand:,.0f} ms: {took / hand:.2f}x"
        yield report("The same, against `python` by hand", against_hand, took <= hand)


def items():
    Path("shops").mkdir()
    tables = {f"shop{number}": rows(number, 12) for number in range(1_000)}
    for name, data in tables.items():
        write_table(f"shops/{name}.csv", data)
    plan = approved(f"{ITEMS}\nTotal the amount.\n")
    took, view = timed(lambda: finished(plan.run()))
    for name, data in tables.items():
        total = json.loads(Path(f"sums/{name}.json").read_text())["total"]
        assert total == sum(row[2] for row in data)
    plan.freeze()
    plan.approve()
    as_code, _ = timed(lambda: finished(plan.run()))
    requests = view.usage.requests
    yield report("Requests for 1,000 tables", requests, requests <= 5)
    ratio = f"{took / 1000:.1f} s against {as_code / 1000:.1f} s: {took / as_code:.2f}x"
    yield report("Their time, against the same script as a `run` step", ratio, took <= 2 * as_code)


def write_workbook(month, data):
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    for row in [(f"Sales for {month}",), (), ("region", "status", "amount"), *data]:
        book.active.append(row)
    book.save(f"sales-{month}.xlsx")


def is_right(month, data):
    text = Path(f"report-{month}.md").read_text().replace(",", "")
    paid = totals([row for row in data if row[1] == "paid"])
    lines = text.splitlines()
    return all(any(r in line and str(total) in line for line in lines) for r, total in paid.items())


def monthly():
    write_workbook("2026-10", october := rows(10, 40))
    plan = approved(MONTHLY)
    finished(plan.run())
    plan.fix("Leave out the rows whose status is cancelled.", 1)
    plan.approve()
    finished(plan.run())
    yield report("October's report after `fix`", "", is_right("2026-10", october))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "October"], ["clone", ".", "../clone"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    os.chdir("../clone")
    write_workbook("2026-11", november := rows(11, 55))
    no_model = {"DSH_NOTEBOOK_HOME": f"{Path.cwd()}-home", "HF_HUB_CACHE": f"{Path.cwd()}-none"}
    words = ["run", "PLAN-monthly-report.md", "--yes", "--json", "--set", "month=2026-11"]
    done = subprocess.run(
        [sys.executable, "-m", "dsh_notebook", *words],
        env=os.environ | no_model,
        stdout=subprocess.PIPE,
    )
    requests = json.loads(done.stdout)["usage"]["requests"]
    is_met = (done.returncode, requests) == (0, 0) and is_right("2026-11", november)
    yield report("November's in a clone with no model", f"{requests} requests", is_met)


def main(*names):
    is_met, sections = True, {"chain": chain, "items": items, "monthly": monthly}
    for name in names or sections:
        with workplace():
            try:
                is_met &= all(list(sections[name]()))
            finally:
                for script in sorted(Path().glob("PLAN-*.code/*.py")):
                    print(f"# {script}\n{script.read_text()}", file=sys.stderr)
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
