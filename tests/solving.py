"""Two models, and scripts that total the sales by region in several ways."""

from contextlib import contextmanager

from mock_model import MockModel
from planning import step

TOTALS = step(
    "Totals",
    "inputs: sales.csv",
    "outputs: totals.csv",
    "columns: totals.csv :: region, total",
    say="Sum the amount for each region.",
)
PANDAS = """import pandas as pd
sales = pd.read_csv("sales.csv")
sales.groupby("region").amount.sum().rename("total").to_csv("totals.csv")
"""
MEAN = PANDAS.replace("sum()", "mean()")
LOOP = """import csv, collections
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += float(row["amount"])
with open("totals.csv", "w") as file:
    csv.writer(file).writerows([("region", "total"), *reversed(totals.items())])
"""
NO_REFUNDS = LOOP.replace('float(row["amount"])', 'max(float(row["amount"]), 0)')
SALES = "region,amount\nNorth,10\nSouth,20\nNorth,35\n"


def says(*codes, language="python"):
    return [f"```{language}\n{code}\n```" for code in codes]


@contextmanager
def two_models(configure, **settings):
    with MockModel(window=8192) as first, MockModel(window=8192) as second:
        servers = {"big": first, "small": second}
        for name, server in servers.items():
            server.pages["/v1/models"] = {"data": [{"id": name}]}
        models = {name: {"baseUrl": s.url, "tools": False} for name, s in servers.items()}
        configure(**{"models": models, "defaultModel": "big", "secondModel": "small", **settings})
        yield first, second
