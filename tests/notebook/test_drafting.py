import json

from planning import prompt
from scenes import WEATHER, drafting, revising

GOAL = """--why isn't "month #7" ({open('x', 'w')}, $HOME) wet?"""


def test_a_draft_lands_in_an_unapproved_cell_and_its_goal_is_taken_as_typed(kernel, model, folder):
    kernel.run("import os\ndef helper(): pass\nreadings = [1, 2]\n_private = 3\nclass Kind: pass")
    model.script = drafting()
    cell = kernel.run(f"%plan draft {GOAL}")
    asked = prompt(model.requests[0])
    assert f"Goal: {GOAL}" in asked
    assert "readings: list" in asked
    assert not [name for name in ("os", "helper", "_private", "Kind", "In") if f"{name}: " in asked]
    assert cell.rewritten == f"# %plan draft {GOAL}"
    assert cell.added.startswith("%%plan\n# Weather report\n")
    assert kernel.run(cell.added).reply["ename"] == "PlanNotDone"
    assert not (folder / "monthly.csv").exists()


def test_a_draft_of_several_lines_takes_no_other_plans_name(kernel, model, folder):
    kernel.run(f"%%plan\n{WEATHER}")
    model.script = drafting()
    cell = kernel.run("%%plan draft\nSum the rain.\nKeep it short?")
    assert "Sum the rain.\nKeep it short?" in prompt(model.requests[0])
    assert cell.rewritten == "# %%plan draft\n# Sum the rain.\n# Keep it short?"
    assert cell.added.startswith("%%plan\n# Weather report 2\n")
    assert (folder / "PLAN-weather-report.md").read_text() == WEATHER


def test_an_interrupt_cancels_a_draft(kernel, model, folder):
    model.script, model.latency = drafting(), 120
    cell = kernel.start("%plan draft Sum the rain.")
    kernel.until(lambda: model.requests and "The planner is working" in cell.shown())
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error == "Cancelled."
    assert not cell.reply["payload"]
    assert [path.name for path in folder.iterdir()] == ["rain.csv"]


def test_a_revision_shows_its_difference_and_needs_approval(kernel, model):
    assert kernel.run(f"%%plan --yes\n{WEATHER}").ok
    model.script = revising()
    cell = kernel.run('%plan revise --plan "Weather report" Will 3 rows do?')
    assert "Change it so: Will 3 rows do?" in prompt(model.requests[-1])
    assert "+- rows: monthly.csv >= 3" in cell.shown()
    assert cell.added.startswith("%%plan\n")
    assert cell.rewritten.startswith("# %plan revise")
    kernel.until(lambda: "Needs approval" in json.dumps(kernel.card["tree"]))


def test_a_revision_spares_a_plan_that_was_edited_meanwhile(kernel, model, folder):
    kernel.run(f"%%plan\n{WEATHER}")
    replies, path = iter(revising()), folder / "PLAN-weather-report.md"

    def edit_then_reply(_):
        path.write_text(f"{WEATHER}\nMy idea.\n")
        return next(replies)

    model.script = edit_then_reply
    assert "edited meanwhile" in kernel.run("%plan revise Will 3 rows do?").error
    assert "My idea." in path.read_text()


def test_a_draft_with_no_goal_or_no_plan_says_so_and_stays_in_its_cell(kernel, model):
    assert "Say what the plan is to do" in kernel.run("%plan draft").error
    assert "GOAL" in kernel.run("%plan draft --help").printed
    model.script = lambda request: "I would rather not."
    cell = kernel.run("%plan draft Sum the rain.")
    assert "gave no usable plan" in cell.error
    assert not cell.reply["payload"]
