"""`explain` against Shapley's formula over every coalition, and `frailty` against quadrature."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import MISSING, Trees, quiet_fit
from bart_twin import (
    ENDS,
    FRAILTIES,
    cohort,
    fitted,
    main_model_only,
    twin_of,
    with_frailty,
)
from recurtrees.plot.explanations import contributions, reasons
from scipy import stats

AT, HORIZON = 14, 9


def background_of(posterior):
    """[variable, bin]."""
    layout = posterior.layout
    sizes = [len(x) + 1 for x in (layout.time_cuts, layout.since_cuts, layout.count_cuts)]
    sizes += [2, *(variable.bins for variable in posterior.variables)]
    table = np.zeros((len(sizes), 256))
    for row, shares in zip(
        table,
        np.split(posterior.background, np.cumsum(sizes) + np.arange(1, len(sizes) + 1)),
        strict=False,
    ):
        row[: len(shares) - 1], row[MISSING] = shares[:-1], shares[-1]
    return table


def leaves_of(posterior):
    """Each leaf's share of the mean of f, and [leaf, variable, bin] of the bins that reach it."""
    events = posterior.events
    trees, values, boxes = Trees(events.rules, events.values), [], []

    def walk(node, box):
        if trees.is_leaf[node]:
            values.append(events.values[node] / events.draws)
            return boxes.append(box)
        rule = int(events.rules[node])
        left = (np.arange(256) - (rule >> 8 & 255)) % 256 <= rule & 255
        for child, side in ((node + 1, left), (trees.right[node], ~left)):
            inner = box.copy()
            inner[rule >> 16] &= side
            walk(child, inner)

    for root in trees.roots:
        walk(root, np.ones((len(posterior.variable_names), 256), bool))
    return np.array(values), np.array(boxes)


def brute_force(posterior, moments):
    """The baseline and the Shapley values, averaged over `moments[moment, variable]` of bins."""
    (values, boxes), count = leaves_of(posterior), moments.shape[1]
    unknown = (boxes * background_of(posterior)).sum(axis=2)[:, None]
    known = boxes[:, np.arange(count), moments]
    worth = {
        coalition: values
        @ np.where(np.isin(range(count), coalition), known, unknown).prod(axis=2).mean(axis=1)
        for size in range(count + 1)
        for coalition in combinations(range(count), size)
    }
    shapley = [
        sum(
            (worth[tuple(sorted((*others, player)))] - before)
            / (count * comb(count - 1, len(others)))
            for others, before in worth.items()
            if player not in others
        )
        for player in range(count)
    ]
    return posterior.events.offset + worth[()], dict(
        zip(posterior.variable_names, shapley, strict=True)
    )


@pytest.mark.parametrize("model", ["ticks", "continuous", "probit"])
def test_contributions_are_shapley_values(model):
    fit, data = main_model_only(fitted(model)), cohort().until(AT)
    found, layout = fit.explain(data, HORIZON), fit.posterior.layout
    assert found.columns == ["id", "at", "variable", "value", "contribution"]
    times = ENDS[(ENDS > AT) & (ENDS <= AT + HORIZON)]
    times = times if model == "continuous" else np.ceil(times)
    twin = twin_of(model)
    ids = found.filter(at=AT)["id"].unique(maintain_order=True)
    for id in [id for id in ids if twin.exposed[id, 2 * AT] and twin.events[id, : 2 * AT].any()][
        :3
    ]:
        last_event = ENDS[: 2 * AT][twin.events[id, : 2 * AT] > 0].max()
        moments = np.tile(twin.bins[id, 2 * AT], (len(times), 1))
        moments[:, 0] = np.searchsorted(layout.time_cuts, times)
        moments[:, 1] = np.searchsorted(layout.since_cuts, times - last_event)
        baseline, expected = brute_force(fit.posterior, moments)
        assert expected.pop("in_stay") == pytest.approx(0, abs=1e-6)
        own = dict(found.filter(id=id).select("variable", "contribution").rows())
        assert own == pytest.approx({"(baseline)": baseline} | expected, abs=1e-5)
        assert (
            dict(found.filter(id=id).select("variable", "value").rows())["since_event"]
            == f"{AT - last_event:g}"
        )


def test_the_background_is_each_bins_share_of_the_time_at_risk():
    twin, table = twin_of("ticks"), background_of(fitted("ticks").posterior)
    bins = twin.bins[twin.exposed & (twin.exits[:, None] >= ENDS)]
    expected = [np.bincount(column, minlength=256) / len(column) for column in bins.T]
    np.testing.assert_allclose(table, expected, atol=0.002)


@pytest.mark.parametrize("model", [lambda fit: fit, main_model_only])
def test_contributions_sum_to_the_log_rate_of_the_model_that_forecasts(model):
    fit, data = model(fitted("frail continuous")), cohort()
    found = fit.explain(data, 1e-3, "discharge")
    totals = (
        found.filter(pl.col("variable") != "(frailty)")
        .group_by("id", "at", maintain_order=True)
        .agg(pl.sum("contribution"))
    )
    without = {x: getattr(fit, x) for x in ("posterior", "window_posterior") if getattr(fit, x)}
    plain = replace(
        fit,
        **{
            name: replace(x, events=replace(x.events, frailty_variance=None))
            for name, x in without.items()
        },
    )
    rates = plain.forecast(data, 1e-3, "discharge", draws=True)
    rates = rates.group_by("id", "at", maintain_order=True).agg(
        (pl.col("value") * 1e3).log().mean()
    )
    np.testing.assert_allclose(totals["contribution"], rates["value"], atol=0.01)
    if fit.window_posterior is None:
        frailties = found.filter(variable="(frailty)")["contribution"].exp()
        np.testing.assert_allclose(frailties, fit.frailty(data, "discharge")["mean"])


def test_level_effects_are_explained():
    random = np.random.default_rng(0)
    site = random.integers(0, 20, 600)
    who = np.repeat(np.arange(600), random.poisson(np.exp(site / 10)))
    subjects = pl.DataFrame({"id": range(600), "exit": 100.0, "site": [f"s{k}" for k in site]})
    events = pl.DataFrame({"id": who, "time": random.uniform(0, 100, len(who))})
    data = rt.from_events(subjects, events, covariates=["site"])
    fit = quiet_fit(data, chains=2, warmup=50, draws=20, thin=1, trees=10, frailty=False)
    found = fit.explain(data, 1e-6, 0)
    assert np.corrcoef(found.filter(variable="site")["contribution"], site)[0, 1] > 0.9
    totals = found.group_by("id", maintain_order=True).agg(pl.col("contribution").sum())
    np.testing.assert_allclose(
        totals["contribution"], fit.intensity(data, 1e-6, scale="f")["mean"], atol=1e-4
    )


@pytest.mark.parametrize("model", ["frail ticks", "frail continuous"])
def test_frailty_matches_quadrature(model):
    fit, twin = fitted(model), twin_of(model)
    for at in (None, AT):
        found = fit.frailty(cohort(), at, level=0.8)
        ids = found["id"].to_numpy()
        chances = twin.frailties[:, ids, (2 * found["at"]).cast(int)].mean(axis=0)
        mean, square = chances @ FRAILTIES, chances @ FRAILTIES**2
        np.testing.assert_allclose(found["mean"], mean, rtol=0.01)
        ends = stats.gamma.ppf(
            [[0.1], [0.9]], mean**2 / (square - mean**2), scale=square / mean - mean
        )
        np.testing.assert_allclose([found["lower"], found["upper"]], ends, rtol=0.04)
    assert fit.frailty(cohort()).height == cohort().subjects.height
    with pytest.raises(rt.DataError, match="no frailty"):
        fitted("ticks").frailty(cohort())


def test_the_frailty_of_subjects_with_events_on_a_third_of_their_days():
    random, days = np.random.default_rng(0), np.arange(1, 91)
    happened = random.random((30, 90)) < -np.expm1(-0.6 * random.gamma(2, 0.5, (30, 1)))
    assert happened.mean() > 0.3
    who, day = np.nonzero(happened)
    data = rt.from_events(
        pl.DataFrame({"id": range(30), "exit": 90}), pl.DataFrame({"id": who, "time": day + 1})
    )
    fit = quiet_fit(data, chains=2, warmup=50, draws=4, thin=1, trees=5)
    fit = replace(fit, posterior=with_frailty(fit.posterior))
    f = fit.intensity(data, days, scale="f", draws=True)["value"].to_numpy().reshape(30, 90, 8, 1)
    chances = -np.expm1(-np.exp(f) * FRAILTIES)
    shape = 1 / fit.posterior.events.frailty_variance[:, None].astype(float)
    prior = stats.gamma.pdf(FRAILTIES, shape, scale=1 / shape) * np.gradient(FRAILTIES)
    each = np.where(happened[:, :, None, None], chances, 1 - chances)
    weights = prior * np.concatenate([np.ones_like(each[:, :1]), each], axis=1).cumprod(axis=1)
    rates = (weights[:, :-1] * chances).sum(axis=3) / weights[:, :-1].sum(axis=3)
    np.testing.assert_allclose(
        fit.intensity(data, days)["mean"], rates.mean(axis=2).ravel(), rtol=0.02
    )
    totals = fit.cumulative_intensity(data, 90)["mean"]
    np.testing.assert_allclose(totals, rates.mean(axis=2).sum(axis=1), rtol=0.005)
    likelihoods = np.log((weights[:, -1].sum(axis=2) / prior.sum(axis=1)).mean(axis=1))
    np.testing.assert_allclose(fit.log_likelihood(data)["log_likelihood"], likelihoods, atol=0.05)


def test_the_plots_draw_the_largest_contributions():
    found = fitted("ticks").explain(cohort(), HORIZON, AT)
    id = found["id"][0]
    own = found.filter(pl.col("variable") != "(baseline)", id=id)["contribution"].to_numpy()
    widths = [bar.get_width() for bar in reasons(found, id, top=3).patches]
    assert widths[:3] == pytest.approx(own[np.argsort(-abs(own))][:3])
    assert sum(widths) == pytest.approx(own.sum())
    ax = contributions(found, top=4)
    assert sum(len(x.get_offsets()) for x in ax.collections) == 4 * found["id"].n_unique()
    with pytest.raises(rt.DataError, match="one of the explained subjects"):
        reasons(found)
