"""Monthly cohorts with a known intensity: the two of Sparapani et al., and four more.

All have 60 months of 30 days, ten uniform covariates (x1 to x10) and ten fair coins (x11 to x20).
"""

from functools import partial

import numpy as np
import polars as pl
import recurtrees as rt
from recurtrees.simulate.monthly import DAYS, MONTHS

TIMES = DAYS * np.arange(1.0, MONTHS + 1)
MONTHLY_RATE = 0.012
SIGNS = np.resize([1.0, -1.0], 10)


def dense(x, count, month):
    return 0.6 * SIGNS @ (x[:10] - 0.5) + 0.35 * SIGNS @ (x[10:] - 0.5)


def interactions(x, count, month):
    wave = np.sin(np.pi * x[0] * x[1])
    return 1.5 * wave + 1.5 * (x[10] != x[11]) + x[12] * (count > 0) - 1.7


def main_effects(x, count, month):
    return x[0] + x[10] - 1.2


def time_varying(x, count, month):
    return 2.5 * x[10] * np.exp(-month / 12) + 3 * (x[0] - 0.5) * (month / 30 - 1) - 0.3


def simulate(log_ratio, n=250, *, seed, frailty_sd=0.0):
    """The truth is the chance of an event given the past, so a frailty is averaged out of it."""
    rng = np.random.default_rng(seed)
    x = np.vstack([rng.random((10, n)), rng.integers(0, 2, (10, n))])
    nodes, weights = np.polynomial.hermite_e.hermegauss(21 if frailty_sd else 1)
    belief = np.tile(weights[:, None] / weights.sum(), n)
    own = rng.choice(len(nodes), n, p=belief[:, 0]), np.arange(n)
    events, truth = np.zeros((n, MONTHS), bool), np.empty((n, MONTHS))
    for month in range(MONTHS):
        ratio = log_ratio(x, events.sum(axis=1), month + 1) + frailty_sd * nodes[:, None]
        chance = -np.expm1(-MONTHLY_RATE * np.exp(ratio))
        truth[:, month] = (belief * chance).sum(axis=0)
        events[:, month] = rng.random(n) < chance[own]
        belief *= np.where(events[:, month], chance, 1 - chance)
        belief /= belief.sum(axis=0)
    covariates = {f"x{k}": column for k, column in enumerate(x, start=1)}
    subject, month = events.nonzero()
    data = rt.from_events(
        pl.DataFrame({"id": np.arange(n), "exit": TIMES[-1], **covariates}),
        pl.DataFrame({"id": subject, "time": TIMES[month]}),
        covariates=list(covariates),
    )
    columns = {"intensity": truth.ravel(), "cumulative_intensity": truth.cumsum(axis=1).ravel()}
    return rt.simulate.Simulation(data, partial(pl.DataFrame, columns))


DESIGNS = {
    "proportional": rt.simulate.proportional,
    "nonproportional": rt.simulate.nonproportional,
    "dense": partial(simulate, dense),
    "interactions": partial(simulate, interactions),
    "frailty": partial(simulate, main_effects, frailty_sd=1.0),
    "time-varying": partial(simulate, time_varying),
}

REALMS = ["a", "b", "c", "d", "e", "f"]
QUANTILES = [0.1, 0.25, 0.5, 0.75, 0.9]


def accuracy(fit, data, truth):
    """realm, rmse, bias, coverage, length of the monthly cumulative intensity."""
    true = truth["cumulative_intensity"].to_numpy()
    realm = np.searchsorted(np.quantile(true, QUANTILES), true, "right")
    cells = fit.cumulative_intensity(data, TIMES, threads=1, progress=False).with_columns(
        true=true, realm=pl.Series(REALMS).gather(realm)
    )
    error = pl.col("mean") - pl.col("true")
    return (
        pl.concat([cells.with_columns(realm=pl.lit("all")), cells])
        .group_by("realm")
        .agg(
            rmse=error.pow(2).mean().sqrt(),
            bias=error.mean(),
            coverage=pl.col("true").is_between("lower", "upper").mean(),
            length=(pl.col("upper") - pl.col("lower")).mean(),
        )
    )
