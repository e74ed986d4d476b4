"""The methods of `EventData`."""

import operator
import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from recurtrees import testing

COUNT = pl.col("prior_events")


@pytest.fixture
def data():
    subjects = pl.DataFrame(
        {
            "mrn": ["b", "a"],
            "entry": [date(2020, 1, 11), date(2020, 1, 1)],
            "exit": date(2020, 1, 31),
            "review": [None, date(2020, 1, 6)],
            "site": ["south", "north"],
            "x": [2, 1],
        }
    )
    events = pl.DataFrame({"mrn": "a", "time": [date(2020, 1, 5), date(2020, 1, 9)]})
    return rt.from_events(subjects.lazy(), events, id="mrn", entry="entry", covariates="x")


@given(testing.interval_tables(), st.sets(st.integers(0, 5), min_size=1))
def test_take_equals_building_from_those_subjects(table, chosen):
    data = rt.from_intervals(table, death="death", covariates="x")
    rows = sorted({row % data.subjects.height for row in chosen})
    kept = pl.col("id").is_in([row + 1 for row in rows])
    assert_frame_equal(data.take(rows).intervals, data.intervals.filter(kept))


def test_take_a_few_of_many():
    data = rt.datasets.cgd()
    few = data.take([3, 127])
    assert_frame_equal(
        few.intervals, data.intervals.join(few.subjects, on="id", how="semi"), check_row_order=False
    )


@pytest.mark.parametrize("rows", [[], [1, 0], [0, 0], [-1], [2], [0.0]])
def test_take_refuses_other_positions(data, rows):
    with pytest.raises(rt.DataError, match="ascending"):
        data.take(rows)


def test_formulas_follow_the_count_directly_or_not(data):
    data = data.with_covariates(
        twice=2 * pl.col("x"), load=COUNT * pl.col("twice"), high=pl.col("load") > 2
    )
    assert [x.formula is not None for x in data.covariates.values()] == [False, False, True, True]
    assert data.intervals.select("stop", "load", "high").rows() == [
        (4, 0, False),
        (8, 2, False),
        (30, 4, True),
        (20, 0, False),
    ]
    assert data.covariates_after([4, 0])["load"].to_list() == [2, 0]
    assert data.covariates_after([4, 0], [0, 3]).select("load", "high").rows() == [
        (0, False),
        (12, True),
    ]
    assert data.at_entry().intervals["load"].to_list() == [0] * 4
    assert data.with_covariates(twice=pl.lit(10)).intervals["load"].to_list() == [0, 10, 20, 0]
    assert data.with_events([2, 2, 25]).intervals.select("stop", "event", "load").rows() == [
        (2, 2, 0),
        (25, 1, 4),
        (30, 0, 6),
        (2, 2, 0),
        (25, 1, 8),
    ]
    with pytest.raises(rt.DataError, match="needs"):
        data.drop_covariates("twice")
    assert list(data.drop_covariates("x", "high").covariates) == ["twice", "load"]


def test_row_by_row_functions_are_allowed(data):
    data = data.with_covariates(
        a=np.log2(pl.col("x")),
        b=pl.col("x").map_elements(operator.neg, return_dtype=pl.Float64),
        c=pl.col("x").is_in([2.0]),
    )
    assert data.covariates_after([0, 0]).rows() == [(1, 0, -1, False), (2, 1, -2, True)]


def test_a_categorical_formula_can_reach_a_level_that_the_data_lacks(data):
    band = pl.when(COUNT > 5).then(pl.lit("many")).otherwise(pl.lit("few"))
    values = data.with_covariates(band=band).covariates_after([0, 0], [9, 0])["band"]
    assert values.to_list() == ["many", "few"]


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"y": COUNT.max()}, "reads other rows"),
        ({"y": COUNT.shift(-1)}, "reads other rows"),
        ({"y": pl.col("x") - pl.col("x").mean()}, "reads other rows"),
        ({"y": pl.sum_horizontal(pl.all())}, "must name each"),
        ({"y": pl.col("X")}, "Near matches: 'x'"),
        ({"y": 1 / COUNT}, "infinite"),
        ({"y": pl.col("x").str.len_chars()}, "failed"),
        ({"x": pl.col("x") + COUNT}, "on itself"),
        ({"y": 3}, "expression or"),
        ({"event": pl.lit(1)}, "cannot be called"),
    ],
)
def test_bad_expressions(data, covariates, message):
    with pytest.raises(rt.DataError, match=message):
        data.with_covariates(**covariates)


@given(testing.event_data(), testing.records(), st.integers(1, 8))
def test_covariates_on_a_grid_are_those_at_the_start_of_the_period(data, records, width):
    data = data.with_covariates(y=rt.ehr.last_value(records, expires=4))
    exact = data.person_periods(1, at_risk_only=False).collect()
    period = (pl.col("time") - 1) // width
    held = data.covariates_on_grid(width).person_periods(1, at_risk_only=False).collect()
    assert_frame_equal(held, exact.with_columns(pl.col("y").first().over("id", period)))


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (None, [30, 20]),
        (7, [7, 7]),
        (date(2020, 1, 21), [20, 10]),
        ("2020-01-21", [20, 10]),
        ("review", [5, np.nan]),
        (pl.DataFrame({"id": ["b", "z"], "time": [3, 4]}), [np.nan, 3]),
        (pl.LazyFrame({"mrn": ["b"], "seen": [date(2020, 1, 13)]}), [np.nan, 2]),
    ],
)
def test_times_of(data, at, expected):
    np.testing.assert_array_equal(data.times_of(at), expected)


def test_subject_column(data):
    assert data.subject_column("site").to_list() == ["north", "south"]
    assert data.take([1]).subject_column("site").to_list() == ["south"]
    rows = pl.DataFrame({"id": 1, "start": [5, 0], "stop": [9, 5], "event": 0, "ward": ["B", "A"]})
    assert rt.from_intervals(rows).subject_column("ward").to_list() == ["A"]
    with pytest.raises(rt.DataError, match="Near matches: 'site'"):
        data.subject_column("Site")


def test_pickling(data):
    data = data.with_covariates(n=COUNT)
    copy = pickle.loads(pickle.dumps(data))
    assert_frame_equal(copy.with_events([3]).intervals, data.with_events([3]).intervals)
    assert copy.subject_column("site").equals(data.subject_column("site"))


def test_printing(data):
    data = data.with_covariates({"<b>": COUNT})
    assert "subjects     2\n  events       2\n" in repr(data)
    assert "&lt;b&gt;" in data._repr_html_()


def test_the_trials():
    for data, expected in [
        (rt.datasets.bladder(), (116, 189, 28)),
        (rt.datasets.cgd(), (128, 76, 0)),
    ]:
        counts = data.subjects.height, data.spells["event"].sum(), data.subjects["death"].sum()
        assert counts == expected
