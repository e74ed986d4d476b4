"""Baselines with a density, which likelihoods and forecasts at new times need."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import Positions
from recurtrees.cox.estimate import Hazard
from recurtrees.cox.formulation import Rows

# A piece of a forecast's baseline has at least this many events, where there are so many.
LEAST_EVENTS = 20


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Constant rates on pieces of time. A stratum's outer rates hold beyond its pieces."""

    first: Indices
    end: Indices
    """Stratum `s` has the pieces `first[s]:end[s]`. One without events has those of the one
    before."""
    start: Floats
    level: Floats
    """The cumulative hazard at each piece's start."""
    rate: Floats

    @staticmethod
    def of(hazard: Hazard, spans: Floats, cuts: Callable[[int], Positions]) -> "Piecewise":
        """`cuts(m)` divides a stratum's m jumps, from 0 to m. The pieces cover its span."""
        with_events, parts = np.flatnonzero(np.diff(hazard.strata) > 1), []
        for stratum in with_events:
            first, end = hazard.strata[stratum : stratum + 2].astype(int)
            slots = first + cuts(end - 1 - first)
            knots, levels = hazard.time[slots], hazard.cumulative[slots]
            knots[0], knots[-1] = spans[stratum]
            rates = np.diff(levels) / np.diff(knots).clip(np.finfo(float).tiny ** 0.5)
            parts.append((knots[:-1], levels[:-1], rates))
        ends = np.cumsum([0, *(len(part[0]) for part in parts)]).astype(np.uint32)
        source = (np.searchsorted(with_events, np.arange(len(spans)), "right") - 1).clip(0)
        pieces = map(np.concatenate, zip(*parts, strict=True))
        return Piecewise(ends[source], ends[source + 1], *pieces)

    @staticmethod
    def for_forecasts(hazard: Hazard, spans: Floats, events: float) -> "Piecewise":
        """Pieces start short and double, since rates change fastest early on."""
        ties = events / (len(hazard.time) - len(spans))

        def cuts(jumps: int) -> Positions:
            least = math.ceil(LEAST_EVENTS / ties)
            width = max(math.ceil((jumps * ties) ** (2 / 3) / ties), least)
            early = least * 2 ** np.arange(math.ceil(math.log2(width / least)))
            even = np.linspace(0, jumps, max(round(jumps / width), 1) + 1).astype(int)
            return np.union1d(early[2 * early <= even[1]], even)

        return Piecewise.of(hazard, spans, cuts)

    def pieces(self, stratum: Positions, time: Floats) -> Positions:
        """The last piece that starts before each time, or the stratum's first."""
        if len(self.first) == 1:
            return np.searchsorted(self.start[1:], time)
        low, high = self.first[stratum].astype(np.int64), self.end[stratum].astype(np.int64)
        for _ in range(int((self.end - self.first).max()).bit_length()):
            middle = (low + high) // 2
            begun = self.start[middle] < time
            low, high = np.where(begun, middle, low), np.where(begun, high, middle)
        return low

    def cumulative(self, stratum: Positions, time: Floats) -> Floats:
        piece = self.pieces(stratum, time)
        return np.asarray(self.level[piece] + self.rate[piece] * (time - self.start[piece]))


def stratum_spans(rows: Rows) -> Floats:
    """Each stratum's first and last time at risk."""
    first, last = np.full(rows.strata, np.inf), np.zeros(rows.strata)
    np.minimum.at(first, rows.stratum, rows.start)
    np.maximum.at(last, rows.stratum, rows.stop)
    return np.column_stack([first, last])


def smooth_baseline(hazard: Hazard, spans: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """The baseline rate at each row's stop, and its integral over the row.

    A stratum's m jumps are spread evenly over about m^(1/3) pieces with equally many jumps each.
    """
    smooth = Piecewise.of(
        hazard, spans, lambda m: np.linspace(0, m, math.ceil(m ** (1 / 3)) + 1).astype(int)
    )
    before, after = (smooth.cumulative(rows.stratum, t) for t in (rows.start, rows.stop))
    return smooth.rate[smooth.pieces(rows.stratum, rows.stop)], after - before
