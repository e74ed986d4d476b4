"""Ghosh-Lin and negative binomial regression, and Cox's strata, outcomes, ridge and limits."""

import math

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import mortal, steady, with_gaps, with_stays
from numpy.testing import assert_allclose
from recurtrees._stats.normal import chi_square_tail
from recurtrees.cox import problem


def plain_ghosh_lin_score(data, beta, weights):
    """For weighted subjects, with each dead one's chance of still being observed."""
    x, exits = data.subject_column("x").to_numpy(), data.times_of(None)
    died = data.subjects["death"].to_numpy()
    owner, start, stop, event = (data.spells[c].to_numpy() for c in data.spells.columns[:4])
    alive, dead, score = 1.0, np.zeros(len(x)), 0.0
    for time in np.unique(stop):
        observed = np.bincount(owner, (start < time) & (time <= stop)) * weights
        events = np.bincount(owner, event * (stop == time)) * weights
        cohort, dying = observed.sum() / alive, died & (exits == time)
        risks = (observed + dead * cohort) * np.exp(beta * x)
        score += events @ (x - risks @ x / risks.sum())
        dead[dying] = weights[dying] / cohort
        alive *= 1 - weights @ dying / observed.sum()
        if alive < 1e-12:
            break
    return score


@pytest.mark.parametrize("tied", [False, True])
def test_ghosh_lin_solves_its_equation_and_its_error_is_the_jackknife(tied):
    data = with_gaps(2, 45, tied).drop_covariates("arm", "z")
    row, ones = rt.fit_cox(data, "ghosh_lin").coefficients.row(0, named=True), np.ones(45)
    score = plain_ghosh_lin_score(data, row["coef"], ones)
    slope = plain_ghosh_lin_score(data, row["coef"] + 1e-6, ones) - score
    nudged = [plain_ghosh_lin_score(data, row["coef"], ones + 1e-6 * x) for x in np.diag(ones)]
    assert score == pytest.approx(0, abs=1e-6)
    error = np.linalg.norm((np.array(nudged) - score) / slope)
    assert row["se_robust"] == pytest.approx(error, rel=1e-4)


def test_ghosh_lin_without_covariates_is_the_mean_function_in_each_stratum():
    data = with_stays(1, 150, steady, 1.0, mortal, tick=1.0)
    found = rt.fit_cox(data, "ghosh_lin", strata="x").predict(pl.DataFrame({"x": [0, 1]}), [3, 9])
    assert_allclose(found["mean"], rt.mcf(data, "x", [3, 9])["mean"], rtol=1e-12)


def test_ghosh_lin_without_deaths_or_ties_is_the_counting_process_model():
    data = with_stays(1, 100, steady)
    ours, plain = (rt.fit_cox(data, model).coefficients for model in ("ghosh_lin", "ag"))
    assert_allclose(ours.drop("term"), plain.drop("term"), rtol=1e-9)


@pytest.mark.parametrize("fit", [rt.fit_negative_binomial, lambda x: rt.fit_cox(x, "ghosh_lin")])
def test_models_of_the_mean_refuse_changing_covariates_with_advice_that_works(fit):
    data = with_gaps(0, 60)
    with pytest.raises(rt.DataError, match=r"\['z'\] change. Pass `data.at_entry\(\)`"):
        fit(data)
    assert fit(data.at_entry()).coefficients["z"].is_finite().all()


def test_negative_binomial_errors_are_the_sandwich_of_all_its_parameters(tmp_path):
    data = with_stays(0, 120, lambda r, x, n: steady(r, x, n) / (1 + min(n, 4)), 0.5, mortal)
    fit, x = rt.fit_negative_binomial(data), data.subject_column("x").to_numpy()
    rows = data.spells.filter("at_risk")
    counts = np.bincount(rows["subject"], rows["event"])
    exposure = np.bincount(rows["subject"], rows["stop"] - rows["start"])
    lgamma, steps = np.vectorize(math.lgamma), 1e-4 * np.eye(3)

    def parts(at):
        mean, size = exposure * np.exp(at[0] + at[1] * x), 1 / at[2]
        ways = lgamma(counts + size) - lgamma(size) - lgamma(counts + 1)
        return ways + counts * np.log(mean / (mean + size)) + size * np.log(size / (mean + size))

    def scores(at):
        return np.array([parts(at + step) - parts(at - step) for step in steps]) / 2e-4

    best = np.array([fit.intercept, fit.coefficients["coef"][0], fit.dispersion])
    hessian = np.array([(scores(best + x) - scores(best - x)).sum(1) for x in steps]) / 2e-4
    assert parts(best).sum() == pytest.approx(fit.maximum_log_likelihood)
    assert_allclose(scores(best).sum(1), 0, atol=1e-3)
    error = np.linalg.norm(np.linalg.solve(hessian, scores(best))[1])
    assert fit.covariance().item() == pytest.approx(error**2, rel=1e-4)
    fit.save(tmp_path / "fit")
    predicted = rt.load(tmp_path / "fit").predict(pl.DataFrame({"x": [1]}), 3)["mean"].item()
    assert predicted == pytest.approx(3 * np.exp(best[:2].sum()))


def test_counts_with_no_extra_spread_give_poisson_regression():
    subjects = pl.DataFrame({"id": range(40), "exit": 9, "x": [0, 1] * 20})
    events = pl.DataFrame({"id": [*range(40), *range(1, 40, 2)], "time": [1] * 40 + [2] * 20})
    fit = rt.fit_negative_binomial(rt.from_events(subjects, events, covariates=["x"]))
    assert fit.dispersion == 0
    assert_allclose(fit.coefficients["hazard_ratio", "se"], [[2, (1 / 20 + 1 / 40) ** 0.5]])


@pytest.mark.parametrize("model", ["ag", "pwp_total", "pwp_gap", "wlw"])
def test_strata_alone_equal_separate_fits(model, tmp_path):
    data, times = with_stays(2, 200, steady, mortality=mortal), [2, 7]
    rt.fit_cox(data, model, strata="x").save(tmp_path / "fit")
    fit = rt.load(tmp_path / "fit")
    for x in (0, 1):
        own = data.take(np.flatnonzero(data.subject_column("x") == x))
        apart, few = rt.fit_cox(own.drop_covariates("x"), model), own.take(range(5))
        # The two share a coefficient of the count in their models of death.
        tolerance = 0.02 if model.startswith("pwp") else 1e-9
        assert_allclose(fit.predict(few, times), apart.predict(few, times), rtol=tolerance)
        if model != "wlw":
            found, expected = (f.cumulative_intensity(few, times) for f in (fit, apart))
            assert_allclose(found, expected, rtol=1e-7)
            assert_allclose(fit.log_likelihood(few), apart.log_likelihood(few))


def test_strata_are_any_columns_and_new_subjects_need_a_known_one():
    rows = rt.datasets.cgd_frame()
    data = rt.from_intervals(rows, covariates=["treatment"])
    fit = rt.fit_cox(data, strata=["hospital", "female"])
    assert fit.coefficients["term"].to_list() == ["treatment[rIFN-g]"]
    baseline = rows.unique("id", keep="first")
    assert fit.predict(baseline, 200).equals(fit.predict(data, 200))
    assert fit.forecast(data, 30).height == data.subjects.height
    with pytest.raises(rt.DataError, match=r"no baseline for the stratum .*Mars"):
        fit.predict(baseline.with_columns(hospital=pl.lit("Mars")), 200)
    with pytest.raises(rt.DataError, match="changes over time"):
        rt.fit_cox(with_gaps(0, 30), strata="z")


def test_outcomes_predict_what_they_count():
    data = with_stays(3, 300, steady, mortality=mortal, censor=(10, 10), tick=1.0)
    data = data.drop_covariates("x")
    dead = data.subjects["death"].to_numpy() & (data.times_of(None) <= 6)
    counts = np.bincount(data.spells["subject"], data.spells["event"] * (data.spells["stop"] <= 6))
    expected = {
        "death": dead,
        "first_event": counts > 0,
        "first_composite": dead | (counts > 0),
        "composite": counts + dead,
    }
    for outcome, values in expected.items():
        found = rt.fit_cox(data, outcome=outcome).predict(data.take([0]), 6)["mean"].item()
        assert found == pytest.approx(values.mean(), rel=0.01), outcome


def test_a_death_in_a_stay_counts():
    data = with_stays(0, 200, steady, stay=3.0, mortality=mortal)
    deaths, events = data.subjects["death"].sum(), data.spells["event"].sum()
    assert data.spells.group_by("subject").last()["at_risk"].mean() < 0.8
    assert rt.fit_cox(data, outcome="death").events == deaths
    assert rt.fit_cox(data, outcome="composite").events == deaths + events


def test_the_covariance_gives_the_error_of_a_contrast():
    rows = rt.datasets.bladder_frame()
    fit = rt.fit_cox(rt.from_intervals(rows, covariates=["pyridoxine", "thiotepa"]))
    rows = rows.with_columns(active=pl.col("pyridoxine") + pl.col("thiotepa"))
    direct = rt.fit_cox(rt.from_intervals(rows, covariates=["active", "thiotepa"])).coefficients
    for robust, error in ((True, "se_robust"), (False, "se")):
        assert [-1, 1] @ fit.covariance(robust) @ [-1, 1] == pytest.approx(direct[error][1] ** 2)


@pytest.mark.parametrize("model", ["ag", "pwp_gap", "ghosh_lin"])
def test_proportionality_finds_an_effect_that_fades(model):
    def fading(random, x, prior):
        return 4 * random.weibull(np.where(x, 0.5, 1.5)) + 1e-3

    for wait, holds in ((steady, True), (fading, False)):
        data = with_stays(1, 400, wait)
        fit = rt.fit_cox(data, model)
        tests = fit.proportionality(data)["p_value", "p_robust"].to_numpy()
        assert (tests > 0.01).all() if holds else (tests < 1e-4).all()
    with pytest.raises(rt.DataError, match="not the data"):
        fit.proportionality(data.take(range(399)))


def test_chi_square_tails():
    five_percent = {1: 3.841458821, 2: 5.991464547, 5: 11.07049769, 1000: 1074.679449}
    assert_allclose([chi_square_tail(x, df) for df, x in five_percent.items()], 0.05, rtol=1e-6)


@pytest.mark.parametrize("ridge", [1e-4, 1, 10])
@pytest.mark.parametrize("small", ["a", "z"])
def test_a_ridge_makes_no_small_site_significant(ridge, small):
    random = np.random.default_rng(0)
    counts = np.append(random.poisson(1, 198), [0, 0])
    subjects = pl.DataFrame({"id": range(200), "exit": 9, "site": ["m", "n"] * 99 + [small] * 2})
    events = {"id": np.repeat(range(200), counts), "time": random.uniform(1, 9, counts.sum())}
    fit = rt.fit_cox(rt.from_events(subjects, events, covariates="site"), ridge=ridge)
    # No events where two are expected has a chance above 0.1.
    assert fit.coefficients["p_value"].min() > 0.1
    assert chi_square_tail(*fit.importance()["importance", "df"].row(0)) > 0.1


def many_covariates(count, value):
    random = np.random.default_rng(0)
    columns = {f"flag{k}": value(random) for k in range(count)}
    subjects = pl.DataFrame({"id": range(20), "exit": 9, **columns})
    return rt.from_events(subjects, {"id": [0, 1, 2], "time": [1, 2, 3]}, covariates=list(columns))


def test_too_many_terms_are_refused_before_any_rows_are_built(monkeypatch):
    monkeypatch.delattr(problem, "time_at_risk")
    with pytest.raises(rt.DataError, match="1,001 terms and the limit is 1,000"):
        rt.fit_cox(many_covariates(1001, lambda random: random.random(20) < 0.5))


def test_messages_name_only_a_few_terms():
    wide = many_covariates(40, lambda random: random.random(20))
    incomplete = many_covariates(40, lambda random: [None, *random.random(19)])
    for data, cause in ((wide, "collinear"), (incomplete, "missing")):
        with pytest.raises(rt.DataError, match=f"(?=.*{cause}).* and \\d+ more") as caught:
            rt.fit_cox(data)
        assert str(caught.value).count("'flag") <= 6
