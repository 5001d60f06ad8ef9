"""When two results count as the same."""

import json
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import agreement, grids


@pytest.fixture
def differences(tmp_path):
    def compare(name, first, second):
        paths = [tmp_path / f"{random.random()}{name}" for _ in range(2)]
        for path, content in zip(paths, (first, second), strict=True):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        forth, back = (agreement.differences({name: a}, {name: b}) for a, b in (paths, paths[::-1]))
        assert bool(forth) == bool(back)
        return forth

    return compare


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.csv", "k,v\na,1\nb,2\n", "V;K\r\n2.0;b\r\n1.0;a\r\n"),
        ("a.csv", "k,v\na,1\nb,2\n", ",k,v\n0,a,1\n1,b,2\n"),
        ("a.csv", "region,total\na,1\nb,2\n", "sum,name\n1,a\n2,b\n"),
        ("a.csv", "k,v\na,33.33\nb,2.5\n", "k,v\na,33.3333333\nb,2.4999\n"),
        ("a.csv", "k,v\na,12\nb,7\nc,30\n", "k,v\na,12.4\nb,6.7\nc,30.1\n"),
        ("a.csv", "day,ok,n\n2027-01-02,True,\n", "day,ok,n\n2027-01-02 00:00:00,true,NaN\n"),
        ("a.csv", "x,y\n1.00,5.55\n1.00,2.25\n", "x,y\n1.001,2.251\n0.999,5.549\n"),
        ("a.json", {"a": 0.3, "b": "x"}, {"b": "x", "a": 0.1 + 0.2}),
        ("a.json", {"mean": 3.14, "p": 0.0312}, {"mean": 3.14159, "p": 0.031249}),
        ("a.json", {"share": 33.3}, {"share": 100 / 3}),
        ("a.json", {"total": 123457}, {"total": "123456.78"}),
        ("a.json", {"names": ["a", "b"]}, {"names": ["b", "a"]}),
        (
            "a.json",
            [{"k": "a", "v": 1}, {"k": "b", "v": 2}],
            [{"v": 2, "k": "b"}, {"v": 1, "k": "a"}],
        ),
        ("a.csv", ",k,v\n7,a,1\n2,b,2\n", "k,v\nb,2\na,1\n"),
        ("a.csv", "at\n2027-01-02T10:00:00\n", "at\n2027-01-02 10:00:00\n"),
        (
            "a.json",
            {"r": [{"k": "a"}, {"k": "b"}], "n": 2},
            {"n": 2, "r": [{"k": "b"}, {"k": "a"}]},
        ),
        ("a.json", {"p": 0.0}, {"p": 3e-12}),
        ("a.md", "One  two\nthree", "One two three\n"),
    ],
)
def test_order_layout_and_rounding_do_not_count(differences, name, first, second):
    assert not differences(name, first, second)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.csv", "k,v\na,1\nb,2\n", "k,v\na,2\nb,1\n"),
        ("a.csv", "mean,median\n4.5,3.5\n", "mean,median\n3.5,4.5\n"),
        ("a.csv", "k,v\na,1\n", "k,v\na,1\na,1\n"),
        ("a.csv", "k,v\na,1\n", "k,v,w\na,1,2\n"),
        ("a.csv", "k,v\n", "k,v,w\n"),
        ("a.csv", "k,v\na,\n", "k,v\na,0\n"),
        ("a.csv", "zip\n00501\n", "zip\n501\n"),
        ("a.csv", "id\n1234567890123456789\n", "id\n1234567890123456700\n"),
        ("a.csv", "17\n", "18\n"),
        ("a.csv", "k,v\na,12\nb,6\nc,30\n", "k,v\na,12.4\nb,6.7\nc,30.1\n"),
        ("a.tsv", "k\tx\ty\nv\t\t5\n", "k\tx\ty\nv\t5\t\n"),
        ("a.csv", "mean,65\n", "mean,21.67\n"),
        ("a.csv", "k,2023,2024\na,1,2\n", "k,2021,2022\na,1,2\n"),
        ("a.csv", "k,<30,>30\na,1,2\n", "k,>30,<30\na,1,2\n"),
        ("a.csv", "North\n", "South\n"),
        ("a.csv", "k,v\na,0\nb,0\nc,0\n", "k,v\na,0.004\nb,0.001\nc,0.003\n"),
        ("a.json", {"best": [{"k": "a"}]}, {"worst": [{"k": "a"}]}),
        ("a.json", {"n": 0.1}, {"n": 0.149}),
        ("a.json", {"n": 3}, {"n": 3.4}),
        ("a.json", {"n": 0}, {"n": 0.04}),
        ("a.json", {"n": 14.5}, {"n": 14.53}),
        ("a.json", {"n": 37.62}, {"n": 37.63}),
        ("a.json", {"n": 1234567.89}, {"n": 1234567.88}),
        ("a.json", {"n": 1e-8}, {"n": 3e-8}),
        ("a.json", {"n": 0.25}, {"n": 25}),
        ("a.json", {"n": -2.5}, {"n": 2.5}),
        ("a.json", {"low": 1, "high": 2}, {"low": 2, "high": 1}),
        ("a.json", {"range": [1, 2]}, {"range": [2, 1]}),
        ("a.json", {"a": 1}, {"a": 1, "b": None}),
        ("a.json", [True], [1]),
        ("a.py", "if a:\n b\n c\n", "if a:\n b\nc\n"),
    ],
)
def test_results_that_only_look_alike_differ(differences, name, first, second):
    assert differences(name, first, second)


def test_only_the_rows_that_differ_are_shown(differences):
    rows = "".join(f"r{n},{n}\n" for n in range(500))
    ((a, b),) = differences("a.csv", f"k,v\n{rows}x,1\n", f"k,v\nx,2\n{rows}y,3\n")
    assert (a.header, a.rows, a.total) == (["k", "v"], [["x", "1"]], 501)
    assert (b.rows, b.differing) == ([["x", "2"], ["y", "3"]], 2)


def test_workbooks_are_compared_sheet_by_sheet(tmp_path):
    def book(name, **sheets):
        with pd.ExcelWriter(tmp_path / name) as writer:
            for sheet, value in sheets.items():
                pd.DataFrame({"k": ["a"], "v": [value]}).to_excel(
                    writer, sheet_name=sheet, index=False
                )
        return {"a.xlsx": tmp_path / name}

    first = book("1.xlsx", May=1, June=2)
    assert not agreement.differences(first, book("2.xlsx", June=2, May=1))
    assert agreement.differences(first, book("3.xlsx", May=1, June=3))[0][0].title == "a.xlsx#June"
    assert agreement.differences(first, book("4.xlsx", May=1))


def test_a_table_past_the_limit_is_not_compared(differences, monkeypatch):
    monkeypatch.setattr(grids, "MOST_COMPARED_CELLS", 4)
    with pytest.raises(BadInput, match="more than 4 cells"):
        differences("a.csv", "k,v\na,1\nb,2\nc,3\n", "k,v\na,1\n")


ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(-99, 99), st.floats(-1e4, 1e4)),
    min_size=1,
    max_size=12,
)


@given(ROWS, st.randoms())
def test_a_shuffled_and_rounded_table_agrees_until_one_value_changes(rows, shuffler):
    first = grids.Grid("t", ["k", "n", "x"], [[k, str(n), repr(x)] for k, n, x in rows])
    rounded = [[f"{x:.4f}", k, f"{n}.0"] for k, n, x in rows]
    shuffler.shuffle(rounded)
    assert agreement.compare(first, grids.Grid("t", ["X", "K", "N"], rounded)) is None
    rounded[0][0] = f"{float(rounded[0][0]) + 1.07:.4f}"
    assert agreement.compare(first, grids.Grid("t", ["X", "K", "N"], rounded))
