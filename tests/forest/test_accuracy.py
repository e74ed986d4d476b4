"""What the forest should and should not find."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.fits.ranking import common_time, observed_rates


@pytest.mark.parametrize("scenario", [1, 2, 3])
def test_concordance_is_near_that_of_the_true_rates(scenario):
    shortfalls, gaps = [], []
    for seed in range(6):
        fit = rt.fit_forest(rt.simulate.poisson(500, scenario, seed=seed).data, seed=seed)
        test = rt.simulate.poisson(2000, scenario, seed=100 + seed)
        rates = observed_rates(test.data)
        achieved = rate_concordance(rates, fit.predict(test.data, common_time(test.data))["mean"])
        shortfalls.append(rate_concordance(rates, test.truth["rate"]) - achieved)
        gaps.append(fit.oob_concordance - achieved)
    assert np.mean(shortfalls) < 0.015
    assert abs(np.mean(gaps)) < 0.015


@pytest.mark.parametrize("paths", [False, True])
def test_frailty_and_noise_score_one_half_out_of_bag(paths):
    cohorts = [rt.simulate.poisson(500, 0, frailty=2, seed=seed).data for seed in range(8)]
    scores = [
        rt.fit_forest(data, trees=200, time_varying=paths).oob_concordance for data in cohorts
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.03)


def mortality_cohort(n=1500):
    """Events at rate 1 while alive; `frail` raises the death rate from 0.05 to 0.6."""
    random = np.random.default_rng(0)
    frail = random.random(n) < 0.5
    death = random.exponential(np.where(frail, 1 / 0.6, 1 / 0.05))
    end = np.minimum(death, random.uniform(4, 8, n))
    counts = random.poisson(end)
    noise = {f"noise{k}": random.random(n) for k in range(4)}
    subjects = {"id": range(n), "exit": end, "death": end == death, "frail": frail, **noise}
    events = {
        "id": np.repeat(range(n), counts),
        "time": np.repeat(end, counts) * random.random(counts.sum()),
    }
    return rt.from_events(
        pl.DataFrame(subjects), pl.DataFrame(events), death="death", covariates=["frail", *noise]
    )


def test_a_covariate_that_changes_only_mortality_is_found():
    data = mortality_cohort()
    fit = rt.fit_forest(data, trees=100)
    means = fit.partial_dependence(data, "frail", 4)["mean"].to_numpy()
    hazards = np.array([0.05, 0.6])
    assert means == pytest.approx(-np.expm1(-4 * hazards) / hazards, rel=0.1)
    assert fit.importance(data)["variable"][0] == "frail"


@pytest.mark.parametrize("paths", [False, True])
def test_a_forest_without_covariates_scores_exactly_one_half(paths):
    data = mortality_cohort(200)
    data = data.drop_covariates(*data.covariates)
    fit = rt.fit_forest(data, trees=30, time_varying=paths)
    assert fit.oob_curve["error"].unique().to_list() == [0.5]
    assert fit.importance(data).is_empty()


def test_importance_orders_the_true_effects():
    data = rt.simulate.poisson(1500, 3).data.with_covariates(constant=pl.lit(1))
    importance = rt.fit_forest(data, trees=100).importance(data)
    assert importance["variable"].head(3).to_list() == ["x1", "x2", "x3"]
    assert importance["importance"].tail(-3).abs().max() < 0.005
    assert importance.filter(variable="constant")["importance"].item() == 0


def test_shuffling_the_only_covariate_removes_all_concordance():
    data = rt.simulate.poisson(3000, 1).data.drop_covariates(*(f"x{k}" for k in range(2, 11)))
    fit = rt.fit_forest(data, trees=50)
    fall = fit.importance(data)["importance"].item()
    assert fit.oob_concordance - fall == pytest.approx(0.5, abs=0.02)


def test_following_the_event_count_recovers_the_true_cumulative_intensity():
    def with_count(simulation):
        return simulation.data.with_covariates(count=pl.col("prior_events"))

    train, test = with_count(rt.simulate.proportional(2000)), rt.simulate.proportional(500, seed=1)
    truth = test.truth.filter(time=1800)["cumulative_intensity"].to_numpy()
    paths = rt.fit_forest(train, trees=50, time_varying=True)
    followed = paths.cumulative_intensity(with_count(test), 1800)["mean"].to_numpy()
    at_entry = rt.fit_forest(train, trees=50).predict(with_count(test), 1800)["mean"].to_numpy()
    assert np.mean((followed - truth) ** 2) < np.mean((at_entry - truth) ** 2) / 3
    assert "count" in paths.importance(train)["variable"].head(2)


def test_tuning_lists_each_forests_error_best_first():
    data = rt.simulate.poisson(300, 3).data
    table = rt.tune_forest(data, mtry=[1, 10], min_subjects=[10, 200], trees=30, seed=4)
    assert table.height == 4
    assert table["error"].is_sorted()
    assert table["min_subjects"].to_list() == [10, 10, 200, 200]
    for mtry, least, error in table.rows():
        fit = rt.fit_forest(data, trees=30, mtry=mtry, min_subjects=least, seed=4)
        assert error == 1 - fit.oob_concordance
    assert rt.tune_forest(data, trees=5)["mtry"].unique().sort().to_list() == [2, 4, 8, 10]
