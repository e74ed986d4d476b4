"""The `event` column of a table of intervals: counts, which a status must not be taken for."""

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags
from recurtrees._base.limits import MAX_EVENTS_AT_ONCE
from recurtrees._tables.columns import count_values
from recurtrees._tables.frames import Column

NEARLY_ALL = 0.9
MOST_CODES = 4
# Among this many events, even one 2 is more likely a death than a tie on the very last row.
MANY_EVENTS = 20
# The chance that true counts put all of one value on last rows.
UNLIKELY = 1e-4
_COUNTS = "If they are counts of events, pass `counts=True`."


def event_counts(column: Column) -> pl.Series:
    counts = count_values(column)
    column.refuse(
        (counts != counts.floor()) | ~counts.is_between(0, MAX_EVENTS_AT_ONCE),
        "has {}",
        f"It must be a flag, or a count of events from 0 to {MAX_EVENTS_AT_ONCE:,}.",
    )
    return counts.cast(pl.UInt32)


def refuse_status(column: Column, is_last: Flags, dies: Flags | None) -> None:
    """`is_last` marks each subject's last row, and `dies` the deaths if a column gives them."""
    counts, name = column.values.to_numpy(), f"pl.col({column.values.name!r})"
    several = counts > 1
    if not several.any():
        return
    if counts.min() == 1 and counts.max() == 2:
        column.refuse(
            several,
            "holds only 1 and 2, which looks like a status",
            f"Recode it, as with `{name} == 2` if 1 is censored and 2 an event, or as an event "
            f"and a `death` if 2 is death. {_COUNTS}",
        )
    rows = np.bincount(counts[several])
    last_rows = np.bincount(counts[several & is_last], minlength=len(rows))
    enough = rows.sum() > 1 or (counts == 1).sum() >= MANY_EVENTS
    # With deaths in a column of their own, a few ties on last rows need no other explanation.
    may_be_deaths = enough and (dies is None or (dies == several).all())
    terminal = (last_rows >= NEARLY_ALL * rows) & (is_last.mean() ** last_rows < UNLIKELY)
    if may_be_deaths and last_rows.sum() >= NEARLY_ALL * rows.sum():
        terminal = rows > 0
    if terminal.any() and np.count_nonzero(rows) <= MOST_CODES:
        codes = np.flatnonzero(terminal).tolist()
        column.refuse(
            np.isin(counts, codes),
            f"has {codes} only, or nearly only, on last rows, like a status with a code for death",
            f"Split it, as with `with_columns(event={name} == 1, death={name}.is_in({codes}))`, "
            f'and pass `event="event", death="death"`. {_COUNTS}',
        )
