"""Columns of times or dates as numbers on one clock."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import TypeGuard

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_TIME
from recurtrees._tables.columns import is_text, number_values, refuse_null_words
from recurtrees._tables.frames import Column

_YEAR_FIRST = r"^\d{4}[-/]\d{1,2}[-/]\d{1,2}([T ]\d{1,2}:\d{2}.*)?$"
_OTHER_DATE = r"^\d{1,4}[-/. ]+\w+[-/., ]+\d{2,4}|^\p{L}{3,}\.? \d|^\d{1,2}\p{L}{3}\d{2}"
_FIRST_DATE, _LAST_DATE = date(1800, 1, 1), date(2999, 12, 31)


@dataclass(frozen=True)
class Reading:
    """A time column: numbers, or calendar days since 1970. NaN stands for null."""

    name: str
    values: Floats
    dated: bool

    @property
    def blank(self) -> bool:
        return bool(np.isnan(self.values).all())


@dataclass(frozen=True)
class Clock:
    unit: str | None = None


def read_times(column: Column, *, required: bool = True) -> Reading:
    values = column.values
    if required:
        column.refuse(values.is_null(), "has null times", "Fill them in or drop those rows.")
    if values.dtype == pl.Boolean:
        raise DataError(f"Column {values.name!r} holds flags, but times or dates are needed.")
    if is_text(values):
        values = _parse(Column(values.cast(pl.String), column.ids))
    if values.dtype in (pl.Date, pl.Datetime):
        days = values.dt.date()
        Column(days.cast(pl.Int32).alias(values.name), column.ids).refuse(
            ~days.is_between(_FIRST_DATE, _LAST_DATE),
            f"has dates outside the years {_FIRST_DATE.year} to {_LAST_DATE.year}",
            "Replace placeholders such as 9999-12-31 with null or the real date, "
            "and parse two-digit years with `%y`.",
        )
        return Reading(values.name, days.cast(pl.Int32).cast(pl.Float64).to_numpy(), True)
    if values.dtype == pl.Duration:
        values = values.dt.total_milliseconds() / 86_400_000
    elif values.dtype == pl.Float32:
        # Through text, 0.1 stays 0.1 and still equals the 0.1 of a Float64 column.
        values = values.cast(pl.String)
    numbers = number_values(Column(values, column.ids))
    if required:
        column.refuse(numbers.is_null(), "has null times", "Fill them in or drop those rows.")
    column.refuse(numbers.abs() > MAX_TIME, f"has times past {MAX_TIME:g}", "Use a larger unit.")
    _refuse_packed_dates(numbers, column)
    return Reading(values.name, numbers.to_numpy(), False)


def _parse(column: Column) -> pl.Series:
    """Dates written year first, which are never ambiguous. Other text is left to be numbers."""
    text = column.values
    year_first = text.str.contains(_YEAR_FIRST)
    if not year_first.all():
        column.refuse(
            ~year_first & text.str.contains(_OTHER_DATE),
            "has dates whose format would have to be guessed: {}",
            f'Parse them first, as with `pl.col({text.name!r}).str.to_date("%d/%m/%Y")` '
            'or `"%m/%d/%Y"`.',
        )
    if not year_first.any():
        return text
    dates = text.str.to_date("%Y-%m-%d", strict=False)
    if dates.null_count() > text.null_count():
        refuse_null_words(column)
        day = text.str.extract(r"^([^T ]+)").str.replace_all("/", "-", literal=True)
        dates = day.str.to_date("%Y-%m-%d", strict=False)
    column.refuse(
        text.is_not_null() & (dates.is_null() | ~year_first),
        "should hold dates but has {}",
        "Correct those values, or list marks for missing values in `null_values=`.",
    )
    return dates


def _refuse_packed_dates(numbers: pl.Series, column: Column) -> None:
    if numbers.is_between(1900_01_01, 2299_12_31).all() and (numbers == numbers.floor()).all():
        dates = numbers.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if dates.null_count() == numbers.null_count():
            column.refuse(
                numbers.is_not_null(),
                "seems to hold dates written as numbers: {}",
                f'Use `pl.col({numbers.name!r}).cast(pl.String).str.to_date("%Y%m%d")`.',
            )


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
    return text.count() > 0 and text.str.contains(_YEAR_FIRST).all()


def names_a_column(value: object) -> TypeGuard[str]:
    """Text names a column unless it is a date, written year first."""
    return isinstance(value, str) and not re.match(_YEAR_FIRST, value)


def read_origin(origin: object, rows: pl.DataFrame, ids: pl.Series) -> Reading:
    """Each row's time zero, from a column's name or from one date or number."""
    if names_a_column(origin):
        return read_times(Column(rows[origin], ids))
    one = read_instant(origin, "origin")
    return Reading("origin", np.full(rows.height, one.values[0]), one.dated)


def read_instant(value: object, name: str) -> Reading:
    if isinstance(value, bool) or not isinstance(value, date | str | int | float | np.number):
        raise DataError(f"`{name}` must be a column's name, a date or a number, not {value!r}.")
    return read_times(
        Column(pl.Series(name, [value if isinstance(value, date | str) else float(value)]))
    )


def elapsed(times: Floats, zero: Floats | float) -> Floats:
    """`times - zero`, cleared of rounding noise, so that 0.3 - 0.1 is 0.2."""
    difference = times - zero
    if (np.floor(difference) == difference).all():
        return difference
    rounded = difference.round(9)
    with np.errstate(invalid="ignore"):
        noise = np.abs(rounded - difference) <= 1e-15 * (np.abs(times) + np.abs(zero))
    return np.where(noise, rounded, difference) + 0.0


def merge_near_ties(times: Floats) -> Floats:
    """Times that differ only by rounding error become the earliest of them."""
    if (np.floor(times) == times).all():
        return times
    distinct = np.unique(times)
    apart = np.diff(distinct, prepend=-np.inf) > 1e-13 * np.abs(distinct)
    if apart.all():
        return times
    kept = distinct[apart]
    moved = np.isin(times, distinct[~apart])
    merged = times.copy()
    merged[moved] = kept[np.searchsorted(kept, times[moved]) - 1]
    return merged


def origin_dates(zero: Floats, dated: bool) -> pl.Series:
    if not dated:
        return pl.repeat(None, len(zero), dtype=pl.Date, eager=True).alias("origin")
    return pl.Series("origin", zero).cast(pl.Int32).cast(pl.Date)
