"""Twenty goals that name no output file, five of them in Chinese.

They were written by a model before the planner was changed for such goals, and are held out:
develop the planner on other goals.
"""

import json
import random
from collections import Counter
from collections.abc import Iterable
from statistics import correlation, mean, median

from goals import Goal, table, totals
from judges import both, chart, exactly, figure, pairs, winner

rng = random.Random(2027)


def money(low: float, high: float) -> float:
    return round(rng.uniform(low, high), 2)


def day(months: int) -> str:
    return f"2026-{rng.randint(1, months):02}-{rng.randint(1, 28):02}"


def means(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups: dict[str, list[float]] = {}
    for key, value in values:
        groups.setdefault(key, []).append(value)
    return {key: mean(group) for key, group in groups.items()}


REGIONS = ["North", "South", "East", "West"]
STATUSES = ["delivered"] * 5 + ["returned", "cancelled"]
CLIENTS = [(f"K{n}", rng.choice(["retail", "wholesale", "online"])) for n in range(101, 131)]
ORDERS = [
    (5000 + n, day(4), rng.choice(CLIENTS[:25])[0], rng.choice(REGIONS), money(20, 900), status)
    for n, status in enumerate(rng.choices(STATUSES, k=140))
]
TEAMS = ["Finance", "Legal", "Support", "Design"]
STAFF = [
    (f"E{n}", rng.choice(TEAMS), years, 31000 + 1400 * years + rng.randint(0, 18000))
    for n, years in enumerate(rng.choices(range(1, 25), k=61), 200)
]
AGENTS = ["Amara", "Bjorn", "Chen", "Dalia", "Emil"]
TICKETS = [
    (n, rng.choice(AGENTS), rng.choice(["low", "normal", "urgent"]), round(rng.uniform(1, 70), 1))
    for n in range(9000, 9120)
]
STOCK = [(f"P-{n}", rng.randint(0, 90), rng.randint(10, 35), money(2, 60)) for n in range(10, 40)]
VISITS = [(n, v, int(rng.random() < {"control": 0.2, "redesign": 0.33}[v]))
          for n, v in enumerate(rng.choices(["control", "redesign"], k=310))]  # fmt: skip
SENSORS = ["boiler", "attic", "cellar"]
READINGS = [
    (day(2), rng.choice(SENSORS), "" if rng.random() < 0.12 else round(rng.uniform(8, 34), 1))
    for _ in range(90)
]
COSTS = ["travel", "software", "rent", "training", "catering"]
SPENT = [(day(3), rng.choice(COSTS), money(50, 700)) for _ in range(70)]
SPENT_ON = totals((kind, amount) for _, kind, amount in SPENT)
BUDGET = {
    kind: round(SPENT_ON[kind] * factor, -1)
    for kind, factor in zip(COSTS, [0.8, 1.2, 1.1, 0.9, 1.3], strict=True)
}
TRIPS = [
    {"driver": rng.choice(["Ines", "Omar", "Petra"]), "km": rng.randint(12, 340)} for _ in range(45)
]
PAGES = ["/home", "/pricing", "/docs", "/signup"]
HITS = [(rng.choice(PAGES), rng.choice([200, 200, 200, 404, 500])) for _ in range(260)]
SHOPS = ["朝阳店", "海淀店", "浦东店", "天河店"]
DRINKS = {"拿铁": 28, "美式": 22, "奶茶": 18, "果汁": 25}
SOLD = [
    (day(3), rng.choice(SHOPS), drink, rng.randint(1, 12), DRINKS[drink])
    for drink in rng.choices(list(DRINKS), k=110)
]
PUPILS = [
    (f"X{n}", rng.choice(["一班", "二班", "三班"]), rng.randint(45, 99), rng.randint(40, 100))
    for n in range(301, 346)
]
PARCELS = [
    (f"D{n}", rng.choice(["顺达", "飞马", "云通"]), rng.choice(["是", "是", "是", "否"]))
    for n in range(1000, 1137)
]

orders = {"orders.csv": table("order_id,date,client_id,region,amount,status", ORDERS)}
clients = {"clients.csv": table("client_id,segment", CLIENTS)}
staff = {"staff.csv": table("employee,department,years,salary", STAFF)}
tickets = {"tickets.csv": table("ticket,agent,priority,hours_to_close", TICKETS)}
stock = {"stock.csv": table("sku,on_hand,reorder_level,unit_cost", STOCK)}
sold = {"销售.csv": table("日期,门店,商品,数量,单价", SOLD)}
pupils = {"成绩.csv": table("学号,班级,语文,数学", PUPILS)}
on_time = mean(answer == "是" for *_, answer in PARCELS)
returned = mean(order[5] == "returned" for order in ORDERS)

OPEN_GOALS = [
    Goal(
        "How much did we sell in each region? Leave out cancelled orders. The data is orders.csv.",
        orders,
        pairs(totals((o[3], o[4]) for o in ORDERS if o[5] != "cancelled")),
    ),
    Goal(
        "What share of the orders in orders.csv were returned?",
        orders,
        figure(returned, 100 * returned),
    ),
    Goal(
        "I need the total order amount by client segment, from orders.csv and clients.csv.",
        orders | clients,
        pairs(totals((dict(CLIENTS)[o[2]], o[4]) for o in ORDERS)),
    ),
    Goal(
        "Which of the clients in clients.csv have never placed an order in orders.csv?",
        orders | clients,
        exactly(set(dict(CLIENTS)) - {o[2] for o in ORDERS}, dict(CLIENTS)),
    ),
    Goal("What's our median salary?", staff, figure(median(s[3] for s in STAFF))),
    Goal(
        "Does pay go up with experience in staff.csv? Give me the correlation.",
        staff,
        figure(correlation([s[2] for s in STAFF], [s[3] for s in STAFF])),
    ),
    Goal(
        "Work out the average salary per department from staff.csv and show it as a bar chart too.",
        staff,
        both(pairs(means((s[1], s[3]) for s in STAFF)), chart),
    ),
    Goal(
        "Who takes longest on average to close urgent tickets? See tickets.csv.",
        tickets,
        winner(means((t[1], t[3]) for t in TICKETS if t[2] == "urgent")),
    ),
    Goal(
        "List the items in stock.csv that have fallen below their reorder level.",
        stock,
        exactly([s[0] for s in STOCK if s[1] < s[2]], [s[0] for s in STOCK]),
    ),
    Goal(
        "Write my manager a short note on what the inventory in stock.csv is worth in total, "
        "at cost.",
        stock,
        lambda files: figure(sum(s[1] * s[3] for s in STOCK))(
            [path for path in files if path.suffix in (".md", ".txt")]
        ),
    ),
    Goal(
        "Compare the conversion rates of the two variants in experiment.csv.",
        {"experiment.csv": table("visitor,variant,converted", VISITS)},
        pairs(means((v[1], v[2]) for v in VISITS), scales=(1, 100)),
    ),
    Goal(
        "Average temperature per sensor in readings.csv, please. Some readings are blank.",
        {"readings.csv": table("date,sensor,celsius", READINGS)},
        pairs(means((r[1], r[2]) for r in READINGS if r[2] != "")),
    ),
    Goal(
        "Check expenses.csv against budget.csv: which categories are over budget, and by how much?",
        {
            "expenses.csv": table("date,category,amount", SPENT),
            "budget.csv": table("category,budget", BUDGET.items()),
        },
        pairs({c: SPENT_ON[c] - BUDGET[c] for c in COSTS if SPENT_ON[c] > BUDGET[c]}),
    ),
    Goal(
        "How far did each driver go altogether, according to trips.json?",
        {"trips.json": json.dumps(TRIPS)},
        pairs(totals((trip["driver"], trip["km"]) for trip in TRIPS)),
    ),
    Goal(
        "Go through access.log and count the 500 errors for each page.",
        {"access.log": "".join(f"GET {page} {status}\n" for page, status in HITS)},
        pairs(Counter(page for page, status in HITS if status == 500)),
    ),
    Goal(
        "帮我算一下销售.csv里每家门店的销售额（数量乘以单价）。",
        sold,
        pairs(totals((s[1], s[3] * s[4]) for s in SOLD)),
    ),
    Goal("哪种商品卖出的数量最多？", sold, winner(totals((s[2], s[3]) for s in SOLD))),
    Goal(
        "根据 成绩.csv 统计各班的数学平均分，再画一张柱状图。",
        pupils,
        both(pairs(means((p[1], p[3]) for p in PUPILS)), chart),
    ),
    Goal(
        "把成绩.csv中语文或数学不及格（低于60分）的学生找出来。",
        pupils,
        exactly([p[0] for p in PUPILS if min(p[2:]) < 60], [p[0] for p in PUPILS]),
    ),
    Goal(
        "快递.csv 里的包裹总体准时率是多少？",
        {"快递.csv": table("单号,承运商,是否准时", PARCELS)},
        figure(on_time, 100 * on_time),
    ),
]
