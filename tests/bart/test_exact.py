"""The sampler against posteriors in which every tree is listed and every leaf integrated."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_exact import every_tree, log_likelihood, one_tree_integrals, partitions
from bart_trees import (
    LINKS,
    MISSING,
    Axis,
    Trees,
    assert_agrees,
    fit_with_cuts,
    leaf_distribution,
    log_variable_weights,
    on_tables,
    rules_of,
)
from scipy import special, stats

TICK, BASE, POWER, CHAINS, DRAWS = 2, 0.8, 0.7, 48, 500
ONE_SCALE, MIXTURE = {0.8: 1.0}, {0.15: 0.5, 0.5: 0.2, 1.2: 0.3}


class Problem(NamedTuple):
    x: tuple
    """The values of the one covariate, which lives on segments."""
    time: tuple = ()
    since: tuple = ()
    count: tuple = ()
    subjects: int = 8

    def bin_of(self, value):
        return MISSING if value is None else self.x.index(value)

    @property
    def axes(self):
        cuts = enumerate([self.time, self.since, self.count])
        history = [Axis(variable, tuple(range(len(c) + 1))) for variable, c in cuts if c]
        return (*history, Axis(4, tuple(map(self.bin_of, self.x)), isinstance(self.x[0], str)))

    @property
    def cells(self):
        bins = {axis.variable: axis.bins for axis in self.axes}
        return np.array(list(product(*(bins.get(variable, [0]) for variable in range(5)))))


# With more data the root would rarely change, and the chains would understate their own error.
PROBLEMS = {
    "cuts in time": Problem((0, 1), time=(2, 4, 6), subjects=4),
    "many cuts": Problem(tuple(range(7)), subjects=7),
    "cuts and missing": Problem((0, 1, 2, None), time=(4,)),
    "category and missing": Problem(("a", "b", None), since=(2,)),
    "history": Problem((0, 1), since=(2,), count=(0.5,)),
    "two by two": Problem((0, 1), time=(4,), subjects=6),
    "two by three": Problem((0, 1, 2), time=(4,), subjects=6),
}


@cache
def cohort(problem):
    """The data, and each cell's ticks at risk and events."""
    random, rows, cells = np.random.default_rng(4), [], problem.cells.tolist()
    ticks, events = np.zeros((2, len(cells)))
    for id in range(problem.subjects):
        x, last, count = problem.x[id % len(problem.x)], 0, 0
        for stop in range(TICK, 5 * TICK + 1, TICK):
            chance = 0.1 + 0.35 * (x == problem.x[1]) + 0.25 * (stop > 4) * (x != problem.x[0])
            event = int(random.random() < chance)
            rows.append((id, stop - TICK, stop, event, x))
            history = zip(problem[1:4], [stop, stop - last, count], strict=True)
            bins = [sum(cut < value for cut in cuts) for cuts, value in history]
            cell = cells.index([*bins, 0, problem.bin_of(x)])
            ticks[cell], events[cell] = ticks[cell] + 1, events[cell] + event
            last, count = stop if event else last, count + event
    frame = pl.DataFrame(rows, ["id", "start", "stop", "event", "x"], orient="row")
    return rt.from_intervals(frame, covariates=["x"]), ticks, events


def sobol(dimensions, power):
    return stats.qmc.Sobol(dimensions, seed=0).random_base2(power) + 2.0**-31


@cache
def choice_chances(axes, sparse):
    """[kind, point]: the chance of each distinct list of choices at each quadrature point of the
    variables' weights, and each tree's kind."""
    logs = (
        log_variable_weights(sobol(1 + 2 * len(axes), 14)) if sparse else np.zeros((1, len(axes)))
    )
    kinds = sorted({tree[2] for tree in every_tree(axes, BASE, POWER)})
    chances = np.ones((len(kinds), len(logs)))
    share = cache(
        lambda index, among: np.exp(logs[:, index] - special.logsumexp(logs[:, among], 1))
    )
    for row, choices in zip(chances, kinds, strict=True):
        for choice in choices:
            row *= share(*choice)
    return chances, np.array([kinds.index(tree[2]) for tree in every_tree(axes, BASE, POWER)])


def shape_statistics(trees, problem):
    """{name: a value for each tree}."""
    leaves = trees.count(trees.is_leaf)
    found = {f"{size} leaves": leaves == size for size in range(1, len(problem.cells) + 1)}
    for code, left, _ in (rule for axis in problem.axes for rule in rules_of(axis)):
        name = f"variable {left.variable} in {left.bins}"
        found[f"root: {name}"] = trees.codes[trees.roots] == code
        found[f"splits: {name}"] = trees.count(trees.codes == code)
    # Cuts crowd together under the prior, as a narrow range has few rules to choose from.
    parents = np.flatnonzero(~trees.is_leaf)
    for side, children in [("left", parents + 1), ("right", trees.right[parents])]:
        gaps = np.zeros(len(trees.codes))
        gaps[parents] = np.abs(trees.codes[parents] - trees.codes[children])
        found[f"next cut on the {side}"] = trees.count(gaps == 1)
    return found


def two_tree_integrals(link, scales, labels, ticks, events):
    """[partition, partition, moment, cell], by quasi-Monte Carlo quadrature."""
    cells = len(ticks)
    leaves = []
    for points in np.split(sobol(2 * cells + 2, 16 if cells < 5 else 12), 2, axis=1):
        scale = np.searchsorted(np.cumsum(list(scales.values())), points[:, :1])
        values = [leaf_distribution(link, sd / 2**0.5).ppf(points[:, 1:]) for sd in scales]
        leaves.append(np.choose(scale, values))
    totals = np.zeros((len(labels), len(labels), 3, cells))
    for a, b in zip(*np.triu_indices(len(labels)), strict=True):
        f = leaves[0][:, labels[a]] + leaves[1][:, labels[b]]
        weights = np.exp(log_likelihood(link, f, ticks, events).sum(axis=1))
        totals[a, b] = totals[b, a] = [weights.sum().repeat(cells), weights @ f, weights @ f**2]
    return totals


def exact_means(problem, link, count, sparse, scales):
    _, ticks, events = cohort(problem)
    listed = every_tree(problem.axes, BASE, POWER)
    trees = Trees(np.concatenate([tree[0] for tree in listed]))
    labels, partition = partitions(trees, problem.cells)
    choices, kind = choice_chances(problem.axes, sparse)
    prior = np.array([tree[1] for tree in listed])
    assert prior @ choices.mean(axis=1)[kind] == pytest.approx(1)
    shapes = np.column_stack(list(shape_statistics(trees, problem).values())).astype(float)
    if count == 1:
        prior *= choices.mean(axis=1)[kind]
        integrals = one_tree_integrals(link, scales, labels, ticks, events)[partition]
        posterior = prior * integrals[:, 0, 0]
        sums = [posterior @ shapes, np.tensordot(prior, integrals[:, 1:], 1).ravel()]
    else:
        prior = np.outer(prior, prior) * (choices @ choices.T)[np.ix_(kind, kind)]
        integrals = two_tree_integrals(link, scales, labels, ticks, events)
        integrals = integrals[np.ix_(partition, partition)]
        posterior = prior * integrals[:, :, 0, 0]
        sums = [
            posterior.sum(axis=1) @ shapes,
            np.tensordot(prior, integrals[:, :, 1:], 2).ravel(),
            (shapes * (posterior @ shapes)).sum(axis=0),
        ]
    return np.concatenate(sums) / posterior.sum()


def sampled_means(problem, link, count, sparse, scales, runs, **settings):
    """[chain, statistic] in the order of `exact_means`, and the names."""
    posterior = fit_with_cuts(
        cohort(problem)[0],
        *problem[1:4],
        **LINKS[link],
        grid=TICK,
        trees=count,
        sparse=sparse,
        leaf_scale=scales,
        base=BASE,
        power=POWER,
        chains=runs,
        warmup=1000,
        draws=DRAWS,
        thin=16,
        segment_passes=2,
        **settings,
    )
    trees = Trees(posterior.events.rules, posterior.events.values)
    shapes = {k: v.reshape(-1, count) for k, v in shape_statistics(trees, problem).items()}
    found = {name: values.mean(axis=1) for name, values in shapes.items()}
    f = trees.sums(problem.cells, count)
    for power, (index, cell) in product([1, 2], enumerate(problem.cells)):
        found[f"f^{power} at {cell}"] = f[:, index] ** power
    if count == 2:
        found |= {f"both trees, {name}": values.prod(axis=1) for name, values in shapes.items()}
    return np.array([v.reshape(runs, -1).mean(axis=1) for v in found.values()]).T, list(found)


def check(name, link, count, sparse, scales, runs=CHAINS, **settings):
    by_chain, names = sampled_means(PROBLEMS[name], link, count, sparse, scales, runs, **settings)
    exact = exact_means(PROBLEMS[name], link, count, sparse, scales)
    assert_agrees(by_chain, exact, names, rare=2 / (runs * DRAWS))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("name", "sparse", "scales"),
    [
        ("cuts in time", False, ONE_SCALE),
        ("many cuts", False, {0.3: 1.0}),
        ("cuts and missing", False, MIXTURE),
        ("category and missing", True, ONE_SCALE),
        ("history", True, MIXTURE),
    ],
)
def test_one_tree(name, sparse, scales, link):
    check(name, link, 1, sparse, scales)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("name", "sparse", "scales"),
    [("two by three", False, ONE_SCALE), ("two by two", True, MIXTURE)],
)
def test_two_trees(name, sparse, scales, link):
    check(name, link, 2, sparse, scales)


@pytest.mark.parametrize("link", ["ticks", "continuous"])
@pytest.mark.parametrize(
    ("name", "count", "sparse", "scales"),
    [
        ("cuts in time", 1, False, ONE_SCALE),
        ("many cuts", 1, False, {0.3: 1.0}),
        ("cuts and missing", 1, False, MIXTURE),
        ("category and missing", 1, True, ONE_SCALE),
        ("history", 1, True, MIXTURE),
        ("two by three", 2, False, ONE_SCALE),
        ("two by two", 2, True, MIXTURE),
    ],
)
def test_moves_on_tables(name, count, sparse, scales, link):
    check(name, link, count, sparse, scales, runs=2 * CHAINS, change=on_tables)
