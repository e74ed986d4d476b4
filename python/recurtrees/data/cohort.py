"""What `EventData` holds, for the functions that its methods call."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from recurtrees._base.arrays import Floats, SpellArrays, subject_offsets
from recurtrees._base.errors import DataError
from recurtrees._tables.source import Source
from recurtrees.data.covariate import Covariate, take_subjects


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    subjects: pl.DataFrame
    """One row per subject, sorted by id: id, entry, exit (Float64), death, in_stay (Boolean:
    still in a stay at exit), origin (Date: the day of time zero, null without dates)."""
    spells: pl.DataFrame
    """subject (UInt32: the row in `subjects`), start, stop (Float64), event (UInt32: the count at
    stop), at_risk (Boolean); sorted. Spells end only at an event, a discharge, a gap or exit."""
    covariates: Mapping[str, Covariate]
    repairs: pl.DataFrame
    """rule, id, detail: everything that was merged, clipped or set aside."""
    zero: Floats | None = None
    """Each subject's time zero on the input tables' clock (days since 1970 for dates)."""
    source: Source | None = None
    """The user's table, for columns that are asked for later."""

    @property
    def has_deaths(self) -> bool:
        return self.subjects["death"].any()

    @property
    def has_dates(self) -> bool:
        return self.subjects["origin"][0] is not None

    def take(self, rows: ArrayLike) -> Self:
        """The subjects at these positions in `subjects`, which must ascend."""
        positions, count = np.asarray(rows), self.subjects.height
        valid = positions.ndim == 1 and positions.size > 0 and positions.dtype.kind in "iu"
        if valid:
            positions = positions.astype(np.int64)
            valid = bool((np.diff(positions, prepend=-1, append=count) > 0).all())
        if not valid:
            raise DataError(f"`rows` must be one or more ascending positions below {count:,}.")
        subjects = self.subjects[positions]
        return replace(
            self,
            subjects=subjects,
            spells=take_subjects(self.spells, positions, count),
            covariates={name: x.take(positions) for name, x in self.covariates.items()},
            repairs=self.repairs.filter(pl.col("id").is_in(subjects["id"].implode())),
            zero=None if self.zero is None else self.zero[positions],
        )


SomeCohort = TypeVar("SomeCohort", bound=Cohort)


def spell_arrays(data: Cohort) -> SpellArrays:
    spells = data.spells
    return SpellArrays(
        subject_offsets(spells["subject"], data.subjects.height),
        spells["start"].to_numpy(),
        spells["stop"].to_numpy(),
        spells["event"].to_numpy(),
        spells["at_risk"].to_numpy(),
        data.subjects["death"].to_numpy(),
    )


def entry_values(data: Cohort) -> pl.DataFrame:
    values = {name: x.initial for name, x in data.covariates.items()}
    return pl.DataFrame(values or None, height=data.subjects.height)
