"""A total, a summary or a number that may be misread is settled, or the user is told."""

import re
from pathlib import Path

import pytest
from planning import approved, step
from samples import workbook
from scripting import scripts

from dsh_notebook.files.read_warnings import read_warnings

HEADER = [["item", "amount"]]


def table(*rows):
    return "item,amount\n" + "".join(f"{item},{amount}\n" for item, amount in rows)


def sheets(**rows):
    return {name: HEADER + each for name, each in rows.items()}


USUAL = table(("a", 13), ("b", 8), ("c", 29), ("Total", 50))
MONTHS = {"Jan": [["x", 3], ["y", 9]], "Feb": [["x", 4], ["y", 11]]}
# The months' files, and for the last one the sum and a part of its warning.
CASES = {
    "a total of two rows": ([USUAL, table(("a", 7), ("b", 9), ("Total", 16))], 16, "may be totals"),
    "a total of one row": ([USUAL, table(("a", 7), ("Total", 7))], 7, "may be totals"),
    "no total after all": ([USUAL, table(("a", 7), ("b", 9), ("c", 16))], 32, "may be totals"),
    "a later sum by chance": (
        [table(("a", 7)), table(("a", 10), ("b", 20), ("c", 30))],
        60,
        "may be",
    ),
    "a sum by chance": ([table(("a", 10), ("b", 25), ("c", 15), ("d", 50))], 100, "may be totals"),
    "nearly a sum": ([table(("a", 12000), ("b", 2), ("c", 3), ("d", 12004))], 24009, None),
    "a rounded total": (
        [table(("a", 13.33), ("b", 8.33), ("c", 29.33), ("All", 51))],
        50.99,
        "All",
    ),
    "beside averages": (
        ["item,amount,p,q\na,3,2.5,1\nb,8,1.5,2\nc,9,4.5,4\nAll,20,2.8,2\n"],
        20,
        "All",
    ),
    "above an average": ([USUAL + "Average,17\n"], 117, 'may be totals: "Total"'),
    "a summary sheet": ([sheets(**MONTHS, Year=[["Jan", 12], ["Feb", 15]])], 27, "other sheets"),
    "a quiet month": (
        [sheets(Jan=[["x", 3], ["y", 9], ["z", 5], ["Total", 17]], Feb=[["x", 4], ["Total", 4]])],
        21,
        "Total",
    ),
    "a long first row": (["id,amount\n1,5,extra\n2,7\n3,9\n"], 21, "more cells"),
    "a long later row": (["id,amount\n1,5\n2,7,extra\n3,9\n"], 21, "more cells"),
    "dots alone": (["item;amount\na;1.200\nb;3\n"], 4.2, "read as 1.2"),
    "years in the header": ([{"A": [["item", 2024, True, "amount"], ["a", 1, 2, 7]]}], 7, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_advised_call_is_right_or_the_step_warns(folder, model, case):
    months, total, warning = CASES[case]
    name = "s.xlsx" if isinstance(months[0], dict) else "s.csv"

    def follow_the_advice(prompt):
        call = re.search(r"with (pd\..*)", prompt)[1]
        return f"import pandas as pd\nopen('n.json', 'w').write(str({call}.amount.sum()))"

    model.script = scripts(follow_the_advice)
    for data in months:
        workbook(name, data) if isinstance(data, dict) else Path(name).write_text(data)
        handle = approved(step("Sum", f"inputs: {name}", "outputs: n.json"))
        warnings = " ".join(handle.run().steps[0].warnings)
    assert handle.output("n.json") == pytest.approx(total)
    assert len(model.requests) == (4 if case == "no total after all" else 2)
    assert warning in warnings if warning else not warnings


def test_years_under_a_title_head_a_cross_table(folder):
    Path("s.csv").write_text("Sales\n,2022,2023\nNorth,5,9\nSouth,7,3\n")
    check = step("Check", "inputs: s.csv", "columns: s.csv :: 2022, 2023", sh="true")
    assert approved(check).run().status == "done"


@pytest.mark.parametrize("text", ["name,,\nAnn,Oslo,x\nBob,Rome,5\n", "name\nLee, Ann\nRay, Bo\n"])
def test_a_header_that_may_have_been_taken_for_a_title_is_named(folder, text):
    Path("s.csv").write_text(text)
    assert '"name" is read as a title' in read_warnings("s.csv", Path("s.csv"))[0]
