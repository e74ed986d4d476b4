"""Indicators, moving windows and carried-forward values (Sparapani et al., appendix G)."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.columns import covariate_values, holds_flags
from recurtrees._tables.frames import Column, Frame, as_polars
from recurtrees._tables.units import Length, is_timedelta, length_in
from recurtrees.data.cohort import Cohort
from recurtrees.data.event_data import Builder
from recurtrees.data.records import steps
from recurtrees.data.records.lengths import DefaultDays, checked_length, in_unit_of
from recurtrees.data.records.report import Built, RecordBuilder, run
from recurtrees.data.records.table import Records, column_of, is_measured, measured_values

Window: TypeAlias = tuple[Length, Length | None]

WITHIN, EXPIRES, WINDOW = DefaultDays(270), DefaultDays(180), (DefaultDays(31), DefaultDays(90))
# A value holds only after its step. To include its near end, a window opens this share early.
EARLY = 1e-6


def ever(table: Frame, *, time: str = "time", id: str | None = None) -> Builder:
    """1 after the subject's first record in `table`, and 0 until then.

    `time` and `id` name its columns; by default `id` is named as in the cohort.
    """
    return _Recent(Records(as_polars(table), time, id), None)


def recent(
    table: Frame, *, time: str = "time", within: Length = WITHIN, id: str | None = None
) -> Builder:
    """1 on (d, d + `within`] for a record of `table` dated d, and 0 otherwise.

    `time` and `id` name its columns; by default `id` is named as in the cohort. `within` is a
    number in the cohort's unit of time or a timedelta, by default 270 days.
    """
    return _Recent(Records(as_polars(table), time, id), checked_length(within, "within"))


def window_sum(
    table: Frame,
    *,
    time: str = "time",
    value: str = "value",
    window: Window = WINDOW,
    id: str | None = None,
) -> Builder:
    """The sum of the values in `table` whose age lies in `window`, or 0 if there are none.

    `time`, `value` and `id` name its columns; by default `id` is named as in the cohort. `window`
    is by default 31 to 90 days ago, both included. Whole numbers count whole units of time, so
    `window=(1, None)` sums all earlier records. Fractions and timedeltas are exact ages.
    """
    return _Window(Records(as_polars(table), time, id), value, *_ends(window))


def window_count(
    table: Frame, *, time: str = "time", window: Window = WINDOW, id: str | None = None
) -> Builder:
    """The number of records in `table` whose age lies in `window`.

    `window`, `time` and `id` are as for `window_sum`.
    """
    return _Window(Records(as_polars(table), time, id), None, *_ends(window))


def last_value(
    table: Frame,
    *,
    time: str = "time",
    value: str = "value",
    expires: Length | None = EXPIRES,
    id: str | None = None,
) -> Builder:
    """The latest value in `table`. One dated d holds on (d, d + `expires`] unless a newer one
    comes, and is then missing.

    `time`, `value` and `id` name its columns; by default `id` is named as in the cohort. `expires`
    is a number in the cohort's unit of time or a timedelta, by default 180 days; None never
    expires.

    Null values are skipped. Of several values at one time, numbers give their mean, flags give true
    if any is, and categories give the level that sorts last.
    """
    lasts = None if expires is None else checked_length(expires, "expires")
    return _LastValue(Records(as_polars(table), time, id), value, lasts)


def at_entry(builder: Builder) -> Builder:
    """Another `builder`'s value at entry, held fixed: a baseline covariate."""
    if not isinstance(builder, Builder):
        raise DataError(f"`at_entry` takes an `rt.ehr` builder, not {type(builder).__name__}.")
    return _AtEntry(builder)


def _ends(window: Window) -> tuple[Length, Length | None]:
    if not isinstance(window, tuple | list) or len(window) != 2:
        raise DataError(f"`window` must be a pair such as (31, 90), not {window!r}.")
    near, far = window
    first = length_in("day", near, "window") if near or near is None else 0
    if far is not None and (
        length_in("day", far, "window") < first
        or (near and is_timedelta(near) != is_timedelta(far))
    ):
        raise DataError(
            f"`window` must be two numbers or two timedeltas, the smaller first, not {window!r}."
        )
    return near, far


@dataclass(frozen=True, eq=False)
class _Recent(RecordBuilder):
    records: Records
    within: Length | None

    def built(self, data: Cohort) -> Built:
        rows = self.records.read(data).sort("subject", "time")
        flag = steps.flag(data, rows, in_unit_of(data, self.within, "within"))
        return Built(flag, None if rows.height else self.records.why_none(data))


@dataclass(frozen=True, eq=False)
class _LastValue(RecordBuilder):
    records: Records
    value: str
    lasts: Length | None

    def built(self, data: Cohort) -> Built:
        rows = self.records.read(data, value=self.value)
        rows = rows.with_columns(value=_results(column_of(data, rows, "value", self.value)))
        rows = rows.drop_nulls().sort("subject", "time", "value")
        latest = steps.latest(data, rows, in_unit_of(data, self.lasts, "expires"))
        return Built(latest, None if rows.height else self.records.why_none(data))


def _results(column: Column) -> pl.Series:
    """One results column often serves many tests, so a numeric test's rows come as text."""
    text = column.values
    if text.dtype == pl.String and is_measured(text):
        worded_flags = holds_flags(text) and text.str.contains(r"\p{L}").any()
        if not worded_flags:
            return measured_values(column, " If they are categories, cast it to `pl.Categorical`.")
    return covariate_values(text, column.ids)


@dataclass(frozen=True, eq=False)
class _Window(RecordBuilder):
    records: Records
    value: str | None
    near: Length
    far: Length | None

    def built(self, data: Cohort) -> Built:
        if self.value is None:
            rows = self.records.read(data)
        else:
            rows = self.records.read(data, value=self.value)
            values = measured_values(column_of(data, rows, "value", self.value))
            rows = rows.with_columns(value=values)
        rows = rows.drop_nulls().sort(pl.all())
        closes = in_unit_of(data, self.far, "window")
        total = steps.moving_total(data, rows, self._opens(data), closes)
        return Built(total, None if rows.height else self.records.why_none(data))

    def _opens(self, data: Cohort) -> float:
        if not self.near:
            return 0
        near = in_unit_of(data, self.near, "window")
        if is_timedelta(self.near) or isinstance(self.near, DefaultDays):
            whole = data.unit in ("day", None) and near.is_integer()
        else:
            whole = isinstance(self.near, Integral) and isinstance(self.far, Integral | None)
        if whole or (data.has_dates and data.unit == "day"):
            return math.ceil(near) - 1
        return near * (1 - EARLY)


@dataclass(frozen=True, eq=False)
class _AtEntry(RecordBuilder):
    builder: Builder

    def built(self, data: Cohort) -> Built:
        built = run(self.builder, data)
        return built._replace(covariate=built.covariate.frozen())
