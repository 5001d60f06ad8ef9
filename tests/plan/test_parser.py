import pickle
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from dsh_notebook.plan import parser as plan_format
from dsh_notebook.plan.checks import CHECKS, parse_check
from dsh_notebook.plan.fields import FIELDS
from dsh_notebook.plan.parser import PlanErrors, parse_plan, slugify

PLAN = """\
# Rain
Find the wettest month.

## 1. Totals
- inputs: weather.csv
- outputs: monthly.csv
- columns: monthly.csv :: month, rain
- rows: monthly.csv >= 12

Sum the rain.
  Keep *this* as typed.

## Step 2: Chart
- inputs: step 1
- outputs: rain.png
- run: python

```python
## not a step
if True:
    print("- exists: nothing")
```
"""
MANUAL = (Path(__file__).parents[2] / "docs" / "plan-format.md").read_text(encoding="utf-8")


def step(body):
    return parse_plan(f"# P\n## S\n{body}").steps[0]


def problems(text):
    with pytest.raises(PlanErrors) as caught:
        parse_plan(text)
    return caught.value.problems


def meaning(text):
    plan = parse_plan(text)
    steps = [
        replace(s, text="", line=0, fields=(), checks=[replace(c, line=0) for c in s.checks])
        for s in plan.steps
    ]
    return plan.name, plan.objective, steps


def test_a_plan_gives_its_steps():
    plan = parse_plan(PLAN)
    totals, chart = plan.steps
    assert (plan.name, plan.slug, plan.objective) == ("Rain", "rain", "Find the wettest month.")
    assert (totals.title, totals.key, totals.line) == ("Totals", "totals", 4)
    assert totals.instructions == "Sum the rain.\n  Keep *this* as typed."
    assert totals.checks == (
        *parse_check(CHECKS["columns"], "monthly.csv :: month, rain", 7),
        *parse_check(CHECKS["rows"], "monthly.csv >= 12", 8),
    )
    assert (chart.title, chart.inputs, chart.after) == ("Chart", ("monthly.csv",), (1,))
    assert chart.code == '## not a step\nif True:\n    print("- exists: nothing")'
    assert (chart.run, chart.instructions, chart.checks) == ("python", "", ())


def fields_as(template):
    return lambda text: re.sub(r"(?m)^- (\w+): (.*)", template, text)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n\n" + text.rstrip(),
        lambda text: "<!-- a note -->\n" + text,
        lambda text: textwrap.indent(text, "    "),
        lambda text: textwrap.indent(text, "\t"),
        lambda text: text.replace("## 1. Totals", "##**1) Totals** ##"),
        lambda text: text.replace("## 1. ", "##\xa01、"),
        lambda text: text.replace(">=", "≥").replace("::", "：：").replace("h, r", "h，r"),
        lambda text: text.replace("```", "~~~~"),
        lambda text: text.replace("weather.csv", "./weather.csv").replace("step 1", "`Step 1`"),
        lambda text: text.replace("monthly.csv", "`monthly.csv`"),
        lambda text: text.replace("weather.csv", "“weather.csv”"),
        fields_as(r"\1: \2"),
        fields_as(r"• \1 : \2  "),
        fields_as(r"  * **\1**: \2"),
        fields_as(r"– **\1:** \2"),
        fields_as(r"- **\1: \2**"),
        fields_as(r"+ `\1`：\2"),
        fields_as(r"- [ ] `\1: \2`"),
        fields_as("-\xa0\\1:\xa0\\2\u200b"),
        fields_as(r"\n1. \1:\2"),
        fields_as(lambda found: f"-{found[1].upper()}: {found[2]}"),
    ],
)
def test_a_plan_means_the_same_however_it_is_typed(retype):
    assert meaning(retype(PLAN)) == meaning(PLAN)


@pytest.mark.parametrize(
    "line",
    [
        "Important: keep the IDs",
        "- Important: keep the IDs",
        "Stop: when the table is done",
        "Run: the numbers twice",
        "Note: be brief",
        "- Country: France",
        "- Amount: 30",
        "Count: how many birds there are",
        "Output: a table of totals",
        "- https://example.org/a.csv",
        "- Comment: none needed",
        "Important：保留所有编号",
        "### Details",
        "# a comment",
    ],
)
@pytest.mark.parametrize("above", ["", "Do it.\n"])
def test_prose_stays_prose(above, line):
    assert step(f"- outputs: a.md\n{above}{line}").instructions == above + line


def test_further_down_only_bullets_and_checks_count():
    found = step("- outputs: a.md\nWrite.\nstop: yes\n- important: yes\nwords: a.md >= 5\nEnd.")
    assert (found.stop, found.important, len(found.checks)) == (False, True, 1)
    assert found.instructions == "Write.\nstop: yes\nEnd."


def test_a_backslash_keeps_a_line_as_prose():
    found = step("- outputs: a.md\n\\- columns: name, age\n\\## Part\n\\alpha")
    assert found.instructions == "- columns: name, age\n## Part\n\\alpha"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("- exsits: a.md", "Did you mean `exists`"),
        ("- exist: Makefile", "Did you mean `exists`"),
        ("- wrods: a.md 60", "Did you mean `words`"),
        ("contain: a.md :: rain", "Did you mean `contains`"),
        ("- output: b.md", "Did you mean `outputs`"),
        ("- comand: make test", "Did you mean `command`"),
        ("- improtant: yes", "Did you mean `important`"),
        ("- lines: a.md >= 3", "`lines` is unknown"),
        ("- exists a.md", "colon is missing"),
        ("- words: a.md > 60", "needs `>=`"),
        ("words: a.md >= many", "whole number"),
        ("- rows: a.md >= -1", "whole number"),
        ("contains: a.md rain", "needs `::`"),
        ("- contains: a.md ::  ", "must follow `::`"),
        ("- contains: a.md :: ` `", "must follow `::`"),
        ("- columns: a.md :: ,", "At least one name"),
        ("- exists: a.md >= 3", "only a path"),
        ("- command:", "same line"),
        ("- important: yse", "yes or no"),
        ("- access: read only", "read, read-shell, write or full"),
        ("- access: read", "Write `access: write`"),
        ("- run: ruby", "python, node or sh"),
        ("- run: python", "needs its code"),
        ("- agree: 0", "from 1 to"),
        ("- timeout: soon", "`90s`"),
        ("- timeout: 0s", "`90s`"),
        ("- vars: df.head()", "takes names of variables"),
        ("- inputs:", "empty"),
        ("- inputs: ../a.csv", "absolute path"),
        ("- inputs: a.csv b.csv", "commas"),
        ("- inputs: a.csv; b.csv", "commas"),
        ("- inputs: *.{csv,tsv}", "`*.csv, *.tsv`"),
        ("- inputs: https://example.org/a.csv", "an address"),
        ("- inputs: .plan-p/state.json", "own state"),
        ("- inputs: step 1", "not an earlier step"),
        ("- inputs: steps 1-3", "each step alone"),
        ("- for_each: step 1", "not a step"),
        ("- for_each: ../*.txt", "absolute path"),
        ("- outputs: /tmp/a", "inside the folder"),
        ("- outputs: C:\\a.md", "inside the folder"),
        ("- outputs: a/../../b", "inside the folder"),
        ("- outputs: ./", "whole folder"),
        ("- outputs: PLAN-x.md", "kept for plans"),
        ("- exists: .plan-p/outputs/a", "kept for plans"),
        ("- outputs: " + "x" * 300, "too long"),
        ("- outputs: {{item}}.md", "needs a `for_each`"),
        ("- command: cat {{file}}", "not a placeholder"),
        ("```python", "never closed"),
    ],
)
@pytest.mark.parametrize("above", ["\n", "Do it.\n"])
def test_a_wrong_line_is_named(above, line, message):
    [(number, problem)] = problems(f"# P\n## S\n- outputs: a.md\n{above}{line}")
    assert number == 5
    assert message in problem


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("## S\n- outputs: a", 1, "no name"),
        ("# P\nJust words.", 1, "no steps"),
        ("Hello\n# P\n## S\n- outputs: a", 1, "above the plan's name"),
        ("# P\n- exists: a.md\n## S\n- outputs: a", 2, "outside any step"),
        ("# P\n##\n- outputs: a", 2, "no title"),
        ("# P\n## S\nThink hard.", 2, "Nothing could verify"),
        ("# P\n## S\n- outputs: a\n# T\n- outputs: b", 4, "Start a step with `##`"),
        ("# P\n## S\n- outputs: a\n- stop: yes\n- stop: no", 5, "also on line 4"),
        ("# P\n## S\n- outputs: a,\n  b", 3, "next line"),
        ("# P\n## S\n- outputs: a\n- retries: 3", 4, "`retries` is unknown"),
        ("# P\n## S\n- inputs: a.csv\n- outputs: b.md\n- exists: B.md", 5, "Did you mean `b.md`"),
        ("# P\n## S\n- for_each: a\n- outputs: {{stem}}.md\n- exists: {{out}}x.csv", 5, "never"),
        ("# P\n## S\n- for_each: a\n- outputs: x/{{out}}", 4, "whole path"),
        ("# P\n## S\n- for_each: a\n- outputs: {stem}.md", 4, "two braces"),
        ("# P\n## S\n- for_each: a\n- command: sh -c 'cat {{item}}'", 4, "as shell code"),
        ("# P\n## S\n- for_each: a\n- command: eval cat {{item}}", 4, "as shell code"),
        ("# P\n## S\n- run: sh\n```\na\n```\n```\nb\n```", 7, "one code block"),
        ("# P\n## S\n- run: sh\n- model: big\n```\na\n```", 4, "uses no model"),
        ("# P\n## S\n- outputs: a".encode("utf-16-le").decode(), 1, "UTF-8"),
    ],
)
def test_a_wrong_plan_is_named(text, line, message):
    [(number, problem)] = problems(text)
    assert number == line
    assert message in problem


def test_all_errors_come_at_once_and_survive_pickling():
    found = problems("# P\n## A\n- exsits: a.md\n- stop: maybe\n## B\n- outputs: ../b\n## C\nHm.")
    assert [line for line, _ in found] == [3, 4, 6, 7]
    error = pickle.loads(pickle.dumps(PlanErrors(found)))
    assert error.problems == found
    assert str(error).startswith("Line 3: ")


@pytest.mark.parametrize(
    ("body", "access", "outputs", "whole_folder"),
    [
        ("- exists: a", "read", (), True),
        ("- command: true\n- inputs: none", "read-shell", (), False),
        ("- outputs: .\\out\\a.md, out/b/\n- inputs: ./", "write", ("out/a.md", "out/b"), True),
        ("- outputs: run_*/\n- access: Full", "full", ("run_*/**",), True),
        ("- for_each: *.txt", "write", ("{{out}}",), False),
        ("- for_each: a\n- run: sh\n```\necho\n```", "read-shell", (), False),
        ("- for_each: a\n- run: sh\n```\necho > $DSH_OUT\n```", "write", ("{{out}}",), False),
        ("- for_each: a\n- run: sh\n- exists: {{out}}\n```\nx\n```", "write", ("{{out}}",), False),
    ],
)
def test_defaults_follow_from_the_fields(body, access, outputs, whole_folder):
    found = step(body)
    assert (found.access, found.outputs, found.whole_folder) == (access, outputs, whole_folder)


def test_values():
    found = step(
        "- inputs: a b.csv，`x, y.csv`、/data/*.csv\n- inputs: .plan-p/outputs/*\n"
        "- For each: St. Louis, https://example.org/a//b/, ./docs/*.txt\n"
        "- timeout: 1h 30m\n- agree: 2\n- chunk: no\n- model: `qwen:7b`\n"
        "- words: {{out}} >= 1,000"
    )
    assert found.inputs == ("a b.csv", "x, y.csv", "/data/*.csv", ".plan-p/outputs/*")
    assert found.for_each == ("St. Louis", "https://example.org/a//b/", "docs/*.txt")
    assert (found.timeout_s, found.agree, found.chunk, found.model) == (5400, 2, False, "qwen:7b")
    assert found.checks[0].minimum == 1000


def test_a_command_is_never_split():
    command = """python -c "a = 1; print(a, 'x :: y')" && echo `date`"""
    assert [check.target for check in step(f"- command: {command}").checks] == [command]


def test_a_step_with_items_is_followed_but_its_patterns_are_not_copied():
    text = (
        "# P\n## A\n- for_each: a\n- outputs: {{stem}}.md\n## B\n- inputs: step 1\n- exists: a.md"
    )
    last = parse_plan(text).steps[1]
    assert (last.inputs, last.after, last.whole_folder) == ((), (1,), False)


def test_keys_are_unique():
    plan = parse_plan("# P\n" + "".join(f"## {t}\n- outputs: a\n" for t in ["A", "a 2", "a!"]))
    assert [step.key for step in plan.steps] == ["a", "a-2", "a-3"]


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ("销售报告", "销售报告"),
        ("हिन्दी रिपोर्ट", "हिन्दी-रिपोर्ट"),
        ("Cafe\u0301 / Q3: sales!", "café-q3-sales"),
        ("../..", "plan"),
    ],
)
def test_a_slug_keeps_any_script(name, slug):
    assert slugify(name) == slug


@given(st.text(max_size=300))
def test_a_slug_is_a_safe_name(name):
    slug = slugify(name)
    assert 0 < len(slug.encode()) <= 96
    assert not re.search(r'[\s./\\:*?"<>|\0]|^-', slug)


def test_limits():
    one = "## S\n- outputs: a\n"
    assert "1,000 steps" in problems("# P\n" + one * (plan_format.MAX_STEPS + 1))[0][1]
    assert "characters" in problems("x" * (plan_format.MAX_PLAN_CHARACTERS + 1))[0][1]


PIECES = [*FIELDS, *CHECKS, "\n", "\n- ", "\n## ", "\n```", ": ", " :: ", " >= ", "a.csv", "1"]
PIECES += ["step 1", "{{item}}", "{{out}}", "yes", "sh", *'`*[]{},./\\ \r\xa0：销#"²٣']


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=6), st.data())
def test_any_text_gives_a_plan_or_errors_on_real_lines(values, data):
    keys = st.sampled_from([*FIELDS, *CHECKS, "exsits"])
    text = "# P\n## S\n" + "".join(f"- {data.draw(keys)}: {value}\n" for value in values)
    try:
        plan = parse_plan(text)
    except PlanErrors as error:
        assert all(1 <= line <= len(text.splitlines()) for line, _ in error.problems)
    else:
        assert parse_plan(plan.text) == plan
        for path in (path for step in plan.steps for path in step.outputs):
            assert not {"", ".", ".."} & set(path.split("/"))


def test_the_manual_is_complete_and_its_examples_parse():
    examples = re.findall(r"(?ms)^````markdown\n(.*?)^````$", MANUAL)
    assert len(examples) >= 2
    assert all(parse_plan(example).steps for example in examples)
    assert all(f"| `{key}" in MANUAL for key in [*FIELDS, *CHECKS])
