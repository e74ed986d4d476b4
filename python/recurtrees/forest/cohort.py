"""A cohort as the forest reads it."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recurtrees.data.arrays import BinnedArrays, Floats, Indices, SpellArrays, spell_arrays
from recurtrees.data.encoding import Variable, encode
from recurtrees.data.event_data import EventData


class ForestCohort(NamedTuple):
    spells: SpellArrays
    covariates: list[BinnedArrays]
    grid: Floats
    """The training times at which a curve can change."""
    time_varying: bool

    @property
    def subjects(self) -> int:
        return len(self.spells.death)

    @property
    def most_units(self) -> int:
        """A bound on the stretches of constant covariates."""
        return self.subjects + sum(len(covariate.times) for covariate in self.covariates)

    def block(self, first: int, size: int) -> "ForestCohort":
        """Up to `size` consecutive subjects."""
        subjects, spells = slice(first, first + size), self.spells
        offsets, rows = _owned(spells.offsets, subjects)
        columns = spells.start[rows], spells.stop[rows], spells.events[rows], spells.at_risk[rows]
        return self._replace(
            spells=SpellArrays(offsets, *columns, spells.death[subjects]),
            covariates=[_covariate_block(covariate, subjects) for covariate in self.covariates],
        )

    def fingerprint(self) -> str:
        """A digest of everything that the trees read, in the subjects' order."""
        digest = hashlib.sha256()
        changing = (part for c in self.covariates for part in (c.initial, c.times, c.values))
        for array in (*self.spells, *changing, *(c.offsets for c in self.covariates)):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def forest_cohort(
    data: EventData, variables: Sequence[Variable], grid: Floats, time_varying: bool
) -> ForestCohort:
    known = data if time_varying else data.at_entry()
    return ForestCohort(spell_arrays(data), encode(variables, known), grid, time_varying)


def time_grid(data: EventData, time_varying: bool) -> Floats:
    """The distinct times of events and, for a mean count, of deaths."""
    times = [data.spells["stop"].filter(data.spells["event"] > 0).to_numpy()]
    if not time_varying:
        times.append(data.subjects["exit"].filter(data.subjects["death"]).to_numpy())
    return np.unique(np.concatenate(times))


def _owned(offsets: Indices, subjects: slice) -> tuple[Indices, slice]:
    """The subjects' offsets counted from zero, and the rows that they own."""
    if not len(offsets):
        return offsets, slice(0)
    own = offsets[subjects.start : subjects.stop + 1]
    return own - own[0], slice(own[0], own[-1])


def _covariate_block(covariate: BinnedArrays, subjects: slice) -> BinnedArrays:
    offsets, rows = _owned(covariate.offsets, subjects)
    return covariate._replace(
        initial=covariate.initial[subjects],
        offsets=offsets,
        times=covariate.times[rows],
        values=covariate.values[rows],
    )
