import json
import re
import threading

import pytest
from mock_model import call
from planning import until
from playwright.sync_api import expect
from scenes import ENDLESS, TOTALS, WEATHER, drafting, revising, worker

CHART = """
## Chart
- inputs: monthly.csv
- outputs: rain.png
- run: python

```python
import pandas as pd
pd.read_csv("monthly.csv").plot.bar(x="month", figsize=(5, 2.2), rot=0).figure.savefig("rain.png")
```
"""
MARKUP = r"<b>bold</b> costs $5 and $6 \(x\) ![p](http://pics.invalid/a.png) www.site.invalid"


def verified(lab):
    return ["✓ Verified" in cell["source"].split("\n\n")[1] for cell in lab.results()]


def test_approve_see_results_save_and_reopen(lab, model, folder):
    model.script = worker(TOTALS, f"November is the wettest. {MARKUP}")
    lab.create("%load_ext dsh_notebook", f"%%plan\n{WEATHER}{CHART}", "print('later')")
    lab.command("notebook:run-all-cells")
    lab.expect_card("Needs approval")
    assert lab.page.locator(".dsh-live-card details").count() == 0
    assert not model.requests
    assert lab.cell("c2")["outputs"] == []
    lab.shoot("unapproved")

    lab.button("approve").press("Enter")
    lab.expect_card("3 of 3 steps verified")
    until(lambda: verified(lab) == [True] * 3)
    assert [cell["id"][:3] for cell in lab.cells()] == ["c0", "c1", "dsh", "dsh", "dsh", "c2"]
    summary = lab.page.locator(".jp-MarkdownCell blockquote").first
    expect(summary).to_contain_text(MARKUP)
    assert summary.locator("a, b, img, mjx-container").count() == 0
    until(lambda: len(lab.cell("c1")["outputs"]) == 1)
    lab.command("notebook:hide-all-cell-code")
    lab.shoot("result-cells")

    first = lab.results()[0]
    lab.type_into(first["id"], first["source"] + "\n\nMy own note.")
    requests = len(model.requests)
    lab.restart_kernel()
    expect(lab.page.locator(".dsh-live-card")).to_have_count(0)
    lab.command("notebook:run-all-cells")
    until(lambda: lab.cell("c2")["outputs"])
    lab.button("undo").wait_for()
    assert len(model.requests) == requests
    assert verified(lab) == [True] * 3
    assert lab.results()[0]["source"].endswith("My own note.")

    until(lambda: len(lab.cell("c1")["outputs"]) == 1)
    assert "widget-view" not in json.dumps(lab.save()["cells"])
    lab.shut_kernel_down()
    lab.open()
    expect(lab.page.locator(".dsh-card")).to_contain_text("3 of 3 steps verified")
    expect(lab.page.locator(".jp-MarkdownCell table")).to_contain_text("171.5")
    lab.page.wait_for_function("document.querySelector('.jp-MarkdownCell img')?.naturalWidth > 0")
    lab.shoot("reopened")


def test_buttons_work_while_the_cell_blocks_and_output_stays_in_its_cell(lab):
    lab.create("%load_ext dsh_notebook", f"%%plan --yes\n{ENDLESS}", "print('mine')")
    lab.command("notebook:run-all-cells")
    lab.expect_card("tick 3")
    expect(lab.page.locator("#jp-main-statusbar")).to_contain_text("Busy")
    lab.shoot("running")
    lab.button("stop").click()
    lab.expect_card("Stopped")
    until(lambda: lab.cell("c1")["outputs"][-1].get("ename") == "PlanNotDone")
    assert lab.cell("c2")["outputs"] == []

    lab.button("resume").click()
    lab.expect_card("Running")
    lab.run("c2")
    until(lambda: lab.cell("c2")["outputs"])
    lab.save()
    lab.open()
    lab.expect_card("tick")
    assert [output["text"] for output in lab.cell("c2")["outputs"]] == ["mine\n"]
    lab.button("stop").click()
    until(lambda: "Stopped" in lab.cell("c1")["outputs"][0]["data"]["text/plain"])


def test_fail_retry_split_accept_stop_point_restart_resume_and_undo(lab, model, folder):
    parts = [
        {"title": "Clean", "instructions": "Copy the readings as they are.", "outputs": ["c.csv"]},
        {"title": "Add up", "instructions": "Add the readings up.", "outputs": ["monthly.csv"]},
    ]
    attempts = []

    def code(request):
        if "Copy the readings as they are." in request:
            return "open('c.csv', 'w').write(open('rain.csv').read())"
        return TOTALS

    def failing(request):
        if re.search(r"\bsplit\b", request["messages"][0]["content"]):
            return json.dumps({"parts": parts})
        if request["messages"][-1]["role"] == "user" and len(request["messages"]) == 2:
            attempts.append(request)
            return call("write", file_path="monthly.csv", content="month\n1\n")
        return "Summary: All done."

    model.script = failing
    plan = WEATHER.replace("- rows:", "- stop: yes\n- rows:")
    lab.create("%load_ext dsh_notebook", f"%%plan --yes\n{plan}", "%plan resume")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    lab.command("notebook:run-all-cells")
    lab.expect_card("proposes to split step 1")
    assert len(attempts) == 2
    assert not (folder / "monthly.csv").exists()
    lab.shoot("split-dark")

    lab.button("retry").click()
    until(lambda: len(attempts) == 4)
    lab.expect_card("proposes to split step 1")
    model.script = worker(code)
    lab.button("accept-split").click()
    until(lambda: "## Add up" in lab.cell("c1")["source"])
    assert lab.cell("c1")["source"].startswith("%%plan\n")
    lab.expect_card("Changed since you approved it")
    lab.shoot("changed-dark")

    lab.button("approve").click()
    lab.expect_card("2 of 3 steps verified")
    lab.button("resume").wait_for()
    until(lambda: verified(lab) == [True, True])
    assert not (folder / "count.txt").exists()

    lab.restart_kernel()
    lab.run("c0")
    lab.run("c2")
    lab.expect_card("3 of 3 steps verified")
    until(lambda: verified(lab) == [True, True, True])
    assert lab.cells()[-1]["id"] == "c2"
    assert (folder / "count.txt").read_text() == "4"

    lab.button("undo").click()
    assert (folder / "count.txt").exists()
    lab.button("undo").click()
    until(lambda: verified(lab) == [True, True, False])
    assert not (folder / "count.txt").exists()
    lab.command("notebook:hide-all-cell-code")
    lab.shoot("undone-dark")


@pytest.mark.parametrize("lab", ["jupyterlab", "notebook"], indirect=True)
def test_from_a_goal_to_a_reopened_report(lab, model, folder, home):
    model.script = drafting()
    lab.create("%load_ext dsh_notebook", "%plan draft Is July dry?", "", "%dsh settings")
    lab.run("c0")
    lab.run("c1")
    until(lambda: lab.cell("c1")["source"] == "# %plan draft Is July dry?")
    plan = lab.cells()[2]["id"]
    model.script = revising()
    lab.type_into("c2", "%plan revise Three rows will do.")
    lab.run("c2")
    until(lambda: ">= 3" in lab.cell(plan)["source"] and lab.cell("c2")["source"][0] == "#")
    lab.shoot(f"revised-{lab.program}")

    answer, works = threading.Event(), worker(TOTALS)
    model.script = lambda request: answer.wait(120) and works(request)
    lab.type_into(plan, f"{lab.cell(plan)['source']}\n\n{WEATHER[WEATHER.index('## Count') :]}")
    lab.run(plan)
    lab.button("approve").click()
    lab.expect_card("Running")
    lab.save()
    lab.open()
    lab.button("pause").click()
    lab.expect_card("Pausing")
    answer.set()
    lab.expect_card("You paused it")
    assert not (folder / "count.txt").exists()
    lab.button("resume").click()
    until(lambda: verified(lab) == [True, True])

    lab.command("notebook:run-all-cells")
    lab.page.get_by_role("button", name="Save", exact=True).wait_for()
    lab.page.get_by_role("tab", name="Runner").click()
    lab.page.get_by_label("Language", exact=True).select_option("zh")
    lab.page.get_by_role("button", name="Save", exact=True).click()
    lab.expect_card("已验证 2/2 步")
    assert "language: zh" in (home / "settings.yaml").read_text()
    lab.button("log").click()
    lab.expect_card("Summed the rain by month.")
    lab.command("notebook:hide-all-cell-code")
    lab.shoot(f"chinese-{lab.program}")

    until(lambda: "已完成" in lab.cell(plan)["outputs"][0]["data"]["text/plain"])
    lab.save()
    lab.shut_kernel_down()
    lab.open()
    expect(lab.page.locator(".dsh-card")).to_contain_text("已验证 2/2 步")
    expect(lab.page.locator(".jp-MarkdownCell table")).to_contain_text("171.5")


def test_a_substitute_model_and_results_without_inserted_cells(lab, home):
    theirs = WEATHER.replace("- rows:", "- model: theirs\n- rows:")
    lab.create("%load_ext dsh_notebook", f"%%plan --yes\n{theirs}")
    lab.command("notebook:run-all-cells")
    offer = lab.page.get_by_role("button", name="Use mock instead of theirs")
    offer.wait_for()
    lab.shoot("substitute")
    offer.click()
    until(lambda: lab.cell("c1")["source"] == f"%%plan\n{WEATHER}".rstrip())

    (home / "settings.yaml").write_text("plan-runner: {insertCells: false}")
    lab.run("c1")
    lab.button("approve").click()
    expect(lab.page.locator(".jp-OutputArea table")).to_contain_text("171.5")
    assert len(lab.cells()) == 2
