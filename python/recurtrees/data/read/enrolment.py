"""When each subject is observed: one or more spells of enrolment, with gaps between them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.sorted_keys import keys_of, ranges, run_ends, run_starts
from recurtrees.data.read.repairs import Repairs


class Enrolment(NamedTuple):
    """Spells (start, stop], sorted by subject and start."""

    subject: Indices
    start: Floats
    stop: Floats

    def where(self, kept: Flags) -> "Enrolment":
        return Enrolment(self.subject[kept], self.start[kept], self.stop[kept])

    def joined(self, slack: float, repairs: Repairs) -> "Enrolment":
        """With spells merged that overlap, or leave a gap of at most `slack`."""
        first = run_starts(self.subject)
        if first.all():
            return self
        reach = np.maximum.accumulate(keys_of(self.subject, self.stop)).imag
        gap = np.where(first, np.inf, self.start - np.roll(reach, 1))
        detail = "enrolment from {} to {} overlaps an earlier one; merged with it"
        repairs.add("merged_enrolment", gap < 0, self.subject, detail, self.start, self.stop)
        opens = gap > slack
        return Enrolment(self.subject[opens], self.start[opens], reach[run_ends(opens)])

    def observed(self) -> "Enrolment":
        """From time zero on. A subject who is never observed keeps one spell, of no length."""
        start = np.maximum(self.start, 0)
        stop = np.maximum(self.stop, start)
        lasts = stop > start
        never = np.bincount(self.subject, lasts)[self.subject] == 0
        return Enrolment(self.subject, start, stop).where(
            lasts | (never & run_starts(self.subject))
        )

    def ends(self) -> tuple[Floats, Floats]:
        """Each subject's entry and exit."""
        first = run_starts(self.subject)
        return self.start[first], self.stop[run_ends(first)]

    def cut(self, spells: pl.DataFrame, repairs: Repairs) -> pl.DataFrame:
        """The parts of the spells from entry to exit that lie outside the gaps."""
        if run_starts(self.subject).all():
            return spells
        subject, start, stop = (spells[name].to_numpy() for name in ("subject", "start", "stop"))
        starts, stops = keys_of(self.subject, self.start), keys_of(self.subject, self.stop)
        first = np.searchsorted(stops, keys_of(subject, start), "right")
        counts = np.searchsorted(starts, keys_of(subject, stop), "left") - first
        spell, within = np.repeat(np.arange(len(first)), counts), ranges(first, counts)
        ends_within = stop[spell] <= self.stop[within]
        lost = spells["event"].to_numpy() > 0
        lost[spell[ends_within]] = False
        repairs.add("in_gap", lost, subject, "event at {} is between enrolments; set aside", stop)
        return spells[spell].with_columns(
            start=np.maximum(start[spell], self.start[within]),
            stop=np.minimum(stop[spell], self.stop[within]),
            event=pl.col("event") * pl.Series(ends_within),
        )
