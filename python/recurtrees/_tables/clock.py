"""Columns of times or dates as numbers on one clock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TypeAlias, TypeGuard

import numpy as np
import polars as pl

from recurtrees._base import ties
from recurtrees._base.arguments import is_number, one_of
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_TIME
from recurtrees._tables.columns import is_text, number_values
from recurtrees._tables.dates import (
    YEAR_FIRST,
    Written,
    is_written_date,
    parse_dates,
    refuse_packed_dates,
)
from recurtrees._tables.frames import Column
from recurtrees._tables.units import DAY, MILLISECONDS

Zone: TypeAlias = str | int
"""A time zone's name, or minutes east of UTC."""
ColumnOrInstant: TypeAlias = str | date | np.datetime64 | float

_FIRST_DATE, _LAST_DATE = date(1800, 1, 1), date(2999, 12, 31)


@dataclass(frozen=True)
class Reading:
    """A time column: numbers, or calendar days since 1970 in its own zone. NaN stands for null."""

    name: str
    values: Floats
    dated: bool
    stamps: pl.Series | None = None
    """The dates with their times of day, if they have any."""
    zone: Zone | None = None
    dtype: pl.DataType | None = None
    """The type that numbers came in."""

    @property
    def blank(self) -> bool:
        return bool(np.isnan(self.values).all())


@dataclass(frozen=True)
class Clock:
    """How a cohort's tables tell the time. Every table is read in its one zone."""

    unit: str | None = None
    dated: bool = False
    timed: bool = False
    """Whether times of day are kept. Otherwise dates are calendar days."""
    zone: Zone | None = None

    @staticmethod
    def of(readings: Iterable[Reading | None], unit: str | None, zone: str | None) -> "Clock":
        """By default the zone is that of the first column that has one."""
        given = [each for each in readings if each is not None]
        unit = unit if unit is None else one_of("unit", unit, MILLISECONDS)
        if not are_dated(given):
            durations = any(each.dtype == pl.Duration for each in given)
            return Clock(unit or ("day" if durations else None))
        unit = unit or "day"
        timed = MILLISECONDS[unit] < DAY and any(each.stamps is not None for each in given)
        zones = (each.zone for each in given if each.zone is not None)
        return Clock(unit, True, timed, next(zones, None) if zone is None else _known_zone(zone))

    def numbers(self, times: Reading, *, day_end: bool = False) -> Floats:
        """Numbers as given; dates as days since 1970, or as milliseconds if the clock is timed.

        On a timed clock a bare date is the start of its day, or with `day_end` its end.
        """
        if times.dtype == pl.Duration and self.unit not in (None, "day"):
            return times.values * DAY / MILLISECONDS[str(self.unit)]
        if not times.dated:
            return times.values
        if self.timed:
            return self.instants(times, day_end=day_end)
        if times.stamps is None or times.zone is None or self.zone is None:
            return times.values
        return np.floor(_wall_clock(times.stamps, self.zone) / DAY)

    def instants(self, times: Reading, *, day_end: bool = False) -> Floats:
        """Numbers as given; dates as milliseconds since 1970, in UTC if the clock has a zone."""
        if not times.dated:
            return times.values
        if times.stamps is None:
            wall = (times.values + day_end) * DAY
        elif times.zone is None:
            wall = _milliseconds(times.stamps)
        elif self.zone is None:
            return _wall_clock(times.stamps, times.zone)
        else:
            return _milliseconds(times.stamps)
        return wall if self.zone is None else _in_utc(wall, self.zone)

    def elapsed(self, numbers: Floats, zero: Floats | float) -> Floats:
        """The time from `zero` to `numbers`, in the unit."""
        if not self.dated:
            return elapsed(numbers, zero)
        if self.unit == "day":
            return numbers - zero
        return (numbers - zero) * self._tick / MILLISECONDS[str(self.unit)]

    def dates(self, zero: Floats, times: Floats | float = 0.0) -> pl.Series:
        """The Date or Datetime that is `times` after `zero`; null on a clock without dates."""
        if not self.dated:
            return pl.repeat(None, len(zero), dtype=pl.Date, eager=True)
        instants = np.round(zero * self._tick + times * MILLISECONDS[str(self.unit)])
        zone = self.zone if isinstance(self.zone, str | None) else "UTC"
        return _stamps(instants, zone) if self.timed else _stamps(instants).dt.date()

    @property
    def _tick(self) -> int:
        """The milliseconds in one step of `numbers`."""
        return 1 if self.timed else DAY


def _known_zone(zone: str) -> str:
    try:
        _stamps(np.zeros(1)).dt.replace_time_zone(zone)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise DataError(
            f'`time_zone` must name a zone, such as "America/Chicago", not {zone!r}.'
        ) from error
    return zone


def _stamps(milliseconds: Floats, zone: str | None = None) -> pl.Series:
    return pl.Series(milliseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms", zone))


def _milliseconds(stamps: pl.Series) -> Floats:
    return stamps.dt.epoch("ms").cast(pl.Float64).to_numpy()


def _wall_clock(stamps: pl.Series, zone: Zone) -> Floats:
    if isinstance(zone, int):
        return _milliseconds(stamps) + 60_000 * zone
    return _milliseconds(stamps.dt.convert_time_zone(zone).dt.replace_time_zone(None))


def _in_utc(wall: Floats, zone: Zone) -> Floats:
    if isinstance(zone, int):
        return wall - 60_000 * zone
    # A time that the clocks skipped is read as the hour after it.
    exact, later = (
        _stamps(wall + shift).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for shift in (0, MILLISECONDS["hour"])
    )
    return _milliseconds(exact.fill_null(later))


def read_times(column: Column, *, required: bool = True) -> Reading:
    values = column.values
    if required:
        column.refuse(values.is_null(), "has null times", "Fill them in or drop those rows.")
    if values.dtype == pl.Boolean:
        raise DataError(f"Column {values.name!r} holds flags, but times or dates are needed.")
    if is_text(values) and (written := parse_dates(replace(column, values=values.cast(pl.String)))):
        return _dated(column, written, written.offset)
    if isinstance(values.dtype, pl.Datetime):
        return _dated(column, Written(values.dt.date(), values), values.dtype.time_zone)
    if values.dtype == pl.Date:
        return _dated(column, Written(values), None)
    if values.dtype == pl.Duration:
        values = values.dt.total_milliseconds().cast(pl.Float64) / DAY
    elif values.dtype == pl.Float32:
        # Through text, 0.1 stays 0.1 and still equals the 0.1 of a Float64 column.
        values = values.cast(pl.String)
    numbers = number_values(replace(column, values=values))
    if required:
        column.refuse(numbers.is_null(), "has null times", "Fill them in or drop those rows.")
    column.refuse(numbers.abs() > MAX_TIME, f"has times past {MAX_TIME:g}", "Use a larger unit.")
    refuse_packed_dates(numbers, column)
    return Reading(values.name, numbers.to_numpy(), False, dtype=column.values.dtype)


def _dated(column: Column, dates: Written, zone: Zone | None) -> Reading:
    column.refuse(
        ~dates.days.is_between(_FIRST_DATE, _LAST_DATE),
        f"has dates outside the years {_FIRST_DATE.year} to {_LAST_DATE.year}",
        "Replace placeholders such as 9999-12-31 with null or the real date, "
        "and parse two-digit years with `%y`.",
    )
    days = dates.days.cast(pl.Int32).cast(pl.Float64).to_numpy()
    return Reading(column.values.name, days, True, dates.stamps, zone)


def are_dated(readings: Iterable[Reading | None]) -> bool:
    """Whether the columns hold dates. They must all agree."""
    names = {each.dated: each.name for each in readings if each is not None and not each.blank}
    if len(names) > 1:
        raise DataError(
            f"Column {names[True]!r} holds dates but {names[False]!r} holds numbers. "
            "Give every time as a date, or every time as a number."
        )
    return True in names


def holds_dates(values: pl.Series) -> bool:
    """Whether a column is temporal, or is text that holds only dates written year first."""
    if values.dtype != pl.String:
        return values.dtype.is_temporal()
    text = values.str.strip_chars().replace("", None)
    return text.count() > 0 and text.str.contains(YEAR_FIRST).all()


def names_a_column(value: object) -> TypeGuard[str]:
    """Text names a column unless it is a date, written year first."""
    return isinstance(value, str) and not is_written_date(value)


def column_or_instant(
    value: object, name: str, rows: pl.DataFrame, ids: pl.Series, table: str
) -> Column:
    """The argument `name` for each row, from a column's name or from one date or number."""
    if names_a_column(value):
        return Column(rows[value], ids, table)
    return Column(_instant(value, name).new_from_index(0, rows.height), ids)


def _instant(value: object, name: str) -> pl.Series:
    if isinstance(value, np.datetime64):
        whole_days = np.datetime_data(value.dtype)[0] in ("Y", "M", "W", "D")
        value = value.astype("datetime64[D]" if whole_days else "datetime64[ms]").item()
    if is_number(value):
        return pl.Series(name, [float(value)])
    if not isinstance(value, date | str):
        raise DataError(f"`{name}` must be a column's name, a date or a number, not {value!r}.")
    return pl.Series(name, [value])


def elapsed(times: Floats, zero: Floats | float) -> Floats:
    """`times - zero`, cleared of rounding noise, so that 0.3 - 0.1 is 0.2."""
    difference = times - zero
    if ties.are_whole(difference):
        return difference
    rounded = difference.round(9)
    with np.errstate(invalid="ignore"):
        noise = np.abs(rounded - difference) <= 1e-15 * (np.abs(times) + np.abs(zero))
    return np.where(noise, rounded, difference) + 0.0


def widened(readings: Sequence[Reading]) -> list[Reading]:
    """A Float32 time becomes the time in a Float64 column that it is the rounding of."""
    if not any(each.dtype == pl.Float32 for each in readings):
        return list(readings)
    precise = [each.values for each in readings if each.dtype == pl.Float64]
    known = np.unique(np.concatenate([[np.inf], *precise]))
    rounded = known.astype(np.float32)

    def widen(times: Reading) -> Reading:
        narrow = times.values.astype(np.float32)
        match = np.searchsorted(rounded, narrow).clip(max=len(known) - 1)
        return replace(times, values=np.where(rounded[match] == narrow, known[match], times.values))

    return [widen(each) if each.dtype == pl.Float32 else each for each in readings]


def tied(clock: Clock, zeros: Floats, *times: Floats) -> list[Floats]:
    """Arrays of times since zero, in which times that are equal but for rounding are equal."""
    if clock.dated or all(map(ties.are_whole, times)):
        return list(times)
    merged = ties.merged(np.concatenate(times), ties.magnitude(zeros))
    return np.split(merged, np.cumsum([len(each) for each in times[:-1]]))
