"""`predict` and `forecast` against a naive simulation from the same draws, and what they read."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_twin import cohort, covariates_at, daily_rows, fitted, main_model_only, simulate, twin_of
from polars.testing import assert_frame_equal
from recurtrees.data.stay_lengths import StayLengths

LINKS = ["ticks", "continuous", "probit", "logit", "frail ticks", "frail continuous"]
assert_same = partial(assert_frame_equal, check_exact=True)


def rows_of(id):
    return daily_rows().filter(id=id).to_dicts()


def assert_mean(found, simulated):
    """Within the naive simulation's error, and half as much again for that of `found`."""
    error = np.sqrt(simulated.var(axis=-1).mean() / simulated.size)
    assert found == pytest.approx(simulated.mean(), abs=5 * error)


def history_at(rows, at):
    events = [row["stop"] for row in rows if row["event"] and row["stop"] <= at]
    in_stay = any(row["start"] == at and not row["at_risk"] for row in rows)
    return max(events, default=0), len(events), at - events[-1] if in_stay else None


@pytest.mark.parametrize("link", LINKS)
def test_predict_matches_a_naive_simulation(link):
    fit, times = fitted(link), [1, 6, 20, 36]
    found = fit.predict(cohort(), times, paths=1024)
    for id in (1, 3):
        covariates = covariates_at(rows_of(id), 0)
        naive = simulate(fit.entry_posterior, fit.stays, covariates, 0, max(times))
        for time, mean in found.filter(id=id).select("time", "mean").rows():
            assert_mean(mean, naive.events(time))


def assert_forecast(summary, draws, naive, start):
    """Of one start, at a level of 0.6."""
    for found in summary.iter_rows(named=True):
        end = start + found["horizon"]
        events, values = naive.events(end), draws.filter(horizon=found["horizon"])["value"]
        assert_mean(found["mean"], events)
        assert_mean(found["p_event"], events > 0)
        assert_mean(found["p_death"], naive.dead(end))
        assert_mean(found["stay_time"], naive.in_stay(end))
        for value, simulated in zip(values, events, strict=True):
            assert_mean(value, simulated)
        ends = np.quantile(values, [0.2, 0.8])
        assert [found["lower"], found["upper"]] == pytest.approx(ends, rel=1e-5)
        for name, share in (("count_lower", 0.2), ("count_upper", 0.8)):
            assert np.mean(events < found[name]) - 0.015 < share
            assert np.mean(events <= found[name]) + 0.015 > share


def kinds_of_start(ids, at):
    kinds = {}
    for id in ids:
        _, count, stay = history_at(rows_of(id), at)
        kinds.setdefault((count > 0, stay and stay > 0), id)
    assert len(kinds) == 4, "no events, discharged, just admitted and inside a stay"
    return kinds.values()


@pytest.mark.parametrize("link", LINKS)
def test_forecast_matches_a_naive_simulation(link):
    fit, at, horizons = main_model_only(fitted(link)), 14, [3, 20]
    summary = fit.forecast(cohort(), horizons, at, level=0.6, paths=1024)
    draws = fit.forecast(cohort(), horizons, at, draws=True, paths=1024)
    for id in kinds_of_start(summary["id"], at):
        known = covariates_at(rows_of(id), at + 0.5), at, 20, history_at(rows_of(id), at)
        frailty = twin_of(link).frailties[:, id, 2 * at] if "frail" in link else None
        naive = simulate(fit.posterior, fit.stays, *known, frailty)
        assert_forecast(summary.filter(id=id), draws.filter(id=id), naive, at)


@pytest.mark.parametrize("link", ["ticks", "frail continuous"])
def test_a_forecast_from_windows_matches_a_naive_simulation(link):
    fit, at, horizons = fitted(link), 14, [3, 12]
    summary = fit.forecast(cohort(), horizons, at, level=0.6, paths=1024)
    draws = fit.forecast(cohort(), horizons, at, draws=True, paths=1024)
    for id in kinds_of_start(summary["id"], at):
        window = fit.windows.starting_at(cohort(), np.array([id]), np.array([at + 0.0])).windows
        covariates = window.covariates_after([0]).row(0, named=True)
        last_event, _, stay = history_at(rows_of(id), at)
        naive = simulate(
            fit.window_posterior, fit.stays, covariates, 0, 12, (last_event - at, 0, stay)
        )
        assert_forecast(summary.filter(id=id), draws.filter(id=id), naive, 0)


@pytest.mark.parametrize("link", LINKS)
def test_few_paths_are_unbiased(link):
    """Light paths are dropped by Russian roulette, and that must cost nothing on average."""
    fit, data = fitted(link), cohort().take([0, 1, 3, 4])
    exact = fit.predict(data, 30, paths=1024)["mean"].sum()
    totals = [fit.predict(data, 30, paths=1, seed=seed)["mean"].sum() for seed in range(60)]
    assert np.mean(totals) == pytest.approx(exact, abs=4 * np.std(totals) / 60**0.5)


@pytest.mark.parametrize("at", [6, 10, 14])
@pytest.mark.parametrize("model", [lambda fit: fit, main_model_only])
def test_nothing_dated_after_the_start_is_read(at, model):
    fit, rows, later = model(fitted("frail ticks")), daily_rows(), pl.col("start") > at
    changed = rows.with_columns(
        event=pl.when(pl.col("stop") > at).then(0).otherwise("event"),
        death=pl.col("death") & (pl.col("stop") <= at),
        at_risk=pl.col("at_risk") | later,
        lab=pl.when(later).then(4.0).otherwise("lab"),
        dose=pl.when(later).then(1).otherwise("dose"),
    )
    found = fit.forecast(cohort(rows), 20, at)
    assert found.height > 20
    assert_same(fit.forecast(cohort(changed), 20, at), found)
    assert_same(fit.forecast(cohort(rows.filter(~later)), 20, at), found)


def test_a_forecast_at_exit_equals_one_from_inside_longer_follow_up():
    subjects = pl.DataFrame({"id": range(5), "age": 60, "ward": "east", "lab": 1.0, "dose": 0})
    stays = [(1, 4, 6), (2, 9, 10), (3, 9, 13), (4, 10, 12), (0, 11, 12), (1, 15, 16)]
    stays = pl.DataFrame(stays, ["id", "time", "until"], orient="row")

    def forecast(exit, at):
        people, known = subjects.with_columns(exit=exit), stays.filter(pl.col("time") <= exit)
        data = rt.from_events(people, known, until="until", covariates=subjects.columns[1:])
        data = data.with_covariates(burden=pl.col("prior_events") * pl.col("age"))
        return fitted("ticks").forecast(data, 10, at)

    assert_same(forecast(10, None), forecast(20, 10))
    assert forecast(10, None)["mean"].n_unique() == 5


def test_only_those_present_and_alive_get_a_row():
    data, fit = cohort(), fitted("ticks")
    for at in (2, 8, 10, 12, 20):
        alive = (pl.col("exit") > at) | ((pl.col("exit") == at) & ~pl.col("death"))
        in_gap = (pl.col("id") % 6 == 2) & (8 < at < 12)
        present = data.subjects.filter(alive, pl.col("entry") <= at, ~in_gap)
        assert fit.forecast(data, 5, at)["id"].to_list() == present["id"].to_list()
    with pytest.raises(rt.DataError, match="No subject is alive and under observation"):
        fit.forecast(data, 5, 99)


@pytest.mark.parametrize("link", ["ticks", "continuous", "coarse probit", "frail ticks"])
def test_a_subject_does_not_depend_on_its_batch_or_the_threads(link):
    fit, data = fitted(link), cohort(daily_rows(150))
    calls = [
        partial(fit.forecast, horizon=25, at=9),
        partial(main_model_only(fit).forecast, horizon=[5, 25]),
        partial(fit.predict, times=[5, 40]),
        partial(fit.cumulative_intensity, times=[5, 40]),
        fit.incidence,
        fit.intensity,
        fit.log_likelihood,
    ]
    for call in calls:
        whole = call(data, threads=3)
        for rows in ([131], np.arange(3, 150, 7)):
            assert_same(call(data.take(rows), threads=1), whole.filter(pl.col("id").is_in(rows)))


def test_stay_lengths_are_kaplan_meier_estimates():
    subjects = pl.DataFrame({"id": range(4), "exit": [30, 30, 13, 12], "died": [0, 0, 0, 1]})
    stays = [(0, 5, 5), (0, 9, 10), (1, 3, 7), (1, 10, 16), (2, 10, 19), (3, 10, 12)]
    stays = pl.DataFrame(stays, ["id", "time", "until"], orient="row")
    found = StayLengths.after_events(rt.from_events(subjects, stays, death="died", until="until"))
    assert found.lengths.tolist() == [0, 1, 2, 3, 4, 6]
    assert found.longer.tolist() == pytest.approx([5 / 6, 4 / 6, 4 / 6, 4 / 6, 2 / 6, 0])
