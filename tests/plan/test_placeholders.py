import os
import subprocess

import pytest

from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.placeholders import fill_step, item_environment

OUT = ".plan-p/outputs/s/1.md"


def filled(body, item):
    step = parse_plan(f"# P\n## S\n- for_each: *\n{body}").steps[0]
    return fill_step(step, item=item, index=1, out=OUT)


def test_placeholders_are_filled_once_and_code_is_left():
    step = filled(
        "- outputs: {{out}}, {{index}}.md\n- contains: {{out}} :: {{ Stem }}\n- run: sh\n"
        "Read {{item}}, keep {{name}}.\n```\necho {{item}}\n```",
        "docs/{{index}}.txt",
    )
    assert step.instructions == "Read docs/{{index}}.txt, keep {{name}}."
    assert step.outputs == (OUT, "1.md")
    assert (step.checks[0].target, step.checks[0].values) == (OUT, ("{{index}}",))
    assert step.code == "echo {{item}}"


def test_an_items_glob_characters_stay_literal():
    file, pictures = filled("- outputs: {{stem}}.md, {{stem}}-*.png", "a[1]*.txt").outputs
    assert literal_name(file) == "a[1]*.md"
    assert matches(pictures, "a[1]*-x.png")
    assert not matches(pictures, "a1-x.png")


@pytest.mark.parametrize("output", ["{{item}}", "{{item}}/a"])
@pytest.mark.parametrize("item", ["../x", "/tmp/x", ".", "", ".plan-p/outputs/x", "x" * 300])
def test_an_item_cannot_lead_an_output_astray(output, item):
    with pytest.raises(BadInput, match="of step 1"):
        filled(f"- outputs: {output}", item)


@pytest.mark.parametrize("item", ["/data/a.txt", ".plan-p/outputs/s/a.md"])
def test_an_item_can_be_checked_wherever_it_lies(item):
    assert filled("- exists: {{item}}", item).checks[0].target == item


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{{item}}", "%"),
        ('"{{item}}"', "%"),
        ("'{{item}}'", "%"),
        ("x/{{item}}_y", "x/%_y"),
        ('"it\'s \\" {{item}} {{index}}"', "it's \" % 1"),
        ("'say \"{{item}}\" \\'", 'say "%" \\'),
        ("\"$(printf %s '{{item}}' {{item}}) {{item}}\"", "%% %"),
        ('"`printf %s {{item}}`"', "%"),
    ],
)
@pytest.mark.parametrize("item", ["a;touch MARK", 'it\'s "x"  y', "$(touch MARK)`touch MARK`", "*"])
def test_an_item_is_one_argument_of_a_command(folder, typed, expected, item):
    command = filled(f"- command: printf '<%s>' {typed}", item).checks[0].target
    environment = os.environ | item_environment(item=item, index=1, out=OUT)
    (folder / "other").touch()
    printed = subprocess.check_output(["sh", "-c", command], env=environment, text=True)
    assert printed == f"<{expected.replace('%', item)}>"
    assert not (folder / "MARK").exists()
