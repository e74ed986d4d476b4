"""Forecasts from the hazards that lie ahead of each start."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees.cox.smoothing import Piecewise
from recurtrees.data.stay_lengths import StayLengths

# The first step is this share of the first band. Each later one is as long as all before it.
FIRST_STEP = 1 / 4


class Ahead(NamedTuple):
    """One hazard, for each start."""

    baseline: Piecewise
    stratum: Positions
    clock: Floats
    """The baseline's time at the start."""
    risk: Floats
    """By band of time since the start, then start."""

    def over(self, begin: float, end: float, band: int) -> Floats:
        low, high = (self.baseline.cumulative(self.stratum, self.clock + x) for x in (begin, end))
        return np.asarray(self.risk[min(band, len(self.risk) - 1)] * (high - low).clip(0))


@dataclass(frozen=True)
class Totals:
    mean: Floats
    p_event: Floats
    alive: Floats
    without_event: Floats
    """The chance of no event yet, for one who is alive."""
    stay_time: Floats
    """By horizon, then start."""


@dataclass(frozen=True, eq=False)
class Outlook:
    events: Ahead | None
    """The rate among the living who have left the stay that they were in at the start."""
    first_event: Ahead | None
    death: Ahead | None
    bands: Floats
    """The times since the start at which the relative risks change, in ratios that are powers of
    two so that no step straddles one."""
    stays: StayLengths
    in_stay_for: Floats
    tick: float
    """The least time between events if they lie on a grid, or else 0."""
    lost_per_event: float = 0.0
    """The mean stay, if `events` is a rate per time at risk."""

    def table(self, horizons: Floats) -> pl.DataFrame:
        """mean, p_event, p_death, stay_time, by start and then horizon.

        The steps do not depend on the horizons, so neither does the answer for any one of them.
        """
        zeros, ones = np.zeros(len(self.in_stay_for)), np.ones(len(self.in_stay_for))
        totals = Totals(zeros, zeros, ones, ones, np.zeros((len(horizons), len(zeros))))
        begin, end, found = 0.0, FIRST_STEP * float(self.bands[0]), []
        for index, horizon in enumerate(horizons):
            while end < horizon:
                totals = self._step(totals, begin, end, horizons[index:])
                begin, end = end, 2 * end
            own = replace(totals, stay_time=totals.stay_time[:1])
            last = self._step(own, begin, horizon, horizons[index : index + 1])
            p_event, stay_time = np.minimum(last.p_event, last.mean), last.stay_time[0]
            found.append([last.mean, p_event, 1 - last.alive, stay_time.clip(0, horizon)])
            totals = replace(totals, stay_time=totals.stay_time[1:])
        columns = np.transpose(found, (1, 2, 0)).reshape(4, -1)
        return pl.DataFrame(columns, ["mean", "p_event", "p_death", "stay_time"], orient="col")

    def _step(self, totals: Totals, begin: float, end: float, horizons: Floats) -> Totals:
        band, length = int(np.searchsorted(self.bands, begin, "right")), end - begin
        rise, first, death = (
            np.zeros(1) if hazard is None else hazard.over(begin, end, band)
            for hazard in (self.events, self.first_event, self.death)
        )
        alive, staying = totals.alive * _mean_survival(death), self._staying(begin, end)
        rise = np.minimum(rise, length / self.tick if self.tick else np.inf)
        events = alive * (1 - staying) * rise / (1 + self.lost_per_event * rise / length)
        waiting = (totals.without_event - staying).clip(0)
        later_stays = _time_in_stay(self.stays, horizons - (begin + end) / 2)
        return Totals(
            totals.mean + events,
            totals.p_event + totals.alive * waiting * first * _mean_survival(first + death),
            totals.alive * np.exp(-death),
            totals.without_event + waiting * np.expm1(-first),
            totals.stay_time + alive * staying * length + np.outer(later_stays, events),
        )

    def _staying(self, begin: float, end: float) -> Floats:
        """The share of a span that is expected to fall in the stay that goes on at the start."""
        shares, inside = np.zeros(len(self.in_stay_for)), ~np.isnan(self.in_stay_for)
        lasted, stays = self.in_stay_for[inside], self.stays
        longer = stays.chance_of_longer(lasted)
        left = _time_in_stay(stays, lasted + end) - _time_in_stay(stays, lasted + begin)
        shares[inside] = left / (np.where(longer > 0, longer, np.inf) * (end - begin))
        return shares.clip(0, 1)


def _time_in_stay(stays: StayLengths, within: Floats) -> Floats:
    """The mean of the lesser of a stay's length and `within`."""
    lengths = np.append(0, stays.lengths)
    integral = np.append(0, np.diff(lengths) * np.append(1, stays.longer[:-1])).cumsum()
    return np.asarray(np.interp(within, lengths, integral))


def _mean_survival(hazard: Floats) -> Floats:
    """Over a span in which this much hazard accrues evenly."""
    hazard = hazard.clip(np.finfo(float).tiny)
    return np.asarray(-np.expm1(-hazard) / hazard)
