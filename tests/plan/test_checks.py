import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.files.search import count_words, holds
from dsh_notebook.plan.checks import CHECKS, describe, parse_check, requirement, run_check
from dsh_notebook.plan.model import Check
from dsh_notebook.sandbox.types import Result


@pytest.fixture
def check(tmp_path):
    def run(line, contents, result=None):
        kind, text = line.split(": ", 1)
        [parsed] = parse_check(CHECKS[kind], text, 1)
        if not isinstance(contents, dict):
            contents = {parsed.target: contents}
        files = {name: tmp_path / str(number) for number, name in enumerate(contents)}
        for name, data in contents.items():
            files[name].write_bytes(data if isinstance(data, bytes) else data.encode())
        return run_check(parsed, files, lambda command: result, CHECKS)

    return run


@pytest.mark.parametrize(
    ("line", "contents", "passed", "detail"),
    [
        ("exists: a", "x", True, "1 byte"),
        ("exists: a", "", False, "is empty"),
        ("exists: a.md", {"A.md": "x"}, False, "Files found: 'A.md'"),
        ("exists: pkg", {"pkg/__init__.py": "", "pkg/a.py": "x"}, True, "pkg has"),
        ("exists: data[1].csv", {"data[1].csv": "x"}, True, "data[1].csv"),
        ("count: *.png >= 2", {"a.png": "x", "b.png": "x", "c.md": ""}, True, ": 2"),
        ("count: *.png >= 2", {"a.png": "x", ".b.png": "x"}, False, ": 1, but 2"),
        ("contains: a :: New  York", "in NEW\r\n york", True, "contains"),
        ("contains: a :: total: 34", "Total :34", True, "contains"),
        ("contains: a :: STRASSE", "Straße", True, "contains"),
        ("contains: a :: 销售 报告", "销售\n报告", True, "contains"),
        ("contains: a :: 34", "3 4", False, "It starts: '3 4'"),
        ("contains: a :: 3 4", "34", False, "does not contain"),
        ("contains: a :: 3.4", "page 3. 4 more", False, "does not contain"),
        ("contains: a :: a.*", "abc", False, "does not contain"),
        ("contains: *.md :: x", {"a.md": "x", "b.md": "y"}, False, "b.md does not"),
        ("contains: *.md :: x", {}, False, "does not exist"),
        ("contains: a :: café", "un café noir".encode("latin-1"), True, "contains"),
        ("contains: users.db :: ann", "ann:1\n", True, "contains"),
        ("contains: a.pdf :: x", "x", False, "It is damaged"),
        ("words: a >= 3", "\ufeffone\xa0two\r\nit’s", True, "3 words"),
        ("words: a >= 3", "# one - | two …", False, "has 2 words, but needs at least 3"),
        ("words: a >= 7", "你好，世界。abcです", True, "7 words"),
        ("words: a >= 4", "안녕 하세요 हिन्दी мир", True, "4 words"),
        ("words: a >= 1", "x".encode("utf-16"), True, "1 word"),
        ("rows: a.csv >= 2", 'a,b\n1,"x\ny"\n\n', False, "has 1 data row, but"),
        ("rows: a.csv >= 1", "", False, "is empty"),
        ("rows: a.csv >= 1", 'a,b\n1,2\n3,"x\n4,5\n', False, "line 3 that is never closed"),
        ("rows: a.xlsx >= 1", "a,b\n", False, "is plain text, not a workbook"),
        ("rows: a.json >= 1", "[\n1,\n2]", False, "not read as a table"),
        ("rows: a.md >= 1", "| a | b |\n|---|---|\n| 1 | 2 |\n", True, "1 data row."),
        ("columns: a.csv :: Month, `a, b`", ' MONTH ,"a, b"\n1,2\n', True, "has the columns"),
        ("columns: a.csv :: rain", "month,mm\n", False, "Its columns are 'month', 'mm'"),
        ("keys: a :: x, y", '\ufeff{"x": 0, "y": false}', True, "has the keys"),
        ("keys: a :: x", '{"X": 1}', False, "Its keys are 'X'"),
        ("keys: a :: x, y", '{"x": null, "y": NaN}', False, "null or NaN for 'x', 'y'"),
        ("keys: a :: x", '[{"x": 1}]', False, "holds a list"),
        ("keys: a :: x", "{'x': 1}", False, "not valid JSON"),
        pytest.param("keys: a :: x", "[" * 100_000, False, "not valid JSON", id="deep"),
    ],
)
def test_a_check_says_what_it_found(check, line, contents, passed, detail):
    result = check(line, contents)
    assert result.passed is passed
    assert detail in result.detail


def test_an_empty_text_never_passes(tmp_path):
    (tmp_path / "a").write_text("text")
    empty = Check("contains", "a", 1, values=(" ",))
    assert not run_check(empty, {"a": tmp_path / "a"}, None, CHECKS).passed


def test_a_failed_command_shows_its_last_lines(check):
    noise = "noise\n" * 1000
    failed = check("command: x", {}, Result(False, 3, noise + "1 failed", "Boom", 1, False, False))
    assert not failed.passed
    assert re.fullmatch(r"The command exited with 3\.\n(noise\n){11}1 failed\nBoom", failed.detail)
    assert "time limit" in check("command: x", {}, Result(False, -9, "", "", 1, True, False)).detail
    assert check("command: x", {}, Result(True, 0, "", "", 1, False, False)).passed


@pytest.mark.parametrize("kind", CHECKS)
def test_a_check_is_spelled_as_it_was_written(kind):
    [parsed] = parse_check(CHECKS[kind], CHECKS[kind].example, 1)
    assert describe(parsed) == f"{kind}: {CHECKS[kind].example}"
    assert all(part in requirement(parsed) for part in (parsed.target, *parsed.values))


@given(st.sampled_from(list(CHECKS)), st.binary(max_size=30) | st.text('a,;"\n\r\0 sep=[{'))
def test_no_file_makes_a_check_raise(tmp_path_factory, kind, data):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    failed = Result(False, 1, "", "", 1, False, False)
    result = run_check(
        Check(kind, "a.csv", 1, 1, ("a",)), {"a.csv": path}, lambda _: failed, CHECKS
    )
    assert result.detail


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@given(st.text("aé3 \n\xa0-’好の，", max_size=40), st.integers(1, 9))
def test_words_are_counted_alike_wherever_the_text_is_cut(text, size):
    tokens = re.sub("([好の])", r" \1 ", text.replace("，", " ")).split()
    assert count_words(cut(text, size)) == sum(any(map(str.isalnum, t)) for t in tokens)


@given(st.text("aA3  \n:好", max_size=300), st.text("aA3 :好", max_size=5), st.integers(1, 90))
def test_text_is_found_alike_wherever_it_is_cut(text, wanted, size):
    def tight(words):
        words = re.sub("(?<![a3]) | (?![a3])", "", " ".join(words.lower().split()))
        return re.sub("3+", r"<\g<0>>", words)

    assert holds(cut(text, size), wanted) == (bool(wanted.strip()) and tight(wanted) in tight(text))


@pytest.mark.parametrize(
    ("name", "wanted", "right", "wrong"),
    [
        (
            "a.md",
            "34",
            ["34", "It is 34.", "34.00 kg", "$34, or so", "30-34", "- 34", "共34个", "34,0"],
            [
                "345",
                "134",
                "34.5",
                "34.05",
                "0.34",
                " .34",
                "-34",
                "为-34",
                "34,000",
                "1,34",
                "34e5",
            ],
        ),
        ("a.md", "mean: 2.5", ["Mean: 2.50.", "geomean:2.5"], ["mean: 2.55", "mean: 2.5.1"]),
        ("a.md", "7 day", ["7 days"], ["17 days", "1.7 days"]),
        ("a.md", "is 7.", ["It is 7. So"], ["It is 7.5"]),
        (
            "a.csv",
            "234",
            ["a,b,c\n1,234,5"],
            ['a,b\nx,"1,234"', 'a,b\nx,"234,000"', "a;b\nx;234,5"],
        ),
        ("a.json", "34", ["[12,34,5]"], ['{"n": 34.2}']),
    ],
)
def test_a_wanted_number_is_a_whole_number(check, name, wanted, right, wrong):
    passing = [
        text for text in right + wrong if check(f"contains: {name} :: {wanted}", text).passed
    ]
    assert passing == right


@pytest.mark.parametrize("size", [1, 7, 150])
def test_a_number_is_not_ended_by_the_end_of_a_piece(size):
    for gap in range(200):
        assert not holds(cut(f"{'x' * gap} 134 34.05 -34 {'x' * 200}", size), "34")
        assert holds(cut(f"345 {'x' * gap} 34.0", size), "34")


@pytest.mark.parametrize("line", ["contains: a :: first last", "words: a >= 2"])
def test_one_long_line_is_streamed(tmp_path, line):
    (tmp_path / "a").write_text("first" + " " * 5_000_000 + "last")
    kind, text = line.split(": ", 1)
    [parsed] = parse_check(CHECKS[kind], text, 1)
    tracemalloc.start()
    try:
        assert run_check(parsed, {"a": tmp_path / "a"}, None, CHECKS).passed
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
