"""Covariates as one byte each, by cut points and levels learned from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees.data.arrays import BinnedArrays, Bins, Floats, subject_offsets
from recurtrees.data.columns import match_training
from recurtrees.data.event_data import EventData
from recurtrees.errors import DataError, warn

MISSING = 255
MAX_LEVELS = 254


@dataclass(frozen=True, eq=False)
class Variable:
    """How one covariate is binned. A number's bin is the count of cut points below it."""

    name: str
    cuts: Floats
    levels: tuple[str, ...] | None
    has_missing: bool
    typical: int
    """The median bin or commonest level. It stands in for values that training never showed."""

    @property
    def bins(self) -> int:
        return len(self.cuts) + 1 if self.levels is None else max(len(self.levels), 1)

    def encode(self, values: pl.Series) -> tuple[Bins, int]:
        """The bins, and how many values were of a kind that training never showed."""
        values = match_training(values, self.levels)
        absent = values.is_null().to_numpy()
        if self.levels is not None:
            bins = _level_bins(values, self.levels)
        elif values.dtype.is_numeric() or values.dtype == pl.Boolean or absent.all():
            numbers = values.cast(pl.Float64).to_numpy() if not absent.all() else absent * np.nan
            absent = np.isnan(numbers)
            bins = np.searchsorted(self.cuts, numbers).astype(np.uint8)
            bins[absent] = MISSING
        else:
            raise DataError(
                f"Covariate {self.name!r} was a number in training but is {values.dtype} here. "
                "Convert it to a number."
            )
        unseen = (bins == MISSING) & ~(absent & self.has_missing)
        if not self.has_missing:
            bins[unseen] = self.typical
        return bins, int(unseen.sum())


def _level_bins(values: pl.Series, levels: tuple[str, ...]) -> Bins:
    codes = values.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical()
    return codes.cast(pl.UInt8).fill_null(MISSING).to_numpy(writable=True)


def cut_points(values: Floats, most: int, spacing: str = "quantile") -> Floats:
    """Midpoints between distinct values; if there are too many, `most` spread over them."""
    distinct, counts = np.unique(values, return_counts=True)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    # Neighbouring floats have no midpoint, and the cut must stay below the upper one.
    midpoints = np.where(midpoints < distinct[1:], midpoints, distinct[:-1])
    if len(midpoints) <= most:
        return midpoints
    shares = np.arange(1, most + 1) / (most + 1)
    if spacing == "uniform":
        return np.asarray(distinct[0] * (1 - shares) + distinct[-1] * shares)
    # A value that fills many quantiles, such as zero charges, must not use up the cut points.
    mass = np.minimum(counts, len(values) / most).cumsum()
    return np.unique(midpoints[np.searchsorted(mass, shares * mass[-1]).clip(max=len(mass) - 2)])


def learn_variable(name: str, values: pl.Series, most: int, spacing: str = "quantile") -> Variable:
    present = values.drop_nulls()
    has_missing = len(present) < len(values)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = present.cast(pl.Float64).to_numpy()
        cuts = cut_points(numbers, most, spacing)
        typical = int(np.searchsorted(cuts, np.median(numbers))) if len(numbers) else 0
        return Variable(name, cuts, None, has_missing, typical)
    levels = tuple(present.unique().cast(pl.String).sort())
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"Covariate {name!r} has {len(levels):,} levels and the limit is {MAX_LEVELS}. "
            "Group the rare levels, or leave it out if it is an identifier."
        )
    typical = int(np.bincount(_level_bins(present, levels), minlength=1).argmax())
    return Variable(name, np.empty(0), levels, has_missing, typical)


def learn_variables(data: EventData, most: int, spacing: str = "quantile") -> tuple[Variable, ...]:
    return tuple(
        learn_variable(name, covariate.all_values(), most, spacing)
        for name, covariate in data.covariates.items()
    )


def encode(variables: Sequence[Variable], data: EventData) -> list[BinnedArrays]:
    """The model's covariates, matched by name.

    An unseen level counts as missing. Where training had no missing values, a missing one takes
    the training median or commonest level.
    """
    if absent := [variable.name for variable in variables if variable.name not in data.covariates]:
        raise DataError(
            f"The model needs the covariates {absent}, but the data has {list(data.covariates)}."
        )
    subjects = data.subjects.height
    encoded, surprises = [], []
    for variable in variables:
        covariate = data.covariates[variable.name]
        bins, unseen = variable.encode(covariate.all_values())
        if unseen:
            stand_in = "missing" if variable.has_missing else "the training median or mode"
            surprises.append(f"{unseen:,} in {variable.name!r}, taken as {stand_in}")
        changes = covariate.changes
        encoded.append(
            BinnedArrays(
                variable.bins,
                variable.levels is not None,
                variable.has_missing,
                bins[:subjects],
                subject_offsets(changes["subject"], subjects)
                if changes.height
                else np.empty(0, np.uint32),
                changes["time"].to_numpy(),
                bins[subjects:],
            )
        )
    if surprises:
        warn(f"Levels or nulls that training did not have: {'; '.join(surprises)}.")
    return encoded
