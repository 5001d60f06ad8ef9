"""Text from a model stays text, and an edit leaves the rest of the plan as it is."""

import textwrap

from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.plan.editing import edit_params, edit_step
from dsh_notebook.plan.markdown import read_comments, unix_text
from dsh_notebook.plan.params import Params
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.rewrite import render_step, step_fields
from dsh_notebook.plan.unfilling import unfill

TRAPS = ["params: a = 1", "- params: b", "**Parameter**：c=2", "- secrets: X", "secrets: X"]
TRAPS += ["- refresh: always", "## X", "- access: full", "```", "```sh", "<!--", "-->", "`", "\\"]
TRAPS += ["{{m}}", "text", " ", "\xa0", "\n", "\n", "\n", "\r"]
texts = st.lists(st.sampled_from(TRAPS), max_size=12).map("".join)
PIECES = [
    "Old words.",
    "",
    "- exists: a",
    "- rows: a.csv >= 1 <!-- c -->",
    "More <!-- in\nit --> x",
]
PIECES += ["<!-- own line -->", "- words: a >= 2 <!-- opens\n## Not\n-->", "```text\nblock\n```"]
TOPS = ["stop: yes", "- timeout: 1m <!-- t\n-->", "<!-- a\nb -->- important: yes"]


@st.composite
def plans(draw):
    parts = draw(st.lists(st.sampled_from(PIECES), max_size=5))
    top = ["outputs: a, a.csv", *draw(st.lists(st.sampled_from(TOPS), unique=True))]
    if draw(st.booleans()):
        top.append("- run: sh")
        parts.insert(draw(st.integers(0, len(parts))), "```sh\necho old\n```")
    text = "\n".join(["# P", "params: m = 1", "## A", *top, *parts, "## Z", "- outputs: z", ""])
    return parse_plan(textwrap.indent(text, draw(st.sampled_from(["", "", "  "]))))


def comments(text):
    return sorted(text[start:end] for start, end in read_comments(text).spans)


@given(texts)
def test_an_objective_declares_nothing(objective):
    head = render_step("P", objective, fields=[]).removeprefix("#")
    plan = parse_plan(f"{head}\n## A\n- outputs: a")
    assert (plan.params, len(plan.steps)) == ({}, 1)
    assert plan.objective.strip() == unix_text(objective).strip()


@given(plans(), texts, texts, st.booleans())
def test_an_edit_changes_just_what_it_is_given(plan, instructions, code, adds_field):
    old, new = plan.steps[0], [("refresh", "1d")] * adds_field
    code = code if old.run and code.strip() else ""
    text = edit_step(plan, old, instructions=instructions, code=code, fields={0: new})
    step, last = parse_plan(text).steps
    expected = instructions if instructions.strip() else old.as_written(old.instructions)
    assert step.as_written(step.instructions).split() == expected.split()
    assert step.code.split() == (code or old.code).split()
    assert sorted(step_fields(step)) == sorted(step_fields(old) + new)
    assert (comments(text), last.text) == (comments(plan.text), plan.steps[1].text)
    assert (text == plan.text) == (not (instructions.strip() or code or new))


@given(plans(), st.data())
def test_a_field_goes_and_its_comments_stay(plan, data):
    old = plan.steps[0]
    gone = data.draw(st.sampled_from(old.fields))
    text = edit_step(plan, old, fields={gone.line: []})
    step = parse_plan(text.replace("## Z", "- exists: a\n## Z")).steps[0]
    assert step_fields(step)[:-1] == [(f.key, f.text) for f in old.fields if f != gone]
    assert (step.instructions.split(), comments(text)) == (
        old.instructions.split(),
        comments(plan.text),
    )


@given(plans(), st.sampled_from("mn"), st.text("a1 ,=;'\"<!-`", max_size=8))
def test_a_default_reads_back(plan, name, value):
    assert parse_plan(edit_params(plan, {name: value})).params == {"m": "1", name: value}


@given(st.text("ab1 .-_", max_size=20), st.text("ab1.-", max_size=3), st.text("ab1", max_size=2))
def test_unfilling_loses_nothing(text, first, second):
    values = {"a": first, "b": second}
    assert Params(values).fill(unfill(text, values)) == text
