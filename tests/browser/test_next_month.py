import json
import subprocess
import sys
import threading

from openpyxl import Workbook
from planning import until
from playwright.sync_api import expect
from scenes import ENDLESS, WEATHER
from scripting import scripts, without_model

SALES = """\
# Sales
params: month = 2026-10
Report on a month's sales.

## Totals
- inputs: sales-{{month}}.xlsx
- outputs: totals-{{month}}.csv
- columns: totals-{{month}}.csv :: region, amount

Sum the amount for each region.

## Report
- inputs: totals-{{month}}.csv
- outputs: report-{{month}}.md

Name the best region and its amount.
"""
TOTALS = """\
import pandas as pd
sales = pd.read_excel("sales-2026-10.xlsx")
sales.groupby("region").amount.sum().to_csv("totals-2026-10.csv")
"""
REPORT = """\
import pandas as pd
best = pd.read_csv("totals-2026-10.csv").sort_values("amount").iloc[-1]
open("report-2026-10.md", "w").write(f"{best.region} leads with {best.amount}.")
"""
WORDS = "Leave out refunds: a, b, dd, 00 # 退款?"  # outside a box, these keys are shortcuts


def analyst(prompt):
    if "Name the best region" in prompt:
        return REPORT
    return (
        TOTALS.replace("sales.group", "sales[~sales.refunded].group") if WORDS in prompt else TOTALS
    )


def write_sales(path, *rows):
    book = Workbook()
    for row in [("region", "amount", "refunded"), *rows]:
        book.active.append(row)
    book.save(path)


def git(folder, *words):
    who = [
        "-c",
        "user.name=Ann",
        "-c",
        "user.email=ann@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)


def box(lab, step):
    return lab.page.locator(".dsh-live-card .dsh-fix").nth(step - 1)


def test_october_is_corrected_on_the_card_and_november_needs_no_model(
    lab, model, folder, tmp_path, monkeypatch
):
    write_sales(
        folder / "sales-2026-10.xlsx",
        ("North", 70, False),
        ("South", 40, False),
        ("South", 50, True),
    )
    model.script = scripts(analyst)
    lab.create("%load_ext dsh_notebook", f"%%plan --yes --set month=2026-10\n{SALES}")
    lab.command("notebook:run-all-cells")
    until(lambda: "South leads with 90." in str(lab.results()))

    box(lab, 1).locator(".dsh-link").click()
    lab.page.keyboard.type(WORDS)
    assert len(lab.cells()) == 4
    lab.command("notebook:hide-all-cell-code")
    lab.shoot("fix-typed")
    lab.button("fix").click()
    until(lambda: f"Correction: {WORDS}" in lab.cell("c1")["source"])
    assert lab.cell("c1")["source"].startswith("%%plan --set month=2026-10\n")
    expect(box(lab, 1).locator("textarea")).to_have_value("")
    expect(lab.page.locator(".dsh-live-card").get_by_text("pd.read_excel")).to_be_visible()
    lab.shoot("fix-unapproved")
    lab.button("approve").click()
    until(lambda: "North leads with 70." in str(lab.results()))
    lab.expect_card("Its kept script did the work, with no model: PLAN-sales.code/report.py")
    lab.expect_card("+sales[~sales.refunded]")
    until(lambda: "Done" in lab.cell("c1")["outputs"][0]["data"]["text/plain"])
    expect(lab.page.locator(".jp-MarkdownCell blockquote").last).to_have_text(
        "North leads with 70."
    )
    lab.shoot("fix-done")
    lab.save()

    git(folder, "init", "-q")
    git(folder, "add", "--", ".", ":!.ipynb_checkpoints")
    git(folder, "commit", "-qm", "Report on October")
    git(tmp_path, "clone", "-q", str(folder), str(copy := tmp_path / "clone"))
    without_model(monkeypatch)
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", str(tmp_path / "empty"))
    asked = len(model.requests)
    write_sales(
        copy / "sales-2026-11.xlsx", ("North", 99, True), ("East", 12, False), ("East", 30, False)
    )
    run = [sys.executable, "-m", "dsh_notebook", "run", lab.name, "--yes", "--set", "month=2026-11"]
    subprocess.run(run, cwd=copy, check=True)
    assert (copy / "report-2026-11.md").read_text() == "East leads with 42."
    assert (copy / "report-2026-10.md").read_text() == "North leads with 70."
    assert len(model.requests) == asked
    *_, totals, report = cells = json.loads((copy / lab.name).read_text())["cells"]
    assert len(cells) == 4
    assert "**For** month = 2026-11" in "".join(totals["source"])
    assert "East leads with 42." in "".join(report["source"])


def test_typing_survives_redraws_and_run_all_saves_the_same_bytes(lab, model, folder, home):
    (home / "settings.yaml").write_text("plan-runner: {language: zh}")
    lab.create("%load_ext dsh_notebook", f"%%plan --yes\n{WEATHER}", "print('end')")

    def run_all_and_save():
        lab.command("notebook:clear-all-cell-outputs")
        lab.command("notebook:run-all-cells")
        until(lambda: lab.cell("c2")["outputs"] and len(lab.results()) == 2)
        until(lambda: len(lab.cell("c1")["outputs"]) == 1 and lab.cell("c2")["execution_count"])
        lab.save()
        return (folder / lab.name).read_text()

    first = run_all_and_save()
    lab.restart_kernel()
    assert run_all_and_save() == first

    (folder / "copy.ipynb").write_text(first)
    lab.command("docmanager:open", path="copy.ipynb", kernelPreference={"shouldStart": False})
    expect(lab.page.locator(".dsh-card")).to_have_count(2)
    assert lab.page.locator(".dsh-live-card").count() == 1
    lab.command("docmanager:open", path=lab.name)

    answer = threading.Event()
    model.script = lambda request: answer.wait(60) and '```python\nopen("count.txt", "w")\n```'
    box(lab, 2).locator(".dsh-link").click()
    lab.page.keyboard.type("留空")
    lab.page.keyboard.press("Control+Enter")
    lab.button("cancel-fix").wait_for()
    lab.command("notebook:hide-all-cell-code")
    lab.shoot("fix-editing-chinese")
    lab.button("cancel-fix").click()
    lab.expect_card("已取消")
    expect(box(lab, 2).locator("textarea")).to_have_value("留空")
    answer.set()
    lab.type_into("c2", "%plan fix --yes 留空?")
    lab.run("c2")
    until(lambda: lab.cell("c2")["source"] == "# %plan fix --yes 留空?")
    until(lambda: "Correction: 留空?" in lab.cell("c1")["source"])
    expect(lab.page.locator(".dsh-live-card")).not_to_contain_text("已取消")
    lab.shoot("fix-unapproved-chinese")

    # Each step that ends has JupyterLab render the cell's output anew, under the box.
    waits = "".join(
        f"## Wait {n}\n- inputs: none\n- run: sh\n```sh\nsleep {n / 2}\n```\n" for n in range(1, 6)
    )
    lab.type_into("c1", "%%plan --yes\n" + ENDLESS.replace("## Tick", f"{waits}## Tick"))
    lab.run("c1")
    lab.button("stop").wait_for()
    cells = [cell["id"] for cell in lab.cells() if "dsh" not in cell["metadata"]]
    box(lab, 6).locator(".dsh-link").click()
    lab.page.keyboard.type(WORDS, delay=80)
    lab.page.keyboard.press("Shift+Enter")
    lab.button("stop").click()
    lab.button("resume").wait_for()
    expect(box(lab, 6).locator("textarea")).to_have_value(f"{WORDS}\n")
    assert [cell["id"] for cell in lab.cells() if "dsh" not in cell["metadata"]] == cells
    lab.run("c1")
    lab.button("stop").wait_for()
    expect(box(lab, 6).locator("textarea")).to_have_value(f"{WORDS}\n")
    lab.button("stop").click()
