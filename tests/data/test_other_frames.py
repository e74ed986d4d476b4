"""pandas tables, and whose row is whose in a plain frame."""

import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import recurtrees as rt
from advice import refusal
from recurtrees._tables.frames import as_polars
from recurtrees.data.read.coerce import as_event_data

EVENTS = pd.DataFrame({"id": [1], "time": [5]})


def build(covariates=None, **columns):
    people = pd.DataFrame({"id": [1, 2, 3], "exit": 9} | columns)
    return rt.from_events(people, EVENTS, covariates=covariates)


@pytest.mark.parametrize(
    "unused",
    [
        [12, "moved away", None],
        pd.arrays.SparseArray([0, 0, 1.5]),
        [{"a": 1}, [2], object()],
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.interval_range(0, 3),
        [1j, 2, 3],
        [10**30, 1, None],
        np.ones(3, np.longdouble),
        np.ones(3, np.float16),
        np.ones(3, ">i4"),
        pd.Series(["\ud800", "a", "b"], dtype=object),
        pd.to_datetime(["2020-01-01T00:00+05:30"] * 3),
    ],
)
def test_an_unnamed_column_stops_nothing(unused):
    assert build(note=unused).subjects.height == 3


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([1, None, 3], dtype="Int64"), [1, None, 3]),
        (pd.array([True, None, False], dtype="boolean"), [True, None, False]),
        (pd.array(["a", None, "b"], dtype="string"), ["a", None, "b"]),
        (pd.arrays.SparseArray([0, 0, 1.5]), [0, 0, 1.5]),
        ([Decimal("1.5"), None, Decimal(2)], [1.5, None, 2]),
        ([1, "2.5", np.nan], [1, 2.5, None]),
    ],
)
def test_a_named_column_keeps_its_values(column, expected):
    assert build("x", x=column).intervals.unique("id").sort("id")["x"].to_list() == expected


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical([5, 25, 15]), ["5", "15", "25"]),
        (pd.cut([5, 50, 200], [0, 9, 100, 300]), ["(0, 9]", "(9, 100]", "(100, 300]"]),
        (pd.Categorical(["hi", "lo", None], ["lo", "hi"], ordered=True), ["lo", "hi"]),
    ],
)
def test_categoricals_keep_their_order(column, levels):
    assert build("x", x=column).intervals["x"].dtype == pl.Enum(levels)


def test_text_and_dates_need_no_pyarrow(monkeypatch):
    zoned = pd.to_datetime(["2020-01-02 23:00"]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"a": pd.Series(["x"], dtype=object), "b": zoned})
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert as_polars(frame).select("a", pl.col("b").dt.date()).row(0) == ("x", date(2020, 1, 2))


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match="pip install hypothesis"):
        rt.testing.records()


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"mrn": [9, 0], "x": [1, 2]}),
        pl.LazyFrame({"mrn": [9, 0], "id": [1, 2], "x": [1, 2]}),
        pl.DataFrame({"id": [9, 0], "x": [1, 2]}),
        pd.DataFrame({"x": [1, 2]}, index=[9, 0]),
        pd.DataFrame({"patient": [9, 0], "x": [1, 2]}).set_index("patient"),
    ],
)
def test_rows_keep_their_ids(frame):
    assert as_event_data(frame, ["x"], "mrn").intervals.select("id", "x").rows() == [(0, 2), (9, 1)]


def test_rows_that_cannot_be_told_apart():
    lazy, repeated = pl.LazyFrame({"x": [1, 2]}), pd.DataFrame({"x": [1, 2]}, index=[0, 0])
    refusal(lambda: as_event_data(lazy, ["x"]), r"collect\(\)")
    refusal(lambda: as_event_data(repeated, ["x"]), "reset_index")
    for frame in lazy.collect(), repeated.reset_index(drop=True):
        assert as_event_data(frame, ["x"]).intervals.select("id", "x").rows() == [(0, 1), (1, 2)]


def test_dollars_in_a_name_are_not_typeset():
    assert "tex2jax_ignore" in build("$a$", **{"$a$": 1})._repr_html_()
