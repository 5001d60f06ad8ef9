"""Everyday jobs, from a draft to the result, with a model that has no tool calls."""

import json

import pytest
from planning import files, prompt

from dsh_notebook import draft_plan, load_plan

EXPORT = (
    "\ufeffCard export;;\r\n;;\r\nDay;Depot;Litres\r\n"
    + "01.02.2026;North;1,5\r\n02.02.2026;South;2\r\n" * 4
    + "03.02.2026;ＮORTH ;10\r\n;;\r\n04.02.2026;south;\r\nTotal;;24\r\n"
)
SUM = "df = pd.read_csv('fuel-tidy.csv')\ndf.groupby('Depot').Litres.sum().to_csv('{}')"


@pytest.fixture(autouse=True)
def no_tools(folder, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")


def block(code):
    return f"```python\n{code}\n```"


def carried_out(goal):
    plan = load_plan(draft_plan(goal))
    plan.approve()
    view = plan.run()
    assert view.status == "done", view.reason
    return [each.step for each in view.steps]


def test_a_messy_table_becomes_a_report_and_is_itself_left_alone(folder, model):
    (folder / "fuel.csv").write_bytes(EXPORT.encode())
    model.script = [
        block(SUM.format("fuel-results.csv")) + "\nIt sums fuel-tidy.csv.",
        block("open('fuel-chart.png', 'w').write('bars')"),
        block("open('fuel-report.md', 'w').write('North used the most fuel.')"),
    ]
    steps = carried_out("Total fuel.csv per depot, draw a bar chart, and write a short report.")
    assert steps[3].inputs == ("fuel-results.csv", "fuel-chart.png")
    assert files(folder)["fuel-results.csv"] == "Depot,Litres\nNorth,16.0\nSouth,8.0\n"
    assert (folder / "fuel.csv").read_bytes() == EXPORT.encode()
    assert files(folder)["fuel-tidy.csv"].split()[1] == "2026-02-01,North,1.5"
    assert "fuel-tidy.csv" not in prompt(model.requests[1])
    assert "Draw the chart: Wrote fuel-chart.png" in prompt(model.requests[2])


def test_an_outlined_step_reads_the_tidy_table_too(folder, model):
    (folder / "fuel.csv").write_bytes(EXPORT.encode())
    total = {"title": "Total", "instructions": "Sum", "inputs": "fuel.csv", "outputs": "t.csv"}
    model.script = [json.dumps({"steps": [total]}), block(SUM.format("t.csv"))]
    carried_out("Total fuel.csv per depot into t.csv.")
    told = ('"Day" (date as text)', "varying case or spacing")
    assert all(text in prompt(model.requests[0]) for text in told)
    assert files(folder)["t.csv"] == "Depot,Litres\nNorth,16.0\nSouth,8.0\n"


def test_a_tidy_copy_changes_nothing_else(folder, model):
    rows = "zip,land,id,n\n01234,NA,12345678901234567,1\n007,None,,2\n5,x,3,3\n"
    (folder / "a.csv").write_text(f"{rows}Total,,,6\n")
    total = {"title": "Sum", "instructions": "Sum", "inputs": "a.csv", "outputs": "sum_a.csv"}
    model.script = [json.dumps({"steps": [total]}), block("open('sum_a.csv', 'w').write('6')")]
    steps = carried_out("Add up a.csv into sum_a.csv.")
    assert steps[1].instructions == "Add up a-tidy.csv into sum_a.csv."
    assert files(folder)["a-tidy.csv"] == rows


@pytest.mark.parametrize("goal", ["Explain how a.py hashes passwords.", "统计a.csv并画图"])
def test_a_goal_that_only_looks_familiar_goes_to_the_model(folder, model, goal):
    for name in ("a.py", "test_a.py", "a.csv"):
        (folder / name).write_text("x\n1\n")
    tell = {"title": "Tell", "instructions": "Tell", "outputs": "out.md"}
    model.script = [json.dumps({"steps": [tell]})]
    assert "outputs: out.md" in draft_plan(goal)


@pytest.mark.parametrize("inputs", ["*.txt", "notes", "notes.csv", "notes/0.txt", "notes/*.txt"])
def test_many_documents_become_one_table(folder, model, inputs):
    (folder / "notes").mkdir()
    for number in range(4):
        (folder / f"notes/{number}.txt").write_text(f"Room {number} cost 5 euros.")
    outline = {"title": "Read", "instructions": "Read", "inputs": inputs, "outputs": "all.csv"}
    model.script = [json.dumps({"steps": [outline]})]
    model.script += [json.dumps({"room": number, "cost": 5}) for number in range(4)]
    carried_out("Read the notes into all.csv, with the room and the cost. No VAT.")
    assert "room, cost. No VAT." in prompt(model.requests[1])
    assert "notes/*.txt (4 files)" in prompt(model.requests[0])
    rows = [f"{number}.txt,{number},5" for number in range(4)]
    assert files(folder)["all.csv"].split() == ["file,room,cost", *rows]


@pytest.mark.parametrize(
    "test",
    [
        "from half import half\ndef test_it(): assert half(4) == 2",
        "import unittest, half\nclass T(unittest.TestCase):\n"
        " def test(_): assert half.half(2) == 1",
    ],
)
def test_a_function_is_mended_until_its_tests_pass(folder, model, test):
    (folder / "half.py").write_text('def half(n):\n    "Halve it."\n    return n\n')
    (folder / "test_half.py").write_text(test)
    model.script = [block("def half(n): return n / 3")] * 2 + [block("def half(n): return n / 2")]
    [step] = carried_out("Fix half.py so that its tests pass.")
    retry = prompt(model.requests[2])
    assert "dsh-stage" not in retry
    assert (step.inputs, step.outputs) == (("half.py", "test_half.py"), ("half.py",))
    assert files(folder)["half.py"] == "def half(n): return n / 2\n"


def test_a_draft_names_no_output_after_a_file_of_the_users(folder, model):
    mine = dict.fromkeys(["fuel-tidy.csv", "fuel-results.csv", "fuel-results-2.csv"], "mine\n")
    for name, text in mine.items():
        (folder / name).write_text(text)
    (folder / "fuel.csv").write_bytes(EXPORT.encode())
    model.script = [block(SUM.replace("tidy", "tidy-2").format("fuel-results-3.csv"))]
    carried_out("Total fuel.csv per depot.")
    assert files(folder)["fuel-results-3.csv"] == "Depot,Litres\nNorth,16.0\nSouth,8.0\n"
    assert mine.items() <= files(folder).items()


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        (['"$1,200.50"', "$3", "n/a", "($0.50)"], "1203.0"),
        (['"1.200,50 €"', '"-0,50 €"', "", "3 €"], "1203.0"),
    ],
)
def test_amounts_of_money_become_numbers(folder, model, amounts, total):
    (folder / "a.csv").write_text("n,sum\n" + "".join(f"1,{amount}\n" for amount in amounts))
    code = "print('n', pd.read_csv('a-tidy.csv')['sum'].sum(), sep='\\n', file=open('{}', 'w'))"
    model.script = [
        block(code.format("a-results.csv")),
        block("open('a-chart.png', 'w').write('1')"),
    ]
    steps = carried_out("Add up a.csv, plot it.")
    assert (files(folder)["a-results.csv"].split()[1], steps[2].instructions) == (total, "Plot it.")


@pytest.mark.parametrize(
    "amounts",
    [["01/02/2026", "03/04/2026"], ["$5", "€5"], ["$1.200", "$2.500"], ["$5", "$5 or so"]],
)
def test_unclear_amounts_and_dates_are_left_as_they_are(folder, amounts):
    (folder / "a.csv").write_text("n,sum\n" + "".join(f"1,{amount}\n" for amount in amounts))
    assert "tidy" not in draft_plan("Add up a.csv.")


def test_a_table_from_documents_needs_no_file_name_and_no_outline(folder, model):
    (folder / "visits").mkdir()
    for number in range(4):
        (folder / f"visits/{number}.md").write_text(f"Quarry: {number} kg.")
    model.script = [json.dumps({"site": "Quarry", "honey in kg": number}) for number in range(4)]
    carried_out("From the visits make one table with the site and the honey in kg for each visit.")
    assert "visits/" not in prompt(model.requests[0])
    assert files(folder)["summary.csv"].splitlines()[:2] == [
        "file,site,honey in kg",
        "0.md,Quarry,0",
    ]
