"""`%%agent` in a real JupyterLab: whose question is answered, and whose conversation goes on."""

from lab import PANEL
from mock_model import call
from planning import prompt, until
from playwright.sync_api import expect


def test_an_interrupted_question_s_box_answers_no_later_one(lab, model, folder):
    (folder / "keep.txt").write_text("mine")
    model.script = [call("bash", command="echo > new.txt"), "Made."]
    lab.create("%load_ext dsh_notebook", "%%agent\nMake a file.", "%%agent\nTidy up.")
    boxes = lab.page.locator(".jp-Stdin-input")
    lab.run("c0")
    lab.run("c1")
    boxes.wait_for()
    lab.command("notebook:interrupt-kernel")
    until(lambda: "Interrupted" in str(lab.cell("c1")["outputs"]))

    model.script = [call("bash", command="rm keep.txt"), "Removed."]
    lab.run("c2")
    expect(boxes).to_have_count(2)
    for answer in "yn":
        boxes.first.fill(answer)
        boxes.first.press("Enter")
        expect(boxes).to_have_count(1 if answer == "y" else 0)
    until(lambda: "requests" in str(lab.cell("c2")["outputs"]))
    assert (folder / "keep.txt").exists()

    model.script = [call("bash", command="rm keep.txt"), "Removed."]
    lab.run("c2")
    boxes.fill("y")
    boxes.press("Enter")
    until(lambda: not (folder / "keep.txt").exists())
    assert not (folder / "new.txt").exists()


def test_a_conversation_follows_a_rename_and_not_the_old_name(lab, model):
    def say(cell, message):
        """What the model is sent."""
        lab.type_into(cell, f"%%agent\n{message}")
        lab.run("c0")
        lab.run(cell)
        return until(lambda: next((prompt(r) for r in model.requests if message in prompt(r)), ""))

    model.script = lambda request: "Noted."
    lab.create("%load_ext dsh_notebook", "", "")
    say("c1", "The code word is heron.")
    until(lambda: "request" in str(lab.cell("c1")["outputs"]))
    lab.save()
    lab.page.evaluate(f"{PANEL}.context.rename('birds.ipynb')")
    lab.page.wait_for_function(f"{PANEL}.sessionContext.session.path === 'birds.ipynb'")
    lab.restart_kernel()
    assert "heron" in say("c2", "What was it?")

    lab.create("%load_ext dsh_notebook", "")
    assert "heron" not in say("c1", "Who is there?")
