"""Drafting with a model that has no tool calls, and outlines the steps in JSON."""

import json

import pytest
from planning import files, plan, prompt, step

from dsh_notebook import DshError, draft_plan, load_plan
from dsh_notebook.plan.parser import parse_plan


@pytest.fixture(autouse=True)
def no_tools(folder, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")
    (folder / "fuel.csv").write_text("depot,litres\nNorth,1\nSouth,2\n")


def block(code):
    return f"```python\n{code}\n```"


def part(outputs, inputs="fuel.csv", say="Work it out.", **more):
    title = f"Make {outputs}"
    return {"title": title, "instructions": say, "inputs": inputs, "outputs": outputs, **more}


def outline(*parts):
    return json.dumps({"name": "Job", "steps": parts})


def copying(source, target):
    return block(f"open('{target}', 'w').write(open('{source}').read())")


def carried_out(goal):
    handle = load_plan(draft_plan(goal).replace("- outputs:", "- agree: 1\n- outputs:"))
    handle.approve()
    view = handle.run()
    assert view.status == "done", view.reason
    return [each.step for each in view.steps]


@pytest.mark.parametrize(
    "goal",
    [
        "Which graph theorist in fuel.csv bought the most?",
        "Add up fuel.csv. No chart, please.",
        "Tell me why the tests of a.py fail.",
        "统计fuel.csv，不要画图",
    ],
)
def test_the_model_drafts_every_goal(folder, model, goal):
    for name in ("a.py", "test_a.py"):
        (folder / name).write_text("x = 1\n")
    model.script = [outline(part("answer.md"))]
    [drafted] = parse_plan(draft_plan(goal)).steps
    assert (drafted.outputs, drafted.instructions) == (("answer.md",), goal)


def test_a_step_reads_the_users_table_as_it_is(folder, model):
    rows = "Shell,1\nSHELL,2\nshell,4\n" * 3 + "Total,9\n"
    (folder / "oil.csv").write_text(f"firm,n\n{rows}")
    code = "pd.read_csv('oil.csv').groupby('firm').n.sum().to_csv('sums.csv')"
    model.script = [outline(part("sums.csv", "oil.csv")), block(code)]
    assert len(carried_out("Add up n by firm in oil.csv into sums.csv")) == 1
    assert files(folder)["sums.csv"] == "firm,n\nSHELL,6\nShell,3\nTotal,9\nshell,12\n"


def test_every_step_hears_every_detail_of_the_goal(model):
    goal = "Total fuel.csv into t.csv, then draw t.png. Leave the South depot out."
    model.script = [outline(part("t.csv"), part("t.png", "t.csv"))]
    model.script += [copying("fuel.csv", "t.csv"), copying("t.csv", "t.png")]
    carried_out(goal)
    assert all(goal in prompt(request) for request in model.requests[1:])


def test_a_file_that_the_goal_asks_for_but_does_not_name_is_still_made(model):
    model.script = [outline(part("bars.png"), part("r.md", "bars.png"))]
    steps = parse_plan(draft_plan("Draw fuel.csv, and report on it in r.md.")).steps
    assert [each.outputs for each in steps] == [("bars.png",), ("r.md",)]


@pytest.mark.parametrize(
    ("goal", "source", "result"),
    [
        ("把销售2024.csv按城市汇总到结果1.csv，列为城市和金额", "销售2024.csv", "结果1.csv"),
        ("Résume données.csv dans résumé.csv : 城市, 金额.", "données.csv", "résumé.csv"),
        ("Sum up my data.csv in the sums.csv: 城市, 金额", "my data.csv", "the sums.csv"),
    ],
)
def test_names_are_recognised_in_any_script(folder, model, goal, source, result):
    (folder / source).write_text("城市,金额\n北京,1\n")
    model.script = [outline(part(result, "", checks=[f"columns: {result} :: 城市, 金额"]))]
    [drafted] = parse_plan(draft_plan(goal)).steps
    assert (drafted.inputs, drafted.checks[0].values) == ((source,), ("城市", "金额"))


@pytest.mark.parametrize("inputs", ["*.txt", "notes", "notes.csv", "notes/0.txt", "notes/*.txt"])
def test_a_step_on_many_documents_gets_them_all(folder, model, inputs):
    (folder / "notes").mkdir()
    for number in range(4):
        (folder / f"notes/{number}.txt").write_text(f"Room {number} cost 5 euros.")
    model.script = [outline(part("all.csv", inputs))]
    [drafted] = parse_plan(draft_plan("Read the notes into all.csv.")).steps
    assert drafted.inputs == ("notes/*.txt",)
    assert "notes/*.txt (4 files)" in prompt(model.requests[0])


@pytest.mark.parametrize(("said", "kept"), [("", 0), (" Check it with file a.png.", 1)])
def test_a_command_stays_only_where_there_is_code_or_the_goal_gives_it(model, said, kept):
    model.script = [outline(part("a.png", checks=["command: file a.png"]))]
    assert draft_plan(f"Draw fuel.csv as a.png.{said}").count("- command:") == kept


def test_a_source_file_is_edited_and_its_command_is_kept(folder, model):
    (folder / "half.py").write_text("def half(n): return n\n")
    (folder / "test_half.py").write_text("from half import half\nassert half(4) == 2")
    model.script = [outline(part("half.py", "", checks=["command: python test_half.py"]))]
    model.script += [block("def half(n): return n / 3"), block("def half(n): return n / 2")]
    [done] = carried_out("Put half.py right.")
    assert done.inputs == ("half.py", "test_half.py")
    assert files(folder)["half.py"] == "def half(n): return n / 2\n"


@pytest.mark.parametrize("typed", ["el.csv", "./el.csv"])
def test_an_output_that_the_goal_does_not_name_replaces_no_file(folder, model, typed):
    mine = dict.fromkeys(["el.csv", "el-2.csv"], "mine\n")
    for name, text in mine.items():
        (folder / name).write_text(text)
    first = part(typed, checks=["exists: el.csv"])
    model.script = [outline(first, part("a.png", typed, "Draw el.csv."))]
    model.script += [copying("fuel.csv", "el-3.csv"), copying("el-3.csv", "a.png")]
    _, chart = carried_out("Total fuel.csv, and draw that.")
    assert chart.inputs == ("el-3.csv",)
    assert chart.instructions.endswith("start from el-3.csv. Draw el-3.csv.")
    assert mine.items() <= files(folder).items()


def test_the_outputs_of_items_replace_no_file(folder, model):
    (folder / "fuel.md").write_text("mine")
    model.script = lambda request: outline(part("{{stem}}.md", "", for_each="*.csv"))
    with pytest.raises(DshError, match=r"replace the user's fuel\.md"):
        draft_plan("Describe each table.")


def test_a_revision_keeps_the_name_of_its_own_result(folder, model):
    (folder / "t.csv").write_text("made earlier")
    old = plan(step("Make t.csv", "inputs: fuel.csv", "outputs: t.csv"))
    model.script = [outline(part("t.csv"))]
    assert parse_plan(draft_plan("Round it.", revise=old)).steps[0].outputs == ("t.csv",)
