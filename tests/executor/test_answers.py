"""Scripts that compute their results are kept, and those that hold them are not."""

import pytest
from mock_model import call
from planning import REPORT, run, step

DATA = "region,status,amount\nNorth,paid,1200.5\nSouth,paid,830\nEast,void,47\nNorth,paid,5\n"
READ = 'import json\nimport pandas as pd\ndf = pd.read_csv("sales.csv")\n'
TASK = "Report on the paid sales: the top three regions, with 20% tax."

COMPUTING = [
    'open("r.md", "w").write(f"# Sales report\\n\\nTotal: {df.amount.sum():,.2f}")',
    'paid = df[df.status == "paid"]; open("r.md", "w").write(str(paid.amount.sum() * 1.2))',
    'open("r.md", "w").write(df[df.status != "void"].nlargest(3, "amount").to_csv(index=False))',
    'top = df.iloc[0]\nopen("r.md", "w").write(f"{top.region} has the most sales in the table.")',
    '"""North sold 1200.5 in all."""\nprint("North is first."); df.round(4).to_csv("r.md")',
    'df.plot.bar(figsize=(10, 5), rot=47).figure.savefig("c.png", dpi=150); df.to_csv("r.md")',
    'open("r.md", "w").write("Good month." if df.amount.sum() > 0 else "Bad month.")',
    'json.dump({"n": len(df), "top": df.region[0]}, open("r.md", "w", encoding="utf-8"), indent=4)',
    'open("r.md", "w").write("| Region | Sum |\\n|---|---:|\\n| %s | %.2f |" % ("All", len(df)))',
    'open("r.md", "w").write(f"销售总额为 {df.amount.sum()} 元。")',
]
COMPUTING += [
    'open("r.md", "w").write("## 5. Sums\\n" + "=" * 47 + f"\\n{df.amount.sum()}")',
    'TOP = 5\ndf.nlargest(TOP, "amount").to_csv("r.md")',
    'n = {"missing": 0}\nn["missing"] += len(df) - len(df)\njson.dump(n, open("r.md", "w"))',
]
HOLDING = [
    'open("r.md", "w").write(f"Rows: {len(df)}. Total: 2,082.50")',
    'open("r.md", "w").write(f"Best region: north, of {len(df)}")',
    'open("r.md", "w").write(f"Total: {df.amount.sum()}. Sales were strong this month.")',
    'open("r.md", "w").write(f"共 {len(df)} 行。本月销售表现良好。")',
    'open("r.md", "w").write(f"# T\\n{len(df)}\\n- one region leads all of the others by far")',
    'open("r.md", "w").write(str({r: df[df.region == r].amount.sum() for r in ["North", "East"]}))',
    'open("r.md", "w").write(str(df.query("region == \'South\'").amount.sum()))',
    'regions = 4\nopen("r.md", "w").write(f"{df.amount.sum()} in {regions} regions")',
    'open("r.md", "w").write(str(df[df.amount < 1200.5].amount.sum()))',
    'total = 2082.5\nopen("r.md", "w").write(f"{len(df)} {total}")',
    'json.dump({"n": len(df), "regions": 3}, open("r.md", "w"))',
    'json.dump({"n": len(df), "trend": "up"}, open("r.md", "w"))',
    'open("r.md", "w").write("yes")',
]


def not_kept(folder, model, *acts):
    (folder / "sales.csv").write_text(DATA)
    model.script = [*acts, REPORT]
    (view,) = run(step("Report", "inputs: sales.csv", "outputs: r.md", say=TASK)).steps
    assert view.status == "ok"
    return view.not_kept


@pytest.mark.parametrize("code", COMPUTING)
def test_a_script_that_computes_is_kept(folder, model, code):
    assert not_kept(folder, model, call("run_python", code=READ + code)) == ""


@pytest.mark.parametrize("code", HOLDING)
def test_a_script_that_holds_an_answer_is_not(folder, model, code):
    assert "its script holds" in not_kept(folder, model, call("run_python", code=READ + code))


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("awk -F, 'NR>1 {s+=$3} END {print \"Total\", s}' sales.csv > r.md", True),
        ("tail -n +2 sales.csv | cut -d, -f1 | sort -u > r.md", True),
        ("grep North sales.csv > r.md", False),
        ("(wc -l < sales.csv; echo Mean 520.625) > r.md", False),
    ],
)
def test_so_it_is_with_the_shell(folder, model, command, is_kept):
    assert (not_kept(folder, model, call("bash", command=command)) == "") == is_kept


def test_a_figure_that_an_earlier_call_printed_is_not_kept(folder, model):
    mean = call("run_python", code=READ + "print(df.amount.mean())")
    above = call("run_python", code=READ + 'df[df.amount > 520.625].to_csv("r.md")')
    assert "520.625" in not_kept(folder, model, mean, above)
