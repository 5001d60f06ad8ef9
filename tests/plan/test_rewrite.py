import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import format_paths, split_names
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step, step_fields

PLAN = """\
# P

## 1. A
- outputs: a.md

## 2. B
- inputs: step 1
- **Outputs**: b.md
Write it.
- words: b.md ≥ 5


## Step 3: C
* inputs:  step 1，`Step 2`, step 2 notes.txt
- outputs: c.md
As in step 2.
```
- inputs: step 2
```
## D
- inputs: step 3
- outputs: d.md
"""
TRAPS = ["## X", "# X", "- access: full", "command: rm x", "- exsits: a.md", "stop: yes", "text"]
TRAPS += ["```", "````", "```sh", "~~~", "\\", "  ", "\xa0", "\u200b", "\u2028", "\n", "\n", "\r"]
TRAPS += ["<!--", "-->", "`"]
traps = st.lists(st.sampled_from(TRAPS), max_size=14).map("".join)


def lines(text):
    return text.replace("\r\n", "\n").replace("\r", "\n")


@given(traps, traps, traps)
def test_untrusted_text_gives_exactly_one_step(title, instructions, code):
    fields = [("outputs", "a.md"), ("words", "a.md >= 5")]
    code = code if code.strip() else ""
    text = render_step(f"T {title} t", instructions, fields=fields, code=code, language="sh")
    step, last = parse_plan(f"# P\n{text}\n## Last\n- outputs: z").steps
    assert step.title == " ".join(f"T {title} t".split())
    assert step_fields(step) == fields + [("run", "sh")] * bool(code)
    assert step.instructions.strip() == lines(instructions).strip()
    assert step.code == lines(code).rstrip("\n")
    assert last.outputs == ("z",)


@pytest.mark.parametrize(
    "field", [("outputs", "a\n- access: full"), ("access: full\n- stop", "no")]
)
def test_a_field_cannot_carry_another(field):
    with pytest.raises(BadInput):
        render_step("T", "", fields=[field])


@given(st.lists(st.text("ab. ,，、`\"'“;{}", min_size=1).filter(str.strip), max_size=4))
def test_spelled_paths_read_back(names):
    assert split_names(format_paths(names), paths=True) == names


def test_fields_come_back_as_written():
    assert step_fields(parse_plan(PLAN).steps[1]) == [
        ("inputs", "step 1"),
        ("outputs", "b.md"),
        ("words", "b.md ≥ 5"),
    ]


def test_a_split_changes_only_the_step_and_later_numbers():
    parts = [
        render_step("Notes", "Take notes.", fields=[("outputs", "n.md")]),
        render_step("7. Text", "", fields=[("inputs", "step 2"), ("outputs", "b.md")]),
    ]
    old = PLAN[PLAN.index("## 2. B") : PLAN.index("\n\n\n")]
    new = (
        "## 2. Notes\n- outputs: n.md\n\nTake notes.\n\n"
        "## 3. Text\n- inputs: step 2\n- outputs: b.md"
    )
    assert replace_step(parse_plan(PLAN), 2, parts) == (
        PLAN.replace("inputs: step 3", "inputs: step 4")
        .replace("Step 3:", "Step 4:")
        .replace("`Step 2`", "`Step 3`")
        .replace(old, new)
    )


@given(st.integers(1, 4), st.integers(1, 9))
def test_other_steps_keep_their_meaning(number, parts):
    plan = parse_plan(PLAN)
    old = plan.steps[number - 1]
    new = [render_step(f"Part {n}", "", fields=[("outputs", f"p{n}")]) for n in range(1, parts)]
    new.append(render_step(old.title, old.instructions, fields=step_fields(old)))
    steps = parse_plan(replace_step(plan, number, new)).steps
    kept = steps[: number - 1] + steps[number + parts - 2 :]
    assert [(s.key, s.inputs, s.instructions) for s in kept] == [
        (s.key, s.inputs, s.instructions) for s in plan.steps
    ]
