"""Expected events from time zero, for subjects whose covariates may follow their count."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import Positions, run_starts
from recurtrees._runtime.execution import Job
from recurtrees.cox.process import Process
from recurtrees.cox.strata import Strata
from recurtrees.data import formulas
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import Terms
from recurtrees.features.regression import log_risks

# Histories simulated in gap time. Where formulas have partners, each subject may need its own.
SHARED_PATHS, OWN_PATHS = 2**15, 2**12
# Formulas are evaluated at about this many pairs of partners' values and count at a time.
BATCH_PAIRS = 2**18


class Risks(NamedTuple):
    event: Floats
    death: Floats
    """Each subject's log relative risks, before any event."""
    group: Indices
    """Its row of `event_by_count`."""
    event_by_count: Floats
    death_by_count: Floats
    """The risk at each count of prior events, relative to that at none."""


class CountModel(NamedTuple):
    process: Process
    terms: Terms
    count_formulas: CountFormulas
    strata: Strata

    def means(self, data: EventData, times: Floats, running: Job) -> Floats:
        """By subject and time. The data must carry the formulas and the strata."""
        process, stored, values = self.process, self.count_formulas, entry_values(data)
        self.terms.warn_of_surprises(values)
        x = self.terms.design(values)
        event = log_risks(x, process.event_coefficients)
        death = log_risks(x, process.death_coefficients)
        counts = stored.most + 1 if process.death_by_count else 1
        death_by_count = np.arange(1.0, counts + 1) ** process.death_by_count
        paths = OWN_PATHS if stored.partners else SHARED_PATHS

        means = np.empty((values.height, len(times)))
        for stratum, subjects, opens in self._batches(values):
            by_count = self._by_count(data, values[subjects[opens]])
            group = opens.cumsum(dtype=np.uint32) - 1
            risks = Risks(event[subjects], death[subjects], group, by_count, death_by_count)
            own = process.of_stratum(stratum, self.strata.size)
            solved = _native.cox_means(own, risks, times, paths, running)
            means[subjects] = solved.reshape(-1, len(times))
        return means

    def _batches(self, values: pl.DataFrame) -> Iterator[tuple[int, Positions, np.ndarray]]:
        """A stratum, some of its subjects, and which of them opens a run with equal partners."""
        stratum, stored = self.strata.numbers(values), self.count_formulas
        group = np.zeros(values.height, np.uint32)
        if stored.partners:
            partners = pl.struct(pl.selectors.by_name(stored.partners))
            group = values.select(partners.rank("dense")).to_series().to_numpy()
        order = np.lexsort([group, stratum])
        opens = run_starts(stratum[order], group[order])
        batch = opens.cumsum() // max(BATCH_PAIRS // (stored.most + 1), 1)
        cuts = np.flatnonzero(run_starts(stratum[order], batch))[1:]
        for subjects, opening in zip(np.split(order, cuts), np.split(opens, cuts), strict=True):
            yield int(stratum[subjects[0]]), subjects, opening

    def _by_count(self, data: EventData, subjects: pl.DataFrame) -> Floats:
        stored = self.count_formulas
        terms, own = self.terms.only(stored.names)
        if not own.any():
            return np.ones((subjects.height, 1))
        subject, count = np.divmod(np.arange(subjects.height * (stored.most + 1)), stored.most + 1)
        inputs = subjects.select(pl.selectors.by_name(*stored.partners, *stored.names))
        x = terms.design(formulas.at_count(data, inputs[subject], pl.Series(count)))
        sums = log_risks(x - x[count == 0][subject], self.process.event_coefficients[own])
        return np.exp(sums).reshape(subjects.height, -1)
