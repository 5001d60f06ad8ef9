"""What JupyterLab shows and allows once a plan's cell, or what it reads, has changed."""

from planning import until
from scenes import copying


def verdicts(lab):
    """As the page shows them."""
    return lab.page.locator(".jp-MarkdownCell h4 + p > strong:first-child").all_inner_texts()


def output(lab, cell_id):
    """The cell's saved card, and its error."""
    outputs = lab.cell(cell_id)["outputs"]
    return "".join(
        each.get("data", {}).get("text/plain", each.get("evalue", "")) for each in outputs
    )


GOOD, STALE = "✓ Verified", "○ Out of date."


def test_nothing_is_decided_for_a_cell_that_says_something_else(lab, folder):
    plan = "%%plan\n" + copying("Rate", "rain.csv", "a.csv", "echo 0.5\n")
    lab.create("%load_ext dsh_notebook", plan, "%plan approve", "%plan status")
    lab.command("notebook:run-all-cells")
    lab.button("approve").wait_for()
    lab.type_into("c1", plan.replace("0.5", "0.05"))
    lab.button("approve").click()
    lab.expect_card("The cell has changed")
    lab.shoot("cell-changed")
    lab.run("c2")
    until(lambda: "The cell has changed" in output(lab, "c2"))

    lab.type_into("c1", plan)
    lab.run("c2")
    lab.button("run").wait_for()
    lab.type_into("c1", plan.replace("echo", " echo"))
    lab.button("run").click()
    lab.expect_card("The cell has changed")

    lab.run("c3")
    until(lambda: output(lab, "c3"))
    lab.on_cell("c1", "notebook:delete-cell")
    until(lambda: len(lab.cells()) == 3)
    lab.button("run").click()
    lab.expect_card("it was deleted")
    assert not (folder / "a.csv").exists()
    lab.type_into("c2", "%plan run rate")
    lab.run("c2")
    until((folder / "a.csv").exists)


def test_a_copied_cell_takes_over_nothing_unannounced(lab, folder):
    plan = "%%plan --yes\n" + copying("Rate", "rain.csv", "a.csv")
    lab.create("%load_ext dsh_notebook", plan)
    lab.command("notebook:run-all-cells")
    until(lambda: verdicts(lab) == [GOOD] and "Done" in output(lab, "c1"))
    first = lab.results()[0]["id"]
    lab.on_cell("c1", "notebook:copy-cell")
    lab.on_cell(first, "notebook:paste-cell-below")
    copy = until(lambda: lab.cells()[3:])[0]["id"]
    lab.type_into(copy, plan.replace("a.csv", "b.csv"))
    pasted = lab.page.locator('.dsh-live-card button[name="forget"]').nth(1)
    pasted.click()
    pasted.click()
    lab.expect_card("The cell has changed")

    lab.run(copy)
    until(lambda: "--yes does not apply" in output(lab, copy))
    lab.expect_card("Another cell has a different plan with this title")
    until(lambda: verdicts(lab) == [STALE] and "Out of date" in output(lab, "c1"))
    assert (folder / "a.csv").exists()
    lab.shoot("same-title")
    lab.button("approve").click()
    until(lambda: verdicts(lab) == [STALE, GOOD])
    assert "b.csv" not in lab.cell(first)["source"] + output(lab, "c1")

    lab.type_into(copy, plan.replace("a.csv", "c.csv").replace("Rate", "Other"))
    lab.command("notebook:run-all-cells")
    until(lambda: verdicts(lab) == [GOOD, GOOD] and "c.csv" in lab.results()[1]["source"])
    assert lab.results()[0]["id"] == first

    # The plan that a cell held before its title changed writes under it no more.
    lab.type_into(copy, plan.replace("a.csv", "d.csv").replace("Rate", "Third"))
    lab.run(copy)
    until(lambda: "d.csv" in lab.results()[-1]["source"])
    (folder / "rain.csv").write_text("month,rain\n")
    lab.run("c0")
    until(lambda: verdicts(lab) == [STALE, STALE])
    assert "d.csv" in lab.results()[-1]["source"]


def test_results_say_when_they_no_longer_hold(lab, folder):
    feeds = "%%plan --yes\n" + copying("First", "rain.csv", "a.csv")
    reads = "%%plan --yes\n" + copying("Second", "a.csv", "b.csv", "touch extra.tmp\n")
    append = "open('rain.csv', 'a').write('12,1\\n');"
    lab.create("%load_ext dsh_notebook", feeds, reads, append)
    for cell in ("c0", "c1", "c2"):
        lab.run(cell)
    until(lambda: verdicts(lab) == [GOOD, GOOD])
    lab.run("c3")
    until(lambda: verdicts(lab) == [STALE, GOOD] and "Out of date" in output(lab, "c1"))

    lab.restart_kernel()
    lab.run("c0")
    lab.run("c1")
    until(lambda: verdicts(lab) == [GOOD, STALE] and "Out of date" in output(lab, "c2"))
    lab.shoot("out-of-date")

    lab.run("c2")
    until(lambda: verdicts(lab) == [GOOD, GOOD])
    (folder / "b.csv").write_text("month,rain\n1,0\n")
    lab.run("c2")
    until(lambda: verdicts(lab) == [GOOD, "✎ Edited by you"])
    lab.type_into("c1", feeds.replace("- inputs", "- inptus"))
    lab.run("c1")
    until(lambda: verdicts(lab)[0] == STALE)
    lab.command("notebook:hide-all-cell-code")
    lab.shoot("edited")
