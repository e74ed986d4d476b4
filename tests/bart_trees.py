"""Stored BART trees and their prior in plain NumPy, and fits on cut points of a test's choosing."""

import warnings
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import recurtrees as rt
from recurtrees._runtime.execution import Execution
from recurtrees.bart.fitting import sample
from recurtrees.bart.specification import Options, specify
from recurtrees.bart.tuning import Tables
from scipy import special, stats

LEAF, MISSING = 65535, 255
LEAF_CODE = LEAF << 16
QUIET = Execution()
LINKS = {
    "probit": {"link": "probit"},
    "logit": {"link": "logit"},
    "ticks": {"link": "cloglog"},
    "continuous": {"link": "cloglog", "tick": 0},
}


def quiet_fit(data, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rt.ConvergenceWarning)
        return rt.fit_bart(data, progress=False, **settings)


def specified(data, **settings):
    defaults = {name: rt.fit_bart.__kwdefaults__[name] for name in Options._fields}
    return specify(data, Options(**defaults | settings))


def changed_fit(data, change, execution=QUIET, checkpoint=None, **settings):
    """A fit in which every model has been through `change`."""
    specification = specified(data, **settings)
    models = [change(model) for model in specification.models]
    with warnings.catch_warnings(action="ignore", category=rt.ConvergenceWarning):
        return sample(specification._replace(models=models), execution, checkpoint)


def with_cuts(model, **cuts):
    """With the given cuts of `time`, `since` and `count`."""
    fields = {f"{name}_cuts": np.array(values, float) for name, values in cuts.items()}
    return replace(model, plan=replace(model.plan, layout=replace(model.plan.layout, **fields)))


def never_at_risk(model):
    """Without any data, so that its posterior is its prior."""
    (cohort,) = model.plan.cohorts
    spells = cohort.spells._replace(at_risk=np.zeros_like(cohort.spells.at_risk))
    plan = replace(model.plan, cohorts=(cohort._replace(spells=spells),))
    return replace(model, plan=plan, offset=0.0)


def on_tables(model, units=0):
    return replace(model, tables=Tables(10 * units, units))


def fit_with_cuts(data, time=(), since=(), count=(), change=lambda model: model, **settings):
    """The main model alone, by default without a frailty."""
    model = specified(data, **{"frailty": False} | settings).models[0]
    model = change(with_cuts(model, time=time, since=since, count=count))
    with QUIET.job() as running:
        return model.sample(QUIET, running, None).posterior


class Trees:
    """Trees in preorder, one after another."""

    def __init__(self, rules, values=None):
        codes = np.asarray(rules, np.int64)
        self.variable, self.first, self.span = codes >> 16, codes >> 8 & 255, codes & 255
        self.is_leaf = self.variable == LEAF
        self.codes, self.values = np.where(self.is_leaf, LEAF_CODE, codes), values
        # Splits less leaves so far. A subtree ends when that first falls below its start.
        level = np.append(0, np.where(self.is_leaf, -1, 1).cumsum()[:-1])
        self.tree = -np.minimum.accumulate(level)
        self.roots = np.flatnonzero(np.diff(self.tree, prepend=-1))
        order = np.argsort(level, kind="stable")
        self.right = np.zeros_like(order)
        self.right[order[:-1]] = order[1:]

    def count(self, weights):
        """Each tree's sum of `weights`, which has one entry for each node."""
        return np.bincount(self.tree, weights, len(self.roots))

    def leaves_of(self, bins):
        """[tree, row]: the node at which each row of `bins` ends."""
        node = np.repeat(self.roots, len(bins))
        going = np.flatnonzero(~self.is_leaf[node])
        while len(going):
            at = node[going]
            left = (bins[going % len(bins), self.variable[at]] - self.first[at]) % 256
            node[going] = np.where(left <= self.span[at], at + 1, self.right[at])
            going = going[~self.is_leaf[node[going]]]
        return node.reshape(len(self.roots), len(bins))

    def sums(self, bins, trees):
        """[draw, row]."""
        values = self.values[self.leaves_of(bins)].astype(float)
        return values.reshape(-1, trees, len(bins)).sum(axis=1)


class Axis(NamedTuple):
    """The bins of one variable that can reach a node."""

    variable: int
    bins: tuple
    categorical: bool = False


@cache
def rules_of(axis):
    """(code, left, right) for each rule that the prior may choose, all with equal chance."""

    def rule(first, last, left):
        right = tuple(bin for bin in axis.bins if bin not in left)
        code = axis.variable << 16 | first << 8 | (last - first) % 256
        return code, axis._replace(bins=tuple(left)), axis._replace(bins=right)

    if len(axis.bins) < 2:
        return []
    if axis.categorical:
        return [rule(level, level, [level]) for level in axis.bins]
    seen = [bin for bin in axis.bins if bin != MISSING]
    rules = [rule(0, cut, seen[: k + 1]) for k, cut in enumerate(seen[:-1])]
    if MISSING in axis.bins:
        rules += [rule(MISSING, cut, [*seen[: k + 1], MISSING]) for k, cut in enumerate(seen[:-1])]
        rules.append(rule(MISSING, MISSING, [MISSING]))
    return rules


def narrowed(axes, index, axis):
    return (*axes[:index], axis, *axes[index + 1 :])


def log_variable_weights(uniforms):
    """From 1 + 2p uniforms a row: Dirichlet(θ/p) up to a constant, θ / (θ + p) ~ Beta(1/2, 1)."""
    share = uniforms[:, :1] ** 2
    shape, (gamma, boost) = share / (1 - share), np.split(uniforms[:, 1:], 2, axis=1)
    return np.log(special.gammaincinv(shape + 1, gamma)) + np.log(boost) / shape


@cache
def leaf_distribution(link, sd):
    """Mean zero and standard deviation `sd`: Normal, or log-gamma under cloglog."""
    if link in ("probit", "logit"):
        return stats.norm(0, sd)
    from scipy.optimize import brentq

    shape = brentq(lambda shape: special.polygamma(1, shape) - sd**2, 1e-3, 1e7)
    return stats.loggamma(shape, loc=-special.digamma(shape))


def assert_agrees(by_chain, expected, names, error=0.0, rare=0.0):
    """The mean of `by_chain` [chain, statistic] is `expected`, within the error that the spread of
    the independent chains implies. A right sampler fails one call in a thousand.

    `error` is that of `expected`, and `rare` allows for statistics that hardly any draw moves.
    """
    chains, count = by_chain.shape
    spread = np.sqrt(by_chain.var(axis=0, ddof=1) / chains + error**2 + rare**2)
    z = (by_chain.mean(axis=0) - expected) / spread
    limit = stats.t.isf(0.0005 / count, chains - 1)
    worst = np.argsort(-np.abs(z))[:6]
    report = [
        f"{names[k]}: {by_chain[:, k].mean():.5f}, expected {expected[k]:.5f}, z = {z[k]:.1f}"
        for k in worst
    ]
    assert np.abs(z).max() < limit, "\n".join([f"|z| may reach {limit:.1f}", *report])
