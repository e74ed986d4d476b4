"""The one rule for when two times are equal: they differ by no more than rounding error.

That error is measured against the largest time in play, since a small time is often the difference
of two large ones.
"""

import numpy as np

from recurtrees._base.arrays import Floats

# About 450 units in the last place, which covers long sums and numbers printed to 15 digits.
RELATIVE_ERROR = 1e-13
# However large the times, whole numbers stay apart.
LARGEST_ERROR = 1e-3


def magnitude(times: Floats) -> float:
    return float(np.abs(times).max(where=np.isfinite(times), initial=0))


def are_whole(times: Floats) -> bool:
    # Fractional times nearly always show it in their first few.
    return not any((np.floor(part) < part).any() for part in (np.ravel(times)[:64], times))


def _tolerance(times: Floats, offset: float) -> float:
    return min(RELATIVE_ERROR * (magnitude(times) + offset), LARGEST_ERROR)


def merged(times: Floats, offset: float = 0.0) -> Floats:
    """Equal times become the earliest of them, or 0 if that is one. NaN and infinity stay.

    `offset` is the size of what was subtracted to get the times.
    """
    if are_whole(times):
        return times
    tolerance = _tolerance(times, offset)
    times = np.where(np.abs(times) <= tolerance, 0.0, times)
    distinct = np.unique(times[np.isfinite(times)])
    apart = np.diff(distinct, prepend=-np.inf) > tolerance
    if not apart.all():
        kept, moved = distinct[apart], np.isin(times, distinct[~apart])
        times[moved] = kept[np.searchsorted(kept, times[moved]) - 1]
    return times


def snapped(times: Floats, known: Floats, offset: float = 0.0) -> Floats:
    """Each time that equals one of the ascending `known` times becomes exactly that time."""
    if not len(known) or (are_whole(times) and are_whole(known)):
        return times
    tolerance = _tolerance(known, offset)
    nearest = known[np.searchsorted(known, times - tolerance).clip(max=len(known) - 1)]
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(nearest - times) <= tolerance, nearest, times)
