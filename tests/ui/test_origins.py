"""What the card, the terminal and the result cells say of how a result came about."""

import time
from copy import deepcopy

from mock_model import call
from planning import REPORT, approved, plan, run, step
from scripting import TOTAL, clone, sales, scripts

from dsh_notebook import load_plan
from dsh_notebook.ui.cells import ShownPlan, apply, edits
from dsh_notebook.ui.hints import TERMINAL
from dsh_notebook.ui.layout import layout, run_report
from dsh_notebook.ui.results import result
from dsh_notebook.ui.tree import as_text

SUM = step("Total", "inputs: sales.csv", "outputs: total")


def everywhere(view):
    return as_text(layout(view)), run_report(view, "run", TERMINAL), result(view.steps[0])[0]


def test_a_rewritten_script_comes_with_its_reason_and_its_difference(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = scripts(TOTAL)
    run(SUM)
    (folder / "sales.csv").write_text(sales(10, 20, header="region,value"))
    model.script = scripts(TOTAL.replace("amount", "value"))
    for shown in everywhere(run(SUM)):
        assert "columns, sheets or layout of sales.csv differ" in shown
        assert '+open("total", "w").write(str(sum(int(row["value"])' in shown
    assert "+open" not in run_report(run(SUM), "run", TERMINAL)


def test_a_step_with_no_script_says_why_it_needs_the_model(folder, model):
    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = [call("write", file_path="total", content="30"), REPORT]
    view = run(SUM)
    reason = f"needs the model each time: {view.steps[0].not_kept}."
    assert [reason in shown for shown in everywhere(view)] == [True] * 3


def test_what_is_saved_gives_a_time_and_what_is_live_an_age(folder, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "t0k3n-value")
    fields = ("inputs: none", "outputs: a", "refresh: 1w", "secrets: API_TOKEN")
    view, now = run(step("Fetch", *fields, sh="echo 1 > a")), time.time()
    saved = as_text(layout(view, saved=True)), result(view.steps[0])[0]
    made = time.strftime("made %Y-%m-%d %H:%M UTC", time.gmtime(view.steps[0].made_at))
    assert all(made in shown and "API_TOKEN" in shown for shown in saved)
    monkeypatch.setattr(time, "time", lambda: now + 3 * 86_400)
    assert "[made 3 days ago]" in as_text(layout(view))
    assert "[3 天前生成]" in as_text(layout(view, language="zh"))
    assert (as_text(layout(view, saved=True)), result(view.steps[0])[0]) == saved


def test_a_clone_gets_its_result_cells_back_once_it_is_checked(
    folder, model, tmp_path, monkeypatch
):
    def sync(handle):
        apply(edits(ShownPlan(handle.view(), handle.text), cells, "plan")[1], cells)

    (folder / "sales.csv").write_text(sales(10, 20))
    model.script = scripts(TOTAL)
    cells = [{"id": "plan", "cell_type": "code", "source": f"%%plan\n{plan(SUM)}", "metadata": {}}]
    (handle := approved(SUM)).run()
    sync(handle)
    committed = deepcopy(cells)
    clone(folder, tmp_path / "clone", monkeypatch)
    sync(handle := load_plan(plan(SUM)))
    assert "Out of date" in cells[1]["source"]
    handle.approve()
    card, _, fresh_cell = everywhere(handle.run())
    assert all("match lock.json" in shown for shown in (card, fresh_cell))
    sync(handle)
    assert cells == committed
