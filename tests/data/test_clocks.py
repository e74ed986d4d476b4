"""Rounding, units, zones and spells of enrolment."""

from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from advice import refusal
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from recurtrees import testing

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")
YEAR = 365.25
PERSON = pl.DataFrame({"id": 1, "entry": date(2020, 3, 1), "exit": date(2020, 3, 11)})


def spells(data):
    return data.spells.drop("subject").rows()


def at(day, hour):
    return datetime(2020, 3, day, hour)


def admitted(times, person=PERSON, **options):
    events = pl.DataFrame({"id": 1, "time": times})
    if "until" in options:
        events, options["until"] = events.with_columns(until=pl.Series(options["until"])), "until"
    return rt.from_events(person, events, entry="entry", **options)


@given(testing.event_tables(untidy=True), st.sampled_from([0, 2015.3]))
def test_years_summed_in_any_way_give_what_days_give(tables, zero):
    def years(name, split):
        return (pl.col(name) - split) / YEAR + split / YEAR + zero

    subjects = tables.subjects.with_columns(died=pl.when("death").then(pl.col("exit")) + 100)
    subjects = subjects.with_columns(pl.col("entry", "exit") + 100)
    events = tables.events.with_columns(pl.col("time", "until") + 100)
    roles = {"entry": "entry", "death": "died", "until": "until"}
    days = rt.from_events(subjects, events, **roles)
    data = rt.from_events(
        subjects.with_columns(years("entry", 0), years("exit", 3), years("died", 7)),
        events.with_columns(years("time", 11), years("until", 13)),
        **roles,
    )
    in_days = pl.col(pl.Float64) * YEAR
    assert_frame_equal(data.intervals.with_columns(in_days), days.intervals)
    periods = data.person_periods(2 / YEAR).collect().with_columns(in_days)
    assert_frame_equal(periods, days.person_periods(2).collect())


def test_arguments_and_records_meet_the_cohorts_times():
    data = rt.from_events({"id": [1], "exit": [1.0]}, {"id": [1], "time": [1 / 3]})
    for near in np.nextafter(1 / 3, [0, 1]):
        assert data.times_of(near)[0] == 1 / 3
        assert data.until(near).spells["event"].sum() == 1
        assert data.person_periods([near]).collect().height == 2
        known = data.with_covariates(x=rt.ehr.ever({"id": [1], "time": [near]}))
        assert known.intervals.select("event", "x").rows() == [(1, 0), (0, 1)]


def test_a_float32_column_meets_a_float64_one():
    exits = np.arange(1, 200) / YEAR
    events = {"id": range(199), "time": exits.astype(np.float32)}
    data = rt.from_events({"id": range(199), "exit": exits}, events)
    assert data.spells["event"].to_list() == [1] * 199


@pytest.mark.parametrize("dtype", [pl.Datetime, pl.String])
def test_two_events_on_one_date_both_count(dtype):
    times = pl.Series([at(3, 8), at(3, 20), at(3, 20)]).cast(dtype)
    assert spells(admitted(times)) == [(0, 2, 2, True), (2, 10, 0, True)]
    assert admitted(times).repairs["rule"].to_list() == ["duplicate_event"]
    assert spells(admitted(times, unit="hour")) == [
        (0, 56, 1, True),
        (56, 68, 1, True),
        (68, 264, 0, True),
    ]


@pytest.mark.parametrize(
    ("first_discharge", "events"), [(at(3, 10), 2), (at(3, 20), 1), (at(3, 22), 1)]
)
def test_unless_a_stay_joins_them(first_discharge, events):
    data = admitted([at(3, 8), at(3, 20)], until=[first_discharge, at(5, 9)])
    assert spells(data) == [(0, 2, events, True), (2, 4, 0, False), (4, 10, 0, True)]


def test_in_hours_a_bare_date_neither_loses_an_event_nor_predicts_one():
    data = admitted([at(11, 12)], unit="hour")
    data = data.with_covariates(x=rt.ehr.ever({"id": [1], "time": [date(2020, 3, 11)]}))
    assert data.intervals.filter(event=1).select("stop", "x").row(0) == (252, 0)
    assert data.times_of(at(2, 6))[0] == data.times_of(timedelta(hours=30))[0] == 30
    assert data.subjects["origin"][0] == at(1, 0)


def test_hours_are_counted_across_a_change_of_the_clocks():
    times = pl.Series([at(9, 0)]).dt.replace_time_zone("America/Chicago")
    assert spells(admitted(times, unit="hour"))[0] == (0, 8 * 24 - 1, 1, True)


@pytest.mark.parametrize("unit", ["day", "minute"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_later_record_in_another_zone_predicts_nothing(unit, as_text):
    admission = pl.Series([at(5, 1)]).dt.replace_time_zone("Asia/Tokyo")
    record = (admission + timedelta(hours=2)).dt.convert_time_zone("UTC")
    if as_text:
        admission, record = (x.dt.to_string("%Y-%m-%dT%H:%M:%S%:z") for x in (admission, record))
    data = admitted(admission, unit=unit)
    data = data.with_covariates(x=rt.ehr.ever(pl.DataFrame({"id": 1, "time": record})))
    assert data.intervals.filter(event=1)["x"].item() == 0
    assert data.intervals["x"][-1] == 1


def test_the_zone_can_be_named():
    evening = pl.Series([at(4, 20)]).dt.replace_time_zone("UTC")
    assert spells(admitted(evening))[0][1] == 3
    assert spells(admitted(evening, time_zone="Asia/Tokyo"))[0][1] == 4
    refusal(lambda: admitted(evening, time_zone="Mars"), "`time_zone` must name a zone")


def test_a_timedelta_needs_a_unit():
    tables = {"id": [1], "exit": [2.0]}, {"id": [1], "time": [0.7]}
    refusal(lambda: rt.from_events(*tables).length(timedelta(30), "within"), 'unit="year"')
    data = rt.from_events(*tables, unit="year")
    for month in (timedelta(YEAR / 12), np.timedelta64(1, "M"), 1 / 12):
        assert data.length(month, "within") == pytest.approx(1 / 12)
    assert admitted([at(8, 0)], unit="week").spells["stop"][0] == 1
    assert admitted([at(8, 0)]).person_periods(timedelta(5)).collect().height == 3


@pytest.mark.parametrize("exit", [date(2020, 3, 11), "2020-03-11", np.datetime64("2020-03-11")])
def test_exit_can_be_one_date(exit):
    data = admitted([at(3, 0)], PERSON.drop("exit"), exit=exit)
    assert spells(data) == spells(admitted([at(3, 0)]))


@given(
    st.lists(st.integers(0, 24), min_size=2, max_size=8, unique=True),
    st.lists(st.tuples(st.integers(0, 25), st.integers(0, 4)), max_size=5, unique=True),
    st.none() | st.integers(25, 27) | st.integers(3, 24),
)
def test_enrolment_against_a_count_of_days(ends, stays, died):
    periods = list(pairwise(sorted(ends)))[::2]
    died = died if died is not None and died > periods[0][0] else None
    people = pl.DataFrame(periods[::-1], ["entry", "exit"], orient="row")
    people = people.with_columns(id=1, died=pl.lit(died, pl.Int64), plan="entry")
    events = pl.DataFrame([(1, a, a + b) for a, b in stays], ["id", "time", "until"], orient="row")
    if died is not None:  # Far from the codes of a status.
        people = people.with_columns(pl.col("entry", "exit", "died") + 100)
        events = events.with_columns(pl.col("time", "until") + 100)
    roles = {"entry": "entry", "death": "died", "until": "until", "covariates": "plan"}
    data = rt.from_events(people, events, origin=100 * (died is not None), **roles)
    expected = [
        (
            day,
            not any(a < day <= a + b for a, b in stays),
            any(a == day for a, _ in stays) and not any(a < day <= a + b for a, b in stays),
            entry,
        )
        for entry, exit in periods
        for day in range(entry + 1, min(exit, died or exit) + 1)
    ]
    rows = data.person_periods(1, at_risk_only=False).collect()
    assert rows.select("time", "at_risk", "event", "plan").rows() == expected
    assert data.has_deaths == (died == expected[-1][0])


def test_enrolment_that_overlaps_or_goes_on_next_day_is_unbroken():
    days = [(1, 4), (5, 8), (7, 11)]
    people = pl.DataFrame([(1, at(a, 0), at(b, 0)) for a, b in days], PERSON.columns, orient="row")
    data = admitted([at(5, 0)], people)
    assert spells(data) == [(0, 4, 1, True), (4, 10, 0, True)]
    assert data.repairs["rule"].to_list() == ["merged_enrolment"]
    assert admitted([at(5, 0)], people[[0, 2]]).repairs["rule"].to_list() == ["in_gap"]
    refusal(lambda: admitted([at(5, 0)], people[[0, 0]]), "twice")
    flagged = people.with_columns(died=pl.Series([True, False, False]))
    refusal(lambda: admitted([at(5, 0)], flagged, death="died"), "not the subject's last")
