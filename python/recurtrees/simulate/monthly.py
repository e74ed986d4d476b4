"""The two settings of Sparapani et al.'s simulation study (supplement, section D.1)."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Floats
from recurtrees.data.read.from_events import from_events
from recurtrees.simulate.simulation import MAX_SIMULATED, Simulation

MONTHS, DAYS, BASE_RATE = 60, 30, 1e-4

LogRatio: TypeAlias = Callable[[Floats, Floats, int], Floats]


def proportional(n: int = 250, *, seed: int = 0) -> Simulation:
    """`n` subjects followed for 60 months of 30 days, at a daily rate of 0.0001 exp(x1 + 1.5 x11 +
    sqrt(N)) after N events. One `seed` gives one cohort.

    x1 to x10 are uniform and x11 to x20 are fair coins. `truth` has id, time, intensity (the
    month's event probability) and cumulative_intensity, along each subject's own history.
    """
    return _simulate(_proportional, n, seed)


def nonproportional(n: int = 250, *, seed: int = 0) -> Simulation:
    """As `proportional`, with month j at rate 0.0001 exp((x1 + 1.5 x11) 2 (N + 1) / sqrt(j)).

    There are `n` subjects, and one `seed` gives one cohort.
    """
    return _simulate(_nonproportional, n, seed)


def _proportional(score: Floats, count: Floats, month: int) -> Floats:
    return score + np.sqrt(count)


def _nonproportional(score: Floats, count: Floats, month: int) -> Floats:
    return np.asarray(score * 2 * (count + 1) / np.sqrt(month))


def _probability(log_ratio: Floats) -> Floats:
    return -np.expm1(-DAYS * BASE_RATE * np.exp(log_ratio))


def _simulate(log_ratio: LogRatio, n: int, seed: int) -> Simulation:
    n = whole_number("n", n, 1, MAX_SIMULATED)
    rng = np.random.default_rng(checked_seed(seed))
    x = {f"x{k}": rng.random(n) for k in range(1, 11)}
    x |= {f"x{k}": rng.integers(0, 2, n).astype(np.float64) for k in range(11, 21)}
    score, count = x["x1"] + 1.5 * x["x11"], np.zeros(n)
    admitted = []
    for month in range(1, MONTHS + 1):
        admitted.append(
            np.flatnonzero(rng.random(n) < _probability(log_ratio(score, count, month)))
        )
        count[admitted[-1]] += 1
    subjects = pl.DataFrame({"id": np.arange(1, n + 1), **x}).with_columns(exit=MONTHS * DAYS)
    times = np.repeat(DAYS * np.arange(1, MONTHS + 1), [len(month) for month in admitted])
    events = pl.DataFrame({"id": np.concatenate(admitted) + 1, "time": times})
    data = from_events(subjects, events, covariates=list(x))
    return Simulation(data, partial(_truth, log_ratio, score, admitted))


def _truth(log_ratio: LogRatio, score: Floats, admitted: list[np.ndarray]) -> pl.DataFrame:
    n = len(score)
    count, probability = np.zeros(n), np.empty((n, MONTHS))
    for month, subjects in enumerate(admitted, start=1):
        probability[:, month - 1] = _probability(log_ratio(score, count, month))
        count[subjects] += 1
    return pl.DataFrame(
        {
            "id": np.repeat(np.arange(1, n + 1), MONTHS),
            "time": np.tile(DAYS * np.arange(1.0, MONTHS + 1), n),
            "intensity": probability.ravel(),
            "cumulative_intensity": probability.cumsum(axis=1).ravel(),
        }
    )
