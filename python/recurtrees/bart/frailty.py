"""What subjects' pasts say of their frailties."""

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._runtime.execution import Execution
from recurtrees.bart.curves import Curves
from recurtrees.bart.native import Draws
from recurtrees.bart.posterior import Posterior
from recurtrees.fits.starts import Starts

SAMPLES = 256
BATCH_STARTS = 16_384


def frailties(
    posterior: Posterior, starts: Starts, execution: Execution, level: float | None = None
) -> pl.DataFrame:
    """mean, and with a level lower and upper: those of the Gamma with the mean and the variance of
    the draws' Gammas together."""
    curves, draws, means, squares = (
        Curves(posterior, execution),
        Draws.of(posterior, SAMPLES),
        [],
        [],
    )
    for first in range(0, len(starts), BATCH_STARTS):
        found = curves.frailties(starts.part(slice(first, first + BATCH_STARTS)), draws)
        shape, rate = found[:, 0], found[:, 1]
        means.append((shape / rate).mean(axis=1))
        squares.append((shape * (shape + 1) / rate**2).mean(axis=1))
    mean = np.concatenate(means)
    if level is None:
        return pl.DataFrame({"mean": mean})
    scale = np.concatenate(squares) / mean - mean
    lower, upper = (_native.gamma_quantiles(mean / scale, (1 + k * level) / 2) for k in (-1, 1))
    return pl.DataFrame({"mean": mean, "lower": lower * scale, "upper": upper * scale})
