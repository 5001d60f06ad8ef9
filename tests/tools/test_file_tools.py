"""The tools that read, write and run, as a model with tool calls meets them."""

import re

import pytest
from harnessing import results
from mock_model import call
from planning import REPORT, approved, files, step

CODE = "import os\n\n" + "".join(f"def f{n}():\n    x = {n}\n    return x\n\n" for n in range(20))
FIRST = "import os\n\ndef f0():\n    return 'new'\n"


def work(folder, model, name, text, *calls):
    """What the calls are answered, in a step that may edit the file."""
    (folder / name).write_text(text)
    model.script = [list(calls), call("bash", command=f"touch {name}"), REPORT]
    handle = approved(step("Edit", f"inputs: {name}", f"outputs: {name}"))
    handle.run()
    return results(model.requests[1]), handle


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", "# ...\ndef extra(): pass\n"),
        ("a.py", "# ... all that was here stays ...\ndef extra(): pass\n"),
        ("a.py", "# ...\n" + "".join(f"value_{n} = {n * 1000}\n" for n in range(200))),
        ("a.py", f"{FIRST}\n# 其余函数保持不变\n"),
        ("a.py", f"{FIRST}\n# rest of the code remains the same\n"),
        ("a.py", "# Bisheriger Code…\ndef extra(): pass\n"),
        ("a.py", f"{FIRST}...\n"),
        ("a.js", "/* ... */\nfunction extra() {}\n"),
        ("a.md", "# New title\n\n[Le reste ne change pas]\n"),
        ("a.md", "(…)\n\nA new ending.\n"),
    ],
    ids=range(10),
)
def test_a_placeholder_does_not_replace_content(folder, model, name, content):
    write = call("write", file_path=name, content=content)
    edit = call("edit", file_path=name, old_string=CODE, new_string=content)
    told, _ = work(folder, model, name, CODE, write, edit)
    assert all("would replace real content" in answer for answer in told)
    assert files(folder)[name] == CODE


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.py",
            "# One function does it all.\n\ndef f(n):\n    # Other cases end here\n    return n",
        ),
        ("a.py", "class P:\n    def f(self):\n        ...\n\nprint('Loading...')\n"),
        ("a.py", CODE.replace("    x = 3\n", "    # ... and this one is special\n    x = 4\n")),
        ("a.py", f"{CODE}# ...\n"),
        ("a.py", FIRST),
        ("a.md", "# Notes\n\nAnd so on...\n\nOther options are listed here.\n\n# Coming soon\n"),
        ("a.json", "[1, 2]\n"),
    ],
    ids=range(7),
)
def test_an_honest_rewrite_is_written(folder, model, name, content):
    work(folder, model, name, CODE, call("write", file_path=name, content=content))
    assert files(folder)[name] == content


@pytest.mark.parametrize(
    "lines",
    [
        [f"entry {n}: {n * 7919}" for n in range(900)],
        ["short", "".join(f"{n}," for n in range(3000)), "汉字" * 2000, "end"],
    ],
    ids=["many", "long"],
)
def test_following_the_offsets_shows_the_whole_file_in_order(folder, model, lines):
    (folder / "a.dat").write_text("\n".join(lines))
    seen = {}

    def read_on(request):
        if not (told := results(request)):
            return call("read", file_path="a.dat")
        for number, text in re.findall(r"(?m)^(\d+): (.*)", told[-1]):
            seen[number] = seen.get(number, "") + text
        place = {key: int(n) for key, n in re.findall(r"(offset|column)=(\d+)", told[-1])}
        return call("read", file_path="a.dat", **place) if place else REPORT

    model.script = read_on
    approved(step("Read", "inputs: a.dat", "exists: a.dat")).run()
    assert list(seen.values()) == lines


def test_clipped_output_has_no_half_lines_and_a_match_is_shown(folder, model):
    many = call("bash", command="seq 1000000 1009000")
    line = "x" * 900 + "needle" + "x" * 900
    (numbers, found), _ = work(folder, model, "a", line, many, call("grep", pattern="needle"))
    assert "characters left out" in numbers
    assert {len(number) for number in re.findall(r"(?m)^\d+$", numbers)} == {7}
    assert re.search("…x+needlex+…", found)


def test_a_forgotten_import_is_added_once_it_has_stopped_the_script(folder, model):
    code = "n = math.floor(2.5)\nPath('a').write_text(str(n) if n else np.nan)"
    [told], handle = work(folder, model, "a", "", call("run_python", code=code))
    assert files(folder)["a"] == "2"
    assert "added `import math`; added `from pathlib import Path`" in told
    assert f"from pathlib import Path\nimport math\n{code}" in handle.log(1)
    assert len(handle.view().steps[0].report.repairs) == 2


def test_a_script_that_has_changed_a_file_is_not_run_twice(folder, model):
    code = "print('line', file=open('a', 'a'), flush=True)\nmath.floor(2.5)"
    [told], _ = work(folder, model, "a", "", call("run_python", code=code))
    assert "NameError" in told
    assert files(folder)["a"] == "line\n"
