"""What `EventData` holds, for the functions that its methods call."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from recurtrees._base import ties
from recurtrees._base.arrays import Floats, SpellArrays, subject_offsets
from recurtrees._base.errors import DataError
from recurtrees._tables.clock import Clock
from recurtrees._tables.frames import require_columns
from recurtrees._tables.source import Source
from recurtrees._tables.units import length_in
from recurtrees.data.covariate import Covariate, take_subjects
from recurtrees.data.records.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    subjects: pl.DataFrame
    """One row per subject, sorted by id: id, entry, exit (Float64), death, in_stay (Boolean:
    still in a stay at exit), origin (time zero as a Date, or a Datetime in a unit finer than a
    day; null without dates), and after `EventData.since` also since (Float64)."""
    spells: pl.DataFrame
    """subject (UInt32: the row in `subjects`), start, stop (Float64), event (UInt32: the count at
    stop), at_risk (Boolean); sorted. Spells end only at an event, a discharge, a gap or exit."""
    covariates: Mapping[str, Covariate]
    repairs: pl.DataFrame
    """rule, id, detail: everything that was merged, clipped or set aside."""
    zero: Floats | None = None
    """Each subject's time zero on the input tables' clock, as `Clock.numbers` gives it."""
    source: Source | None = None
    """The user's table, for columns that are asked for later."""
    clock: Clock = field(default_factory=Clock)
    id_name: str = "id"
    """What the user's tables call the ids."""
    recipes: tuple[Recipe, ...] = ()
    """What `with_features` chose, for a fit to remember."""
    with_entrants: Self | None = None
    """The same cohort with those whose follow-up has only just begun, if there are any. Each has
    one spell of no length. They can be forecast, but have nothing to fit."""

    @property
    def unit(self) -> str | None:
        """The unit of time, or None for numbers whose unit was not stated."""
        return self.clock.unit

    def length(self, value: object, name: str) -> float:
        """`value`, a positive number or timedelta, in the data's unit. Errors call it `name`."""
        return length_in(self.unit, value, name)

    def snapped(self, times: Floats) -> Floats:
        """`times`, with each that equals an entry, event, discharge or exit but for rounding made
        exactly that time.
        """
        offset = 0.0 if self.zero is None or self.has_dates else ties.magnitude(self.zero)
        return ties.snapped(times, self.spell_ends, offset)

    @cached_property
    def spell_ends(self) -> Floats:
        """The distinct times at which spells start or stop, ascending."""
        return pl.concat([self.spells["start"], self.spells["stop"]]).unique().sort().to_numpy()

    def without_source(self) -> Self:
        """For a worker: only the columns that were named, and only these subjects."""
        return replace(self, source=None, with_entrants=None, repairs=self.repairs.clear())

    @property
    def has_deaths(self) -> bool:
        return self.subjects["death"].any()

    @property
    def has_dates(self) -> bool:
        return self.subjects["origin"][0] is not None

    def take(self, rows: ArrayLike) -> Self:
        """The subjects in these `rows` of `subjects`, which count from 0 and must ascend."""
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
            with_entrants=None,
        )


SomeCohort = TypeVar("SomeCohort", bound=Cohort)


def setting_entrants_aside(everyone: SomeCohort) -> SomeCohort:
    """Those with follow-up, and the rest in `with_entrants`. Entrants alone stay as they are."""
    followed = (everyone.subjects["exit"] > everyone.subjects["entry"]).to_numpy()
    if followed.all() or not followed.any():
        return everyone
    rest = everyone.take(np.flatnonzero(followed))
    return replace(rest, repairs=everyone.repairs, with_entrants=everyone)


def for_everyone(data: SomeCohort, change: Callable[[SomeCohort], SomeCohort]) -> SomeCohort:
    """A change that reaches the entrants too."""
    return setting_entrants_aside(change(cast(SomeCohort, data.with_entrants or data)))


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


def require_covariates(data: Cohort, names: Iterable[str]) -> None:
    require_columns(list(data.covariates), names, "the data's covariates")


def nominal_spells(subjects: int) -> pl.DataFrame:
    """(0, 1] without an event, for subjects of whom only the covariates matter."""
    return pl.DataFrame({"subject": np.arange(subjects, dtype=np.uint32)}).with_columns(
        start=0.0, stop=1.0, event=pl.lit(0, pl.UInt32), at_risk=True
    )


def events_and_stays(data: Cohort) -> pl.DataFrame:
    """The spells that end in an event or lie in a stay. Every discharge ends one of them."""
    return data.spells.filter((pl.col("event") > 0) | ~pl.col("at_risk"))
