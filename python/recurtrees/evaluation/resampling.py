"""Percentile intervals from bootstrap samples of the subjects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from recurtrees._base.arguments import checked_level, checked_seed, whole_number
from recurtrees._base.arrays import Floats
from recurtrees._runtime.execution import Execution

RESAMPLES, MAX_RESAMPLES = 200, 10_000


@dataclass(frozen=True)
class Bootstrap:
    level: float
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        checked_level(self.level)
        whole_number("resamples", self.resamples, 2, MAX_RESAMPLES)
        checked_seed(self.seed)

    def intervals(
        self, statistics: Callable[[Floats], ArrayLike], subjects: int, execution: Execution
    ) -> pl.DataFrame:
        """lower, upper: a row for each of the `statistics` of the subjects' numbers of copies.
        A sample in which one is NaN does not count for it."""
        random, values = np.random.default_rng(self.seed), []
        with execution.job(self.resamples, "Resampling") as running:
            for _ in range(self.resamples):
                copies = np.bincount(random.integers(subjects, size=subjects), minlength=subjects)
                values.append(statistics(copies.astype(np.float64)))
                running.advance(1)
        samples, tail = (
            pl.DataFrame(np.array(values), orient="row").fill_nan(None),
            (1 - self.level) / 2,
        )
        lower, upper = (samples.quantile(share, "linear").row(0) for share in (tail, 1 - tail))
        return pl.DataFrame(
            [lower, upper], dict.fromkeys(["lower", "upper"], pl.Float64), orient="col"
        )
