"""What followed the start of each window, as life tables over periods that grow longer."""

from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees._base.arrays import Floats
from recurtrees.data.cohort import Cohort
from recurtrees.fits.follow_up import FollowUp

Table: TypeAlias = NDArray[np.float32]
"""Windows by periods."""

PERIODS = 16
# The first period is at most this share of all, and at most this quantile of the events' waits.
FIRST_SHARE, FIRST_QUANTILE = 1 / 400, 0.1
LEAST_FIRST_SHARE = 1e-5


class Rate(NamedTuple):
    amounts: Table
    exposures: Table
    """The share of the period for which a window that entered it was not lost to follow-up."""


class Outcomes(NamedTuple):
    """Among those alive at a period's start or, for the last two, alive without an event."""

    events: Rate
    stay_time: Rate
    deaths: Rate
    first_events: Rate
    deaths_first: Rate


def resolution(data: Cohort) -> float:
    """The greatest common divisor of the times, or 0 if they are not whole numbers."""
    times = np.append(data.spells["start"], data.spells["stop"])
    is_whole = (times == times.round()).all() and np.abs(times).max() < 2**53
    return float(np.gcd.reduce(times.astype(np.int64))) if is_whole else 0.0


def period_ends(data: Cohort, longest: float, tick: float) -> Floats:
    waits = data.spells.filter(pl.col("event") > 0).select(pl.col("stop") - pl.col("start"))
    first = min(FIRST_SHARE * longest, waits.to_series().quantile(FIRST_QUANTILE) or longest)
    ends = np.geomspace(max(first, tick, LEAST_FIRST_SHARE * longest), longest, PERIODS)
    return np.unique(np.maximum((ends / tick).round(), 1) * tick if tick else ends)


def outcomes_of(seen: FollowUp, ends: Floats) -> Outcomes:
    events, stay_time = np.empty((2, len(seen.start), len(ends)), np.float32)
    before = np.zeros((2, 1))
    for period, end in enumerate(ends):
        totals = np.array(seen.totals(end))
        (events[:, period], stay_time[:, period]), before = totals - before, totals
    length, died, wait = seen.length, seen.died, seen.first_event
    had_event = np.isfinite(wait)
    alive = _exposures(length, died, ends)
    event_free = _exposures(np.minimum(wait, length), had_event | died, ends)
    return Outcomes(
        Rate(events, alive),
        Rate(stay_time, alive),
        Rate(_period_of(np.where(died, length, np.inf), ends), alive),
        Rate(_period_of(wait, ends), event_free),
        Rate(_period_of(np.where(died & ~had_event, length, np.inf), ends), event_free),
    )


def _period_of(wait: Floats, ends: Floats) -> Table:
    return np.eye(len(ends) + 1, len(ends), dtype=np.float32)[np.searchsorted(ends, wait)]


def _exposures(length: Floats, is_settled: NDArray[np.bool_], ends: Floats) -> Table:
    """A settled outcome is known for the whole of its period."""
    known_for = np.where(is_settled, np.append(ends, np.inf)[np.searchsorted(ends, length)], length)
    return periods_covered(known_for, ends).clip(max=1).astype(np.float32)


def periods_covered(wait: Floats, ends: Floats) -> Floats:
    """The share of each period within each wait. The last goes on, so its share can pass 1."""
    widths = np.diff(ends, prepend=0)
    shares = (wait[..., None] - (ends - widths)) / widths
    return np.asarray(shares.clip(0, np.append(np.ones(len(ends) - 1), np.inf)))
