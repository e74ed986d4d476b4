"""A covariate's distribution over subjects, summarised so that no subject can be read from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees._tables.columns import match_training

# A level, mean or quantile is kept only if this many subjects stand behind it.
LEAST_SUBJECTS = 5
MOST_LEVELS = 254
DECILES = np.arange(1, 10) / 10
MISSING, OTHER, FIRST_BIN = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Binning:
    """Missing; then zero or a rare level; then the common levels, or the spans between cuts."""

    levels: tuple[str, ...] | None
    """Commonest first. None for a number or flag."""
    cuts: Floats

    @staticmethod
    def of(values: pl.Series) -> "Binning":
        if values.dtype == pl.Enum:
            counts = values.drop_nulls().cast(pl.String).alias("level").value_counts()
            common = counts.filter(pl.col("count") >= LEAST_SUBJECTS)
            common = common.sort("count", "level", descending=[True, False])
            return Binning(tuple(common["level"].head(MOST_LEVELS)), np.empty(0))
        numbers = values.cast(pl.Float64).to_numpy()
        numbers = np.sort(numbers[np.abs(numbers) > 0])
        if len(numbers) < LEAST_SUBJECTS:
            return Binning(None, np.empty(0))
        cuts = numbers[(DECILES * (len(numbers) - 1)).astype(np.int64)]
        # Rounded to a hundredth of their spread, so that a cut is no one's own measurement.
        step = 10.0 ** (np.floor(np.log10(cuts[-1] - cuts[0] or abs(cuts[0]))) - 2)
        return Binning(None, np.unique((np.round(cuts / step) + 0.5) * step))

    def read(self, values: pl.Series) -> "Sample":
        values = match_training(values, self.levels)
        if self.levels is None:
            numbers = values.cast(pl.Float64).to_numpy()
            bins = np.where(numbers == 0, OTHER, FIRST_BIN + self.cuts.searchsorted(numbers))
            bins[np.isnan(numbers)] = MISSING
            size = FIRST_BIN + len(self.cuts) + 1
        else:
            level = values.cast(pl.String).cast(pl.Enum(self.levels), strict=False).to_physical()
            bins = (level.cast(pl.Int64) + FIRST_BIN).fill_null(OTHER).to_numpy(writable=True)
            bins[values.is_null().to_numpy()] = MISSING
            numbers = np.where(bins == MISSING, np.nan, bins == FIRST_BIN)
            size = FIRST_BIN + len(self.levels)
        return Sample(numbers, bins >= FIRST_BIN, np.bincount(bins, minlength=size))


class Sample(NamedTuple):
    numbers: Floats
    """NaN where missing. For a category, whether it is at training's commonest level."""
    present: Flags
    """Neither missing, nor zero, nor a rare level."""
    counts: Positions

    def mean(self, least: int = 1) -> float | None:
        known = self.numbers[~np.isnan(self.numbers)]
        return float(known.mean()) if len(known) >= least else None

    def magnitude(self) -> float:
        """The geometric mean of the sizes that are present, which a change of unit multiplies."""
        sizes = np.abs(self.numbers[self.present])
        return float(np.exp(np.log(sizes).mean())) if len(sizes) else np.nan


@dataclass(frozen=True, eq=False)
class Distribution:
    """Of the training subjects' values at exit."""

    name: str
    bins: Binning
    counts: Positions
    mean: float | None
    presence: Floats
    """The share of subjects who have a value present, at each of several times since entry.
    Records accumulate, so a newly enrolled cohort should not be held to the share at exit."""
    magnitudes: Floats
    """`Sample.magnitude` at exit and at those times, where enough subjects had one."""
