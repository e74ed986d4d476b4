"""The three scenarios of Murris, Lavenu and Katsahian (2023)."""

from functools import partial

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_seed, number_between, whole_number
from recurtrees._base.limits import MAX_ROWS, require_at_most
from recurtrees.data.read.from_events import from_events
from recurtrees.simulate.simulation import MAX_SIMULATED, Simulation

COEFFICIENTS = (3.0, 2.0, 1.0)


def poisson(
    n: int = 500,
    scenario: int = 1,
    *,
    frailty: float = 0.0,
    mean_events: float = 4.0,
    seed: int = 0,
) -> Simulation:
    """Homogeneous Poisson processes for `n` subjects with ten fair binary covariates, x1 to x10.

    The log rate is 3 x1 in `scenario` 1, plus 2 x2 in scenario 2, plus x3 in scenario 3. In
    scenario 0 no covariate matters. Follow-up is uniform on (1, 3), and the baseline rate gives
    `mean_events` a subject. `frailty` is the variance of a gamma multiplier with mean 1. One `seed`
    gives one cohort. `truth` has id, rate (given the covariates) and frailty.
    """
    n = whole_number("n", n, 1, MAX_SIMULATED)
    beta = np.array(COEFFICIENTS[: whole_number("scenario", scenario, 0, 3)])
    mean_events = number_between("mean_events", mean_events, 0)
    require_at_most(n * mean_events, MAX_ROWS, "expected events", "Lower `n` or `mean_events`.")
    rng = np.random.default_rng(checked_seed(seed))
    x = rng.integers(0, 2, (10, n), np.int8)
    exit = rng.uniform(1, 3, n)
    rate = mean_events / 2 * np.exp(beta @ x[: len(beta)]) / np.prod((1 + np.exp(beta)) / 2)
    multiplier = np.ones(n)
    if frailty != 0:
        variance = number_between("frailty", frailty, 1e-9, 100)
        multiplier = rng.gamma(1 / variance, variance, n)
    ids, counts = np.arange(1, n + 1), rng.poisson(rate * multiplier * exit)
    times = np.repeat(exit, counts) * (1 - rng.random(counts.sum()))
    covariates = {f"x{k}": column for k, column in enumerate(x, start=1)}
    data = from_events(
        pl.DataFrame({"id": ids, "exit": exit, **covariates}),
        pl.DataFrame({"id": np.repeat(ids, counts), "time": times}),
        covariates=list(covariates),
    )
    return Simulation(data, partial(pl.DataFrame, {"id": ids, "rate": rate, "frailty": multiplier}))
