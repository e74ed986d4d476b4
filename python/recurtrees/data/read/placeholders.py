"""Times that stand for "none" or "not yet", such as 1900-01-01 and 2099-12-31."""

from datetime import date

import numpy as np

from recurtrees._base.arrays import Flags, Floats
from recurtrees._tables.clock import Reading
from recurtrees._tables.frames import Column

# In days. Years shifted for privacy lie in the future too, but with their events.
FAR_DAYS = 15 * 365
_EPOCH = date(1970, 1, 1)
_FIRST_DAYS = [
    (day - _EPOCH).days
    for day in [
        date(1899, 12, 30),
        date(1899, 12, 31),
        *(date(y, 1, 1) for y in (1800, 1900, 1901, 1960, 1970)),
    ]
]
# The last days of 2099, 2999 and 9999 as spreadsheets, SAS and R count them, and full fields.
_LAST_NUMBERS = [
    *(
        (date(year, 12, 31) - zero).days
        for year in (2099, 2999, 9999)
        for zero in (date(1899, 12, 30), date(1960, 1, 1), _EPOCH)
    ),
    *(10**digits - 1 for digits in range(4, 16)),
    *(2**bits - 1 for bits in (15, 16, 31, 32)),
]


def refuse_far_exits(
    column: Column, exit: Reading, followed: Floats, seen: Floats, seen_after: Floats
) -> None:
    """Refuse exits far beyond all that happens in the cohort.

    `followed` is each exit as a time since zero, or NaN where it does not end follow-up. `seen` has
    the entries, events and deaths as `exit` gives times, and `seen_after` as times since zero.
    """
    open_ended = ~np.isnan(followed)
    if exit.dated:
        horizon = max(np.nanmax(seen) + FAR_DAYS, (date.today() - _EPOCH).days)
        far = open_ended & (exit.values > horizon)
    else:
        far = open_ended & (exit.values == exit.values.max(where=open_ended, initial=-np.inf))
        far &= far.any() and _is_far_number(exit.values[far][0], followed, far, seen_after)
    if not far.any():
        return
    column.refuse(
        far,
        "has {}, far beyond every event, so it seems to be a placeholder for an open end",
        "Replace it with the last time that the records cover, as with "
        f"`pl.col({exit.name!r}).replace({_first(column, far)}, last_time)`.",
    )


def _is_far_number(value: float, followed: Floats, far: Flags, seen_after: Floats) -> bool:
    """The less a number looks like a placeholder, the wider the gap before it must be."""
    others = followed[~far & ~np.isnan(followed)]
    first = seen_after.min()
    reach, length = others.max(initial=seen_after.max()) - first, followed[far].min() - first
    if value in _LAST_NUMBERS:
        return bool(length > 2 * reach)
    if length < 999 or length <= 10 * reach:
        return False
    well_seen = len(np.unique(seen_after)) >= 10
    if value == 999:
        return well_seen
    return bool((length > 20 * reach and len(others) >= 3) or (length > 100 * reach and well_seen))


def refuse_far_entries(column: Column, entry: Reading) -> None:
    if not entry.dated:
        return
    first = entry.values == entry.values.min()
    if entry.values.min() in _FIRST_DAYS and not first.all():
        column.refuse(
            first & (entry.values[~first].min() > entry.values + FAR_DAYS),
            "has {}, long before every other entry, so it seems to be a placeholder",
            "Fill in the real dates, or drop those subjects.",
        )


def refuse_before_entry(column: Column, times: Reading, early: Flags, instead: str) -> None:
    """`instead` is what a placeholder should be, as code."""
    if not early.any():
        return
    values = times.values[early]
    is_mark = values[0] in _FIRST_DAYS if times.dated else values[0] <= 0
    if is_mark and (values == values[0]).all():
        mark = _first(column, early)
        column.refuse(
            early,
            "is before entry, where {} seems to be a placeholder",
            f"Replace it, as with `pl.col({times.name!r}).replace({mark}, {instead})`.",
        )
    column.refuse(early, "is before entry", "Correct or drop them.")


def _first(column: Column, where: Flags) -> str:
    return repr(column.values.filter(where)[0])
