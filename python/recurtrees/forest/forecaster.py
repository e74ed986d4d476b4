"""Forecasts from trees that hold a life table in each leaf."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import Bins, Floats
from recurtrees._base.sorted_keys import Positions, keys_of
from recurtrees._runtime.execution import Execution
from recurtrees._tables.clock import elapsed
from recurtrees.data.cohort import events_and_stays
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.binning import Variable
from recurtrees.features.factors import Factor
from recurtrees.features.windows import Cut, Windows
from recurtrees.fits.starts import Starts
from recurtrees.forest.columns import Columns, columns_of
from recurtrees.forest.life_table import LifeTable

SINCE_DISCHARGE = "(time since discharge)"
STAY_QUANTILES = 32
BLOCK_STARTS = 16_384


@dataclass(frozen=True, eq=False)
class ForestForecaster:
    windows: Windows
    variables: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    ends: Floats
    """Of the periods, from a window's start."""
    rates: tuple[str, ...]
    """The fields of `Outcomes` that a leaf of the event trees holds. The others are zero."""
    event_trees: tuple[Bins, ...]
    death_trees: tuple[Bins, ...]
    stays: StayLengths
    follow_up: float
    """The longest in training."""

    def numbers(self, execution: Execution, starts: Starts, horizons: Floats) -> pl.DataFrame:
        cut = windows_at(self.windows, starts.data, starts.subject, starts.time)
        columns = columns_of(cut.windows, self.variables, self.factors, execution)
        values = np.empty((4, len(starts), len(horizons)))
        with execution.job(len(starts), "Forecasting") as running:
            for first in range(0, len(starts), BLOCK_STARTS):
                block = slice(first, first + BLOCK_STARTS)
                in_stay_for = cut.history.in_stay_for[block]
                binned = [x._replace(initial=x.initial[block]) for x in columns.binned]
                table = self._table(Columns(binned, columns.pooled), len(in_stay_for), execution)
                for place, horizon in enumerate(horizons):
                    values[:, block, place] = self._within(table, horizon, in_stay_for)
                running.advance(len(in_stay_for))
        return pl.DataFrame(values.reshape(4, -1).T, ["mean", "p_event", "p_death", "stay_time"])

    def _table(self, columns: Columns, count: int, execution: Execution) -> LifeTable:
        rates: dict[str, Floats] = {}
        for names, trees in ((self.rates, self.event_trees), (("deaths",), self.death_trees)):
            if trees:
                with execution.job() as running:
                    means = _native.forest_rates(trees, columns, count, running)
                by_name = means.reshape(count, len(names), -1).swapaxes(0, 1).astype(np.float64)
                rates |= dict(zip(names, by_name, strict=True))
        return LifeTable(self.ends, rates)

    def _within(self, table: LifeTable, horizon: float, in_stay_for: Floats) -> Floats:
        values = table.within(np.array([horizon]))
        staying = np.flatnonzero(~np.isnan(in_stay_for))
        if len(staying):
            # Nothing but death happens until discharge, and the rest follows as from a discharge.
            table, stay = table.take(staying), _rest_of_stay(self.stays, in_stay_for[staying])
            stay = stay.clip(max=horizon)
            mean, p_event, _, stay_time = table.within(horizon - stay)
            died = table.chance_of_death(stay)
            values[0, staying] = (mean * (1 - died)).mean(axis=0)
            values[1, staying] = (p_event * (1 - died)).mean(axis=0)
            values[3, staying] = (stay_time * (1 - died) + stay * (1 - died / 2)).mean(axis=0)
        return values


def _rest_of_stay(stays: StayLengths, so_far: Floats) -> Floats:
    """Equally likely lengths by stays. One that has outlasted all known stays begins afresh."""
    so_far = np.where(so_far < stays.lengths[-1], so_far, 0)
    longer = stays.chance_of_longer(so_far)
    shares = (np.arange(STAY_QUANTILES)[:, None] + 0.5) / STAY_QUANTILES
    ended = np.searchsorted(-stays.longer, -longer * shares).clip(max=len(stays.lengths) - 1)
    return np.asarray((stays.lengths[ended] - so_far).clip(0))


def windows_at(windows: Windows, data: EventData, subject: Positions, time: Floats) -> Cut:
    """With one more summary of the past: the time since discharge, which is negative in a stay."""
    cut = windows.starting_at(data, subject, time)
    returns = events_and_stays(data)
    entries = keys_of(np.arange(data.subjects.height), data.subjects["entry"].to_numpy())
    keys = np.append(entries, keys_of(returns["subject"].to_numpy(), returns["stop"].to_numpy()))
    keys.sort(kind="stable")
    latest = keys.imag[np.searchsorted(keys, keys_of(subject, time), "right") - 1]
    in_stay_for = cut.history.in_stay_for
    since = np.where(np.isnan(in_stay_for), elapsed(time, latest), -1 - in_stay_for)
    covariates = {**cut.windows.covariates, SINCE_DISCHARGE: Covariate.constant(pl.Series(since))}
    return cut._replace(windows=replace(cut.windows, covariates=covariates))
