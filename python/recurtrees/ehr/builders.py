"""Indicators, moving windows and carried-forward values (Sparapani et al., appendix G)."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees._base.arguments import number_between, whole_number
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_TIME
from recurtrees._base.sorted_keys import Positions, keys_of, run_ends, run_starts
from recurtrees._tables.clock import elapsed
from recurtrees._tables.columns import covariate_values, number_values
from recurtrees._tables.frames import Frame, as_polars
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import Builder, EventData
from recurtrees.ehr.records import Records, column_of, from_steps


def ever(table: Frame, *, time: str = "time", id: str | None = None) -> Builder:
    """1 after the subject's first record, and 0 until then."""
    return _Recent(Records(as_polars(table), time, id), math.inf)


def recent(
    table: Frame, *, time: str = "time", within: float = 270, id: str | None = None
) -> Builder:
    """1 on (d, d + within] for a record dated d, and 0 otherwise."""
    return _Recent(Records(as_polars(table), time, id), number_between("within", within, 0))


def window_sum(
    table: Frame,
    *,
    time: str = "time",
    value: str = "value",
    window: tuple[int, int | None] = (31, 90),
    id: str | None = None,
) -> Builder:
    """The sum of values dated 31 to 90 days ago, both included; 0 if there are none.

    `window=(1, None)` sums all earlier records.
    """
    return _Window(Records(as_polars(table), time, id), value, *_delays(window))


def window_count(
    table: Frame,
    *,
    time: str = "time",
    window: tuple[int, int | None] = (31, 90),
    id: str | None = None,
) -> Builder:
    """The number of records in a window, which is given as for `window_sum`."""
    return _Window(Records(as_polars(table), time, id), None, *_delays(window))


def last_value(
    table: Frame,
    *,
    time: str = "time",
    value: str = "value",
    expires: float | None = 180,
    id: str | None = None,
) -> Builder:
    """A value dated d holds on (d, d + expires] unless a newer one comes, and is then missing.

    `expires=None` never expires. Null values are skipped. Of several values at one time, numbers
    give their mean, flags give true if any is, and categories give the level that sorts last.
    """
    lasts = math.inf if expires is None else number_between("expires", expires, 0)
    return _LastValue(Records(as_polars(table), time, id), value, lasts)


def at_entry(builder: Builder) -> Builder:
    """Another builder's value at entry, held fixed: a baseline covariate."""
    if not isinstance(builder, Builder):
        raise DataError(f"`at_entry` takes an `rt.ehr` builder, not {type(builder).__name__}.")
    return _AtEntry(builder)


def _delays(window: tuple[int, int | None]) -> tuple[float, float]:
    """How long after its date a record starts, and stops, counting."""
    if not isinstance(window, tuple | list) or len(window) != 2:
        raise DataError(f"`window` must be a pair such as (31, 90), not {window!r}.")
    first = whole_number("window[0]", window[0], 1, int(MAX_TIME))
    if window[1] is None:
        return first - 1, math.inf
    return first - 1, whole_number("window[1]", window[1], first, int(MAX_TIME))


def _expiring(
    data: EventData,
    subject: Positions,
    time: Floats,
    values: pl.Series,
    lasts: float,
    otherwise: float | None,
) -> Covariate:
    """Sorted values that each hold for a while, or until the next."""
    if math.isinf(lasts):
        return from_steps(data, subject, time, values, otherwise)
    expiry = elapsed(time, -lasts)
    lapses = run_ends(run_starts(subject)) | (expiry < np.roll(time, -1))
    record = np.repeat(np.arange(len(time)), 1 + lapses)
    begins = run_starts(record)
    steps = values.extend_constant(otherwise, 1).gather(np.where(begins, record, len(values)))
    step_times = np.where(begins, time[record], expiry[record])
    return from_steps(data, subject[record], step_times, steps, otherwise)


@dataclass(frozen=True, eq=False)
class _Recent:
    records: Records
    within: float

    def build(self, data: EventData) -> Covariate:
        rows = self.records.read(data).sort("subject", "time")
        subject, time = (column.to_numpy() for column in rows)
        return _expiring(data, subject, time, pl.Series(np.ones(len(time))), self.within, 0.0)


@dataclass(frozen=True, eq=False)
class _LastValue:
    records: Records
    value: str
    lasts: float

    def build(self, data: EventData) -> Covariate:
        rows = self.records.read(data, value=self.value)
        column = column_of(data, rows, "value", self.value)
        # One results column often serves many tests, so a numeric test's rows come as text.
        numeric = column.values.dtype == pl.String and column.values.str.contains(r"^\d+$").all()
        values = number_values(column) if numeric else covariate_values(column.values, column.ids)
        rows = rows.with_columns(value=values)
        rows = rows.drop_nulls().sort("subject", "time", "value")
        subject, time, values = rows["subject"].to_numpy(), rows["time"].to_numpy(), rows["value"]
        starts = run_starts(subject, time)
        if values.dtype == pl.Float64 and not starts.all():
            first = np.flatnonzero(starts)
            counts = np.diff(first, append=len(values))
            values = pl.Series(np.add.reduceat(values.to_numpy(), first) / counts)
        else:
            values = values.filter(run_ends(starts))
        return _expiring(data, subject[starts], time[starts], values, self.lasts, None)


@dataclass(frozen=True, eq=False)
class _Window:
    records: Records
    value: str | None
    opens: float
    closes: float

    def build(self, data: EventData) -> Covariate:
        if self.value is None:
            rows = self.records.read(data)
        else:
            rows = self.records.read(data, value=self.value)
            rows = rows.with_columns(
                value=number_values(column_of(data, rows, "value", self.value))
            )
        rows = rows.drop_nulls().sort(pl.all())
        subject, time = rows["subject"].to_numpy(), rows["time"].to_numpy()
        edges = [keys_of(subject, elapsed(time, -delay)) for delay in (self.opens, self.closes)]
        steps = np.concatenate(edges)
        order = np.argsort(steps, kind="stable")
        # Records enter and leave in one order, so the window is always a slice of them.
        entered = (order < len(time)).cumsum()
        left = np.arange(1, len(order) + 1) - entered
        steps = steps[order]
        kept = run_ends(run_starts(steps)) & np.isfinite(steps.imag)
        steps, entered, left = steps[kept], entered[kept], left[kept]
        if self.value is None or rows.is_empty():
            totals = (entered - left).astype(np.float64)
        elif math.isinf(self.closes):
            running = rows.select(pl.col("value").cum_sum().over("subject")).to_series()
            totals = running.to_numpy()[entered - 1]
        else:
            # Each slice is summed afresh: a running total would keep the rounding of old records.
            bounds = np.column_stack([left, entered]).ravel()
            sums = np.add.reduceat(np.append(rows["value"].to_numpy(), 0), bounds)[::2]
            totals = np.where(entered > left, sums, 0)
        return from_steps(data, steps.real.astype(np.uint32), steps.imag, pl.Series(totals), 0.0)


@dataclass(frozen=True, eq=False)
class _AtEntry:
    builder: Builder

    def build(self, data: EventData) -> Covariate:
        return self.builder.build(data).frozen()
