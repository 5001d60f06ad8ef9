import datetime
import decimal
import uuid
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given
from hypothesis import strategies as st
from mock_model import call
from planning import REPORT, files, plan, prompt, statuses, step

from dsh_notebook import BadInput, DshError, load_plan
from dsh_notebook.executor.variable_loader import load
from dsh_notebook.executor.variables import Variables

DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo", name="day")
FRAME = pd.DataFrame(
    {
        "small": np.array([1, 2, 3], "int8"),
        "id": ["007", None, "é"],
        "gaps": pd.array([2**60, None, 3], "Int64"),
        "kind": pd.Categorical(["b", "a", None], ["b", "a"], ordered=True),
        "bins": pd.cut([1, 5, 9], 2),
        "when": DAYS,
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "took": pd.to_timedelta([1, None, 3], "s"),
        "mixed": np.array([[1], "a", pd.Timestamp("2024-01-01")], object),
        0: [0.1, np.nan, np.inf],
    }
)
plain = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=10,
)


def copied(value):
    variables = Variables({"0": value})
    path = variables.files(["0"])[".vars/0.json"].path
    return load(path.rename(path.with_suffix(".json")).parent, ["0"])["0"]


@given(plain | st.sampled_from([{1, 2}, decimal.Decimal("0.10"), datetime.date(2024, 2, 29)]))
def test_plain_values_keep_their_types(value):
    assert repr(copied(value)) == repr(value)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.set_axis(DAYS), FRAME.set_index(["small", "id"]), FRAME[[0, 0]], FRAME[[]]],
)
def test_frames_keep_their_types(frame):
    pd.testing.assert_frame_equal(copied(frame), frame)


OSLO = ZoneInfo("Europe/Oslo")
ARROW = pa.table(
    {
        "price": pa.array([decimal.Decimal("0.10"), None], pa.decimal128(9, 2)),
        "at": pa.array([datetime.time(9, 30), None]),
        "when": pa.array([datetime.datetime(2024, 7, 1, tzinfo=OSLO), None]),
        "tags": [["a", "b"], []],
        "place": [{"x": 1}, None],
        "kind": pa.array(["a", "a"]).dictionary_encode(),
        "id": [2**60 + 1, None],
    }
)


@pytest.mark.parametrize(
    "value",
    [
        datetime.time(9, 30),
        datetime.datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=1),
        datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        OSLO,
        uuid.UUID(int=7),
        Path("data/a.csv"),
        1 + 2j,
        np.array(["a", "bc"], "T"),
    ],
    ids=repr,
)
def test_times_zones_and_ids_keep_their_types(value):
    assert repr(copied(value)) == repr(value)


@pytest.mark.parametrize(
    "frame",
    [
        ARROW.to_pandas(types_mapper=pd.ArrowDtype),
        ARROW.to_pandas(types_mapper=pd.ArrowDtype).set_index("price"),
        ARROW.drop_columns("tags").to_pandas(),
        pd.DataFrame({"id": [uuid.UUID(int=1)], "few": pd.arrays.SparseArray([0.5])}),
    ],
    ids=["arrow", "arrow index", "objects", "sparse"],
)
def test_frames_of_other_columns_keep_their_types(frame):
    pd.testing.assert_frame_equal(copied(frame), frame)


def test_a_zone_of_dateutil_keeps_its_summer_time():
    days = pd.Series(pd.date_range("2024-03-30", periods=3, tz=tz.gettz("Europe/Oslo")))
    assert list(map(str, copied(days))) == list(map(str, days))


def test_polars_and_arrow_tables_come_as_they_are():
    frame = pl.from_arrow(ARROW)
    assert copied(frame).equals(frame)
    assert copied(frame).schema == frame.schema
    assert copied(frame["price"]).equals(frame["price"], check_names=True)
    for value in (ARROW, ARROW["id"], ARROW["id"].chunk(0), ARROW.to_batches()[0]):
        assert copied(value).equals(value)


def test_a_model_is_told_of_a_polars_frame_and_of_an_index(folder, model):
    code = "fast.select(pl.col('id').sum()).write_csv('a.csv')"
    model.script = [call("run_python", code=f"import polars as pl; {code}"), REPORT]
    variables = {"fast": pl.from_arrow(ARROW), "slow": FRAME.set_index("small")}
    text = plan(step("Sum", "vars: fast, slow", "outputs: a.csv"))
    handle = load_plan(text, variables=variables)
    handle.approve()
    handle.run()
    assert list(handle.output("a.csv")["id"]) == [2**60 + 1]
    assert "as a polars DataFrame of 2 rows" in prompt(model.requests[0])
    assert 'In its index, not among its columns: "small"' in prompt(model.requests[0])
    assert load_plan(text, variables=variables).view().status == "done"


def test_series_and_arrays_keep_their_types():
    pd.testing.assert_series_equal(copied(FRAME.kind), FRAME.kind)
    array = np.arange(6, dtype="float32").reshape(2, 3).T
    np.testing.assert_array_equal(copied(array), array, strict=True)
    assert type(copied(np.int16(3))) is np.int16


def test_a_step_gets_copies_and_reruns_when_they_change(folder):
    namespace = {"rows": [1, 2], "secret": "x"}
    code = "assert 'secret' not in dir()\nopen('n.json', 'w').write(str(sum(rows)))\nrows.clear()"
    handle = load_plan(
        plan(step("Sum", "vars: rows", "outputs: n.json", python=code)), variables=namespace
    )
    handle.approve()
    with pytest.raises(DshError, match="no verified output"):
        handle.output("n.json")
    handle.run()
    assert (namespace["rows"], handle.output("n.json"), files(folder)) == (
        [1, 2],
        3,
        {"n.json": "3"},
    )
    assert statuses(load_plan(handle.text, variables=namespace).view()) == ["ok"]
    namespace["rows"].append(4)
    assert (
        load_plan(handle.text, variables=namespace).view().steps[0].note.endswith("`rows` changed.")
    )
    handle.run()
    assert handle.output("n.json") == 7


def test_a_model_is_told_of_a_frame_and_its_table_comes_back(folder, model):
    model.script = [call("run_python", code="df[['small']].to_csv('a.csv', index=False)"), REPORT]
    handle = load_plan(plan(step("Cut", "vars: df", "outputs: a.csv")), variables={"df": FRAME})
    handle.approve()
    assert handle.run().status == "done"
    assert '"gaps" (Int64)' in prompt(model.requests[0])
    assert list(handle.output("a.csv").small) == [1, 2, 3]


@pytest.mark.parametrize(
    ("namespace", "why"),
    [({}, "not defined"), ({"x": [len]}, "it holds a"), ({"x": pl.LazyFrame()}, "collect")],
)
def test_what_cannot_be_copied_is_refused(folder, namespace, why):
    with pytest.raises(BadInput, match=f"Line 5: .*{why}"):
        load_plan(plan(step("Use", "vars: x", python="pass")), variables=namespace)
