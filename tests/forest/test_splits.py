"""The one-pass split search against the formulas computed directly."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from forest_twin import cohorts, ghosh_lin_rises, memberships, nodes, processes, pseudo_score, rate
from hypothesis import assume, given
from hypothesis import strategies as st
from recurtrees import _native
from recurtrees._runtime.execution import Execution
from recurtrees.forest.growth import prepare


def residuals(data):
    cohort = prepare(data, False, 100, Execution()).cohort
    with Execution(1).job() as running:
        return _native.forest_residuals(cohort, running), processes(data, cohort.grid)


@given(cohorts(), st.integers(0, 1000))
def test_residuals_of_any_child_sum_to_equation_1(data, seed):
    fast, (risk, events, _) = residuals(data)
    left = 1.0 * (np.random.default_rng(seed).random(len(fast)) < 0.4)
    assert fast @ left == pytest.approx(pseudo_score(left, 1 - left, risk, events), abs=1e-10)


@given(cohorts(deaths=True))
def test_residuals_with_deaths_are_the_influence_on_the_ghosh_lin_mean(data):
    fast, (risk, events, deaths) = residuals(data)
    everyone = np.ones(len(fast))
    event_rate, death_rate = rate(everyone, events, risk), rate(everyone, deaths, risk)
    alive, y = ghosh_lin_rises(1, death_rate), risk.sum(axis=0)
    assume(alive.all())
    weight = y / alive
    weighted = weight * alive * event_rate
    beyond = weighted.sum() - weighted.cumsum()
    influence = (events - risk * event_rate) @ (weight * alive / y)
    influence -= (deaths - risk * death_rate) @ (beyond / y)
    np.testing.assert_allclose(fast, influence, atol=1e-10)


@given(cohorts(sizes=(10, 40)), st.integers(1, 4))
def test_every_node_takes_the_largest_standardised_pseudo_score(data, least):
    data = data.drop_covariates("group")
    fit = rt.fit_forest(data, trees=2, mtry=2, min_subjects=least)
    bins = np.column_stack(
        [covariate.initial for covariate in fit._cohort(data, Execution()).columns.binned]
    )
    risk, events, _ = processes(data, fit.grid)
    sides = [
        (column <= cut) | (missing_left & (column == 255))
        for column in bins.T
        for cut in range(5)
        for missing_left in (False, True)
    ]
    for number, tree in enumerate(fit.trees):
        copies = _native.forest_bootstrap(fit.seed, number, len(bins)).astype(float)
        _, members = memberships(tree, bins)

        def score(node, side, copies=copies, members=members):
            left, right = copies * members[node] * side, copies * members[node] * ~side
            if min(np.count_nonzero(left), np.count_nonzero(right)) < least:
                return -1
            return pseudo_score(left, right, risk, events) ** 2 / (left.sum() * right.sum())

        for node, (*_, left) in enumerate(nodes(tree)):
            best = max(score(node, side) for side in sides)
            if left:
                assert score(node, members[left]) == pytest.approx(best)
                assert best > 0
            else:
                assert best < 1e-15


def test_one_split_parts_the_high_levels_of_a_category_from_the_low():
    level = np.arange(400) % 20
    rows = pl.DataFrame({"id": range(400), "site": [f"s{k:02}" for k in level]})
    rows = rows.with_columns(start=0, stop=1, event=pl.Series(3 * (level % 2)))
    fit = rt.fit_forest(
        rt.from_intervals(rows, covariates=["site"], counts=True), trees=5, min_subjects=80
    )
    assert {len(nodes(tree)) for tree in fit.trees} == {3}
    assert fit.predict(rows, 1)["mean"].to_list() == rows["event"].to_list()


def test_missingness_alone_can_split():
    rows = pl.DataFrame({"id": range(200), "lab": [1.0, None] * 100, "event": [0, 3] * 100})
    data = rt.from_intervals(rows.with_columns(start=0, stop=1), covariates=["lab"], counts=True)
    assert rt.fit_forest(data, trees=5).predict(data, 1)["mean"].to_list() == [0, 3] * 100
