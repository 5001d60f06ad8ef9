"""Asks the configured model for one figure from each of several office files.

    python benchmarks/answers/office_files.py RESULTS.jsonl

Cases already in RESULTS are not tried again. It needs the `test` extra.
"""

import json
import math
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

from dsh_notebook import DshError, load_plan

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from samples import QUARTER, database, shop, workbook

STOCK = [[None, "Stock count"], [], [None, "part", "bin", "units"]]
STOCK += [[None, *row] for row in (["bolt", "A", 14], ["nut", "B", 9], ["pin", "A", 30])]
STOCK += [[None, "All", None, 53], [], [None, "Counted on Monday"]]


def text(name, content, encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding))
    return (name,)


def parquet():
    pd.DataFrame({"line": ["A", "B", "A"], "km": [1.5, 2.0, 4.0]}).to_parquet("trips.parquet")
    return ("trips.parquet",)


def staff(key=""):
    people = ", ".join(f"({n}, {n % 3 + 1}, {100 + n * n})" for n in range(12))
    script = f"""
        CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE people (id INTEGER PRIMARY KEY, team_id INTEGER {key}, salary INTEGER);
        INSERT INTO teams VALUES (1, 'Sales'), (2, 'Design'), (3, 'Support');
        INSERT INTO people VALUES {people};
    """
    return database("staff.sqlite", script)


def basket():
    script = """
        CREATE TABLE products (sku TEXT PRIMARY KEY, price REAL);
        CREATE TABLE sales (sku TEXT REFERENCES products (sku), quantity INTEGER);
        INSERT INTO products VALUES ('tea', 2.5), ('jam', 4);
        INSERT INTO sales VALUES ('tea', 2), ('jam', 1), ('tea', 4), ('jam', 3);
    """
    return database("till.db", script)


def depots():
    hours = {"North": [12, 7, 30], "South": [5, 11, 2], "West": [9, 9, 4]}
    sheets = {
        depot: [
            ["Overtime"],
            ["Week", "Hours"],
            *([f"W{n}", h] for n, h in enumerate(weeks)),
            [None, sum(weeks)],
        ]
        for depot, weeks in hours.items()
    }
    return workbook("depots.xls", sheets)


# What makes the file, the question, and its answer.
CASES = {
    "three sheets": (
        lambda: workbook("sales.xlsx", QUARTER),
        "Total the sales of the quarter.",
        120,
    ),
    "GBK": (
        lambda: text("orders.csv", "品名,数量\r\n苹果,3\r\n香蕉,4\r\n", "gbk"),
        "Total the quantities.",
        7,
    ),
    "join": (shop, "Total the orders of the customers in Oslo.", 2.5),
    "three sheets, xls": (depots, "How many hours of overtime were there in all?", 89),
    "join, two factors": (basket, "What is the total revenue, as price times quantity?", 31),
    "join, by name": (
        lambda: staff("REFERENCES teams (id)"),
        "Total the salaries of the Design team.",
        566,
    ),
    "join, no foreign key": (staff, "Total the salaries of the Design team.", 566),
    "offset ods": (
        lambda: workbook("stock.ods", {"Stock": STOCK}),
        "How many units are there?",
        53,
    ),
    "German CSV": (
        lambda: text(
            "kosten.csv",
            "Kosten 2026\r\n\r\nPosten;Betrag\r\nBüro;1.200,50\r\nGebühren;30,25\r\n"
            "Reise;69,25\r\nSumme;1.300,00\r\n",
            "cp1252",
        ),
        "Total the costs.",
        1300,
    ),
    "dollars": (
        lambda: text("bills.csv", 'payee,paid\nAcme,"$1,200.00"\nBolt,$35.50\nAcme,($20.00)\n'),
        "Total what was paid to Acme.",
        1180,
    ),
    "zip codes": (
        lambda: text("mail.csv", "zip,parcels\n00501,3\n02134,9\n00501,5\n"),
        "Total the parcels for the zip code 00501.",
        8,
    ),
    "plain CSV": (
        lambda: text("trips.csv", "line,km\nA,1.5\nB,2.0\nA,4.0\n"),
        "Total the distance of line A.",
        5.5,
    ),
    "Parquet": (parquet, "Total the distance of line A.", 5.5),
    "JSON lines": (
        lambda: text(
            "log.jsonl", '{"ok": true, "ms": 5}\n{"ok": false, "ms": 70}\n{"ok": true, "ms": 6}\n'
        ),
        "Total the milliseconds of the requests that were ok.",
        11,
    ),
}


def attempt(make, question, answer):
    fields = f"- inputs: {make()[0]}\n- outputs: answer.json\n- keys: answer.json :: total"
    plan = load_plan(f"# Question\n\n## Answer\n{fields}\n\n{question}\n")
    plan.approve()
    view = plan.run()
    try:
        given = plan.output("answer.json")["total"]
    except DshError:
        given = None
    is_right = isinstance(given, int | float) and math.isclose(given, answer)
    row = {"right": is_right, "given": given, "requests": view.usage.requests}
    return row | {"transcript": plan.log(1)}


def main(results):
    def rows():
        return [json.loads(line) for line in results.read_text().splitlines()]

    results.touch()
    for case in [case for case in CASES if case not in {row["case"] for row in rows()}]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            row = {"case": case} | attempt(*CASES[case])
        with results.open("a") as file:
            file.write(json.dumps(row) + "\n")
    for row in rows():
        print(f"{row['case']}: {row['given']}, {'right' if row['right'] else 'not right'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
