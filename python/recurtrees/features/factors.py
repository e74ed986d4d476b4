"""Categories with many levels, such as hospitals, numbered for effects of their own."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees._base.arrays import BinnedArrays, subject_offsets
from recurtrees._base.errors import DataError
from recurtrees._tables.columns import match_training
from recurtrees.data.cohort import Cohort, require_covariates
from recurtrees.data.covariate import Covariate

MAX_LEVELS = 100_000
# A split parts one level from the rest, which finds little among more levels than this.
MANY_LEVELS = 16
# A rarer level's name could point to its subjects.
LEAST_SUBJECTS = 5
MISSING_LEVEL = "(missing)"


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    levels: tuple[str, ...]
    """Those that enough subjects hold. The number after the last stands for any other level."""
    subjects: tuple[int, ...]
    """How many hold each level, and then any other."""

    @staticmethod
    def of(name: str, covariate: Covariate) -> "Factor":
        subject = np.append(np.arange(len(covariate.initial)), covariate.changes["subject"])
        held = pl.DataFrame({"level": _labels(covariate.all_values()), "subject": subject}).unique()
        counts = held.group_by("level").len().sort("level")
        if counts.height > MAX_LEVELS:
            raise DataError(
                f"Covariate {name!r} has {counts.height:,} levels and the limit is {MAX_LEVELS:,}. "
                "Group them, or leave it out if it is an identifier."
            )
        named = counts.filter(pl.col("len") >= LEAST_SUBJECTS)
        others = held.join(named, "level", "anti")["subject"].n_unique()
        return Factor(name, tuple(named["level"]), (*named["len"], others))

    def encode(self, data: Cohort, *, training: bool = False) -> BinnedArrays:
        """In `training`, the rare levels get numbers of their own after that of any other level, so
        that they too tell how much levels differ."""
        require_covariates(data, [self.name])
        covariate, subjects = data.covariates[self.name], data.subjects.height
        labels = _labels(match_training(covariate.all_values().alias(self.name), self.levels))
        named = labels.cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.UInt32)
        numbers = named.fill_null(len(self.levels)).to_numpy(writable=True)
        if training:
            rare = named.is_null()
            numbers[rare.to_numpy()] += labels.filter(rare).rank("dense").to_numpy()
        changes = covariate.changes
        return BinnedArrays(
            max(int(numbers.max()), len(self.levels)) + 1,
            True,
            False,
            numbers[:subjects],
            subject_offsets(changes["subject"], subjects) if changes.height else numbers[:0],
            changes["time"].to_numpy(),
            numbers[subjects:],
        )


def learn_factors(data: Cohort, chosen: Collection[str], exempt: str | None) -> tuple[Factor, ...]:
    """The `chosen` covariates, and every category with many levels but `exempt`."""
    require_covariates(data, chosen)
    factors = []
    for name, covariate in data.covariates.items():
        can_be = covariate.initial.dtype == pl.Enum and covariate.formula is None and name != exempt
        if name in chosen and not can_be:
            raise DataError(
                f"Covariate {name!r} cannot have level effects: it must be a category that is not "
                "the treatment and does not follow `prior_events`. Cast numbered levels to text, "
                "then to `pl.Categorical`."
            )
        if name in chosen or (can_be and covariate.all_values().n_unique() > MANY_LEVELS):
            factors.append(Factor.of(name, covariate))
    return tuple(factors)


def _labels(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).fill_null(MISSING_LEVEL)
