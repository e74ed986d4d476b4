"""Untidy tables of (start, stop] rows."""

from datetime import date

import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given
from polars.testing import assert_frame_equal
from recurtrees import testing
from recurtrees._base.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def build(rows):
    names = ["start", "stop", "event", "death"][: len(rows[0])]
    frame = pl.DataFrame(rows, names, orient="row").with_columns(id=1)
    return rt.from_intervals(frame, death="death" if "death" in names else None)


def spells(data):
    return data.spells.select("start", "stop", "event").rows()


@given(testing.interval_tables())
def test_cutting_rows_in_two_changes_nothing(rows):
    middle = (pl.col("start") + pl.col("stop")) / 2
    halves = [rows.with_columns(start=middle), rows.with_columns(stop=middle, event=0, death=False)]
    whole, cut = (
        rt.from_intervals(table, death="death", covariates="x")
        for table in (rows, pl.concat(halves, how="vertical_relaxed"))
    )
    assert_frame_equal(cut.spells, whole.spells)
    assert_frame_equal(cut.intervals, whole.intervals)


@given(testing.event_data())
def test_intervals_can_be_read_back(data):
    again = rt.from_intervals(
        data.intervals, death="death", at_risk="at_risk", covariates=["x", "group"]
    )
    assert_frame_equal(again.intervals, data.intervals)


def test_event_free_rows_late_entry_gaps_and_a_final_event():
    data = build([(5, 8, 0), (8, 10, 0), (15, 20, 1)])
    assert spells(data) == [(5, 10, 0), (15, 20, 1)]
    assert data.subjects.select("entry", "exit").row(0) == (5, 20)


def test_two_events_at_one_time_are_both_counted():
    periods = build([(0, 5, 2), (5, 9, 0)]).person_periods().collect()
    assert periods.select("event", "prior_events").rows() == [(2, 0), (0, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 5, 2), (5, 9, 1)], "only 1 and 2"),
        ([(0, 5, 0, 1), (5, 9, 0, 1)], "'death' is set on a row that is not"),
        ([(0, 0, 0, 1), (0, 9, 0, 0)], "'death' is set on a row that is not"),
        ([(0, 5, 0), (4, 9, 0)], "overlap"),
        ([(0, 5, 0), (0, 5, 0)], "overlap"),
        ([(0, 5, 0), (7, 7, 1)], "no other row ends there"),
        ([(5, 4, 0)], "'stop' is before 'start'"),
        ([(-1, 4, 0)], "before time zero"),
        ([(0, 4, -1)], "count of events"),
        ([(0, 4, 0.5)], "count of events"),
        ([(0, 4, None)], "'event' has nulls"),
        ([(3, 3, 0)], "No subject has any follow-up"),
    ],
)
def test_errors(rows, message):
    with pytest.raises(rt.DataError, match=message):
        build(rows)


@pytest.mark.parametrize(
    ("instant", "events", "rule"),
    [((5, 5, 0), 1, "empty_interval"), ((5, 5, 1), 2, "instant_event"), ((0, 0, 1), 1, "at_entry")],
)
def test_rows_of_no_length(instant, events, rule):
    with pytest.warns(DataWarning, match=rule):
        assert spells(build([(0, 5, 1), instant, (5, 9, 0)])) == [(0, 5, events), (5, 9, 0)]


def test_a_death_on_a_row_of_no_length_is_kept():
    with pytest.warns(DataWarning):
        data = build([(0, 5, 1, 0), (5, 5, 0, 1)])
    assert data.intervals.select("stop", "event", "death").rows() == [(5, 1, True)]


@pytest.mark.parametrize(
    ("stop", "start"), [(0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2), (1 / 3, 1 - 2 / 3)]
)
def test_times_that_differ_by_rounding_are_the_same(stop, start):
    assert spells(build([(0.0, stop, 0), (start, 1.0, 1)])) == [(0, 1, 1)]


def test_dates_count_from_the_first_start():
    days = [date(2020, 1, day) for day in (3, 10, 20)]
    data = build([(days[0], days[1], 1), (days[1], days[2], 0)])
    assert spells(data) == [(0, 7, 1), (7, 17, 0)]
    assert data.subjects["origin"].item() == days[0]
