"""A baseline with a density, which events at new times need for a finite likelihood."""

import math

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees.cox.estimate import Hazard
from recurtrees.cox.layout import Rows


def stratum_spans(rows: Rows) -> Floats:
    """Each stratum's first and last time at risk."""
    first, last = np.full(rows.strata, np.inf), np.zeros(rows.strata)
    np.minimum.at(first, rows.stratum, rows.start)
    np.maximum.at(last, rows.stratum, rows.stop)
    return np.column_stack([first, last])


def smooth_baseline(hazard: Hazard, spans: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """The baseline rate at each row's stop, and its integral over the row.

    A stratum's m jumps are spread evenly over about m^(1/3) pieces with equally many jumps each.
    They cover the stratum's span, and the outer rates hold beyond it. A stratum without events
    takes the rates of the one before.
    """
    rate, exposure = np.empty(len(rows.stop)), np.empty(len(rows.stop))
    with_events = np.flatnonzero(np.diff(hazard.strata) > 1)
    source = with_events[(np.searchsorted(with_events, rows.stratum, "right") - 1).clip(0)]
    order = np.argsort(source, kind="stable")
    strata, firsts = np.unique(source[order], return_index=True)
    for stratum, own in zip(strata, np.split(order, firsts[1:]), strict=True):
        first, last = int(hazard.strata[stratum]), int(hazard.strata[stratum + 1]) - 1
        slots = np.linspace(first, last, math.ceil((last - first) ** (1 / 3)) + 1).astype(int)
        knots, levels = hazard.time[slots], hazard.cumulative[slots]
        knots[0], knots[-1] = spans[stratum]
        rates = np.diff(levels) / np.diff(knots).clip(np.finfo(float).tiny ** 0.5)
        times = np.stack([rows.start[own], rows.stop[own]])
        piece = np.searchsorted(knots[1:-1], times)
        integral = levels[piece] + rates[piece] * (times - knots[piece])
        rate[own], exposure[own] = rates[piece[1]], integral[1] - integral[0]
    return rate, exposure
