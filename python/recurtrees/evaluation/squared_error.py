"""Squared errors of expected counts, against counts weighted for censoring."""

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.mean_function.curves import mean_curves

DEFAULT_TIMES = 20
# Later than this few subjects are left, and their large weights would drown the rest.
LAST_EXIT_QUANTILE = 0.9


class CensoringWeights:
    """A cohort's covariate-free mean, and G(u): the chance of being observed at u, if alive."""

    def __init__(self, data: EventData, threads: int | None) -> None:
        curve = mean_curves(spell_arrays(data), threads=threads)
        self.time = curve["time"].to_numpy()
        self.mean = np.append(0.0, curve["mean"].to_numpy())
        weights = data.subjects.height * pl.col("alive") / pl.col("at_risk")
        self.weight = curve.select(weights).to_series().to_numpy()

    def mean_at(self, times: Floats) -> Floats:
        return self.mean[np.searchsorted(self.time, times, "right")]

    def weight_at(self, jump_times: Floats) -> Floats:
        """1 / G(u) = n S(u-) / Y(u), at times of the cohort's own events or deaths."""
        return self.weight[np.searchsorted(self.time, jump_times)]

    def weighted_counts(self, part: EventData, times: Floats) -> Floats:
        """The sum of dN / G up to each time, for some of the cohort's subjects."""
        events = part.spells.filter(pl.col("event") > 0)
        stop, width = events["stop"].to_numpy(), len(times) + 1
        cell = events["subject"].to_numpy().astype(np.int64) * width + np.searchsorted(times, stop)
        weights = events["event"].to_numpy() * self.weight_at(stop)
        rises = np.bincount(cell, weights, part.subjects.height * width).reshape(-1, width)
        return rises[:, :-1].cumsum(axis=1, dtype=np.float64)


def default_times(data: EventData) -> Floats:
    last = np.quantile(data.times_of(None), LAST_EXIT_QUANTILE, method="higher")
    return np.linspace(0, last, DEFAULT_TIMES + 1)[1:]
