"""Predictions and out-of-bag scores against subject-by-time matrices."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from forest_twin import cohorts, memberships, nodes, processes, rate, tree_rises
from hypothesis import given
from hypothesis import strategies as st
from recurtrees import _native
from recurtrees._runtime.execution import Execution
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.fits.ranking import observed_rates

TIMES = np.array([0, 0.5, 1, 2.2, 3, 5, 8, 30])


def means(frame):
    return frame["mean"].to_numpy().reshape(-1, len(TIMES))


def bootstraps(fit):
    draws = [_native.forest_bootstrap(fit.seed, k, fit.subjects) for k in range(len(fit.trees))]
    return np.array(draws, float)


def direct_rises(fit, data):
    """Trees by subjects by grid times."""
    bins = np.column_stack(
        [covariate.initial for covariate in fit._cohort(data, Execution()).columns.binned]
    )
    counts = processes(data, fit.grid)
    pairs = zip(fit.trees, bootstraps(fit), strict=True)
    return np.array([tree_rises(tree, bins, copies, *counts) for tree, copies in pairs])


@given(cohorts(deaths=True, changing=True), st.integers(1, 3))
def test_predictions_average_the_leaves_ghosh_lin_means(data, least):
    data = data.drop_covariates("group")
    fit = rt.fit_forest(data, trees=4, min_subjects=least)
    curves = direct_rises(fit, data) @ (fit.grid[:, None] <= TIMES)
    np.testing.assert_allclose(means(fit.predict(data, TIMES)), curves.mean(axis=0), atol=1e-12)

    out = (bootstraps(fit) == 0)[:, :, None]
    with np.errstate(invalid="ignore"):
        expected = (curves * out).sum(axis=0) / out.sum(axis=0)
    predicted = fit.oob_predict(data, TIMES)
    np.testing.assert_allclose(means(predicted), expected, atol=1e-12)
    assert not predicted["mean"].is_nan().any()


def test_out_of_bag_error_is_that_of_the_first_trees():
    data = rt.simulate.poisson(150, 3).data
    fit = rt.fit_forest(data, trees=12, min_subjects=5)
    risk, events, _ = processes(data, fit.grid)
    counted, copies = fit.grid <= fit.ranking_time, bootstraps(fit)
    roots = rate(copies, events, risk) @ counted
    votes = (direct_rises(fit, data) @ counted - roots[:, None]).astype(np.float32).astype(float)
    assert fit.oob_curve["trees"][-1] == 12
    for trees, error in fit.oob_curve.rows():
        out = copies[:trees] == 0
        scored = out.any(axis=0)
        scores = (votes[:trees] * out).sum(axis=0)[scored] / out.sum(axis=0)[scored]
        assert error == pytest.approx(1 - rate_concordance(observed_rates(data)[scored], scores))
    assert fit.oob_concordance == pytest.approx(1 - error)


def direct_paths(fit, data):
    """Trees by subjects by grid times: each leaf's rate, and its events over those expected."""
    risk, events, _ = processes(data, fit.grid, at_risk_only=True)
    subjects = len(risk)
    before = [data.covariates_after(np.full(subjects, time - 1e-9)) for time in fit.grid]
    bins = np.array([[v.encode(rows[v.name])[0] for v in fit.variables] for rows in before])
    bins = bins.transpose(2, 0, 1).reshape(-1, len(fit.variables))
    expected = risk * events.sum(axis=0) / risk.sum(axis=0)
    rises, ratios = np.zeros((2, len(fit.trees), *risk.shape))
    for number, (tree, copies) in enumerate(zip(fit.trees, bootstraps(fit), strict=True)):
        parents, members = memberships(tree, bins)
        rates = {None: 0}
        for node, (*_, left) in enumerate(nodes(tree)):
            inside = members[node].reshape(risk.shape)
            own = rate(copies, events * inside, risk * inside)
            rates[node] = np.where(copies @ (risk * inside) > 0, own, rates[parents[node]])
            ratio = (
                copies @ (events * inside).sum(1) / max(copies @ (expected * inside).sum(1), 1e-9)
            )
            if node == 0:
                root = ratio
            if not left:
                rises[number] += inside * rates[node]
                ratios[number] += inside * (ratio - root)
    return rises, ratios


@given(cohorts(deaths=True, changing=True), st.integers(1, 3))
def test_cumulative_intensity_follows_each_subject_from_leaf_to_leaf(data, least):
    data = data.drop_covariates("group")
    fit = rt.fit_forest(data, trees=3, min_subjects=least, time_varying=True)
    counted = processes(data, fit.grid)[0] + (data.subjects["exit"].to_numpy()[:, None] < fit.grid)
    rises = direct_paths(fit, data)[0].mean(axis=0) * counted
    curves = means(fit.cumulative_intensity(data, TIMES))
    np.testing.assert_allclose(curves, rises @ (fit.grid[:, None] <= TIMES), atol=1e-12)


def test_paths_are_ranked_among_those_at_risk_at_each_event():
    data = rt.simulate.proportional(80).data.with_covariates(count=pl.col("prior_events"))
    fit = rt.fit_forest(data, trees=8, min_subjects=4, time_varying=True)
    risk, events, _ = processes(data, fit.grid)
    out = bootstraps(fit) == 0
    votes = direct_paths(fit, data)[1].astype(np.float32) * out[:, :, None].astype(float)
    scored = out.any(axis=0)
    scores = votes.sum(axis=0)[scored] / out.sum(axis=0)[scored, None]
    signs = [
        np.sign(score[event > 0, None] - score[(event == 0) & (at_risk > 0)]).ravel()
        for score, event, at_risk in zip(scores.T, events[scored].T, risk[scored].T, strict=True)
    ]
    assert fit.oob_concordance == pytest.approx((1 + np.concatenate(signs).mean()) / 2)


@given(cohorts(deaths=True, changing=True), st.booleans(), st.integers(1, 30))
def test_curves_start_at_zero_never_fall_and_average_to_the_cohort_mean(data, paths, least):
    fit = rt.fit_forest(data, trees=5, min_subjects=least, time_varying=paths)
    curves = means((fit.cumulative_intensity if paths else fit.predict)(data, TIMES))
    assert np.isfinite(curves).all()
    assert (curves[:, 0] == 0).all()
    assert (np.diff(curves) >= 0).all()
    assert 0 <= fit.oob_concordance <= 1
    assert fit.importance(data)["importance"].is_finite().all()
    cohort = fit.partial_dependence(data, {"as observed": {}}, TIMES)
    np.testing.assert_allclose(cohort["mean"], curves.mean(axis=0), atol=1e-12)


def test_a_stay_counts_in_the_mean_but_not_in_the_intensity():
    subjects = pl.DataFrame({"id": range(300), "exit": 10})
    events = pl.DataFrame(
        {"id": range(300), "time": [2] * 150 + [4] * 150, "until": [6] * 150 + [5] * 150}
    )
    data = rt.from_events(subjects, events, until="until")
    mean = rt.fit_forest(data, trees=200).predict(data, 10)["mean"]
    assert mean.to_numpy() == pytest.approx(1)
    # At time 4 the first half is in hospital and everyone else is admitted.
    paths = rt.fit_forest(data, trees=200, time_varying=True).cumulative_intensity(data, 10)
    assert paths["mean"].to_numpy() == pytest.approx([0.5] * 150 + [1.5] * 150, abs=0.01)


def test_a_group_with_short_follow_up_keeps_rising_with_the_others():
    ends = [(subject, time) for subject in range(200) for time in range(1, 3 + 8 * (subject % 2))]
    rows = pl.DataFrame(ends, schema=["id", "stop"], orient="row").with_columns(
        start=pl.col("stop") - 1, early=pl.col("id") % 2, event=3 - 2 * (pl.col("id") % 2)
    )
    fit = rt.fit_forest(rt.from_intervals(rows, covariates=["early"]), trees=5)
    assert fit.predict(pl.DataFrame({"early": [0]}), [2, 10])["mean"].to_list() == [6, 14]


def test_a_long_borrowed_tail_stays_close_to_the_exact_one():
    random = np.random.default_rng(0)
    early = np.arange(400) % 2
    end = np.where(early, random.uniform(5, 30, 400), 1)
    ids = np.repeat(np.arange(400), random.poisson(np.where(early, 0.2 * end, 5)))
    subjects = {"id": range(400), "exit": end, "death": random.random(400) < 0.3, "early": early}
    events = pl.DataFrame({"id": ids, "time": end[ids] * random.random(len(ids))})
    data = rt.from_events(pl.DataFrame(subjects), events, death="death", covariates=["early"])
    fit = rt.fit_forest(data, trees=3)
    exact = direct_rises(fit, data).mean(axis=0) @ (fit.grid[:, None] <= TIMES)
    curves = means(fit.predict(data, TIMES))
    tail = exact[0, -1] - exact[0, 2]
    assert tail > 2
    np.testing.assert_allclose(curves, exact, atol=tail / 64)
    np.testing.assert_allclose(curves[:, -1], exact[:, -1], atol=1e-6)
