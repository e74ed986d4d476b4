"""Covariates as one byte each, by cut points and levels learned from the training data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import BinnedArrays, Bins, Floats, subject_offsets
from recurtrees._base.errors import DataError, warn
from recurtrees._runtime.execution import map_columns
from recurtrees._tables.columns import match_training
from recurtrees.data.event_data import EventData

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
        values = match_training(values.alias(self.name), self.levels)
        absent = values.null_count()
        if self.levels is not None:
            bins = _level_bins(values, self.levels)
        elif absent == len(values):
            bins = np.full(absent, MISSING, np.uint8)
        else:
            bins = _native.bin_numbers(values.cast(pl.Float64).to_numpy(), self.cuts)
        unknown = bins == MISSING
        count = int(np.count_nonzero(unknown))
        if self.has_missing:
            return bins, 0 if self.levels is None else count - absent
        if count:
            bins[unknown] = self.typical
        return bins, count


def _level_bins(values: pl.Series, levels: tuple[str, ...]) -> Bins:
    codes = values.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical()
    return codes.cast(pl.UInt8).fill_null(MISSING).to_numpy(writable=True)


def cut_points(values: Floats, most: int, spacing: str = "quantile") -> Floats:
    """Midpoints between distinct values; if there are too many, `most` spread over them."""
    ascending = np.sort(np.asarray(values, np.float64))
    return _native.cut_points(ascending, most, spacing == "quantile")


def learn_variable(name: str, values: pl.Series, most: int, spacing: str = "quantile") -> Variable:
    present = values.drop_nulls()
    has_missing = len(present) < len(values)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        ascending = np.sort(present.cast(pl.Float64).to_numpy())
        cuts = _native.cut_points(ascending, most, spacing == "quantile")
        middle = ascending[(len(ascending) - 1) // 2 : len(ascending) // 2 + 1]
        typical = int(cuts.searchsorted(middle.sum() / len(middle))) if len(middle) else 0
        return Variable(name, cuts, None, has_missing, typical)
    levels = tuple(present.unique().cast(pl.String).sort())
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"Covariate {name!r} has {len(levels):,} levels and the limit is {MAX_LEVELS}. "
            "Group the rare levels, or leave it out if it is an identifier."
        )
    typical = int(np.bincount(_level_bins(present, levels), minlength=1).argmax())
    return Variable(name, np.empty(0), levels, has_missing, typical)


def learn_variables(
    data: EventData, most: int, spacing: str = "quantile", threads: int | None = 1
) -> tuple[Variable, ...]:
    def learn(name: str) -> Variable:
        return learn_variable(name, data.covariates[name].all_values(), most, spacing)

    return tuple(map_columns(learn, list(data.covariates), data.subjects.height, threads))


def encode(
    variables: Sequence[Variable], data: EventData, threads: int | None = 1
) -> list[BinnedArrays]:
    """The model's covariates, matched by name.

    An unseen level counts as missing. Where training had no missing values, a missing one takes
    the training median or commonest level.
    """
    if absent := [variable.name for variable in variables if variable.name not in data.covariates]:
        raise DataError(
            f"The model needs the covariates {absent}, but the data has {list(data.covariates)}."
        )
    subjects = data.subjects.height

    def binned(variable: Variable) -> tuple[BinnedArrays, int]:
        covariate = data.covariates[variable.name]
        changes, (bins, unseen) = covariate.changes, variable.encode(covariate.all_values())
        arrays = BinnedArrays(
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
        return arrays, unseen

    encoded = map_columns(binned, variables, subjects, threads)
    warn_of_unseen(
        (variable.name, unseen, variable.has_missing)
        for variable, (_, unseen) in zip(variables, encoded, strict=True)
    )
    return [arrays for arrays, _ in encoded]


def warn_of_unseen(covariates: Iterable[tuple[str, int, bool]]) -> None:
    """From each covariate's name, count of unseen values, and whether training had nulls."""
    surprises = [
        f"{count:,} in {name!r}, taken as "
        + ("missing" if has_missing else "the training median or mode")
        for name, count, has_missing in covariates
        if count
    ]
    if surprises:
        warn(f"Levels or nulls that training did not have: {'; '.join(surprises)}.")
