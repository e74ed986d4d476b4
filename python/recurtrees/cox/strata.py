"""Groups of subjects that each have their own baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arrays import Indices
from recurtrees._base.errors import DataError
from recurtrees._tables.columns import check_covariate_names, covariate_values
from recurtrees._tables.frames import examples
from recurtrees._tables.guards import IDENTIFIER_SHARE, IDENTIFIER_SUBJECTS
from recurtrees.data.cohort import entry_values
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.features.levels import as_trained, levels_of

# A reserved name, which no column of the strata can have.
_SPARE = "event"


@dataclass(frozen=True, eq=False)
class Strata:
    values: pl.DataFrame | None = None
    """A row for each stratum, with its values as String or Float64. None for one stratum."""

    @property
    def names(self) -> list[str]:
        return [] if self.values is None else self.values.columns

    @property
    def size(self) -> int:
        return 1 if self.values is None else self.values.height

    def attached(self, data: EventData) -> EventData:
        """With the strata's columns among the covariates."""
        return _attached(data, self.names)

    def numbers(self, rows: pl.DataFrame) -> Indices:
        """The stratum of each row of covariate values."""
        if self.values is None:
            return np.zeros(rows.height, np.uint32)
        read = pl.DataFrame([_plain(rows[known.name], known) for known in self.values])
        known = self.values.with_row_index(_SPARE)
        found = read.join(known, self.names, "left", nulls_equal=True, maintain_order="left")
        unknown = found[_SPARE].is_null()
        for name in self.names:
            unknown |= read[name].is_null() & rows[name].is_not_null()
        if unknown.any():
            strange = rows.filter(unknown).select(pl.struct(self.names)).to_series()
            raise DataError(
                f"The model has no baseline for the stratum {examples(strange)}, which training "
                "lacked. Leave those subjects out, or fit without `strata`."
            )
        return found[_SPARE].to_numpy()


def stratified(data: EventData, strata: str | Sequence[str] | None) -> tuple[EventData, Strata]:
    """The data with these columns among its covariates, and their strata."""
    given: list[Any] = list(strata) if isinstance(strata, list | tuple) else [strata]
    if strata is None or not given:
        return data, Strata()
    if not all(isinstance(name, str) for name in given):
        raise DataError(f"`strata` must be a column's name or a list of them, not {strata!r:.80}.")
    names = list(dict.fromkeys(given))
    check_covariate_names(names)
    data = _attached(data, names)
    values = pl.DataFrame([_plain(column, column) for column in entry_values(data)[names]])
    counts = values.group_by(names).len(_SPARE)
    alone = int((counts[_SPARE] == 1).sum())
    if values.height >= IDENTIFIER_SUBJECTS and alone > IDENTIFIER_SHARE * values.height:
        raise DataError(
            f"With these `strata`, {alone:,} of {values.height:,} subjects are alone in theirs "
            "and are compared with nobody. Group the values, or use them as covariates."
        )
    return data, Strata(counts.drop(_SPARE).sort(names, nulls_last=True))


def _plain(values: pl.Series, known: pl.Series) -> pl.Series:
    levels = levels_of(known)
    return as_trained(values, levels).cast(pl.Float64 if levels is None else pl.String)


def _attached(data: EventData, names: list[str]) -> EventData:
    covariates = dict(data.covariates)
    for name in names:
        if name not in covariates:
            values = covariate_values(data.subject_column(name), data.subjects["id"])
            covariates[name] = Covariate.constant(values)
        elif covariates[name].changes.height:
            raise DataError(
                f"Covariate {name!r} changes over time, and a subject stays in one stratum. "
                "Stratify by a column that is fixed at entry."
            )
    return replace(data, covariates=covariates)
