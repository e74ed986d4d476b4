"""What a subject's earlier events amount to: their count, the latest one, and its stay."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.sorted_keys import Positions, keys_of, run_starts
from recurtrees.data.cohort import Cohort, spell_arrays
from recurtrees.data.covariate import Covariate


def with_history(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorted rows of subject, stop and event, with `prior_events`, the count of the subject's
    events in earlier rows, and `last_event`, the time of the latest of them or else 0."""
    first = run_starts(rows["subject"].to_numpy())
    events = rows["event"].to_numpy().astype(np.int64)
    before = events.cumsum() - events
    prior = before - np.maximum.accumulate(np.where(first, before, 0))
    latest = np.maximum.accumulate(np.where(events > 0, np.arange(len(events)), 0))
    last_event = np.where(prior > 0, rows["stop"].to_numpy()[np.roll(latest, 1)], 0.0)
    return rows.with_columns(prior_events=prior, last_event=last_event)


def event_count(data: Cohort) -> Covariate:
    """N(t-) as a covariate."""
    events = with_history(data.spells.filter(pl.col("event") > 0))
    changes = events.select("subject", time="stop", value=pl.col("prior_events") + pl.col("event"))
    return Covariate(pl.Series("value", np.zeros(data.subjects.height, np.int64)), changes)


class History(NamedTuple):
    """What is known at some times, the events at those very times included."""

    prior_events: Indices
    last_event: Floats
    in_stay_for: Floats
    """How long the stay that goes on just after the time has lasted. NaN outside a stay."""
    observed: Flags
    """Alive and under observation. One who is in a gap has left, for all that is known then."""


def history_at(data: Cohort, subject: Positions, time: Floats) -> History:
    """For any pairs of a row of `data.subjects` and a time."""
    spells, past = spell_arrays(data), with_history(data.spells)
    first, end = (spells.offsets[subject + step].astype(np.int64) for step in (0, 1))
    ends = keys_of(data.spells["subject"].to_numpy(), spells.stop)
    upcoming = np.searchsorted(ends, keys_of(subject, np.nan_to_num(time, nan=-np.inf)), "right")
    has_left = upcoming == end
    spell = upcoming - has_left
    begun = ~has_left & (spells.start[spell] <= time)
    ends_now = (upcoming > first) & (spells.stop[upcoming - 1] == time)
    last_events = spells.events[spell] * has_left
    last_event = np.where(last_events > 0, spells.stop[spell], past["last_event"].to_numpy()[spell])
    in_stay = np.where(
        has_left, data.subjects["in_stay"].to_numpy()[subject], begun & ~spells.at_risk[spell]
    )
    admitted = np.where(last_events > 0, last_event, spells.start[spell])
    return History(
        (past["prior_events"].to_numpy()[spell] + last_events).astype(np.uint32),
        last_event,
        np.where(in_stay, time - admitted, np.nan),
        (begun | ends_now) & ~(has_left & spells.death[subject]),
    )
