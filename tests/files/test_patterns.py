import glob

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.files.patterns import (
    literal_base,
    literal_name,
    matches,
    may_overlap,
)


@pytest.mark.parametrize(
    ("pattern", "hits", "misses"),
    [
        ("a.csv", ["a.csv"], ["A.csv", "a.csv.bak", "x/a.csv"]),
        ("src", ["src/a", "src/b/c"], ["src2/a", "src/.env", "src/.git/x", "src/__pycache__/a"]),
        (".config", [".config", ".config/a"], [".config/.b"]),
        (".", ["a", "b/c"], [".env"]),
        ("*.csv", ["a.csv"], [".a.csv", "x/a.csv"]),
        ("**/*.py", ["a.py", "x/y/a.py"], [".venv/a.py"]),
        ("src/**", ["src/a", "src/b/c"], ["src/__pycache__/a.pyc"]),
        ("data[1].csv", ["data[1].csv", "data1.csv"], ["data2.csv"]),
        ("data[[]1].csv", ["data[1].csv"], ["data1.csv"]),
        (".plan-p/outputs/*.md", [".plan-p/outputs/a.md"], [".plan-p/a.md"]),
        ("!{a,b}*", ["!{a,b}c"], ["a", "c"]),
    ],
)
def test_matches(pattern, hits, misses):
    assert [name for name in hits + misses if matches(pattern, name)] == hits


@pytest.mark.parametrize(
    ("pattern", "base"),
    [
        ("a.csv", ""),
        ("a/b/c.csv", "a/b"),
        ("a/*/c/d", "a"),
        ("/data/*.csv", "/data"),
        ("/*.csv", "/"),
        ("x[[]1]/{{stem}}/a", "x[1]"),
    ],
)
def test_literal_base(pattern, base):
    assert literal_base(pattern) == base


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("a.csv", "b.csv", False),
        ("out/*.csv", "out/*.png", False),
        ("{{stem}}.txt", "x.csv", False),
        ("*.csv", "out/a.csv", False),
        ("{{out}}", "report.md", False),
        ("out", "output/a", False),
        ("out", "out/*.png", True),
        ("a*", "*b", True),
        ("**/*.csv", "a.csv", True),
        ("{{item}}", "docs/a.txt", True),
        ("{{out}}", ".plan-p/outputs/*", True),
        ("{{stem}}", "a/b.txt", True),
    ],
)
def test_may_overlap(a, b, expected):
    assert may_overlap(a, b) is may_overlap(b, a) is expected


@given(st.text("ab*?[]!\\", min_size=1))
def test_an_escaped_name_is_literal(name):
    assert literal_name(glob.escape(name)) == name
    assert literal_name(glob.escape(name)) is not None


def paths(*pieces):
    part = st.lists(st.sampled_from(pieces), min_size=1, max_size=2).map("".join)
    return st.lists(part, min_size=1, max_size=3).map("/".join)


@given(st.lists(paths("a", "b", "*", "**", "?", "[ab]"), max_size=25), paths("a", "b", "[ab]"))
def test_patterns_that_share_a_file_may_overlap(patterns, name):
    hits = [name, *(pattern for pattern in patterns if matches(pattern, name))]
    assert all(may_overlap(a, b) for a in hits for b in hits)
