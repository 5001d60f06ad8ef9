"""Writes the project's own questions, on seeded tables, for `evaluate.py`: FOLDER.

Prompts and repairs are tried out on these, so that other sets stay fit for measuring.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def tables():
    rng = np.random.default_rng(7)
    staff = pd.DataFrame(
        {
            "Employee ID": range(1, 241),
            "Department": rng.choice(["Sales", "Support", "R&D"], 240),
            "Annual Salary (EUR)": rng.lognormal(10.8, 0.3, 240).round(),
            "years": rng.integers(0, 30, 240),
            "rating": np.where(rng.random(240) < 0.1, np.nan, rng.uniform(1, 5, 240).round(1)),
            "remote": rng.choice(["yes", "no"], 240),
        }
    )
    orders = pd.DataFrame(
        {
            "order_date": pd.date_range("2023-01-01", periods=400).strftime("%Y-%m-%d"),
            "Region": rng.choice(["north", "south", "east"], 400),
            "Units": rng.integers(1, 40, 400),
            " Unit Price": rng.gamma(3, 6, 400).round(2),
            "returned": rng.integers(0, 2, 400),
        }
    )
    return staff, orders


def questions(staff, orders, weather):
    salary, price = staff["Annual Salary (EUR)"], orders[" Unit Price"]
    low, high = price.quantile([0.25, 0.75])
    fence = 1.5 * (high - low)
    wind = weather.wind
    scores = (wind - wind.mean()) / wind.std()
    remote = staff.remote == "yes"
    by_table = {
        "staff.csv": [
            ("What is the median salary?", {"median_salary": salary.median()}),
            (
                "Give the mean and the sample standard deviation of the rating, "
                "leaving out missing values.",
                {"mean_rating": staff.rating.mean(), "std_rating": staff.rating.std()},
            ),
            ("How many ratings are missing?", {"missing": int(staff.rating.isna().sum())}),
            (
                "Find the average salary of remote staff and of the others.",
                {"remote_mean": salary[remote].mean(), "office_mean": salary[~remote].mean()},
            ),
            (
                "What percentage of the staff have been there for more than 10 years?",
                {"percentage": 100 * (staff.years > 10).mean()},
            ),
        ],
        "orders.csv": [
            (
                "Revenue is units times unit price. What is the total revenue in the north?",
                {"north_revenue": (orders.Units * price)[orders.Region == "north"].sum()},
            ),
            (
                "Count the unit prices that lie more than 1.5 interquartile ranges outside "
                "the quartiles.",
                {"outliers": int(((price < low - fence) | (price > high + fence)).sum())},
            ),
            (
                "How many units were ordered in 2024?",
                {"units": int(orders.Units[orders.order_date >= "2024"].sum())},
            ),
        ],
        "seattle-weather.csv": [
            (
                "Work out the Pearson correlation of the highest and the lowest temperature.",
                {"correlation": weather.temp_max.corr(weather.temp_min)},
            ),
            (
                "On how many days is the z-score of the wind above 3 or below -3?",
                {"days": int((scores.abs() > 3).sum())},
            ),
            (
                "Find the range of temp_min, its largest minus its smallest value.",
                {"range": weather.temp_min.max() - weather.temp_min.min()},
            ),
            (
                "What is the mean precipitation on the days whose weather is rain?",
                {"mean_rain": weather.precipitation[weather.weather == "rain"].mean()},
            ),
        ],
    }
    return [(table, *question) for table, asked in by_table.items() for question in asked]


def main(folder):
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    weather = Path(__file__).parents[2] / "notebooks/seattle-weather.csv"
    shutil.copy(weather, folder / "tables")
    staff, orders = tables()
    staff.to_csv(folder / "tables/staff.csv", index=False)
    orders.to_csv(folder / "tables/orders.csv", index=False)
    with (folder / "questions.jsonl").open("w") as file:
        asked = questions(staff, orders, pd.read_csv(weather))
        for number, (table, text, answers) in enumerate(asked):
            labels = {k: str(v) if isinstance(v, int) else f"{v:.2f}" for k, v in answers.items()}
            row = {"id": number, "level": "own", "table": table, "question": text}
            row |= {"constraints": "Round to two decimal places.", "answers": labels}
            file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
