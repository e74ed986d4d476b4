"""With no time at risk, the sampler must draw what a forward simulation of the prior draws."""

import random
from functools import cache
from math import exp

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import (
    LEAF_CODE,
    LINKS,
    MISSING,
    Axis,
    Trees,
    assert_agrees,
    fit_with_cuts,
    leaf_distribution,
    log_variable_weights,
    narrowed,
    never_at_risk,
    rules_of,
)

TREES, CHAINS, DRAWS, ENSEMBLES = 3, 48, 400, 20_000
BASE, POWER = 0.9, 1.2
SCALES = {0.3: 0.6, 1.0: 0.1, 2.0: 0.3}
COVARIATES = {
    "binary": [0, 1] * 6,
    "other binary": [0, 0, 1] * 4,
    "number": list(range(12)),
    "patchy": [0, 1, 2, None] * 3,
    "category": ["a", "b", "c", None] * 3,
    "constant": [1] * 12,
}
AXES = (
    Axis(0, (0, 1, 2, 3)),
    Axis(1, (0, 1)),
    Axis(4, (0, 1)),
    Axis(5, (0, 1)),
    Axis(6, tuple(range(12))),
    Axis(7, (0, 1, 2, MISSING)),
    Axis(8, (0, 1, 2, MISSING), categorical=True),
)


def grow(axes, logs, stream, depth=0):
    available = [index for index, axis in enumerate(axes) if len(axis.bins) > 1]
    if not available or stream.random() >= BASE / (1 + depth) ** POWER:
        return [LEAF_CODE]
    largest = max(logs[index] for index in available)
    (index,) = stream.choices(available, [exp(logs[index] - largest) for index in available])
    code, *sides = stream.choice(rules_of(axes[index]))
    left, right = (grow(narrowed(axes, index, side), logs, stream, depth + 1) for side in sides)
    return [code, *left, *right]


def statistics(trees):
    """{name: a value for each ensemble}."""

    def by_tree(values):
        return np.reshape(values, (-1, TREES))

    leaves = by_tree(trees.count(trees.is_leaf))
    found = {f"{size} leaves": (leaves == size).mean(axis=1) for size in range(1, 8)}
    found["leaves"] = leaves.mean(axis=1)
    splits = np.array([by_tree(trees.count(trees.variable == v)).sum(axis=1) for v in range(10)])
    for variable, counts in enumerate(splits):
        found[f"splits on {variable}"], found[f"uses {variable}"] = counts, counts > 0
    found |= {f"{size} variables": (splits > 0).sum(axis=0) == size for size in range(1, 7)}
    for code, left, _ in (rule for axis in AXES for rule in rules_of(axis)):
        uses = by_tree(trees.count(trees.codes == code))
        found[f"variable {left.variable} in {left.bins}"] = uses.sum(axis=1)
    for side, child in [("left", trees.roots + 1), ("right", trees.right[trees.roots])]:
        below = trees.variable[np.minimum(child, len(trees.codes) - 1)]
        repeats = ~trees.is_leaf[trees.roots] & (below == trees.variable[trees.roots])
        found[f"the {side} child repeats the root's variable"] = by_tree(repeats).mean(axis=1)
    return found


@cache
def simulated(sparse):
    uniforms = np.random.default_rng(0).random((ENSEMBLES, 1 + 2 * len(AXES)))
    weights = log_variable_weights(uniforms) if sparse else np.zeros((ENSEMBLES, len(AXES)))
    stream = random.Random(0)
    trees = (grow(AXES, logs, stream) for logs in weights.tolist() for _ in range(TREES))
    return np.array(list(statistics(Trees([code for tree in trees for code in tree])).values()))


@cache
def sampled(link, sparse):
    frame = pl.DataFrame({"id": range(12), "start": 0, "stop": [3, 4] * 6, **COVARIATES})
    data = rt.from_intervals(frame.with_columns(event=1), covariates=list(COVARIATES))
    posterior = fit_with_cuts(
        data,
        time=(1, 2, 3),
        since=(2,),
        change=never_at_risk,
        **LINKS[link],
        trees=TREES,
        sparse=sparse,
        leaf_scale=SCALES,
        base=BASE,
        power=POWER,
        chains=CHAINS,
        warmup=3000,
        draws=DRAWS,
        thin=30,
        segment_passes=1,
        seed=list(LINKS).index(link),
    )
    return Trees(posterior.events.rules, posterior.events.values)


def chain_means(found):
    return np.array([values.reshape(CHAINS, -1).mean(axis=1) for values in found.values()]).T


CASES = [(link, True) for link in LINKS] + [("ticks", False), ("logit", False)]


@pytest.mark.parametrize(("link", "sparse"), CASES)
def test_shapes_variables_and_cuts(link, sparse):
    found, forward = statistics(sampled(link, sparse)), simulated(sparse)
    error = forward.std(axis=1) / ENSEMBLES**0.5
    assert_agrees(chain_means(found), forward.mean(axis=1), list(found), error, rare=1e-9)


@pytest.mark.parametrize(("link", "sparse"), CASES)
def test_leaves(link, sparse):
    """The first leaf follows the mixture, and the leaves of one tree share a scale."""
    trees = sampled(link, sparse)
    leaves = np.flatnonzero(trees.is_leaf)
    first = leaves[np.searchsorted(leaves, trees.roots)]
    last = np.append(trees.roots[1:], len(trees.codes)) - 1
    parts = [(leaf_distribution(link, sd / TREES**0.5), chance) for sd, chance in SCALES.items()]
    found, expected = {}, []
    for point in [-2, -1, -0.3, -0.1, 0, 0.1, 0.3, 1, 2]:
        found[f"below {point}"] = trees.values[first] < point
        expected.append(sum(chance * part.cdf(point) for part, chance in parts))
    both = (trees.values[first] > 0.3) & (trees.values[last] > 0.3) & (first != last)
    found["two leaves above 0.3"] = both
    expected.append(BASE * sum(chance * part.sf(0.3) ** 2 for part, chance in parts))
    assert_agrees(chain_means(found), np.array(expected), list(found))
