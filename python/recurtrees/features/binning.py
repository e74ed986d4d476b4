"""Covariates as one byte each, by cut points and levels learned from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import BinnedArrays, Bins, Floats, subject_offsets
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import map_columns
from recurtrees._tables.guards import refuse_shifted_flag
from recurtrees.data.event_data import EventData
from recurtrees.features.levels import Unseen, as_trained, levels_of, typical_value, warn_of_unseen
from recurtrees.features.windows import SUMMARIES

MISSING = 255
MAX_LEVELS = 254
FLAG_CUT = 0.5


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
        values = values.alias(self.name)
        read = as_trained(values, self.levels)
        if self.levels is None:
            bins = _native.bin_numbers(read.to_numpy(), self.cuts)
        else:
            bins = read.to_physical().cast(pl.UInt8).fill_null(MISSING).to_numpy(writable=True)
        if read.has_nulls() and not self.has_missing:
            bins[bins == MISSING] = self.typical
        return bins, Unseen.among(values, read, self.has_missing).values


def cut_points(values: Floats, most: int, spacing: str = "quantile") -> Floats:
    """Midpoints between distinct values; if there are too many, `most` spread over them."""
    ascending = np.sort(np.asarray(values, np.float64))
    return _native.cut_points(ascending, most, spacing == "quantile")


def learn_variable(name: str, values: pl.Series, most: int, spacing: str = "quantile") -> Variable:
    present = values.drop_nulls()
    has_missing = len(present) < len(values)
    levels = levels_of(present)
    if levels is None:
        ascending = np.sort(present.cast(pl.Float64).to_numpy())
        cuts = _native.cut_points(ascending, most, spacing == "quantile")
        middle = ascending[(len(ascending) - 1) // 2 : len(ascending) // 2 + 1]
        typical = int(cuts.searchsorted(middle.sum() / len(middle))) if len(middle) else 0
        return Variable(name, cuts, None, has_missing, typical)
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"Covariate {name!r} has {len(levels):,} levels and the limit is {MAX_LEVELS}. "
            "Group the rare levels, or leave it out if it is an identifier."
        )
    typical = levels.index(str(typical_value(present))) if levels else 0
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
        is_recorded = covariate.formula is None and variable.name not in SUMMARIES
        if is_recorded and variable.cuts.tolist() == [FLAG_CUT]:
            refuse_shifted_flag(covariate.all_values().alias(variable.name))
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
        Unseen(variable.name, unseen, variable.has_missing)
        for variable, (_, unseen) in zip(variables, encoded, strict=True)
    )
    return [arrays for arrays, _ in encoded]
