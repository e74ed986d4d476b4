"""A cohort as the forest reads it."""

from typing import NamedTuple

import numpy as np

from recurtrees._base.arrays import Floats, SpellArrays
from recurtrees._base.fingerprint import fingerprint
from recurtrees.data.event_data import EventData
from recurtrees.forest.columns import Columns


class ForestCohort(NamedTuple):
    spells: SpellArrays
    columns: Columns
    grid: Floats
    """The training times at which a curve can change."""
    time_varying: bool

    @property
    def subjects(self) -> int:
        return len(self.spells.death)

    @property
    def most_units(self) -> int:
        """A bound on the stretches of constant covariates."""
        return self.subjects + sum(len(covariate.times) for covariate in self.columns.binned)

    def fingerprint(self) -> str:
        """Of everything that the trees read, in the subjects' order. Saved forests hold it, so the
        list stays as it is when these tuples gain fields."""
        s = self.spells
        covariates = [
            (x.bins, x.categorical, x.has_missing, x.initial, x.offsets, x.times, x.values)
            for x in self.columns.binned
        ]
        return fingerprint((s.offsets, s.start, s.stop, s.events, s.at_risk, s.death, covariates))


def time_grid(data: EventData, time_varying: bool) -> Floats:
    """The distinct times of events and, for a mean count, of deaths."""
    times = [data.spells["stop"].filter(data.spells["event"] > 0).to_numpy()]
    if not time_varying:
        times.append(data.subjects["exit"].filter(data.subjects["death"]).to_numpy())
    return np.unique(np.concatenate(times))
