"""Forecasts shard by shard."""

from functools import partial

import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(extract, ids):
    ours = pl.col("id").is_in(list(ids))
    data = rt.from_events(
        extract.patients.filter(ours),
        extract.admissions.filter(ours),
        entry="enrolled",
        exit="last_seen",
        death="died",
        time="admitted",
        until="discharged",
    )
    return data, extract.records.lazy()


@pytest.fixture(scope="module")
def job():
    reader = partial(read, rt.simulate.ehr(90, codes=500))
    data, records = reader(range(91))
    data = data.with_features(records, max_codes=9)
    return rt.fit_bart(data, trees=5, chains=1, warmup=20, draws=10), reader, data


SHARDS = [range(30), range(30, 32), range(32, 91)]


def test_shards_give_the_whole_cohorts_forecasts_in_memory_or_on_disk(job, tmp_path):
    fit, reader, data = job
    whole = fit.forecast(data, [30, 90], seed=3)
    for into in (None, tmp_path / "today"):
        rows = rt.ehr.forecast_shards(fit, SHARDS, reader, [30, 90], into=into, seed=3)
        assert_frame_equal(rows.collect(), whole)
    with pytest.raises(rt.DataError, match="not an empty folder"):
        rt.ehr.forecast_shards(fit, SHARDS, reader, 30, into=tmp_path / "today")


def test_dask_gives_equal_results(job):
    from distributed import Client

    fit, reader, _ = job
    here = rt.ehr.forecast_shards(fit, SHARDS, reader, 30).collect()
    cohorts = [reader(ids) for ids in SHARDS]
    with Client(processes=False, n_workers=2, dashboard_address=None) as client:
        there = rt.ehr.forecast_shards(fit, range(3), cohorts.__getitem__, 30, executor=client)
    assert_frame_equal(there.collect(), here, check_exact=True)


def test_a_subject_in_two_shards_is_refused(job):
    fit, reader, _ = job
    with pytest.raises(rt.DataError, match="Split the extract by subject"):
        rt.ehr.forecast_shards(fit, [range(30), range(20, 40)], reader, 30)


def test_a_shard_whose_subjects_have_all_left_adds_no_rows(job):
    fit, reader, data = job
    present = fit.forecast(data, 30, at=1500)["id"]
    shards = [set(range(1, 91)) - set(present), present]
    rows = rt.ehr.forecast_shards(fit, shards, reader, 30, at=1500).collect()
    assert rows["id"].equals(present)
    with pytest.raises(rt.DataError, match="Leave `at` out"):
        rt.ehr.forecast_shards(fit, shards[:1], reader, 30, at=1500)


def test_a_shard_without_a_listed_subject_or_a_discharge_adds_no_rows(job):
    fit, reader, data = job
    discharged = fit.forecast(data, 30, at="discharge").select("id", "at")
    shards = [set(range(1, 91)) - set(discharged["id"]), discharged["id"].unique()]
    for at in ("discharge", discharged):
        rows = rt.ehr.forecast_shards(fit, shards, reader, 30, at=at).collect()
        assert_frame_equal(rows.select("id", "at"), discharged)
