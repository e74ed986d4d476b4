import pickle

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import cohorts, quietly, steady, with_gaps, with_stays
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from recurtrees._base.errors import DataWarning

INTENSITY_MODELS = ["ag", "pwp_total", "pwp_gap"]


def plain_rows(data, model, cap=None):
    prior = (pl.col("event").cum_sum() - pl.col("event")).over("id").cast(pl.Int64)
    last = pl.when(pl.col("event") > 0).then("stop").shift().forward_fill().over("id").fill_null(0)
    rows = data.intervals.with_columns(prior=prior, last=last).filter("at_risk")
    if model == "wlw":
        k, count = pl.col("stratum"), pl.col("prior")
        strata = pl.DataFrame({"stratum": range(cap or 40)})
        rows = rows.join(strata, how="cross").filter(k >= count)
        return rows.with_columns(event=(k < count + pl.col("event")).cast(int))
    if model == "pwp_gap":
        rows = rows.with_columns((pl.col("start", "stop") - pl.col("last")).round(10))
    return rows.with_columns(
        stratum=pl.col("prior").clip(0, 0 if model == "ag" else (cap or 99) - 1)
    )


def plain_efron(rows, x, beta):
    """The log-likelihood, information and scores by subject, one event at a time."""
    stratum, start, stop, event = (
        rows[c].to_numpy() for c in ("stratum", "start", "stop", "event")
    )
    value, information, scores = event @ x @ beta, 0, np.zeros_like(x)
    for level, time in set(zip(stratum[event > 0], stop[event > 0], strict=True)):
        at_risk = (stratum == level) & (start < time) & (time <= stop)
        counts = event * (at_risk & (stop == time))
        for k in range(counts.sum()):
            risk = np.exp(x @ beta) * (at_risk - (counts > 0) * k / counts.sum())
            share = risk / risk.sum()
            centred = x - share @ x
            value -= np.log(risk.sum())
            information += centred.T @ (share[:, None] * centred)
            scores += (counts / counts.sum() - share)[:, None] * centred
    ids = rows["id"].to_numpy()
    return value, information, (ids == np.unique(ids)[:, None]) @ scores


@given(cohorts(30, 40), st.sampled_from([*INTENSITY_MODELS, "wlw"]), st.sampled_from([None, 2]))
def test_fit_equals_the_plain_computation(data, model, cap):
    if "arm" in data.covariates:
        data = data.drop_covariates("arm")
    data = data.with_covariates(mixed=pl.col("prior_events").sqrt() * pl.col("x"))
    fit, rows = rt.fit_cox(data, model, cap), plain_rows(data, model, cap)
    x = rows.select(list(data.covariates)).to_numpy()
    value, information, scores = plain_efron(rows, x, fit.coefficients["coef"].to_numpy())
    covariance = np.linalg.inv(information)
    assert_allclose(scores.sum(0), 0, atol=1e-5)
    assert fit.partial_log_likelihood == pytest.approx(value, abs=1e-8)
    assert_allclose(fit.coefficients["se"], np.diag(covariance) ** 0.5, rtol=1e-7)
    assert_allclose(
        fit.coefficients["se_robust"], np.linalg.norm(scores @ covariance, axis=0), 1e-7
    )


def plain_baseline(rows, x, beta):
    """Each jump's stratum, time, size and total risk, and the rows at risk."""
    stratum, start, stop, event = (
        rows[c].to_numpy() for c in ("stratum", "start", "stop", "event")
    )
    for level, time in set(zip(stratum[event > 0], stop[event > 0], strict=True)):
        at_risk = (stratum == level) & (start < time) & (time <= stop)
        total = np.exp(x @ beta) @ at_risk
        yield time, event * (at_risk & (stop == time)), total, at_risk


@pytest.mark.parametrize("model", INTENSITY_MODELS)
def test_cumulative_intensity_sums_the_baseline_over_own_time_at_risk(model):
    data = with_gaps(3, 40).drop_covariates("arm")
    fit, rows = rt.fit_cox(data, model), plain_rows(data, model)
    x, beta = rows.select("x", "z").to_numpy(), fit.coefficients["coef"].to_numpy()
    origin = rows["last"].to_numpy() * (model == "pwp_gap")
    times = np.arange(0.0, 12)
    expected = np.zeros((40, len(times)))
    for time, counts, total, at_risk in plain_baseline(rows, x, beta):
        rises = np.exp(x @ beta) * at_risk * counts.sum() / total
        np.add.at(
            expected, rows["id"].to_numpy(), rises[:, None] * (origin[:, None] + time <= times)
        )
    found = fit.cumulative_intensity(data, times)["mean"].to_numpy().reshape(40, -1)
    followed = times <= data.times_of(None)[:, None]
    assert_allclose(found[followed], expected[followed], atol=1e-10)
    assert (np.diff(found) >= 0).all()
    assert (found[~followed] > expected[~followed] + 1e-9).any()


def test_error_of_cumulative_intensity_is_the_sandwich():
    random = np.random.default_rng(0)
    frailty = random.gamma(0.7, 1 / 0.7, 80)
    subjects = pl.DataFrame({"id": range(80), "exit": 10, "x": random.normal(size=80)})
    who = np.repeat(np.arange(80), random.poisson(3 * frailty))
    events = pl.DataFrame({"id": who, "time": random.uniform(0, 10, len(who))})
    data = rt.from_events(subjects, events, covariates=["x"])
    fit, rows = rt.fit_cox(data), plain_rows(data, "ag")
    x, beta = rows.select("x").to_numpy(), fit.coefficients["coef"].to_numpy()
    _, information, scores = plain_efron(rows, x, beta)
    own, risk = subjects["x"][0], np.exp(x @ beta)
    influence, slope = np.zeros(len(rows)), 0
    for time, counts, total, at_risk in plain_baseline(rows, x, beta):
        if time <= 8:
            influence += (counts - risk * at_risk * counts.sum() / total) / total
            slope += (own - risk * at_risk @ x[:, 0] / total) * counts.sum() / total
    whole = np.bincount(rows["id"], influence) + slope * scores[:, 0] / information.item()
    error = np.exp(own * beta[0]) * np.linalg.norm(whole)
    assert fit.cumulative_intensity(data, 8)["se"][0] == pytest.approx(error, rel=1e-8)


def test_log_likelihood_is_near_the_true_one():
    training, held_out = (with_stays(seed, 3000, steady, stay=0.5) for seed in (1, 2))
    rows = held_out.intervals.filter("at_risk").with_columns(rate=(0.7 * pl.col("x")).exp() / 4)
    parts = pl.col("event") * pl.col("rate").log() - pl.col("rate") * (
        pl.col("stop") - pl.col("start")
    )
    truth = rows.select(parts.sum()).item() / 3000
    for model in INTENSITY_MODELS:
        found = rt.fit_cox(training, model, 3).log_likelihood(held_out)["log_likelihood"].mean()
        assert truth - 0.03 < found < truth + 0.005


def test_units_of_time_and_covariates_do_not_matter():
    frame = rt.datasets.cgd_frame()
    rescaled = frame.with_columns(pl.col("start", "stop") / 365.25, age=pl.col("age") * 1e6 + 1e9)
    a, b = (
        rt.fit_cox(rt.from_intervals(rows, covariates=["age"]), "pwp_gap")
        for rows in (frame, rescaled)
    )
    assert_allclose(a.coefficients["z"], b.coefficients["z"], rtol=1e-8)
    in_days = a.predict(frame.unique("id").select("id", "age"), [100, 300])
    in_years = b.predict(rescaled.unique("id").select("id", "age"), [100 / 365.25, 300 / 365.25])
    assert_allclose(in_days["mean"], in_years["mean"], rtol=1e-6)


def test_a_wild_value_in_a_subject_without_events_is_only_a_tiny_risk():
    rows = with_stays(0, 300, steady).intervals
    quiet = rows.filter(pl.col("event").sum().over("id") == 0)["id"][0]
    wild = rows.with_columns(x=pl.when(id=quiet).then(-1e7).otherwise("x"))
    found, expected = (
        rt.fit_cox(rt.from_intervals(frame, covariates=["x"])).coefficients.drop("term")
        for frame in (wild, rows.filter(pl.col("id") != quiet))
    )
    assert_allclose(found, expected, rtol=1e-4)


def test_a_category_equals_its_indicator_columns():
    dummies = rt.from_intervals(
        rt.datasets.bladder_frame(), covariates=["pyridoxine", "thiotepa", "number", "size"]
    )
    fit = rt.fit_cox(rt.datasets.bladder())
    assert fit.coefficients["term"][:2].to_list() == [
        "treatment[pyridoxine]",
        "treatment[thiotepa]",
    ]
    assert_allclose(fit.coefficients.drop("term"), rt.fit_cox(dummies).coefficients.drop("term"))
    ranking = fit.importance()
    assert ranking.select("variable", "df").rows() == [("number", 1), ("treatment", 2), ("size", 1)]
    assert ranking["importance"][0] == pytest.approx(fit.coefficients["z"][2] ** 2)


def test_missing_values_are_refused_or_get_a_term():
    hidden = pl.col("size") == 1
    data = rt.datasets.bladder().with_covariates(
        a=pl.when(~hidden).then("number"), b=pl.when(~hidden).then(pl.col("number") ** 2)
    )
    data = data.drop_covariates("number", "treatment")
    with pytest.raises(rt.DataError, match=r"\['a', 'b'\] have missing"):
        rt.fit_cox(data)
    by_hand = data.with_covariates(a=pl.col("a").fill_null(0), b=pl.col("b").fill_null(0), m=hidden)
    fit = rt.fit_cox(data, missing="indicator")
    assert fit.coefficients["term"].to_list() == ["size", "a", "a[missing]", "b"]
    assert_allclose(
        fit.predict(data, 30)["mean"], rt.fit_cox(by_hand).predict(by_hand, 30)["mean"], 0.03
    )
    assert fit.partial_log_likelihood == pytest.approx(rt.fit_cox(by_hand).partial_log_likelihood)


def test_unseen_levels_and_nulls_take_the_typical_value():
    fit = rt.fit_cox(rt.datasets.bladder())
    new = pl.DataFrame({"size": [None, 1], "treatment": ["other", "placebo"], "number": [2, 2]})
    with pytest.warns(DataWarning, match="1 in 'treatment'.*1 in 'size'"):
        means = fit.predict(new, 30)["mean"]
    assert means[0] == means[1]


@pytest.mark.parametrize(
    ("extra", "model", "message"),
    [
        (
            pl.col("number") - 2 * pl.col("size"),
            "ag",
            "'extra' is collinear with 'number', 'size',",
        ),
        (pl.col("size") * 0 + 0.1, "ag", "'extra' is constant"),
        (pl.col("prior_events").sqrt(), "pwp_total", "'extra' is constant"),
    ],
)
def test_collinear_terms_are_named(extra, model, message):
    data = rt.datasets.bladder().with_covariates(extra=extra)
    with pytest.raises(rt.DataError, match=message):
        rt.fit_cox(data, model)
    assert rt.fit_cox(data, model, ridge=1).coefficients["coef"].is_finite().all()


@pytest.mark.parametrize("marked", [pl.col("event").sum().over("id") == 0, pl.col("event") > 0])
def test_a_diverging_coefficient_is_named(marked):
    frame = rt.datasets.cgd_frame().with_columns(marked=marked)
    data = quietly(rt.from_intervals, frame, covariates=["age", "marked"])
    with pytest.raises(rt.DataError, match="coefficient of 'marked' diverges"):
        rt.fit_cox(data)
    assert rt.fit_cox(data, ridge=1).coefficients["coef"].abs().max() < 10


def test_one_answer_at_any_thread_count_and_after_saving(tmp_path):
    data = with_stays(0, 9000, steady, 0.5, lambda x, prior: 0.02 + 0 * x)
    data = data.with_covariates(history=pl.col("prior_events").sqrt())
    one, three = (rt.fit_cox(data, threads=threads) for threads in (1, 3))
    one.save(tmp_path / "fit")
    few = data.take(np.arange(5))
    for other in (three, rt.load(tmp_path / "fit"), pickle.loads(pickle.dumps(one))):
        assert other.coefficients.equals(one.coefficients)
        assert other.predict(few, [2, 9], threads=3).equals(one.predict(few, [2, 9], threads=1))
        assert other.cumulative_intensity(few).equals(one.cumulative_intensity(few))
