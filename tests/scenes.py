"""Small plans and a scripted model that does their steps, for the tests of the interfaces."""

import json
from contextlib import contextmanager

from mock_model import MockModel, call

RAIN = "month,rain\n1,120.5\n1,22\n2,88\n7,9.5\n11,150\n11,21.5\n"
TOTALS = """\
import csv, collections
totals = collections.Counter()
for row in csv.DictReader(open("rain.csv")):
    totals[row["month"]] += float(row["rain"])
with open("monthly.csv", "w") as file:
    csv.writer(file).writerows([("month", "rain"), *totals.items()])
print("Wettest month:", max(totals, key=totals.get))
"""
WEATHER = """\
# Weather report
Find out how the rain is spread over the year.

## Monthly totals
- inputs: rain.csv
- outputs: monthly.csv
- columns: monthly.csv :: month, rain
- rows: monthly.csv >= 4

Sum the rain per calendar month.

## Count
- inputs: monthly.csv
- outputs: count.txt
- run: python

```python
open("count.txt", "w").write(str(len(open("monthly.csv").readlines()) - 1))
```
"""
# It goes on for as long as it is allowed to.
ENDLESS = """\
# Endless
Keep printing until someone stops it.

## Tick
- outputs: ticks.txt
- run: python

```python
import itertools, time
for n in itertools.count():
    print("tick", n)
    time.sleep(0.2)
```
"""
# Its one step writes down the value that it was given.
SAYING = """\
# Saying
params: month = jan

## Say
- inputs: none
- outputs: said
- run: sh

```sh
printf %s "$DSH_PARAM_MONTH" > said
```
"""


def copying(title, source, target, before=""):
    """A plan of one `run` step. `before` is shell code that it runs first."""
    fields = f"- inputs: {source}\n- outputs: {target}\n- run: sh"
    return f"# {title}\n\n## Copy\n{fields}\n\n```sh\n{before}cp {source} {target}\n```\n"


def worker(code, summary="Summed the rain by month."):
    """A model that runs `code` (or what that function makes of the request), then reports."""

    def answer(request):
        if any(message["role"] == "tool" for message in request["messages"]):
            return f"Summary: {summary}"
        return call("run_python", code=code(json.dumps(request)) if callable(code) else code)

    return answer


def totals_step(rows=4):
    return call(
        "plan_add_step",
        title="Monthly totals",
        instructions="Sum the rain per calendar month.",
        inputs="rain.csv",
        outputs="monthly.csv",
        checks=f"rows: monthly.csv >= {rows}",
    )


def drafting():
    """What a planner replies to write a plan of one step."""
    begin = call("plan_begin", name="Weather report", objective="See how the rain is spread.")
    return [begin, totals_step(), "Done"]


def revising():
    """What a planner replies to lower the first step's check to 3 rows."""
    return [totals_step(3), "Done"]


def write_notebook(path, *sources):
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [blank | {"id": f"c{n}", "source": text} for n, text in enumerate(sources)]
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}}
    path.write_text(json.dumps(notebook | {"cells": cells}))


@contextmanager
def weather_model(folder, monkeypatch):
    """The data and the model for WEATHER, set up for every process that the test starts."""
    (folder / "rain.csv").write_text(RAIN)
    with MockModel(worker(TOTALS)) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        yield model
