"""Expected counts from time zero, against exact sums and simulated truths."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import mortal, steady, with_stays
from numpy.testing import assert_allclose

TIMES = [2.0, 5.0, 9.0]
BOTH = pl.DataFrame({"x": [0, 1]})


def at_times(curve, times):
    return curve["mean"].to_numpy()[np.searchsorted(curve["time"], times, "right") - 1]


def rising(random, x, prior):
    return random.exponential(5 / np.exp(0.5 * x + 0.5 * np.sqrt(min(prior, 5))))


def rising_if_exposed(random, x, prior):
    return random.exponential(5 / np.exp(0.6 * x * np.sqrt(min(prior, 5))))


def renewing(random, x, prior):
    return 3 * random.weibull(2, len(x)) / np.exp(0.3 * x + 0.2 * min(prior, 2))


def worsening(x, prior):
    return 0.04 * np.exp(0.5 * x) * (1 + prior)


ROOT = pl.col("prior_events").clip(0, 5).sqrt()
CASES = {
    "deaths": ("ag", {}, {"wait": steady, "mortality": mortal}),
    "stays": ("ag", {}, {"wait": steady, "stay": 1.5, "mortality": mortal}),
    "formula": ("ag", {"root": ROOT}, {"wait": rising, "stay": 0.5, "mortality": worsening}),
    "interaction": ("ag", {"root": ROOT * pl.col("x")}, {"wait": rising_if_exposed}),
    "total time": ("pwp_total", {}, {"wait": rising, "stay": 0.5, "mortality": worsening}),
    "gap time": ("pwp_gap", {}, {"wait": renewing, "mortality": worsening}),
    "gap time, stays": ("pwp_gap", {}, {"wait": steady, "stay": 1.0}),
    "tied": ("pwp_total", {}, {"wait": steady, "stay": 1.0, "mortality": mortal, "tick": 0.25}),
}


@pytest.mark.parametrize("case", CASES)
def test_expected_counts_match_the_generating_process(case):
    model, formulas, process = CASES[case]
    data = with_stays(1, 30_000, **process).with_covariates(formulas)
    uncensored = with_stays(2, 100_000, **process, censor=(10, 10))
    truth = [at_times(rt.mcf(uncensored, "x").filter(x=x), TIMES) for x in (0, 1)]
    found = rt.fit_cox(data, model).predict(data, TIMES)["mean"].to_numpy().reshape(-1, 3)
    x = data.subject_column("x").to_numpy()
    assert_allclose([found[x == 0][0], found[x == 1][0]], truth, rtol=0.035)


@pytest.mark.parametrize(
    ("model", "tolerance"), [("ag", 1e-12), ("wlw", 1e-12), ("pwp_total", 0.01)]
)
def test_without_covariates_or_censoring_it_is_the_plain_mean(model, tolerance):
    data = with_stays(3, 50, rising, censor=(10, 10), tick=1.0).drop_covariates("x")
    found = rt.fit_cox(data, model).predict(data.take([0]), [0.5, *TIMES, 10, 1e6])["mean"]
    assert_allclose(found, [0, *at_times(rt.mcf(data), [*TIMES, 10, 10])], rtol=tolerance)


def test_the_marginal_model_allows_for_death_before_each_event():
    data = with_stays(4, 5000, rising, mortality=worsening).drop_covariates("x")
    found = rt.fit_cox(data, "wlw").predict(data.take([0]), TIMES)["mean"]
    assert_allclose(found, at_times(rt.mcf(data), TIMES), rtol=0.01)


@pytest.mark.parametrize("model", ["ag", "pwp_gap"])
def test_risk_from_later_diagnoses_is_not_lost(model):
    data = rt.simulate.ehr(4000, seed=0).data
    found = rt.fit_cox(data, model, missing="indicator").predict(data, 1460)["mean"].mean()
    assert found == pytest.approx(at_times(rt.mcf(data), 1460), rel=0.05)


def test_the_counting_process_mean_is_its_cumulative_intensity():
    data = rt.datasets.cgd()
    fit = rt.fit_cox(data)
    times = [50, 200, 400]
    assert_allclose(fit.predict(data, times)["mean"], fit.cumulative_intensity(data, times)["mean"])


def test_a_prediction_depends_on_no_other_subject_or_time_and_no_later_history():
    data = rt.datasets.bladder().with_covariates(root=ROOT)
    fit = rt.fit_cox(data)
    together = fit.predict(data, [12, 40]).filter(time=12)["mean"]
    row = rt.datasets.bladder_frame().filter(id=data.subjects["id"][9]).head(1)
    assert fit.predict(row, 12)["mean"].item() == pytest.approx(together[9], rel=1e-12)
    assert fit.predict(data.with_events([1, 2, 3]), 12)["mean"].to_list() == pytest.approx(together)


def test_the_marginal_model_refuses_what_it_does_not_define():
    plain, stays = with_stays(5, 100, steady), with_stays(5, 100, steady, stay=1.0)
    for data, cap, cause in [
        (plain, 2, "max_strata"),
        (stays, None, "stays"),
        (plain.with_covariates(root=ROOT), None, "prior_events"),
    ]:
        with pytest.raises(rt.DataError, match=cause):
            rt.fit_cox(data, "wlw", cap, ridge=1).predict(BOTH, 5)
    with pytest.raises(rt.DataError, match="no intensity"):
        rt.fit_cox(plain, "wlw").cumulative_intensity(plain)


def test_with_stays_alone_the_mean_is_the_sum_worked_by_hand():
    # At times 1, 2 and 3 one of 4, 3 and 3 subjects at risk is admitted, and misses the next time.
    subjects = pl.DataFrame({"id": range(4), "exit": 9})
    stays = pl.DataFrame({"id": range(3), "time": [1, 2, 3], "until": [2.5, 3.5, 4.5]})
    data = rt.from_events(subjects, stays, until="until")
    found = rt.fit_cox(data).predict(data.take([0]), [1, 2, 3])["mean"]
    assert_allclose(found, [0.25, 0.5, 0.75], rtol=1e-12)


def plain_histories(fit, log_risk, count=40_000):
    """The mean count of a model in total time, drawn one jump after another."""
    random, process, most = np.random.default_rng(0), fit.process, fit.count_formulas.most
    root = (np.sqrt(np.arange(most + 1).clip(0, 5)) - fit.terms.centre[1]) / fit.terms.scale[1]
    event, death = (
        np.exp(log_risk * x[0] + root[own] * x[1])
        for x, own in ((process.event_coefficients, ...), (process.death_coefficients, [0]))
    )
    death = death * np.arange(1.0, most + 2) ** process.death_by_count
    times, rises = process.events.time[1:], np.diff(process.events.cumulative)
    deaths = process.deaths.cumulative[np.searchsorted(process.deaths.time, times) - 1]
    events, free, alive, means = np.zeros(count, int), np.zeros(count), np.ones(count), []
    for time, rise, dying in zip(times, rises, np.diff(deaths, prepend=0), strict=True):
        alive *= np.exp(-death * dying)[events.clip(0, most)]
        chance = event[events.clip(0, most)] * rise * (free < time)
        means.append(alive @ chance / count)
        admitted = np.flatnonzero(random.random(count) < chance)
        events[admitted] += 1
        free[admitted] = time + random.choice(process.event_stays, len(admitted))
    return np.cumsum(means)[np.searchsorted(times, TIMES, "right") - 1]


@pytest.mark.parametrize("subjects", [100, 400])
def test_the_forward_equations_equal_simulated_histories(subjects):
    # The larger cohort has so many event times that they are merged into steps.
    data = with_stays(6, subjects, rising, stay=0.3, mortality=worsening)
    fit = rt.fit_cox(data.with_covariates(root=ROOT))
    expected = plain_histories(fit, (1 - fit.terms.centre[0]) / fit.terms.scale[0])
    assert_allclose(fit.predict(BOTH[1:], TIMES)["mean"], expected, rtol=0.012)


@pytest.mark.parametrize("formulas", [{}, {"n": pl.col("prior_events").sqrt()}])
def test_on_monthly_data_the_mean_is_possible_and_totals_the_events(formulas):
    data = rt.simulate.nonproportional(400, seed=1).data.with_covariates(formulas)
    means = rt.fit_cox(data).predict(data, 1800)["mean"]
    assert means.max() <= 60
    assert means.mean() == pytest.approx(
        at_times(rt.mcf(data), 1800), rel=0.2 if formulas else 0.01
    )


def test_a_count_interaction_may_differ_for_every_subject():
    root = pl.col("prior_events").sqrt()
    data = rt.simulate.proportional(1500).data.with_covariates(root=root, both=root * pl.col("x1"))
    fit = rt.fit_cox(data)
    together = fit.predict(data, 1800)["mean"]
    assert together.mean() == pytest.approx(at_times(rt.mcf(data), 1800), rel=0.05)
    assert fit.predict(data.take([7]), 1800)["mean"].item() == pytest.approx(together[7], rel=1e-12)


def test_a_stay_that_ends_on_the_exit_day_is_complete():
    subjects = pl.DataFrame({"id": range(4), "exit": [13, 13, 13, 50]})
    stays = pl.DataFrame({"id": range(4), "time": 10, "until": [13, 13, 13, 30]})
    lengths = rt.fit_cox(rt.from_events(subjects, stays, until="until")).process.event_stays
    assert lengths.mean() == pytest.approx((3 + 3 + 3 + 20) / 4)
