"""Cox's forecasts, against simulated truths."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import mortal, steady, with_gaps, with_stays
from numpy.testing import assert_allclose
from recurtrees.data.history import history_at

NUMBERS = ["mean", "p_event", "p_death", "stay_time"]


def outcomes(data, forecasts, horizon):
    """What followed each start, in a cohort whose ids are its rows."""
    at, end = pl.col("at"), pl.col("at") + horizon
    spells = data.spells.with_columns(id=pl.col("subject").cast(pl.Int64))
    rows = forecasts.select("id", "at").with_row_index().join(spells, "id")
    events = (pl.col("event") * pl.col("stop").is_between(at, end, "right")).sum()
    overlap = (pl.col("stop").clip(None, end) - pl.col("start").clip(at)).clip(0)
    found = rows.group_by("index").agg(
        mean=events, p_event=events > 0, stay_time=overlap.filter(~pl.col("at_risk")).sum()
    )
    subjects = data.subjects[forecasts["id"]]
    died = subjects["death"] & (subjects["exit"] <= forecasts["at"] + horizon)
    return found.sort("index").with_columns(p_death=died).select(NUMBERS).cast(pl.Float64)


@pytest.mark.parametrize("has_forecaster", [True, False])
def test_forecasts_match_what_follows_in_and_out_of_a_stay(has_forecaster):
    fit = rt.fit_cox(with_stays(1, 5000, steady, 1.0, mortal))
    fit = fit if has_forecaster else replace(fit, forecaster=None)
    new = with_stays(2, 20_000, steady, 1.0, mortal, censor=(9, 9))
    forecasts = fit.forecast(new, 3, at=4)
    seen = outcomes(new, forecasts, 3)
    inside = new.spells.filter(~pl.col("at_risk"), pl.col("start") <= 4, pl.col("stop") > 4)
    staying = forecasts["id"].is_in(inside["subject"].cast(pl.Int64).implode())
    exposed = new.subject_column("x")[forecasts["id"]] == 1
    for group in (staying, ~staying & exposed, ~staying & ~exposed):
        found, expected = (x[NUMBERS].filter(group).mean() for x in (forecasts, seen))
        assert_allclose(found, expected, rtol=0.1 if has_forecaster else 0.15)


def frail(seed, count):
    """A gamma frailty, and a covariate that says whether there was an event lately."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), random.poisson(4 * random.gamma(1, 1, count)))
    events = pl.DataFrame({"id": who, "time": random.uniform(0, 100, len(who))})
    data = rt.from_events({"id": np.arange(count), "exit": np.full(count, 100)}, events)
    return data.with_covariates(lately=rt.ehr.window_count(events, window=(1, 5)))


@pytest.mark.parametrize("at", [0, 40, "discharge"])
def test_a_changing_covariate_is_not_held_and_the_history_is_used(at):
    fit, new = rt.fit_cox(frail(0, 8000)), frail(1, 1000)
    forecasts = fit.forecast(new, 30, at=at).filter(pl.col("at") <= 70)
    time = forecasts["at"].to_numpy()
    count = history_at(new, forecasts["id"].to_numpy(), time).prior_events
    # Given the past the frailty is gamma, and the coming count negative binomial.
    shape, scale = count + 1.0, 30 * 0.04 / (1 + 0.04 * time)
    truth = np.column_stack([shape * scale, 1 - (1 + scale) ** -shape])
    ratios = forecasts["mean", "p_event"].to_numpy() / truth
    for events in np.unique(count.clip(0, 4)):
        assert_allclose(ratios[count.clip(0, 4) == events].mean(0), 1, atol=0.1)


def test_a_forecast_reads_nothing_later_and_no_other_subject_or_horizon():
    data = with_gaps(0, 150)
    fit = rt.fit_cox(data)
    whole = fit.forecast(data, [0.5, 2, 30], at=3.5)
    assert whole.equals(fit.forecast(data.until(3.5), [0.5, 2, 30], at=3.5))
    one = whole.filter(id=whole["id"][30], horizon=2)
    assert_allclose(fit.forecast(data.take(one["id"]), 2, at=3.5), one, rtol=1e-12)
    assert whole.select((pl.col(NUMBERS).diff().over("id") >= 0).all()).row(0) == (True,) * 4


def test_saving_and_pickling_keep_the_forecasts_and_not_the_subjects(tmp_path):
    rows = rt.datasets.cgd_frame().with_columns(id="patient " + pl.col("id").cast(pl.String))
    data = rt.from_intervals(rows, covariates=["treatment"])
    pickled = pickle.dumps(rt.fit_cox(data))
    rt.fit_cox(data).save(tmp_path / "fit")
    assert b"patient " not in pickled
    expected = rt.fit_cox(data).forecast(data, 60)
    assert (expected["mean"] > 0).all()
    for fit in (pickle.loads(pickled), rt.load(tmp_path / "fit")):
        assert fit.forecast(data, 60, threads=3).equals(expected)


def test_an_old_file_with_changing_covariates_says_to_refit():
    data = with_gaps(0, 60)
    with pytest.warns(rt.DataWarning, match="Refit it"):
        replace(rt.fit_cox(data), forecaster=None).forecast(data, 2)
