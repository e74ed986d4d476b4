"""Some subjects, the cohort at an earlier time, and those whose follow-up has just begun."""

import polars as pl
import pytest
import recurtrees as rt
from advice import refusal
from hypothesis import assume, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from recurtrees import testing
from recurtrees.data.history import history_at
from recurtrees.data.read.coerce import forecast_data, require_event_data

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")
PEOPLE = pl.DataFrame(
    {"id": [1, 2, 3], "entry": [0, 4, 9], "exit": 9, "age": [70, 60, 80], "sex": ["F", "M", "F"]}
)
STAYS = pl.DataFrame({"id": [1, 3], "time": [3, 9], "until": [6, 12]})


def cohort(people=PEOPLE):
    stays = STAYS.join(people, on="id", how="semi")
    return rt.from_events(people, stays, entry="entry", until="until", origin=0, covariates="age")


def ids(data):
    return data.subjects["id"].to_list()


@given(testing.event_tables(untidy=True), testing.records(), st.integers(0, 21))
def test_until_equals_the_extract_of_that_day(tables, records, day):
    subjects = tables.subjects.filter(pl.col("entry") <= day).with_columns(
        pl.col("exit").clip(upper_bound=day), pl.col("death") & (pl.col("exit") <= day)
    )
    assume(subjects.height)
    events = tables.events.filter(
        pl.col("time") <= day, pl.col("id").is_in(subjects["id"].to_list())
    )
    events = events.with_columns(pl.col("until").clip(upper_bound=day + 1))

    def built(tables, records):
        lab = rt.ehr.last_value(records, expires=4)
        return tables.build().with_covariates(lab=lab, n=pl.col("prior_events"))

    then = built(testing.EventTables(subjects, events), records.filter(pl.col("time") <= day))
    cut = built(tables, records).until(day)
    for ours, theirs in (cut, then), (forecast_data(cut), forecast_data(then)):
        assert_frame_equal(ours.subjects, theirs.subjects)
        assert_frame_equal(ours.spells.drop("at_risk"), theirs.spells.drop("at_risk"))
        assert ours.intervals.rows() == theirs.intervals.rows()
        exits = ours.subjects["exit"]
        assert ours.covariates_after(exits).rows() == theirs.covariates_after(exits).rows()


def test_until_in_a_gap_ends_at_the_last_time_seen():
    rows = {"id": [1, 1], "start": [0, 6], "stop": [3, 9], "event": [1, 1], "death": [0, 1]}
    data = rt.from_intervals(rows, death="death")
    assert data.until(5).subjects.select("exit", "death").row(0) == (3, False)
    assert data.since(4).subjects["since"].item() == 6


def test_since_keeps_the_history_and_cannot_be_fitted():
    later = cohort().since(3)
    assert later.subjects.select("id", "since").rows() == [(1, 3), (2, 4)]
    assert later.spells["event"].sum() == 1
    refusal(lambda: require_event_data(later), "for scoring")
    refusal(lambda: cohort().since(9), "No subject is followed")


def test_filter_reads_covariates_and_the_subjects_table():
    assert ids(cohort().filter(pl.col("age") > 65)) == [1]
    assert ids(forecast_data(cohort().filter(pl.col("age") > 65, sex="F"))) == [1, 3]
    refusal(lambda: cohort().filter(pl.col("Age") > 65), "Near matches: 'age'")
    refusal(lambda: cohort().filter(sex="X"), "No subject meets")


def test_an_entrant_can_be_forecast_but_is_not_fitted():
    data = cohort().with_covariates(x=rt.ehr.ever({"id": [3], "time": [8]})).drop_covariates("age")
    assert ids(data) == [1, 2]
    everyone = forecast_data(data)
    exits = everyone.subjects["exit"].to_numpy()
    assert everyone.covariates_after(exits).rows() == [(0,), (0,), (1,)]
    history = history_at(everyone, everyone.subjects["id"].to_numpy() - 1, exits)
    assert history.observed.all()
    assert (history.prior_events[2], history.in_stay_for[2]) == (0, 0)
    alone = cohort(PEOPLE[2])
    assert ids(forecast_data(alone)) == [3]
    refusal(lambda: require_event_data(alone), "No subject has any follow-up")


def test_entrants_from_intervals_are_the_living():
    rows = {"id": [1, 2, 3], "start": [0, 0, 0], "stop": [0, 5, 0], "event": [0, 1, 0]}
    data = rt.from_intervals(rows | {"death": [0, 0, 1]}, death="death")
    assert (ids(data), ids(forecast_data(data))) == ([2], [1, 2])


def test_workers_get_only_what_was_named():
    assert cohort().without_source().source is None
    assert_frame_equal(cohort().without_source().intervals, cohort().intervals)
