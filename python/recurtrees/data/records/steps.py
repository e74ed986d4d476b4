"""Covariates as step functions of records, each of which acts only after its own time.

Every function takes rows of subject and time, and perhaps value, sorted in that order.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions, keys_of, run_ends, run_starts
from recurtrees._tables.clock import elapsed
from recurtrees.data.cohort import Cohort
from recurtrees.data.covariate import Covariate


class Steps(NamedTuple):
    """Sorted, at any times. Each value holds after its time, and NaN is missing."""

    subject: Positions
    time: Floats
    value: Floats


def flag(data: Cohort, rows: pl.DataFrame, lasts: float) -> Covariate:
    """1 for a while after each record."""
    return from_steps(data, _expiring(data, _ones(rows), lasts, 0.0))


def ever(data: Cohort, rows: pl.DataFrame) -> Covariate:
    """True after the first record. A Boolean takes a bit, which counts with hundreds of codes."""
    return from_steps(data, _ones(rows), dtype=pl.Boolean())


def _ones(rows: pl.DataFrame) -> Steps:
    return Steps(rows["subject"].to_numpy(), rows["time"].to_numpy(), np.ones(rows.height))


def latest(data: Cohort, rows: pl.DataFrame, lasts: float) -> Covariate:
    """Of several values at one time, the mean of numbers, or else the last."""
    subject, time, dtype = rows["subject"].to_numpy(), rows["time"].to_numpy(), rows["value"].dtype
    values = rows["value"].to_physical().to_numpy().astype(np.float64)
    starts = run_starts(subject, time)
    if dtype == pl.Float64 and not starts.all():
        first = np.flatnonzero(starts)
        values = np.add.reduceat(values, first) / np.diff(first, append=len(values))
    else:
        values = values[run_ends(starts)]
    steps = _expiring(data, Steps(subject[starts], time[starts], values), lasts, np.nan)
    return from_steps(data, steps, np.nan, dtype)


def moving_total(data: Cohort, rows: pl.DataFrame, opens: float, closes: float) -> Covariate:
    """The sum of the values, or without them the count, of records aged in (opens, closes]."""
    subject, time = rows["subject"].to_numpy(), rows["time"].to_numpy()
    steps = np.concatenate([keys_of(subject, _later(data, time, x)) for x in (opens, closes)])
    order = np.argsort(steps, kind="stable")
    # Records enter and leave in one order, so the window is always a slice of them.
    entered = (order < len(time)).cumsum()
    left = np.arange(1, len(order) + 1) - entered
    steps = steps[order]
    kept = run_ends(run_starts(steps)) & np.isfinite(steps.imag)
    steps, entered, left = steps[kept], entered[kept], left[kept]
    if "value" not in rows or rows.is_empty():
        totals = (entered - left).astype(np.float64)
    elif math.isinf(closes):
        running = rows.select(pl.col("value").cum_sum().over("subject")).to_series()
        totals = running.to_numpy()[entered - 1]
    else:
        # Each slice is summed afresh: a running total would keep the rounding of old records.
        bounds = np.column_stack([left, entered]).ravel()
        sums = np.add.reduceat(np.append(rows["value"].to_numpy(), 0), bounds)[::2]
        totals = np.where(entered > left, sums, 0)
    return from_steps(data, Steps(steps.real.astype(np.uint32), steps.imag, totals))


def _later(data: Cohort, time: Floats, delay: float) -> Floats:
    return time + delay if math.isinf(delay) else data.snapped(elapsed(time, -delay))


def _expiring(data: Cohort, steps: Steps, lasts: float, otherwise: float) -> Steps:
    """Values that each hold for a while, or until the next."""
    if math.isinf(lasts):
        return steps
    subject, time, values = steps
    expiry = _later(data, time, lasts)
    lapses = run_ends(run_starts(subject)) | (expiry < np.roll(time, -1))
    record = np.repeat(np.arange(len(time)), 1 + lapses)
    begins = run_starts(record)
    return Steps(
        subject[record],
        np.where(begins, time[record], expiry[record]),
        np.where(begins, values[record], otherwise),
    )


def from_steps(
    data: Cohort, steps: Steps, before: float = 0.0, dtype: pl.DataType | None = None
) -> Covariate:
    """`before` is the value until a subject's first step. Of steps at one time, the last wins.

    This stays in NumPy: with hundreds of codes, each Polars call's fixed cost would dominate.
    """
    subject, time, values = steps
    entry, exit = (data.subjects[end].to_numpy()[subject] for end in ("entry", "exit"))
    final = run_ends(run_starts(subject, time.clip(min=entry))) & (time <= exit)
    subject, time, values = subject[final], time[final], values[final]
    early = time <= entry[final]
    initial = np.full(data.subjects.height, before)
    initial[subject[early]] = values[early]
    previous = np.where(run_starts(subject), before, np.roll(values, 1))
    changed = ~early & (values != previous) & ~(np.isnan(values) & np.isnan(previous))
    changes = {
        "subject": subject[changed].astype(np.uint32),
        "time": time[changed],
        "value": _typed(values[changed], dtype),
    }
    return Covariate(_typed(initial, dtype), pl.DataFrame(changes))


def _typed(numbers: Floats, dtype: pl.DataType | None) -> pl.Series:
    values = pl.Series("value", numbers, nan_to_null=True)
    if isinstance(dtype, pl.Enum):
        return dtype.categories.cast(dtype).gather(values.cast(pl.UInt32)).alias("value")
    return values.cast(pl.Boolean) if dtype == pl.Boolean else values
