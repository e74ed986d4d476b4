"""Codes that could be read as something else, and the advice for each."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from advice import advised, refusal
from recurtrees._tables.guards import refuse_shifted_flag
from recurtrees.data.read.coerce import training_data

EVENTS = pl.DataFrame({"id": [1, 2, 3, 4], "time": [50, 60, 70, 80]})
PEOPLE = pl.DataFrame({"id": [1, 2, 3, 4], "exit": [300, 310, 320, 330]})
DATED = pl.DataFrame({"id": [1, 2, 3, 4], "entry": date(2020, 1, 1), "exit": date(2020, 12, 31)})
DAYS = [date(2020, 3, 5), date(2020, 11, 25), date(2020, 12, 13), date(2020, 7, 30)]


def totals(data):
    return data.spells["event"].sum(), data.subjects["death"].sum()


def two_rows_each(first, last):
    count = len(first)
    return pl.DataFrame(
        {"id": np.tile(range(count), 2), "start": np.repeat([0, 5], count), "status": first + last}
    ).with_columns(stop=pl.col("start") + 5)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ([1, 1, 0], [2, 0, 2], (2, 2)),
        ([1, 1, 1, 1], [2, 3, 0, 1], (5, 2)),
        ([1] * 30, [9] + [0] * 29, (30, 1)),
    ],
)
def test_a_status_is_split_into_events_and_deaths(first, last, expected):
    rows = two_rows_each(first, last)
    message = refusal(lambda: rt.from_intervals(rows, event="status"), "on last rows")
    assert totals(rt.from_intervals(advised(message, rows), death="death")) == expected
    assert totals(rt.from_intervals(rows, event="status", counts=True)) == (sum(first + last), 0)


def test_a_status_is_seen_despite_a_stray_code_or_a_column_of_deaths():
    stray = two_rows_each([2] + [1] * 19, [2] * 12 + [0] * 8)
    refusal(lambda: rt.from_intervals(stray, event="status"), "nearly only")
    both = two_rows_each([1, 1, 0], [2, 0, 2]).with_columns(died=pl.col("status") == 2)
    refusal(lambda: rt.from_intervals(both, event="status", death="died"), "on last rows")


def test_true_counts_need_no_word():
    first, last = np.random.default_rng(0).poisson(1, (2, 200)).tolist()
    data = rt.from_intervals(two_rows_each(first, last), event="status")
    assert totals(data) == (sum(first + last), 0)


@pytest.mark.parametrize(
    ("status", "died"),
    [
        ([1, 2, None, 2], [2, 4]),
        ([1, 2, None, None], [2]),
        ([1, 2, 3, 1], [2]),
        ([1, 2, 1, 2], [2, 4]),
        ([0, 1, 9, None], [2]),
        ([0, 1, 99, 0], [2]),
        (["Alive", "Dead", "Dead", "Alive"], [2, 3]),
        (pl.Series(["Deceased", "Living", "Living", "Living"], dtype=pl.Categorical), [1]),
    ],
)
def test_a_vital_status_becomes_a_flag(status, died):
    people = PEOPLE.with_columns(status=pl.Series(status))
    message = refusal(lambda: rt.from_events(people, EVENTS, death="status"), "'status'.*subjects")
    subjects = rt.from_events(advised(message, people), EVENTS, death="status").subjects
    assert subjects.filter("death")["id"].to_list() == died
    assert subjects["exit"].to_list() == [300, 310, 320, 330]


@pytest.mark.parametrize(
    ("died", "exits"),
    [([1, 2, 3] + [None] * 7, [365] * 10), ([1, 2, 2, None], [1, 2, 2, 365]), ([1, 2], [1, 2])],
)
def test_early_deaths_are_times(died, exits):
    people = pl.DataFrame({"id": range(len(died)), "exit": exits, "died": died})
    data = rt.from_events(people, {"id": [len(died) - 1], "time": [2]}, death="died")
    assert data.subjects.filter("death")["exit"].to_list() == [x for x in died if x]


@pytest.mark.parametrize(
    "format",
    [
        *["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y", "%Y%j", "1%y%m%d"],
        *["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m"],
    ],
)
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_packed_dates(format, dtype):
    packed = pl.Series([day.strftime(format) for day in DAYS]).cast(dtype)
    events = EVENTS.with_columns(time=packed)
    message = refusal(lambda: rt.from_events(PEOPLE, events), "dates written as numbers")
    assert f'"{format}' in message
    if " or " not in message:
        data = rt.from_events(DATED, advised(message, events), entry="entry")
        days = [day.replace(day=1) if format == "%Y%m" else day for day in DAYS]
        expected = [(day - date(2020, 1, 1)).days for day in days]
        assert data.spells.filter(event=1)["stop"].to_list() == expected


@pytest.mark.parametrize("zero", [0, 21_915, 43_831, 737_425, 1_577_836_800, 1_577_836_800_000])
@pytest.mark.parametrize("step", [1, 60, 86_400])
def test_counts_of_days_and_seconds_are_no_packed_dates(zero, step):
    times = zero + step * np.random.default_rng(0).integers(1, 300, 4)
    people = PEOPLE.with_columns(entry=zero, exit=zero + step * 300)
    assert totals(rt.from_events(people, EVENTS.with_columns(time=times), entry="entry")) == (4, 0)


@pytest.mark.parametrize(
    "format",
    [
        "%d%b%Y",
        "%d-%b-%y",
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%B %d, %Y",
        "%d%b%Y:%H:%M:%S",
        "%d.%m.%Y",
    ],
)
def test_written_dates_get_the_format_that_reads_them(format):
    events = EVENTS.with_columns(time=pl.Series([day.strftime(format).upper() for day in DAYS]))
    message = refusal(lambda: rt.from_events(DATED, events, entry="entry"), "Parse them")
    data = rt.from_events(DATED, advised(message, events), entry="entry")
    assert data.spells.filter(event=1)["stop"].to_list() == [64, 329, 347, 211]


@pytest.mark.parametrize(
    ("entry", "exit", "far", "event"),
    [
        ("2020-01-01", "2020-12-31", "2099-12-31", "2020-03-05"),
        (date(2020, 1, 1), date(2020, 12, 31), date(2999, 1, 1), date(2020, 3, 5)),
        (43831, 44196, 2958465, 43895),
        (43831, 44196, 73050, 43895),
        (0, 365, 9999, 64),
        (0, 365, 50_000, 64),
    ],
)
def test_a_far_exit_is_a_placeholder(entry, exit, far, event):
    people = pl.DataFrame({"id": range(8), "entry": [entry] * 8, "exit": [exit, far] * 4})
    events = pl.DataFrame({"id": [1], "time": [event]})
    message = refusal(lambda: rt.from_events(people, events, entry="entry"), "placeholder")
    data = rt.from_events(advised(message, people, last_time=exit), events, entry="entry")
    assert data.subjects["exit"].to_list() == [365] * 8
    rows = people.with_columns(event=0)
    refusal(lambda: rt.from_intervals(rows, start="entry", stop="exit"), "placeholder")


def test_shifted_years_and_long_quiet_follow_up_are_real():
    entries = [datetime(2110 + 30 * k, 1, 1) for k in range(4)]
    people = DATED.with_columns(entry=pl.Series(entries), exit=pl.Series(entries) + timedelta(3000))
    events = people.select("id", time=pl.col("entry") + timedelta(5))
    assert totals(rt.from_events(people, events, entry="entry")) == (4, 0)
    births = DATED.with_columns(entry=date(1980, 1, 1))
    assert (
        totals(rt.from_events(births, {"id": [1], "time": ["1981-01-01"]}, entry="entry"))[0] == 1
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Date])
def test_a_death_in_1900_marks_the_living(dtype):
    died = pl.Series(["1900-01-01"] * 3 + ["2020-08-01"])
    people = DATED.with_columns(died=died.str.to_date().cast(dtype))
    events = EVENTS.with_columns(time=pl.Series(DAYS))

    def build(people):
        return rt.from_events(people, events, entry="entry", death="died")

    message = refusal(lambda: build(people), "placeholder")
    assert totals(build(advised(message, people))) == (4, 1)
    refusal(lambda: build(people.with_columns(entry="died", died=None)), "'entry'.*placeholder")


def test_a_flag_that_arrives_as_one_and_two():
    new = pl.DataFrame({"male": [1, 2, 2, None, 1]})
    message = refusal(lambda: refuse_shifted_flag(new["male"]), "coded 1 and 2")
    assert advised(message, new)["male"].to_list() == [0, 1, 1, None, 0]
    for ordinary in ([0, 1, 2, 2], [1, 1, 1], [2]):
        refuse_shifted_flag(pl.Series(ordinary))


def test_an_identifier_is_no_category():
    people = pl.DataFrame({"id": range(60), "exit": 99}).with_columns(
        mrn=pl.format("MRN{}", "id"), site=pl.format("H{}", pl.col("id") // 2)
    )
    data = rt.from_events(people, EVENTS, covariates=["mrn", "site"])
    assert "MRN" not in refusal(lambda: training_data(data), r"drop_covariates\('mrn'\)")
    assert list(training_data(data.drop_covariates("mrn")).covariates) == ["site"]


@pytest.mark.parametrize("written", [["7", "12"], ["007.0", "012.0"]])
def test_ids_that_match_only_when_padded(written):
    people = pl.DataFrame({"id": ["007", "012"], "exit": 9})
    events = pl.DataFrame({"id": written, "time": 5})
    message = refusal(lambda: rt.from_events(people, events), "trimmed, padded")
    assert totals(rt.from_events(advised(message, people), advised(message, events))) == (2, 0)


def test_no_events_are_remarked_on():
    with pytest.warns(rt.DataWarning, match="`events` has no rows") as caught:
        rt.from_events(PEOPLE, EVENTS.clear())
    assert caught[0].filename == __file__
    text = b"id,time,ward\r1,10,Medical\r2,20,Cardiac\r"
    refusal(lambda: rt.from_events(PEOPLE, pl.read_csv(text)), "eol_char")
    assert totals(rt.from_events(PEOPLE, pl.read_csv(text, eol_char="\r"))) == (2, 0)


def test_a_builders_error_has_its_name():
    records = EVENTS.with_columns(time=pl.Series([1, None, 2, 3]))
    data = rt.from_events(PEOPLE, EVENTS)
    refusal(lambda: data.with_covariates(statin=rt.ehr.ever(records)), "'statin'.*null times")
