"""Sequential BART against posteriors in which every tree and every missing bin is listed."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_exact import every_tree, one_tree_integrals, partitions
from bart_trees import LINKS, Axis, Trees, assert_agrees, fit_with_cuts
from scipy import special, stats

LEVELS = {"number": (-1.0, 0.5, 4.0), "flag": (False, True), "category": ("a", "b", "c")}
LEAF = np.linspace(-7, 7, 281)[:, None]
LEAF_WEIGHTS = stats.norm(0, 1.5).pdf(LEAF[:, 0]) * 0.05
NOISE = np.geomspace(0.1, 15, 80)
# σ² ~ 3λ / χ²(3), with nine tenths of it below the variance of the standardised outcome.
NOISE_WEIGHTS = stats.invgamma(1.5, scale=stats.chi2(3).ppf(0.1) / 2).pdf(NOISE**2) * NOISE**2


def axis_of(variable, kind):
    return Axis(variable, tuple(range(len(LEVELS[kind]))), kind == "category")


@cache
def tree_prior(axes, base=0.95, power=2):
    listed = every_tree(axes, base, power)
    chances = [chance / np.prod([len(among) for _, among in made]) for _, chance, made in listed]
    return Trees(np.concatenate([tree[0] for tree in listed])), np.array(chances)


def regression_evidence(axes, predictors, likelihoods, noise_weights):
    """Of a regression with one tree. `likelihoods` is [row, leaf value, noise]."""
    trees, chances = tree_prior(axes)
    labels, partition = partitions(trees, predictors)
    total = 0
    for label, chance in zip(labels, np.bincount(partition, chances), strict=True):
        leaves = [LEAF_WEIGHTS @ likelihoods[label == k].prod(axis=0) for k in set(label)]
        total += chance * np.prod(leaves, axis=0) @ noise_weights
    return total


def column_evidence(kind, bins, observed, axes, predictors):
    """The chance of a column: of its values where they are observed, and elsewhere of its bins."""
    if kind == "number":
        levels = np.array(LEVELS[kind])
        levels = (levels - levels[bins[observed]].mean()) / levels[bins[observed]].std()
        edges = np.array([-np.inf, *(levels[1:] + levels[:-1]) / 2, np.inf])
        densities = stats.norm.pdf(levels[:, None, None], LEAF, NOISE)
        masses = np.diff(special.ndtr((edges[:, None, None] - LEAF) / NOISE), axis=0)
        rows = np.where(observed[:, None, None], densities[bins], masses[bins])
        return regression_evidence(axes, predictors, rows, NOISE_WEIGHTS)
    evidence = 1
    for level in range(len(LEVELS[kind]) - 1):
        signs = np.where(bins == level, 1, -1)[:, None, None]
        rows = np.where((bins >= level)[:, None, None], special.ndtr(signs * LEAF), 1)
        evidence *= regression_evidence(axes, predictors, rows, np.ones(1))
    return evidence


def column(kind, bins, observed):
    return [LEVELS[kind][bin] if seen else None for bin, seen in zip(bins, observed, strict=True)]


@pytest.mark.parametrize(
    ("first", "second"), [("number", "flag"), ("flag", "category"), ("category", "number")]
)
def test_a_table(first, second):
    """x is regressed on z, and y on both, so the y of x's missing row informs it."""
    z = np.array([0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1])
    x = np.array([0, 2, 0, 0, 0, 1, 2, 2, 2, 1, 0, 0]) % len(LEVELS[first])
    y = np.array([2, 0, 0, 1, 0, 2, 0, 2, 2, 1, 0, 2]) % len(LEVELS[second])
    x_seen, y_seen = np.arange(12) != 0, ~np.isin(np.arange(12), [1, 11])
    sizes = len(LEVELS[first]), len(LEVELS[second]), len(LEVELS[second])
    exact = np.empty(sizes)
    for bins in np.ndindex(sizes):
        x[0], y[1], y[11] = bins
        axes, predictors = (Axis(0, (0, 1)), axis_of(1, first)), np.column_stack([z, x])
        exact[bins] = column_evidence(first, x, x_seen, axes[:1], predictors)
        exact[bins] *= column_evidence(second, y, y_seen, axes, predictors)

    frame = pl.DataFrame({"y": column(second, y, y_seen), "z": z, "x": column(first, x, x_seen)})
    found = np.zeros(sizes)
    for seed in range(2):
        for copy in rt.impute(frame, 1000, trees=1, sweeps=300, seed=seed, progress=False):
            drawn = [(first, copy["x"][0]), (second, copy["y"][1]), (second, copy["y"][11])]
            found[tuple(bin_of(kind, value) for kind, value in drawn)] += 1
    for others in [(), (1, 2), (0, 2), (0, 1)]:
        counts, chances = found.sum(axis=others).ravel(), exact.sum(axis=others).ravel()
        assert stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 1e-4


def bin_of(kind, value):
    if kind == "number":
        return np.abs(np.array(LEVELS[kind]) - value).argmin()
    return LEVELS[kind].index(value)


@pytest.mark.parametrize(
    ("kind", "link", "varies"),
    [
        ("number", "ticks", False),
        ("flag", "probit", False),
        ("category", "continuous", False),
        ("flag", "ticks", True),
        ("number", "logit", True),
    ],
)
def test_inside_a_fit(kind, link, varies):
    """The posterior of f weighs each completion by its regression and by the events."""
    bins, events = np.array([0, 1, 0, 2, 1, 0, 0, 0]), np.array([0, 4, 1, 2, 3, 0, 4, 0])
    bins, observed = bins % len(LEVELS[kind]), ~np.isin(np.arange(8), [3, 6])
    bins[4] = len(LEVELS[kind]) - 1
    ticks, chains, draws = 5, 48, 400
    rows = []
    for stretch, x in enumerate(column(kind, bins, observed)):
        id, start = (stretch // 2, stretch % 2 * ticks) if varies else (stretch, 0)
        rows += [
            (id, 2 * (start + k), 2 * (start + k + 1), k < events[stretch], x) for k in range(5)
        ]
    frame = pl.DataFrame(rows, ["id", "start", "stop", "event", "x"], orient="row")

    size, scales = len(LEVELS[kind]), {0.8: 1.0}
    cells = np.column_stack([np.zeros((size, 4), int), range(size)])
    trees, chances = tree_prior((axis_of(4, kind),), 0.8, 0.7)
    labels, partition = partitions(trees, cells)
    total = 0
    for bins[3], bins[6] in product(range(size), repeat=2):
        tallies = ticks * np.bincount(bins, minlength=size), np.bincount(bins, events, size)
        integrals = one_tree_integrals(link, scales, labels, *tallies)[partition]
        weight = column_evidence(kind, bins, observed, (), np.zeros((8, 1), int))
        total = total + weight * np.tensordot(chances, integrals, 1)

    def with_one_imputer_tree(model):
        plan = replace(model.plan, imputer=replace(model.plan.imputer, trees=1))
        return replace(model, plan=plan, settings=replace(model.settings, imputer_trees=1))

    posterior = fit_with_cuts(
        rt.from_intervals(frame, covariates=["x"]),
        **LINKS[link],
        change=with_one_imputer_tree,
        grid=2,
        missing="impute",
        trees=1,
        sparse=False,
        leaf_scale=scales,
        base=0.8,
        power=0.7,
        chains=chains,
        warmup=100,
        draws=draws,
        thin=5,
        segment_passes=1,
    )
    f = Trees(posterior.events.rules, posterior.events.values).sums(cells, 1)
    by_chain = np.hstack([f, f**2]).reshape(chains, draws, -1).mean(axis=1)
    names = [f"f^{power} in bin {bin}" for power in (1, 2) for bin in range(size)]
    assert_agrees(by_chain, (total[1:] / total[0]).ravel(), names)
