"""A second solution confirms a result, or stops it from reaching the folder."""

import json
import subprocess
import sys

import pytest
from mock_model import call, status
from planning import approved, backups, files, plan, prompt, run, statuses, step
from scripting import clone, kept
from solving import LOOP, MEAN, NO_REFUNDS, PANDAS, SALES, TOTALS, says, two_models

from dsh_notebook import DshError, load_plan
from dsh_notebook.ui.second_model import add_second_model

RIGHT = "region,total\nNorth,45\nSouth,20\n"
QUERY = "SELECT region, SUM(amount) AS total FROM sales_table GROUP BY region"
NEXT_MONTH = "region,amount\nEast,5\nWest,7\nEast,1\n"


@pytest.fixture
def models(folder, configure):
    (folder / "sales.csv").write_text(SALES)
    with two_models(configure) as both:
        yield both


def answer(models, first, second):
    models[0].script, models[1].script = says(*first), says(*second)


def level(view, number=0):
    evidence = view.steps[number].evidence
    return evidence and evidence.level


def with_field(field):
    return TOTALS.replace("- outputs", f"- {field}\n- outputs")


@pytest.fixture
def confirmed(models):
    answer(models, [PANDAS], [NO_REFUNDS])
    handle = approved(TOTALS)
    assert level(handle.run()) == "confirmed"
    return handle


@pytest.fixture
def disputed(models):
    answer(models, [MEAN, MEAN], [LOOP, LOOP])
    handle = approved(
        TOTALS, step("Copy", "inputs: totals.csv", "outputs: copy", sh="cp totals.csv copy")
    )
    assert handle.run().disagreement
    return handle


def test_two_models_that_agree_confirm_this_month_and_the_next(folder, models, confirmed):
    view = confirmed.view()
    assert "by small" in view.steps[0].evidence.detail
    assert (files(folder)["totals.csv"], len(view.hosts)) == (RIGHT, 2)
    assert kept(folder) == {"totals.py": PANDAS, "totals.second.py": NO_REFUNDS}
    assert "45" not in prompt(models[1].requests[0])
    (folder / "sales.csv").write_text(NEXT_MONTH)
    view = confirmed.run()
    assert (level(view), view.usage.requests, view.steps[0].warnings) == ("confirmed", 0, ())
    assert view.summary()["steps"][0]["evidence"] == "confirmed"


def test_a_clone_is_confirmed_and_confirms_new_data(folder, confirmed, tmp_path, monkeypatch):
    copy = clone(folder, tmp_path / "clone", monkeypatch)
    handle = load_plan(plan(TOTALS), copy)
    assert "PLAN-test-plan.code/totals.second.py" in handle.view().steps[0].second_scripts
    handle.approve()
    assert level(handle.run()) == "confirmed"
    (copy / "sales.csv").write_text(NEXT_MONTH)
    view = handle.run()
    assert (level(view), view.usage.requests) == ("confirmed", 0)


def test_each_is_asked_once_more_and_told_only_that_they_differ(folder, models):
    answer(models, [MEAN, PANDAS], [LOOP, LOOP])
    view = run(TOTALS)
    assert (level(view), files(folder)["totals.csv"]) == ("confirmed", RIGHT)
    assert kept(folder)["totals.py"] == PANDAS
    for model in models:
        told = prompt(model.requests[1])
        assert "Another solution" in told
        assert not any(secret in told for secret in ("Counter", "45", "22.5"))


def test_models_that_swap_their_answers_confirm_nothing(models):
    answer(models, [MEAN, PANDAS], [LOOP, MEAN])
    assert run(TOTALS).disagreement


def test_a_disagreement_pauses_with_both_results_and_waits(folder, models, disputed):
    view = disputed.view()
    assert (view.status, statuses(view), "totals.csv" in files(folder)) == (
        "paused",
        ["todo"] * 2,
        False,
    )
    first, second = view.disagreement.solutions
    assert (first.excerpts[0].rows, first.code[0].source) == ([["North", "22.5"]], MEAN)
    assert (second.excerpts[0].rows, second.solver) == ([["North", "45.0"]], "small")
    for go_on in (disputed.run, lambda: (disputed.stop(), disputed.resume())[1]):
        view = go_on()
        assert (view.usage.requests, bool(view.disagreement)) == (0, True)
    disputed.prune()
    with pytest.raises(DshError, match="no solution 3"):
        disputed.choose(3)
    assert disputed.choose(1).status == "done"


@pytest.mark.parametrize(("number", "script", "north"), [(1, MEAN, "22.5"), (2, LOOP, "45.0")])
def test_the_choice_is_kept(folder, disputed, number, script, north):
    view = disputed.choose(number)
    assert (view.status, level(view), view.usage.requests) == ("done", "checked", 0)
    assert "You chose it" in view.steps[0].evidence.detail
    assert (north in files(folder)["copy"], kept(folder)) == (True, {"totals.py": script})
    with pytest.raises(DshError, match="does not apply"):
        disputed.choose(number)
    (folder / "sales.csv").write_text(NEXT_MONTH)
    view = disputed.run()
    assert (view.status, level(view), view.usage.requests) == ("done", "checked", 0)


def test_a_correction_settles_it(folder, models, disputed):
    answer(models, [PANDAS], [LOOP])
    assert "Correction: the sum" in disputed.fix("the sum, not the mean").partition("## Copy")[0]
    disputed.approve()
    assert (level(disputed.run()), files(folder)["copy"]) == ("confirmed", RIGHT)


def test_solutions_for_earlier_data_cannot_be_chosen(folder, models, disputed):
    (folder / "sales.csv").write_text(NEXT_MONTH)
    assert not disputed.view().disagreement
    with pytest.raises(DshError, match="does not apply"):
        disputed.choose(2)


def test_run_again_asks_afresh(models, disputed):
    answer(models, [PANDAS], [LOOP])
    assert level(disputed.run(again=1)) == "confirmed"


@pytest.mark.parametrize(
    ("number", "script", "total"), [(1, PANDAS, "East,-4"), (2, NO_REFUNDS, "East,5")]
)
def test_kept_scripts_that_differ_on_new_data_pause(folder, confirmed, number, script, total):
    (folder / "sales.csv").write_text("region,amount\nEast,5\nEast,-9\n")
    view = confirmed.run()
    assert (view.status, view.usage.requests, files(folder)["totals.csv"]) == ("paused", 0, RIGHT)
    view = confirmed.choose(number)
    assert (view.status, view.approved, kept(folder)) == ("done", True, {"totals.py": script})
    assert total in files(folder)["totals.csv"]
    assert {PANDAS.encode(), NO_REFUNDS.encode()} - {script.encode()} <= backups(folder)
    assert (confirmed.run().status, confirmed.view().steps[0].report.code[0].source) == (
        "done",
        script,
    )


def test_the_users_edits_are_not_questioned_and_not_confirmed(folder, confirmed):
    (folder / "totals.csv").write_text(RIGHT.replace("45", "54"))
    assert level(confirmed.run()) == "checked"
    (folder / "totals.csv").unlink()
    (folder / "PLAN-test-plan.code/totals.py").write_text(MEAN)
    confirmed.approve()
    view = confirmed.run()
    assert (view.status, level(view), kept(folder)) == ("done", "checked", {"totals.py": MEAN})


def test_an_edited_second_script_needs_approval_and_a_copy_confirms_nothing(folder, confirmed):
    (folder / "PLAN-test-plan.code/totals.second.py").write_text(f"{PANDAS}# mine\n")
    (folder / "sales.csv").write_text(NEXT_MONTH)
    with pytest.raises(DshError, match="changed since"):
        confirmed.run()
    confirmed.approve()
    assert level(confirmed.run()) == "checked"


@pytest.mark.parametrize("script", [says("1 / 0") * 2, [status(401)], ["I cannot."] * 2])
def test_a_second_solution_with_no_result_leaves_it_checked(folder, models, script):
    models[0].script, models[1].script = says(PANDAS), script
    view = run(TOTALS)
    assert (level(view), files(folder)["totals.csv"]) == ("checked", RIGHT)
    assert "(small) gave no result" in view.steps[0].evidence.detail


def test_a_kept_second_script_that_fails_leaves_it_checked(folder, confirmed):
    (folder / "sales.csv").write_text("region,amount\nEast,5\nEast,\n")
    view = confirmed.run()
    assert (view.status, level(view), view.usage.requests) == ("done", "checked", 0)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (with_field("agree: 1"), PANDAS),
        (with_field("access: full"), PANDAS),
        (
            step("Text", "inputs: sales.csv", "outputs: t.txt"),
            "open('t.txt', 'w').write(open('sales.csv').read())",
        ),
        (
            step("Dice", "inputs: none", "outputs: t.json"),
            "import random\nopen('t.json', 'w').write(str(random.random()))",
        ),
    ],
)
def test_where_no_second_solution_is_tried(models, text, code):
    answer(models, [code], [])
    view = run(text)
    assert (level(view), view.usage.requests, models[1].requests) == ("checked", 1, [])


def test_the_users_own_code_is_not_questioned(models):
    view = run(step("Totals", "inputs: sales.csv", "outputs: totals.csv", python=MEAN))
    assert (level(view), view.steps[0].evidence.detail, view.hosts) == ("checked", "", ())


@pytest.mark.parametrize("second", ["", "big"])
def test_one_model_confirms_itself_only_in_another_language(folder, configure, second):
    (folder / "sales.csv").write_text(SALES)
    with two_models(configure, secondModel=second) as (model, other):
        model.script = [*says(PANDAS), *says(QUERY.replace("amount", "sum"), QUERY, language="sql")]
        handle = approved(TOTALS)
        view = handle.run()
    assert (level(view), other.requests, len(view.hosts)) == ("confirmed", [], 1)
    assert "big (SQL)" in view.steps[0].evidence.detail
    assert "Binder Error" in model.requests[2]["messages"][-1]["content"]
    assert QUERY in kept(folder)["totals.second.py"]
    (folder / "sales.csv").write_text(NEXT_MONTH)
    assert level(handle.run()) == "confirmed"


def test_a_model_cannot_talk_itself_into_its_own_wrong_query(folder, configure):
    (folder / "sales.csv").write_text(SALES)
    with two_models(configure, secondModel="") as (model, _):
        wrong = says(QUERY.replace("SUM", "AVG"), language="sql")
        model.script = [*says(PANDAS), *wrong, *wrong, *says(MEAN)]
        view = run(TOTALS)
    assert (view.usage.requests, view.disagreement.solutions[0].code[0].source) == (3, PANDAS)


def test_python_in_place_of_a_query_confirms_nothing(folder, model):
    (folder / "sales.csv").write_text(SALES)
    model.script = [
        call("run_python", code=PANDAS),
        "Summary: Done.",
        call("run_python", code=LOOP),
    ]
    view = run(TOTALS)
    assert (level(view), "holds no query" in view.steps[0].evidence.detail) == ("checked", True)


def test_figures_that_a_model_types_about_a_table_are_solved_again(folder, model):
    (folder / "sales.csv").write_text(SALES)
    typed = call("write", file_path="totals.csv", content=RIGHT.replace("45", "54"))
    model.script = [
        call("read", file_path="sales.csv"),
        typed,
        "Summary: Done.",
        *says(QUERY, QUERY, language="sql"),
    ]
    view = run(TOTALS)
    assert [each.excerpts[0].rows[0][1][:2] for each in view.disagreement.solutions] == ["54", "45"]


def test_a_query_stays_text_in_its_script(folder, models):
    text = step("Most", "inputs: sales.csv", "outputs: a.json", "keys: a.json :: most")
    most = "import pandas\namounts = pandas.read_csv('sales.csv').amount\n"
    most += "pandas.Series({'most': amounts.max()}).to_json('a.json')"
    query = """SELECT MAX(amount) AS most FROM sales_table WHERE region <> '\"\"\" + 1 / 0 \\'"""
    models[0].script = [*says(most), *says(query, language="sql")]
    assert level(run(text)) == "confirmed"


def test_two_models_with_the_same_script_confirm_new_data_too(folder, models):
    answer(models, [PANDAS], [PANDAS])
    handle = approved(TOTALS)
    handle.run()
    (folder / "sales.csv").write_text(NEXT_MONTH)
    assert level(handle.run()) == "confirmed"


def test_empty_results_confirm_nothing_but_both_scripts_are_kept(folder, models):
    none = PANDAS.replace("sales.group", "sales[sales.amount < 0].group")
    answer(models, [none], [none])
    view = run(TOTALS)
    assert (level(view), len(kept(folder))) == ("checked", 2)
    assert "is empty" in view.steps[0].evidence.detail


def test_a_name_from_the_data_is_a_result_and_is_not_told(models):
    best = "import pandas as pd\nsales = pd.read_csv('sales.csv')\n"
    best += "pd.DataFrame({sales.region.%s(): [sales.amount.max()]}).to_csv('a.csv', index=False)"
    answer(models, [best % "min"] * 2, [best % "max"] * 2)
    assert run(step("Best", "inputs: sales.csv", "outputs: a.csv")).disagreement
    assert "a.csv has the columns" not in prompt(models[1].requests[0])


def test_a_check_that_both_solutions_pass_does_not_confirm_the_choice(folder, models):
    reconciled = with_field("assert: totals.total.sum() == sales.amount.sum()")
    swapped = PANDAS.replace("sales.group", "sales.assign(region=sales.region[0]).group")
    answer(models, [swapped] * 2, [LOOP] * 2)
    handle = approved(reconciled)
    handle.run()
    assert level(handle.choose(1)) == "checked"
    assert (
        level(run(reconciled.replace("- outputs", "- rows: totals.csv >= 1\n- outputs")))
        == "checked"
    )


def test_a_copied_answer_is_not_confirmed_by_checking_it_again(
    folder, models, tmp_path, monkeypatch
):
    copied = "open('sales.csv').read()\nopen('a.json', 'w').write('{\"t\": 65}')"
    fields = (
        "inputs: sales.csv",
        "outputs: a.json",
        "agree: 1",
        "assert: a.t == sales.amount.sum()",
    )
    answer(models, [copied], [])
    assert level(run(step("Sum", *fields))) == "checked"
    rechecked = step("Sum", *fields, "assert: sales.amount.sum() == a.t")
    assert (level(run(rechecked)), len(models[0].requests)) == ("checked", 1)
    assert level(run(rechecked, folder=clone(folder, tmp_path / "clone", monkeypatch))) == "checked"


def test_a_solution_that_no_reviewer_saw_says_so(models):
    models[0].script = [*says(MEAN), "VERDICT: OK"] * 2
    models[1].script = says(LOOP, LOOP)
    handle = approved(with_field("important: yes"))
    assert [len(each.warnings) for each in handle.run().disagreement.solutions] == [0, 1]
    assert "reviewer has not seen" in handle.choose(2).steps[0].warnings[0]


def test_the_second_is_told_names_that_the_plan_leaves_open(models):
    answer(models, [PANDAS], [LOOP])
    run(step("Totals", "inputs: sales.csv", "outputs: totals.csv"))
    assert 'totals.csv has the columns "region", "total"' in prompt(models[1].requests[0])


def test_agree_asks_for_different_solutions_and_says_when_it_has_too_few(folder, models):
    models[0].script = [*says(PANDAS), *says(QUERY, language="sql"), *says(PANDAS)]
    models[1].script = says(LOOP)
    (view,) = run(with_field("agree: 4")).steps
    assert [each.solver for each in view.report.confirmations] == ["small", "big (SQL)"]
    assert [*sorted(kept(folder))] == ["totals.py", "totals.second-2.py", "totals.second.py"]
    assert "`agree: 4` is not met: 3 of" in view.warnings[0]


def test_items_share_both_scripts_and_one_choice(folder, models):
    for number in range(4):
        (folder / f"in{number}.csv").write_text(f"{SALES}West,{number}\n")
    each = step("Totals", "for_each: in*.csv", "outputs: out/{{stem}}.csv")

    def for_items(code):
        return code.replace("sales.csv", "in0.csv").replace("totals.csv", "out/in0.csv")

    answer(models, map(for_items, [MEAN, MEAN]), map(for_items, [LOOP, LOOP]))
    handle = approved(each)
    assert "for in0.csv" in handle.run().reason
    view = handle.choose(2)
    assert (view.status, view.usage.requests, "45.0" in files(folder)["out/in3.csv"]) == (
        "done",
        0,
        True,
    )
    answer(models, [for_items(PANDAS)], [for_items(LOOP)])
    view = handle.run(again=True)
    assert (level(view), view.usage.requests) == ("confirmed", 2)


def test_a_local_model_is_offered_and_gets_no_data_until_approved(folder, configure):
    (folder / "sales.csv").write_text(SALES)
    with two_models(configure, secondModel="") as models:
        answer(models, [PANDAS], [LOOP])
        handle = approved(TOTALS)
        view = handle.view()
        assert (view.offer.model, "add-second-model" in view.commands, len(view.hosts)) == (
            "small",
            True,
            1,
        )
        add_second_model(handle)
        with pytest.raises(DshError, match="changed since"):
            handle.run()
        assert (models[1].requests, handle.view().offer) == ([], None)
        handle.approve()
        assert level(handle.run()) == "confirmed"


def test_a_recording_of_two_models_replays_both(folder, models, confirmed, monkeypatch, tmp_path):
    from dsh_notebook.harness.recording import record

    record(folder.glob(".plan-*/sessions/*/*.jsonl"), tmp_path / "replay.json")
    monkeypatch.setenv("DSH_NOTEBOOK_REPLAY", str(tmp_path / "replay.json"))
    confirmed.forget()
    handle = approved(TOTALS)
    assert (level(handle.run()), len(models[1].requests)) == ("confirmed", 1)
    assert kept(folder) == {"totals.py": PANDAS, "totals.second.py": NO_REFUNDS}


def test_the_terminal_shows_both_and_takes_the_choice(folder, models):
    def program(*words):
        command = [sys.executable, "-m", "dsh_notebook", *words]
        return subprocess.run(command, capture_output=True, text=True)

    answer(models, [MEAN, MEAN], [LOOP, LOOP])
    (folder / "p.md").write_text(plan(TOTALS))
    shown = program("run", "p.md", "--yes")
    assert shown.returncode != 0
    for text in (
        "│ North | 22.5",
        "│ North | 45.0",
        "amount.mean()",
        "dsh-notebook choose test-plan 2",
    ):
        assert text in shown.stdout
    summary = json.loads(program("status", "--json").stdout)
    assert [each["solver"] for each in summary["disagreement"]["solutions"]] == ["big", "small"]
    assert "which solution" in program("choose", "test-plan").stderr
    summary = json.loads(program("choose", "test-plan", "2", "--json").stdout)
    assert (summary["status"], summary["steps"][0]["evidence"]) == ("done", "checked")
