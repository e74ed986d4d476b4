"""Covariates as step functions of records, each of which acts only after its own time.

Every function takes rows of subject and time, and perhaps value, sorted in that order.
"""

import math

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions, keys_of, run_ends, run_starts
from recurtrees._tables.clock import elapsed
from recurtrees.data.cohort import Cohort
from recurtrees.data.covariate import Covariate


def flag(data: Cohort, rows: pl.DataFrame, lasts: float) -> Covariate:
    """1 for a while after each record."""
    subject, time = rows["subject"].to_numpy(), rows["time"].to_numpy()
    return _expiring(data, subject, time, pl.Series(np.ones(len(time))), lasts, 0.0)


def ever(data: Cohort, rows: pl.DataFrame) -> Covariate:
    """True after the first record. A Boolean takes a bit, which counts with hundreds of codes."""
    first = rows.filter(run_starts(rows["subject"].to_numpy()))
    values = pl.repeat(True, first.height, eager=True)
    return from_steps(data, first["subject"].to_numpy(), first["time"].to_numpy(), values, False)


def latest(data: Cohort, rows: pl.DataFrame, lasts: float) -> Covariate:
    """Of several values at one time, the mean of numbers, or else the last."""
    subject, time, values = rows["subject"].to_numpy(), rows["time"].to_numpy(), rows["value"]
    starts = run_starts(subject, time)
    if values.dtype == pl.Float64 and not starts.all():
        first = np.flatnonzero(starts)
        counts = np.diff(first, append=len(values))
        values = pl.Series(np.add.reduceat(values.to_numpy(), first) / counts)
    else:
        values = values.filter(run_ends(starts))
    return _expiring(data, subject[starts], time[starts], values, lasts, None)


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
    return from_steps(data, steps.real.astype(np.uint32), steps.imag, pl.Series(totals), 0.0)


def _later(data: Cohort, time: Floats, delay: float) -> Floats:
    return time + delay if math.isinf(delay) else data.snapped(elapsed(time, -delay))


def _expiring(
    data: Cohort,
    subject: Positions,
    time: Floats,
    values: pl.Series,
    lasts: float,
    otherwise: float | None,
) -> Covariate:
    """Sorted values that each hold for a while, or until the next."""
    if math.isinf(lasts):
        return from_steps(data, subject, time, values, otherwise)
    expiry = _later(data, time, lasts)
    lapses = run_ends(run_starts(subject)) | (expiry < np.roll(time, -1))
    record = np.repeat(np.arange(len(time)), 1 + lapses)
    begins = run_starts(record)
    steps = values.extend_constant(otherwise, 1).gather(np.where(begins, record, len(values)))
    step_times = np.where(begins, time[record], expiry[record])
    return from_steps(data, subject[record], step_times, steps, otherwise)


def from_steps(
    data: Cohort, subject: Positions, time: Floats, values: pl.Series, before: float | None
) -> Covariate:
    """From sorted steps at any times, each holding after its time; of ties the last wins.

    `before` is the value until a subject's first step.
    """
    entry, exit = (data.subjects[end].to_numpy()[subject] for end in ("entry", "exit"))
    early = time <= entry
    final = run_ends(run_starts(subject, time.clip(min=entry)))
    at_entry, later = final & early, final & ~early & (time <= exit)
    initial = values.clear().extend_constant(before, data.subjects.height).rechunk()
    initial.scatter(subject[at_entry], values.filter(at_entry))
    return Covariate.from_changes(initial, subject[later], time[later], values.filter(later))
