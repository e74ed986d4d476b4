"""The validated cohort that every model takes."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class Covariate:
    """A value at entry and its later changes. Values are Float64, Boolean or Enum, never NaN."""

    initial: pl.Series
    """One value per subject, in force just after entry."""
    changes: pl.DataFrame
    """subject (UInt32), time (Float64), value; sorted. The value holds after `time`, which lies
    in (entry, exit], and differs from the one before."""
    formula: pl.Expr | None = None
    """Set when the covariate depends on `prior_events`, so that it can follow a simulated count."""


@dataclass(frozen=True, eq=False)
class EventData:
    """Subjects, their events and their covariates. Build it with `from_events` or
    `from_intervals`."""

    subjects: pl.DataFrame
    """One row per subject, sorted by id: id, entry, exit (Float64), death, in_stay (Boolean:
    still in a stay at exit), origin (Date: the day of time zero, null without dates)."""
    spells: pl.DataFrame
    """subject (UInt32: the row in `subjects`), start, stop (Float64), event (UInt32: the count at
    stop), at_risk (Boolean); sorted. Spells end only at an event, a discharge, a gap or exit."""
    covariates: Mapping[str, Covariate]
    repairs: pl.DataFrame
    """rule, id, detail: everything that was merged, clipped or set aside."""
