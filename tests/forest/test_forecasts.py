"""The forest's forecasts against counts by hand, and against a process whose answers are known."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from forest_twin import cohorts
from hypothesis import given
from recurtrees.fits.follow_up import FollowUp
from recurtrees.fits.starts import read_starts
from stored_models import FIXTURES, changing, plain

DEATH_RATES = np.array([0.01, 0.06])


@pytest.fixture(scope="module")
def known():
    """Poisson events of rate 0.1 or 0.4, and deaths whose rate depends on another flag."""
    random, count = np.random.default_rng(0), 16_000
    busy, frail = random.integers(2, size=(2, count))
    death, lost = random.exponential(1 / DEATH_RATES[frail]), random.uniform(5, 30, count)
    people = pl.DataFrame(
        {"id": range(count), "exit": np.minimum(death, lost), "died": death < lost}
    ).with_columns(busy=busy, frail=frail)
    exits = people["exit"].to_numpy()
    owner = np.arange(count).repeat(random.poisson((0.1 + 0.3 * busy) * exits))
    events = pl.DataFrame({"id": owner, "time": exits[owner] * random.random(len(owner))})
    data = rt.from_events(people, events, death="died", covariates=["busy", "frail"])
    return data, rt.fit_forest(data, trees=1, forecast_trees=30), people


@pytest.mark.parametrize("at", [0, 4, None])
def test_forecasts_match_the_formulas_of_constant_rates(known, at):
    data, fit, people = known
    table = fit.forecast(data, [3, 10], at).join(people, "id")
    # Deaths are few, and do not depend on `busy`.
    table = table.with_columns(pl.col("p_death").mean().over("frail", "horizon"))
    groups = table.group_by("busy", "frail", "horizon")
    for row in groups.agg(pl.col("mean", "p_event", "p_death").mean()).iter_rows(named=True):
        rate, death, horizon = 0.1 + 0.3 * row["busy"], DEATH_RATES[row["frail"]], row["horizon"]
        p_death, either = 1 - np.exp(-death * horizon), rate + death
        p_event = rate / either * (1 - np.exp(-either * horizon))
        # A forest pulls each group a little towards the others: here by 5% of the rates' gap.
        assert row["mean"] == pytest.approx(rate * p_death / death, rel=0.08, abs=0.015 * horizon)
        assert row["p_event"] == pytest.approx(p_event, abs=0.06)
        assert row["p_death"] == pytest.approx(p_death, rel=0.25, abs=0.005)


def test_a_forecast_goes_on_past_the_training_follow_up(known):
    data, fit, _ = known
    means = fit.forecast(data, [20, 60, 1e9], 0).group_by("horizon").mean().sort("horizon")
    assert (np.diff(means["mean"]) > 0).all()
    assert means["p_death"][-1] == pytest.approx(1, abs=0.01)


def test_history_and_stays_are_forecast():
    """Rates differ unseen, and each stay lasts 4 or 8."""
    random, count = np.random.default_rng(1), 2500
    rate, stays = random.choice([0.01, 0.06], count), random.choice([4, 8], (count, 30))
    left = (random.geometric(rate[:, None], stays.shape) + stays).cumsum(axis=1)
    events = pl.DataFrame(
        {"id": np.arange(count).repeat(30), "time": (left - stays).ravel(), "left": left.ravel()}
    ).filter(pl.col("time") <= 300)
    data = rt.from_events(pl.DataFrame({"id": range(count), "exit": 300}), events, until="left")
    fit, starts = rt.fit_forest(data, trees=1, forecast_trees=30), read_starts(data, 200)
    forecast, seen = fit.forecast(data, 20, 200), FollowUp.after(data, starts.subject, starts.time)
    counts, stay_time = seen.totals(20)
    for group in (np.isfinite(starts.history.in_stay_for), starts.history.prior_events <= 3):
        for rows in (group, ~group):
            means = forecast.filter(rows).mean()
            assert means["mean"][0] == pytest.approx(counts[rows].mean(), rel=0.15)
            assert means["stay_time"][0] == pytest.approx(stay_time[rows].mean(), rel=0.15)


@given(cohorts(deaths=True, changing=True))
def test_what_followed_is_what_a_loop_counts(data):
    ends = data.spells.select("subject", "start", "stop").unpivot(index="subject")
    subject, start = ends["subject"].to_numpy(), ends["value"].to_numpy()
    seen = FollowUp.after(data, subject, start)
    counts, spells = seen.totals(3.1)[0], data.spells.rows(named=True)
    for row, (own, time) in enumerate(zip(subject, start, strict=True)):
        reached, waits = time, []
        for spell in spells:
            if spell["subject"] == own and spell["start"] <= reached < spell["stop"]:
                reached = spell["stop"]
                waits += [reached - time] * spell["event"]
        person = data.subjects.row(int(own), named=True)
        assert seen.length[row] == pytest.approx(reached - time)
        assert seen.died[row] == (person["death"] and reached == person["exit"])
        assert seen.first_event[row] == pytest.approx(min(waits, default=np.inf))
        assert counts[row] == sum(wait <= 3.1 for wait in waits)


@given(cohorts(deaths=True, changing=True))
def test_any_cohort_gives_coherent_forecasts(data):
    forecast = rt.fit_forest(data, trees=3, min_subjects=2).forecast(
        data, [0.5, 3, 50], data.subjects["id", "entry"]
    )
    mean, p_event, p_death = forecast["mean", "p_event", "p_death"].to_numpy().T
    assert ((p_event >= 0) & (p_event <= np.minimum(mean, 1)) & (p_death <= 1)).all()
    assert all((np.diff(x.reshape(-1, 3)) >= -1e-12).all() for x in (mean, p_event, p_death))


def test_nothing_after_the_start_is_read():
    data = changing()
    fit = rt.fit_forest(data, trees=10, min_subjects=5)
    assert fit.forecast(data, 30, at=82).equals(fit.forecast(data.until(82), 30))


def test_threads_executors_and_saving_change_no_forecast(tmp_path):
    data = changing()
    expected = rt.fit_forest(data, trees=20, threads=1).forecast(data, [7, 30], "discharge")
    with ThreadPoolExecutor(2) as executor:
        rt.fit_forest(data, trees=20, threads=3, executor=executor).save(tmp_path / "forest")
        found = rt.load(tmp_path / "forest").forecast(data, [7, 30], "discharge", executor=executor)
    assert found.equals(expected)


def test_a_forest_without_forecast_trees_says_to_refit():
    old = rt.load(FIXTURES / "format-1" / "forest.rt")
    for fit in (old, rt.fit_forest(plain(), trees=2, forecast_trees=0)):
        with pytest.raises(rt.DataError, match="refitted"):
            fit.forecast(plain(), 30)
