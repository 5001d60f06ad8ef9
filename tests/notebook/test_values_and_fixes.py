import json
import subprocess
import sys
import threading

import pytest
from scenes import SAYING, TOTALS, WEATHER, worker, write_notebook

WORDS = 'Don\'t count "7" # 七月 --yes {1/0} $x, will you?'
FOUR = '```python\nopen("count.txt", "w").write("four")\n```'


def test_set_takes_a_variable_as_one_word(kernel, folder):
    odd = "a 'b' --yes #c $d"
    kernel.run(f"month, other, nothing = {odd!r}, 7, None")
    for option, value in {
        "": "jan",
        "--set month=$month": odd,
        "--set=month={other}": "7",
        "--set month # as above": odd,
        "--set 'month=$month'": "$month",
        "--set month=a#b --set MONTH=$5#b": "$5#b",
    }.items():
        assert kernel.run(f"%%plan --yes {option}\n{SAYING}").ok
        assert (folder / "said").read_text() == value
    for option, error in {
        "month={open('ran','w')}": "only a variable's name",
        "month=2027-$other": "whole value",
        "month=$gone": "not defined",
        "month=$nothing": "is None",
        "month='a": "No closing quotation",
    }.items():
        assert error in kernel.run(f"%plan run --set {option}").error
    assert not (folder / "ran").exists()

    kernel.run("%plan run --set month")
    printed = kernel.run("%plan status").shown().partition("Commands: ")[2].split(" · ")[0]
    kernel.run("%plan run --set month=may")
    assert kernel.run(printed.replace(" diff ", " run ")).ok
    assert (folder / "said").read_text() == odd


def test_a_click_is_for_the_values_and_the_script_that_were_shown(kernel, folder):
    text = WEATHER.replace("\n", "\nparams: year = 1\n", 1)
    kernel.run(f"%%plan --yes\n{text}")
    script = folder / "PLAN-weather-report.code/monthly-totals.py"
    script.write_text(f"{TOTALS}# mine\n")
    assert "│ # mine" in kernel.run(f"%%plan\n{text}").shown().partition("Kept script")[2]
    seen = kernel.buttons()["approve"]
    kernel.run("%plan status --set year=2")
    assert kernel.buttons()["approve"] != seen
    seen = kernel.buttons()["approve"]
    script.write_text(f"{TOTALS}# not seen\n")
    kernel.click("approve", seen)
    kernel.until(lambda: "changed as you clicked" in str(kernel.card["tree"]))
    assert "approve" in kernel.buttons()


@pytest.mark.parametrize(("given", "first"), [(["-p", "month", "2027-02"], "2027-02"), ([], "jan")])
def test_only_papermills_own_cell_gives_values(folder, given, first):
    explicit = SAYING.replace("Saying", "Explicit").replace("said", "explicit")
    write_notebook(
        folder / "in.ipynb",
        '# Parameters\nmonth = "typed"',
        "%load_ext dsh_notebook",
        f"%%plan --yes\n{SAYING}",
        f"%%plan --yes --set month=may\n{explicit}",
    )
    subprocess.check_call([sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", *given])
    assert [(folder / name).read_text() for name in ("said", "explicit")] == [first, "may"]


def test_papermills_cell_is_only_mentioned_where_cells_are_run_by_hand(kernel, folder):
    kernel.run('# Parameters\nmonth = "feb"\n')
    assert "add --set month" in kernel.run(f"%%plan --yes\n{SAYING}").printed
    assert (folder / "said").read_text() == "jan"


def test_fix_takes_words_as_typed_and_is_not_repeated(kernel, folder, model):
    kernel.run(f"%%plan --yes\n{WEATHER}")
    model.requests.clear()
    cell = kernel.run(f"%plan fix 1 {WORDS}")
    assert (cell.rewritten, model.requests) == (f"# %plan fix 1 {WORDS}", [])
    assert f"Correction: {WORDS}" in (folder / "PLAN-weather-report.md").read_text()
    assert "approve" in kernel.buttons()

    model.script = worker(TOTALS.replace("+= float", "+= 2 * float"))
    cell = kernel.run("%%plan fix --plan weather-report 1 --yes\n2 times as much.\nReally.")
    assert (cell.ok, cell.rewritten[:12]) == (True, "# %%plan fix")
    assert "2 times as much.\\nReally." in json.dumps(model.requests[0])
    assert "11,343.0" in (folder / "monthly.csv").read_text()

    model.script = [FOUR]
    cell = kernel.run("%plan fix --yes In words.")
    assert ("does not approve" in cell.error, cell.rewritten[0]) == (True, "#")
    assert (folder / "count.txt").read_text() == "4"


def test_the_card_lives_while_a_model_edits_and_the_edit_can_be_cancelled(kernel, folder, model):
    kernel.run(f"%%plan --yes\n{WEATHER}")
    saved, answer = folder / "PLAN-weather-report.md", threading.Event()
    model.script = lambda request: answer.wait(60) and FOUR

    def start():
        asked = len(model.requests)
        kernel.click("fix", step=2, words="In words.")
        kernel.until(lambda: "cancel-fix" in kernel.buttons() and len(model.requests) > asked)

    def wait_for(text):
        kernel.until(lambda: text in str(kernel.card["tree"]))

    start()
    assert kernel.run("%plan status").ok
    assert "is editing step 2" in kernel.run("%plan undo").error
    kernel.click("cancel-fix", "any")
    wait_for("Cancelled.")
    start()
    assert kernel.run(f"%%plan\n{WEATHER}").ok  # which cancels it too

    asked, cell = len(model.requests), kernel.start("%plan fix In words.")
    kernel.until(lambda: len(model.requests) > asked)
    kernel.manager.interrupt_kernel()
    assert (kernel.finish(cell).rewritten, saved.read_text()) == (None, WEATHER)

    start()
    saved.write_text(f"{WEATHER}\nMine.\n")
    answer.set()
    wait_for("edited meanwhile")
    assert saved.read_text() == f"{WEATHER}\nMine.\n"
