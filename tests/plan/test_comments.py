"""What stands in an HTML comment is no part of a plan."""

import pytest
from mock_model import call
from planning import approved, files, plan, prompt, run, step, worker

from dsh_notebook import BadInput, draft_plan, load_plan
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step

OLD = step("Retired", "outputs: old", "exists: old", sh="echo x > old")


def test_a_step_in_a_comment_does_not_run(folder):
    view = run(step("New", "outputs: new", sh="echo x > new"), f"<!--\n{OLD}-->\n")
    assert (view.status, list(files(folder))) == ("done", ["new"])


def test_fields_checks_and_prose_in_comments_are_ignored(folder, model):
    model.script = worker(lambda _: call("write", file_path="a", content="a"))
    view = run(
        "## Write <!-- aside -->\n<!-- aside\n```\n- access: full\n-->\n"
        "outputs: a <!-- , aside -->\n<!-- - words: a >= 9 -->\n\n"
        "One <!-- aside -->line,\n<!-- aside -->\nand the next.\n",
        objective="Do it.<!-- aside -->",
    )
    done = view.steps[0].step
    assert (view.status, done.access, done.checks) == ("done", "write", ())
    assert done.instructions == "One line,\nand the next."
    assert "aside" not in prompt(model.requests[0])


def test_code_and_escaped_text_open_no_comment(folder):
    checks = ("contains: a :: `<!-- x`", r"contains: a :: \<!-- x")
    view = run(step("Write", "outputs: a", *checks, sh="echo '<!-- x' > a"))
    assert (view.status, files(folder)) == ("done", {"a": "<!-- x\n"})
    assert [check.values for check in view.steps[0].step.checks] == [("<!-- x",)] * 2


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<!-- later\n- exists: b", "Line 4: This comment is never closed"),
        ("<!-- later\n- exists: b\n<!-- b -->", "Line 4: This comment is still open.* line 6"),
        ("<!--\n\n-->\n- exsits: b", "Line 7: `exsits` is unknown"),
    ],
)
def test_errors_name_the_right_line(folder, text, problem):
    with pytest.raises(BadInput, match=problem):
        load_plan(f"# P\n## A\n- outputs: a\n{text}\n")


def test_freezing_keeps_the_comments(folder, model):
    model.script = worker(lambda _: call("bash", command="echo x > a"))
    handle = approved(step("Write", "outputs: a <!-- why -->", say=f"Do it. <!--\n{OLD}-->"))
    handle.run()
    handle.freeze(1)
    [frozen] = parse_plan(handle.text).steps
    assert (frozen.run, frozen.instructions) == ("sh", "Do it.")
    assert all(comment in handle.text for comment in ("<!-- why -->", f"<!--\n{OLD}-->"))


@pytest.mark.parametrize("parts", [0, 2])
def test_rewriting_breaks_no_comment_at_a_steps_edge(parts):
    text = (
        "# P\n## 1. A\n- outputs: a <!-- one\ntwo --> ## 2. B\n- outputs: b <!-- three\n## X\n-->\n"
        "## C\n- outputs: c\n<!-- 9. --> ## 4. D\n- inputs: <!-- step 3 --> step 3\n- outputs: d\n"
    )
    new = [render_step(f"N{n}", "", fields=[("outputs", f"n{n}")]) for n in range(parts)]
    changed = parse_plan(replace_step(parse_plan(text), 2, new))
    assert (len(changed.steps), changed.steps[-1].inputs) == (3 + parts, ("c",))
    kept = ("<!-- one\ntwo -->", "<!-- three\n## X\n-->", "<!-- step 3 -->", f"## {3 + parts}. D")
    assert all(comment in changed.text for comment in kept)


def test_a_planner_cannot_open_a_comment(folder, model):
    old = plan(step("A", "outputs: a <!-- mine -->"), step("B", "outputs: b <!-- too -->"))
    say = "Start the page with <!-- and go on."
    change = {"title": "A", "instructions": say, "outputs": "a", "checks": "contains: a :: <!--"}
    model.script = [call("plan_add_step", **change), "Done"]
    revised = parse_plan(draft_plan("Change it.", revise=old))
    first, _ = revised.steps
    assert (first.instructions, first.checks[0].values) == (say, ("<!--",))
    assert "<!-- mine -->" in revised.text
