"""The arguments and the result of `forecast`, for any model that can supply the numbers."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from recurtrees._base.arguments import as_list, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees._tables.ids import subject_rows
from recurtrees._tables.units import Length, is_timedelta, length_in
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import forecast_data
from recurtrees.fits.batches import in_batches
from recurtrees.fits.starts import Starts, read_starts

DEFAULT_HORIZON = 90.0
BYTES_PER_ROW = 200
START = "start"

Horizons: TypeAlias = Length | Iterable[Length] | None

Numbers: TypeAlias = Callable[[Starts, Floats], pl.DataFrame]
"""From starts and ascending horizons to mean, p_event, p_death, stay_time and any other columns,
by start and then horizon. Every pair has one row, or one for each draw. If starts differ in
their numbers of draws, a column `START` gives each row's start."""


def read_horizons(
    horizon: Horizons,
    follow_up: float,
    data: EventData | None = None,
    default: float = DEFAULT_HORIZON,
) -> Floats:
    """The distinct horizons, ascending. `follow_up` is the longest that the model was fitted to,
    and `data` has the unit in which to count a timedelta."""
    if horizon is None:
        if follow_up < default:
            raise DataError(
                f"The default `horizon` of {default:g} is longer than all the follow-up "
                f"that the model has seen, which is {follow_up:g}. Give `horizon` in the data's "
                "unit of time."
            )
        horizon = default
    listed: list[Length] = as_list(horizon)
    unit = forecast_data(data).unit if data is not None else None
    lengths = [length_in(unit, x, "horizon") if is_timedelta(x) else x for x in listed]
    horizons = sorted_times(cast(list[float], lengths), "horizon")
    if horizons[0] == 0:
        raise DataError("`horizon` must be above 0.")
    return horizons


def forecast_table(
    numbers: Numbers,
    data: EventData,
    horizons: Floats,
    at: At,
    execution: Execution,
) -> pl.DataFrame:
    """id, at, horizon and the model's numbers. With an executor, `numbers` is sent to it."""
    starts = read_starts(forecast_data(data), at)
    memory.require(
        BYTES_PER_ROW * len(starts) * len(horizons),
        f"A forecast from {len(starts):,} starts at {len(horizons):,} horizons",
        "Ask for fewer horizons, or for the subjects in batches.",
    )
    return for_starts(partial(_by_horizon, numbers, horizons), starts, execution)


def for_starts(
    work: Callable[[Starts], pl.DataFrame],
    starts: Starts,
    execution: Execution,
) -> pl.DataFrame:
    """`work` on all the starts, or on those of a batch of subjects at a time on the executor."""
    if execution.executor is None:
        return work(starts)
    data = starts.data
    ids = data.subjects["id"].gather(starts.subject)
    on_batch = partial(_on_batch, work, ids, starts.time)
    return in_batches(on_batch, data.take(np.unique(starts.subject)), execution)


def _on_batch(
    work: Callable[[Starts], pl.DataFrame], ids: pl.Series, time: Floats, data: EventData
) -> pl.DataFrame:
    subject = subject_rows(data.subjects["id"], ids, "`at`")
    rows = subject.drop_nulls().to_numpy().astype(np.int64)
    return work(Starts(data, rows, time[subject.is_not_null().to_numpy()]))


def _by_horizon(numbers: Numbers, horizons: Floats, starts: Starts) -> pl.DataFrame:
    values = numbers(starts, horizons)
    if START in values:
        start, values = values[START].to_numpy(), values.drop(START)
    else:
        start = np.arange(len(starts)).repeat(values.height // len(starts))
    rows = np.bincount(start)
    place = np.arange(len(start)) - (rows.cumsum() - rows)[start]
    horizon = pl.Series("horizon", horizons[place * len(horizons) // rows[start]])
    return pl.DataFrame([*starts.keys[start], horizon, *values])
