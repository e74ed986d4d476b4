"""Every tree of a tiny problem, and the integrals over its leaves."""

from functools import cache
from itertools import product

import numpy as np
from bart_trees import LEAF_CODE, leaf_distribution, narrowed, rules_of
from scipy import special


def log_likelihood(link, trees_sum, ticks, events):
    """By cell."""
    mean = events.sum() / ticks.sum()
    if link == "probit":
        f = special.ndtri(mean) + trees_sum
        return events * special.log_ndtr(f) + (ticks - events) * special.log_ndtr(-f)
    if link == "logit":
        f = special.logit(mean) + trees_sum
        return events * f - ticks * np.log1p(np.exp(f))
    hazard = mean * np.exp(trees_sum)
    if link == "continuous":
        return events * trees_sum - ticks * hazard
    return events * np.log(-np.expm1(-hazard)) - (ticks - events) * hazard


@cache
def every_tree(axes, base, power, depth=0):
    """(codes, chance, choices). `chance` leaves out the choices of variable, which are listed as
    (the one chosen, those that were available)."""
    available = tuple(index for index, axis in enumerate(axes) if rules_of(axis))
    splits = base / (1 + depth) ** power if available else 0
    trees = [((LEAF_CODE,), 1 - splits, ())]
    for index in available:
        for code, *sides in rules_of(axes[index]):
            subtrees = [
                every_tree(narrowed(axes, index, side), base, power, depth + 1) for side in sides
            ]
            for left, right in product(*subtrees):
                chance = splits / len(rules_of(axes[index])) * left[1] * right[1]
                choices = tuple(sorted([(index, available), *left[2], *right[2]]))
                trees.append(((code, *left[0], *right[0]), chance, choices))
    return trees


def partitions(trees, cells):
    """The distinct ways to number the cells by leaf, and each tree's."""
    nodes = trees.leaves_of(cells)
    first_cell_in_leaf = (nodes[:, :, None] == nodes[:, None, :]).argmax(axis=2)
    return np.unique(first_cell_in_leaf, axis=0, return_inverse=True)


def one_tree_integrals(link, scales, labels, ticks, events):
    """[partition, moment, cell]: the integrals of 1, f and f² against prior and likelihood."""
    grid = np.linspace(-12, 8, 2001)
    by_cell = log_likelihood(link, grid[:, None], ticks, events)
    totals = np.zeros((len(labels), 3, len(ticks)))
    for sd, chance in scales.items():
        weights = leaf_distribution(link, sd).pdf(grid) * (grid[1] - grid[0])
        for total, label in zip(totals, labels, strict=True):
            in_same_leaf = label[:, None] == label
            moments = (
                np.vander(grid, 3, increasing=True).T * weights @ np.exp(by_cell @ in_same_leaf)
            )
            total += chance * moments[0, np.unique(label)].prod() * moments / moments[0]
    return totals
