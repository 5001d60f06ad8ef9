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
    sizes = {f"lab_{n}": rng.normal(50, 9, 300).round(1) for n in range(1, 9)}
    visits = pd.DataFrame(
        {
            "VisitId": range(300),
            "Ward": rng.choice(["A", "B", "C"], 300),
            "Age": np.where(rng.random(300) < 0.15, np.nan, rng.integers(18, 95, 300)),
            "Stay": rng.exponential(5, 300).round(1),
            "Cost": rng.lognormal(7, 0.8, 300).round(2),
            "Readmitted": rng.integers(0, 2, 300),
            "Note": rng.choice(["", "", "", "fell", "fever"], 300),
            **sizes,
        }
    )
    return staff, orders, visits


def wordy_questions(visits):
    """As a colleague would put them: with the method, and with things that need no doing."""
    cost, stay, age = visits.Cost, visits.Stay, visits.Age
    daily = cost / (stay + 1)
    return [
        (
            "Give the mean cost of a visit. Use pandas' own function, and ignore any missing or "
            "invalid values in that column.",
            {"mean_cost": cost.mean()},
        ),
        (
            "Is the length of stay skewed? Use pandas' skew on the 'Stay' column, after making "
            "sure that it has no gaps. A value above 0.5 counts as skewed.",
            {"skewness": stay.skew()},
        ),
        (
            "How closely does age go with cost? Use Pearson's coefficient, and leave out the "
            "visits where either is missing.",
            {"r": age.corr(cost)},
        ),
        (
            "Make a new column, the cost divided by the stay plus one. What are its median and "
            "its largest value? Do not change the data otherwise.",
            {"median_daily": daily.median(), "max_daily": daily.max()},
        ),
        (
            "Look for unusual costs by the z-score, with the sample standard deviation. A cost "
            "is unusual if its score is beyond 3 on either side. How many are there?",
            {"unusual": int((((cost - cost.mean()) / cost.std()).abs() > 3).sum())},
        ),
        (
            "Fill the gaps in 'Age' with the column's median. What is the mean age then? "
            "Drop no rows.",
            {"mean_age": age.fillna(age.median()).mean()},
        ),
        (
            "Compare the wards: give the mean stay in ward A, in ward B and in ward C.",
            {f"stay_{ward}": stay[visits.Ward == ward].mean() for ward in "ABC"},
        ),
        (
            "Among the readmitted (where 'Readmitted' is 1), what are the mean and the standard "
            "deviation of lab_3? Use the sample formula. Assume that the data is clean.",
            {
                "mean": visits.lab_3[visits.Readmitted == 1].mean(),
                "deviation": visits.lab_3[visits.Readmitted == 1].std(),
            },
        ),
    ]


def untidy_tables():
    """As exports from other programs come."""
    rng = np.random.default_rng(11)
    flats = pd.DataFrame(
        {
            "District": rng.choice(["Old Town", "Harbour", "Hills", "Airport"], 260),
            "Rent": rng.integers(600, 3200, 260),
            "Area": rng.integers(25, 140, 260),
            "Floor": np.where(rng.random(260) < 0.06, np.nan, rng.integers(0, 12, 260)),
            "Occupancy": rng.integers(55, 101, 260),
            "Listed": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 365, 260), "D"),
        }
    )
    flats["Rent"] += flats.Area * 9
    written = flats.assign(
        Rent=flats.Rent.map("${:,}".format),
        Area=flats.Area.map("{} m2".format),
        Floor=flats.Floor.map(lambda floor: "?" if np.isnan(floor) else f"{floor:.0f}"),
        Occupancy=flats.Occupancy.map("{}%".format),
        Listed=flats.Listed.dt.strftime("%d/%m/%Y"),
    )
    pumps = pd.DataFrame({"flow": rng.gamma(9, 2, 180).round(2), "head": rng.normal(31, 4, 180)})
    pumps = pumps.assign(head=pumps["head"].round(2), power=lambda p: p.flow * p["head"] / 90)
    pumps["power"] = (pumps.power + rng.normal(0, 0.4, 180)).round(3)
    units = pd.DataFrame([{"flow": "l/s", "head": "m", "power": "kW"}])
    return flats, written, pumps, pd.concat([units, pumps])


def harder_questions(flats, pumps, visits):
    per_area = flats.Rent / flats.Area
    slope, intercept = np.polyfit(pumps.flow, pumps.power, 1)
    errors = pumps.power - (slope * pumps.flow + intercept)
    low, high = visits.Cost.quantile([0.25, 0.75])
    inside = visits.Cost.between(low - 1.5 * (high - low), high + 1.5 * (high - low))
    old = visits[(visits.Age >= 65) & (visits.Ward != "C")]
    scaled = (pumps.flow - pumps.flow.min()) / (pumps.flow.max() - pumps.flow.min())
    return {
        "flats.csv": [
            ("What is the mean rent?", {"mean_rent": flats.Rent.mean()}),
            (
                "What is the median rent per square metre in the Harbour district?",
                {"median": per_area[flats.District == "Harbour"].median()},
            ),
            ("Give the mean floor, where it is known.", {"mean_floor": flats.Floor.mean()}),
            (
                "How many flats were listed in March, and what is their mean occupancy in percent?",
                {
                    "flats": int((flats.Listed.dt.month == 3).sum()),
                    "occupancy": flats.Occupancy[flats.Listed.dt.month == 3].mean(),
                },
            ),
            (
                "Find the Pearson correlation between area and rent.",
                {"r": flats.Area.corr(flats.Rent)},
            ),
            (
                "By how much does the highest mean rent of a district exceed the lowest?",
                {"gap": np.ptp(flats.groupby("District").Rent.mean())},
            ),
        ],
        "pumps.csv": [
            ("What is the mean flow?", {"mean_flow": pumps.flow.mean()}),
            (
                "Fit a straight line of power on flow by least squares, on all rows. Give its "
                "slope and the root of the mean squared error.",
                {"slope": slope, "rmse": (errors**2).mean() ** 0.5},
            ),
            (
                "Scale the flow to lie between 0 and 1. Give the mean and the population standard "
                "deviation of the scaled flow.",
                {"mean": scaled.mean(), "deviation": scaled.std(ddof=0)},
            ),
        ],
        "visits.csv": [
            (
                "Remove the visits whose cost lies more than 1.5 interquartile ranges outside the "
                "quartiles. How many are removed, and what is the mean cost before and after?",
                {
                    "removed": int((~inside).sum()),
                    "before": visits.Cost.mean(),
                    "after": visits.Cost[inside].mean(),
                },
            ),
            (
                "For patients of 65 or older outside ward C, give the percentage readmitted and "
                "the median stay.",
                {"percentage": 100 * old.Readmitted.mean(), "median_stay": old.Stay.median()},
            ),
            (
                "Group the patients as young (under 40), middle (40 to 64) and old (65 and over), "
                "leaving out unknown ages. Give the mean cost of each group.",
                {
                    "young": visits.Cost[visits.Age < 40].mean(),
                    "middle": visits.Cost[visits.Age.between(40, 64)].mean(),
                    "old": visits.Cost[visits.Age >= 65].mean(),
                },
            ),
        ],
    }


def questions(staff, orders, visits, weather):
    salary, price = staff["Annual Salary (EUR)"], orders[" Unit Price"]
    low, high = price.quantile([0.25, 0.75])
    fence = 1.5 * (high - low)
    wind = weather.wind
    scores = (wind - wind.mean()) / wind.std()
    remote = staff.remote == "yes"
    return {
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
        "visits.csv": wordy_questions(visits),
    }


def main(folder):
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    weather = Path(__file__).parents[2] / "notebooks/seattle-weather.csv"
    shutil.copy(weather, folder / "tables")
    staff, orders, visits = tables()
    staff.to_csv(folder / "tables/staff.csv", index=False)
    orders.to_csv(folder / "tables/orders.csv", index=False)
    visits.to_csv(folder / "tables/visits.csv", index=False)
    flats, written_flats, pumps, written_pumps = untidy_tables()
    written_flats.to_csv(folder / "tables/flats.csv", index=False)
    written_pumps.to_csv(folder / "tables/pumps.csv", index=False)
    levels = {
        "own": questions(staff, orders, visits, pd.read_csv(weather)),
        "harder": harder_questions(flats, pumps, visits),
    }
    asked = [
        (level, table, *question)
        for level, by_table in levels.items()
        for table, some in by_table.items()
        for question in some
    ]
    with (folder / "questions.jsonl").open("w") as file:
        for number, (level, table, text, answers) in enumerate(asked):
            labels = {k: str(v) if isinstance(v, int) else f"{v:.2f}" for k, v in answers.items()}
            row = {"id": number, "level": level, "table": table, "question": text}
            row |= {"constraints": "Round to two decimal places.", "answers": labels}
            file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
