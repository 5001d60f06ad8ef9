import json
import re
import subprocess
import sys

from kernel import running_kernel
from scenes import ENDLESS, RAIN, WEATHER, worker, write_notebook

WIDGET = "application/vnd.jupyter.widget-view+json"


def card_says(kernel, words):
    kernel.until(lambda: words in json.dumps(kernel.card.get("tree"), ensure_ascii=False))


def test_loading_imports_nothing_heavy_and_touches_nothing(folder, home):
    code = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
before, events = set(sys.modules), []
sys.addaudithook(lambda name, _: events.append(name))
shell.run_line_magic("load_ext", "dsh_notebook")
print(*(set(sys.modules) - before), *set(events))
"""
    seen = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dsh_notebook.notebook.magics" in seen
    heavy = ("msgspec", "anywidget", "httpx", "nbformat", "rich", "dsh_notebook.engine")
    assert not [name for name in seen if name.startswith((*heavy, "subprocess.", "socket."))]
    assert not [*folder.iterdir(), *home.iterdir()]


def test_an_unapproved_plan_runs_nothing_until_its_button_is_pressed(kernel, model, folder):
    cell = kernel.run(f"%%plan\n{WEATHER}")
    assert not cell.ok
    assert len(cell.error.splitlines()) == 1
    for allowed in ("rain.csv", "rows: monthly.csv >= 4", 'open("count.txt"', model.root[7:]):
        assert allowed in cell.shown()
    assert not kernel.run("%plan run").ok
    assert not model.requests
    assert not (folder / "monthly.csv").exists()

    kernel.click("approve")
    kernel.until(lambda: cell.shown("text/markdown").count("✓ Verified") == 2)
    assert "| 11 | 171.5 |" in cell.shown("text/markdown")
    assert (folder / "count.txt").read_text() == "4"


def test_a_click_on_an_older_text_approves_nothing(kernel, model):
    kernel.run(f"%%plan\n{WEATHER}")
    seen = kernel.buttons()["approve"]
    kernel.run(f"plan = __import__('dsh_notebook').load_plan({WEATHER.replace('>= 4', '>= 1')!r})")
    kernel.click("approve", seen)
    card_says(kernel, "nothing was done")
    assert kernel.run("print(plan.view().approved)").printed == "False\n"
    assert not model.requests


def test_an_edit_withdraws_approval_and_shows_what_changed(kernel):
    assert kernel.run(f"%%plan --yes\n{WEATHER}").ok
    cell = kernel.run(f"%%plan\n{WEATHER.replace('>= 4', '>= 3')}")
    assert not cell.ok
    assert "+- rows: monthly.csv >= 3" in cell.shown()


def test_a_model_that_only_claims_success_fails_its_step(kernel, model, folder):
    model.script = lambda request: "Summary: Saved monthly.csv."
    cell = kernel.run(f"%%plan --yes\n{WEATHER}")
    assert cell.reply["ename"] == "PlanNotDone"
    assert "✕ 1. Monthly totals" in cell.shown()
    assert "○ 2. Count" in cell.shown()
    assert "Verified" not in cell.shown("text/markdown")
    assert not (folder / "monthly.csv").exists()


def test_a_wrong_output_never_reaches_the_folder(kernel, model, folder):
    (folder / "monthly.csv").write_text("mine")
    model.script = worker("open('monthly.csv', 'w').write('month,rain\\n1,2\\n')")
    cell = kernel.run(f"%%plan --yes\n{WEATHER}")
    assert not cell.ok
    assert "✕ 1. Monthly totals" in cell.shown()
    assert (folder / "monthly.csv").read_text() == "mine"


def test_restart_and_run_all_asks_the_model_only_after_a_change(kernel, model, folder):
    assert kernel.run(f"%%plan --yes\n{WEATHER}").ok
    requests = len(model.requests)
    kernel.restart()
    kernel.run("%load_ext dsh_notebook")
    cell = kernel.run(f"%%plan\n{WEATHER}")
    assert cell.ok
    assert cell.shown("text/markdown").count("✓ Verified") == 2
    assert len(model.requests) == requests

    (folder / "rain.csv").write_text(RAIN + "12,3\n")
    assert kernel.run(f"%%plan\n{WEATHER}").ok
    assert (folder / "count.txt").read_text() == "5"


def test_the_stop_button_and_an_interrupt_each_end_a_blocking_cell(kernel):
    cell = kernel.start(f"%%plan --yes\n{ENDLESS}")
    card_says(kernel, "tick 1")
    kernel.click("stop")
    assert kernel.finish(cell).reply["ename"] == "PlanNotDone"

    cell = kernel.start("%plan resume")
    kernel.until(lambda: "pause" in kernel.buttons())
    card_says(kernel, "tick 1")
    kernel.manager.interrupt_kernel()
    assert len(kernel.finish(cell).error.splitlines()) == 1
    kernel.until(lambda: "resume" in kernel.buttons())


def test_background_output_stays_on_its_card_and_the_users_never_reaches_the_model(kernel, model):
    model.script = worker("import time\nwhile True: print('tick'); time.sleep(0.1)")
    assert kernel.run(f"%%plan --yes --background\n{WEATHER}").ok
    card_says(kernel, "tick\\ntick")
    mine = kernel.run("import time; print('my own words'); time.sleep(0.5)")
    assert (mine.printed, mine.displays) == ("my own words\n", [])
    assert kernel.run("%plan stop").ok
    assert kernel.run("%plan wait").reply["ename"] == "PlanNotDone"
    assert "my own words" not in json.dumps([model.requests, kernel.card["tree"]])


def test_headless_has_no_widget_and_names_yes(kernel, model):
    refused = kernel.run(f"%%plan\n{WEATHER}", interactive=False)
    assert "--yes" in refused.reply["evalue"]
    assert not model.requests
    cell = kernel.run(f"%%plan --yes\n{WEATHER}", interactive=False)
    assert cell.ok
    assert "2 of 2 steps verified" in cell.shown("text/html")
    assert "171.5" in cell.shown("text/markdown")
    assert not kernel.widgets
    assert not any(WIDGET in display["data"] for display in cell.displays)


def test_a_models_code_finds_no_one_to_answer_a_prompt(kernel, model):
    model.script = worker("import os; os.system('cat'); input('ok?')")
    assert not kernel.run(f"%%plan --yes\n{WEATHER}", interactive=False).ok
    assert "EOFError" in json.dumps(model.requests)


def test_commands_that_decide_comment_themselves_out_once_they_succeed(kernel, folder):
    card = kernel.run(f"%%plan\n{WEATHER}")
    assert kernel.run("%plan undo").rewritten is None
    assert kernel.run("%plan approve\u3000\n%plan run").rewritten == "# %plan approve\n%plan run"
    assert "+4" in kernel.run("%plan diff").printed
    undone = kernel.run("%plan undo\nif True:\n    %plan undo weather-report 1")
    assert undone.rewritten == "# %plan undo\nif True:\n    pass  # %plan undo weather-report 1"
    assert not (folder / "monthly.csv").exists()
    assert "Verified" not in card.shown("text/markdown")


def test_freezing_offers_the_new_text_without_yes(kernel):
    card = kernel.run(f"%%plan --yes\n{WEATHER}")
    assert kernel.run("%plan freeze").ok
    assert "%%plan\n# Weather report" in card.shown("text/markdown")
    assert "collections.Counter" in card.shown("text/markdown")
    assert "approve" in kernel.buttons()


def test_without_a_sandbox_approval_takes_a_second_yes(folder, model, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", "none")
    with running_kernel(folder) as kernel:
        refused = kernel.run(f"%%plan --yes\n{WEATHER}")
        assert "--unconfined" in refused.error
        assert "No sandbox works" in refused.shown()
        kernel.click("approve")
        card_says(kernel, "Tick the box")
        assert not model.requests
        kernel.click("approve", unconfined=True)
        card_says(kernel, "2 of 2 steps verified")


def test_bad_input_gets_a_message_and_changes_nothing(kernel, folder):
    for source, cause in {
        f"%%plan\n{WEATHER.replace('- rows', '- rwos')}": "rows",
        f"%%plan --yse\n{WEATHER}": "--yse",
        "%plan status": "plan",
        "%plan aprove": "approve",
        "%plan status 'open": "quotation",
        "%plan status {open('made', 'w')}": "plan",
    }.items():
        cell = kernel.run(source)
        assert cause in cell.error
        assert "Traceback" not in cell.error
    assert [path.name for path in folder.iterdir()] == ["rain.csv"]


def test_instructions_are_passed_on_as_typed(kernel, folder):
    kernel.run("%%plan\n" + WEATHER.replace("Sum the", ">>> sum([$a, {b}])\n... 3\nSum the"))
    assert ">>> sum([$a, {b}])\n... 3" in (folder / "PLAN-weather-report.md").read_text()


def test_help_completion_and_doctor(kernel):
    assert "accept-split" in kernel.run("%%plan?").reply["payload"][0]["data"]["text/plain"]
    assert "--force" in kernel.run("%plan undo --help").printed
    kernel.run(f"%%plan\n{WEATHER}")
    for typed, offered in {
        "%plan app": "approve",
        "%plan undo --f": "--force",
        "%plan log wea": "weather-report",
        "%%plan --y": "--yes",
        "%dsh do": "doctor",
        "%dsh se": "settings",
        "%%plan dr": "draft",
        "%plan export --p": "--plan",
        "%run_python --ti": "--timeout",
        "%%run_node --access wr": "write",
    }.items():
        assert offered in kernel.client.complete(typed, reply=True)["content"]["matches"]
    assert "✓ Model     mock" in kernel.run("%dsh doctor").printed


def test_status_shows_the_card_again_and_both_copies_follow(kernel):
    first = kernel.run(f"%%plan --yes\n{WEATHER}")
    kernel.run("%reload_ext dsh_notebook")
    second = kernel.run("%plan status")
    assert kernel.run("%plan undo").ok
    assert "1 of 2 steps verified" in first.shown()
    assert "1 of 2 steps verified" in second.shown()


def test_ipython_in_a_terminal_runs_a_plan(folder, model):
    (folder / "script.ipy").write_text(f"%%plan --yes\n{WEATHER}")
    command = [sys.executable, "-m", "IPython", "--ext=dsh_notebook", "script.ipy"]
    assert "2 of 2 steps verified" in subprocess.check_output(command, text=True)


def test_a_step_gets_a_copy_of_a_variable_and_its_output_comes_back(kernel, folder):
    head = "%%plan --yes\n# Rows\n\n## Use\n- vars: rows\n- outputs: n.json\n- run: python\n\n"
    kernel.run("rows = [1, 2]")
    failed = kernel.run(f"{head}```python\nrows.clear()\nraise ValueError(rows)\n```")
    assert "ValueError: []" in failed.shown()
    assert kernel.run("print(rows)").printed == "[1, 2]\n"

    assert kernel.run(f"{head}```python\nopen('n.json', 'w').write(str(sum(rows)))\n```").ok
    kernel.run("rows.append(4)")
    assert kernel.run("%plan run").ok
    output = "import dsh_notebook; print(dsh_notebook.open_plan().output('n.json'))"
    assert kernel.run(output).printed == "7\n"


def test_an_export_makes_the_outputs_again(kernel, folder):
    kernel.run(f"%%plan --yes\n{WEATHER}")
    assert "weather-report-export.ipynb" in kernel.run("%plan export").printed
    assert kernel.run("%plan export 'my report.py' --plan weather-report").ok
    (folder / "count.txt").unlink()
    subprocess.check_call([sys.executable, "my report.py"])
    assert (folder / "count.txt").read_text() == "4"


def test_the_card_opens_a_transcript_and_names_what_undo_reverts(kernel):
    cell = kernel.run(f"%%plan --yes\n{WEATHER}")
    assert "%plan log weather-report 1" in cell.shown("text/markdown")
    card_says(kernel, "Undo step 2 (Count)")
    kernel.click("log")
    card_says(kernel, "Summary: Summed the rain by month.")


def test_the_card_tells_the_time_left_for_items(kernel):
    items = ", ".join(f"n{number}" for number in range(200))
    code = "import os, time\ntime.sleep(0.2)\nopen(os.environ['DSH_OUT'], 'w').write('x')"
    step = f"## Each\n- for_each: {items}\n- run: python\n\n```python\n{code}\n```"
    assert kernel.run(f"%%plan --yes --background\n# Items\n\n{step}").ok
    kernel.until(lambda: re.search(r"about \d.* s left", json.dumps(kernel.card["tree"])))
    assert kernel.run("%plan stop").ok


def test_a_missing_model_is_offered_a_substitute(kernel):
    plan = WEATHER.replace("- rows:", "- **Model**: theirs\n- rows:")
    refused = kernel.run(f"%%plan --yes\n{plan}")
    assert "There is no model 'theirs'" in refused.error
    offer, *ready = refused.shown().splitlines()
    assert "Use mock instead of theirs" in offer
    assert "".join(f"{line[2:]}\n" for line in ready) == f"%%plan\n{WEATHER}"


def test_papermill_runs_a_plan_and_its_html_shows_the_results(folder, model):
    write_notebook(folder / "in.ipynb", "%load_ext dsh_notebook", f"%%plan --yes\n{WEATHER}")
    subprocess.check_call([sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb"])
    export = [sys.executable, "-m", "nbconvert", "--to=html", "--no-input", "--stdout", "out.ipynb"]
    html = subprocess.check_output(export, encoding="utf-8")
    assert "2 of 2 steps verified" in html
    assert "<td>171.5</td>" in html
    assert html.count("<strong>✓ Verified</strong>") == html.count("✓ Verified · checked only") == 1


def test_a_cell_profiles_each_table_once(kernel):
    kernel.run(
        "from dsh_notebook.files.readers.delimited import Delimited\n"
        "read, original = [], Delimited.profile\n"
        "Delimited.profile = lambda table: read.append(table._file) or original(table)"
    )
    assert kernel.run(f"%%plan --yes\n{WEATHER}", interactive=False).ok
    assert kernel.run("print(*read)").printed.split().count("rain.csv") == 1


def test_a_cell_builds_its_graph_once_before_the_run(kernel):
    kernel.run(
        "from dsh_notebook.engine.graph import Graph\n"
        "phases, build = [], Graph.__init__\n"
        "Graph.__init__ = lambda *given: phases.append(given[2].state.runs) or build(*given)"
    )
    assert kernel.run(f"%%plan --yes\n{WEATHER}", interactive=False).ok
    assert kernel.run("print(phases.count(0))").printed.strip() == "1"
