"""The `death` column of a table of subjects: a flag at exit, or a time."""

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats
from recurtrees._tables import columns
from recurtrees._tables.clock import Reading, read_times
from recurtrees._tables.frames import Column

STATUS_CODES = [*range(-1, 10), -9, -99, 77, 88, 97, 98, 99, 888, 999, 9999]
MOST_STATUS_CODES = 6
# Follow-up this short, in whole years say, has few times of death and all of them small.
SHORT_FOLLOW_UP = 10


def read_death(column: Column, exit: Reading, last_event: Floats) -> Flags | Reading:
    """Flags, or times of death with NaN for the living. `last_event` is each row's subject's."""
    values = column.values
    if values.dtype == pl.Boolean or columns.holds_words(values):
        return columns.flag_values(column).to_numpy()
    times = read_times(column, required=False)
    if times.dated or times.blank:
        return times
    known = ~np.isnan(times.values)
    if np.isin(times.values[known], [0, 1]).all() and not known.all():
        column.refuse(
            known & (times.values != exit.values),
            "has only 0, 1 and nulls, so it could be a flag or a time of death",
            "Make it a flag at exit with no nulls, as with `fill_null(0)`.",
        )
        return times
    if np.isin(times.values, [0, 1]).all() or (
        np.isin(times.values, [0, 1, 2]).all() and (times.values != exit.values).any()
    ):
        return columns.flag_values(column).to_numpy()
    if _is_status(times.values, exit, last_event):
        codes = np.unique(times.values[known]).astype(int).tolist()
        column.refuse(
            known,
            f"holds only the codes {codes}, so it seems to be a status and not a time of death",
            f"Make it a flag, as with `pl.col({values.name!r}).eq_missing({_likely_death(codes)})` "
            "if that is the code for death. If they are times, give them as the exits too.",
        )
    column.refuse(
        known.all() & (times.values == 0) & (exit.values > 0),
        "holds times of death, but seems to use 0 for the living",
        "Use null for the living, as with `replace(0, None)`.",
    )
    return times


def _is_status(deaths: Floats, exit: Reading, last_event: Floats) -> bool:
    known = ~np.isnan(deaths)
    codes = np.unique(deaths[known])
    if known.sum() < 2 or len(codes) > MOST_STATUS_CODES or not np.isin(codes, STATUS_CODES).all():
        return False
    if exit.dated:
        return True
    at_exit = np.isnan(exit.values) | np.isclose(deaths, exit.values)
    if at_exit[known].mean() >= 0.9 or not np.isin(codes, [0, 1, 2]).any():
        return False
    outlived = (last_event > deaths).sum()
    if outlived >= max(2, 0.2 * known.sum()):
        return True
    is_short = np.isin(exit.values[~np.isnan(exit.values)], range(SHORT_FOLLOW_UP + 1)).all()
    return bool(known.mean() > 0.5 and not is_short)


def _likely_death(codes: list[int]) -> int:
    return 1 if 0 in codes or 2 not in codes else 2
