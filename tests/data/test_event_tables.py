"""Untidy tables of subjects and events. A subject is followed on (0, 100] unless stated."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal
from recurtrees._base.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore:`events` has no rows")
DAY = date(2020, 1, 1)


def build(stays, subject=None, **options):
    subjects = pl.DataFrame({"id": 1, "exit": 100} | (subject or {}))
    events = pl.DataFrame(stays, {"time": pl.Float64, "until": pl.Float64}, orient="row")
    return rt.from_events(
        subjects, events.with_columns(id=pl.lit(1).cast(int)), until="until", **options
    )


def spells(data):
    return data.spells.drop("subject").rows()


def one_stay(admit, discharge):
    return [(0, admit, 1, True), (admit, discharge, 0, False), (discharge, 100, 0, True)]


def test_a_subject_with_no_events_is_kept():
    data = rt.from_events(
        pl.DataFrame({"id": [1, 2], "exit": [100, 50]}), pl.DataFrame({"id": [1], "time": [10]})
    )
    assert data.spells.filter(subject=1).rows() == [(1, 0, 50, 0, True)]


@pytest.mark.parametrize(
    ("stays", "expected", "rule"),
    [
        ([(10, 20), (19, 25)], one_stay(10, 25), "merged_stay"),
        ([(10, 20), (12, 14)], one_stay(10, 20), "merged_stay"),
        ([(10, 20), (20, 25)], one_stay(10, 25), "merged_stay"),
        ([(10, 20), (10, 20)], one_stay(10, 20), "duplicate_event"),
        ([(10, None)], one_stay(10, 100)[:2], "missing_discharge"),
        ([(0, 4)], [(0, 4, 0, False), (4, 100, 0, True)], "index_stay"),
        ([(-3, 4)], [(0, 4, 0, False), (4, 100, 0, True)], "index_stay"),
        ([(-9, -2)], [(0, 100, 0, True)], "before_entry"),
        ([(101, 105)], [(0, 100, 0, True)], "after_exit"),
    ],
)
def test_repairs(stays, expected, rule):
    with pytest.warns(DataWarning, match=f"1 {rule}") as caught:
        data = build(stays)
    assert len(caught) == 1
    assert spells(data) == expected
    assert data.repairs.select("rule", "id").rows() == [(rule, 1)]


def test_a_long_stay_swallows_later_short_ones():
    with pytest.warns(DataWarning):
        assert spells(build([(10, 50), (12, 14), (30, 31)])) == one_stay(10, 50)


@pytest.mark.parametrize(
    ("stays", "subject", "options", "message"),
    [
        ([(20, 10)], {}, {}, "'until' is before 'time' .id 1"),
        ([(10, None), (30, 35)], {}, {}, "'until' is null .* not the subject's last"),
        ([(10, None), (10, 35)], {}, {}, "'until' is null"),
        ([(None, 5)], {}, {}, "'time' has null"),
        ([], {"entry": 101}, {"entry": "entry"}, "'exit' is before entry"),
        ([], {"exit": None}, {}, "'exit' has null"),
        ([], {"id": [1, None]}, {}, "'id' has null"),
        ([], {"id": [1, 1]}, {}, "twice"),
        ([(1, 2)], {"id": 2}, {}, "not in `subjects` .id 1"),
        ([], {"died": -1}, {"death": "died"}, "'died' is before entry"),
        ([], {"id": [1, 2], "died": [1, None]}, {"death": "died"}, "flag or a time"),
        ([], {"id": [1, 2], "died": [1, 2]}, {"death": "died"}, "should be a flag"),
        ([], {"id": [1, 2], "died": [0, 55]}, {"death": "died"}, "0 for the living"),
        ([], {"exit": DAY}, {}, "pass `entry=` or `origin=`"),
        ([(1, 2)], {"exit": DAY}, {"origin": DAY}, "holds dates but .* holds numbers"),
        ([], {"exit": date(9999, 12, 31)}, {"origin": DAY}, "placeholders"),
        ([], {}, {"covariates": ["exit"]}, "cannot be a covariate"),
    ],
)
def test_errors(stays, subject, options, message):
    with pytest.raises(rt.DataError, match=message):
        build(stays, subject, **options)


@pytest.mark.parametrize(("discharge", "in_stay"), [(110, True), (100, False)])
def test_a_stay_is_clipped_at_exit(discharge, in_stay):
    data = build([(95, discharge)])
    assert spells(data) == one_stay(95, 100)[:2]
    assert data.subjects["in_stay"].item() == in_stay


def test_follow_up_ends_at_death_and_later_events_are_set_aside():
    with pytest.warns(DataWarning, match="after_exit"):
        data = build([(60, 61)], {"died": 50}, death="died")
    assert spells(data) == [(0, 50, 0, True)]
    assert data.has_deaths


def test_a_death_after_exit_is_censored():
    assert not build([], {"died": 150}, death="died").has_deaths


def test_death_gives_the_exit_when_there_is_none():
    data = build([], {"died": 50, "exit": None}, death="died")
    assert data.subjects.select("exit", "death").row(0) == (50, True)


def test_death_during_a_stay():
    data = build([(40, 60)], {"died": 50}, death="died")
    assert data.intervals.select("stop", "death", "at_risk").rows() == [
        (40, False, True),
        (50, True, False),
    ]


def dated(events, **columns):
    subjects = pl.DataFrame({"id": 1, "entry": DAY, "exit": DAY + timedelta(100)} | columns)
    death = "died" if "died" in columns else None
    return rt.from_events(
        subjects, pl.DataFrame({"id": 1, "time": events}), entry="entry", death=death
    )


def test_admission_at_noon_on_the_date_of_death():
    data = dated([datetime(2020, 1, 11, 12)], died=date(2020, 1, 11))
    assert data.intervals.select("stop", "event", "death").rows() == [(10, 1, True)]


@pytest.mark.parametrize(
    "time",
    [
        datetime(2020, 1, 11, 23, 59),
        pl.Series([datetime(2020, 1, 11, 23, 30)]).dt.replace_time_zone("America/Chicago")[0],
        datetime(2020, 1, 11, 0, 30, tzinfo=ZoneInfo("Asia/Tokyo")),
        "2020-01-11",
        " 2020-01-11 ",
        "2020/1/11",
        "2020-01-11T23:30:00-06:00",
        "2020-01-11 08:00",
    ],
)
def test_datetimes_and_iso_text_are_their_calendar_day(time):
    assert spells(dated([time])) == [(0, 10, 1, True), (10, 100, 0, True)]


def test_exit_equal_to_entry_is_set_aside():
    with pytest.warns(DataWarning, match="no_follow_up"):
        data = build([], {"id": [0, 1], "exit": [0, 100], "x": [5, 6]}, covariates="x")
    assert data.intervals.select("id", "stop", "x").rows() == [(1, 100, 6)]


def test_time_zero_is_entry_unless_there_is_an_origin():
    assert spells(build([(0.3, 0.3)], {"entry": 0.1}, entry="entry"))[0] == (0, 0.2, 1, True)
    late = build([(30, 30)], {"entry": 20, "born": 5}, entry="entry", origin="born")
    assert spells(late) == [(15, 25, 1, True), (25, 95, 0, True)]
    with pytest.warns(DataWarning, match="entry_before_origin"):
        assert spells(build([], {"entry": 20}, entry="entry", origin=30)) == [(0, 70, 0, True)]


def test_row_order_empty_rows_and_the_kind_of_frame_do_not_matter():
    subjects = pl.DataFrame({"id": ["a", "b"], "exit": [50, 100], "x": [1.5, 2.5]})
    events = pl.DataFrame({"id": ["a", "b", "b"], "time": [5, 7, 9]})
    clean = rt.from_events(subjects, events, covariates="x").intervals
    untidy = [pl.concat([table.clear(2), table.reverse()]) for table in (subjects, events)]
    for convert in (pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow):
        assert_frame_equal(rt.from_events(*map(convert, untidy), covariates="x").intervals, clean)


def test_a_row_with_values_only_in_other_columns_is_not_empty():
    events = pl.DataFrame({"id": [1, None], "time": [5, None], "ward": ["A", "B"]})
    with pytest.raises(rt.DataError, match=r"null ids \(row 2"):
        rt.from_events(pl.DataFrame({"id": 1, "exit": 9}), events)
