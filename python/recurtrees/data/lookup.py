"""Per-subject values that are asked for after the data is built."""

from datetime import date
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions
from recurtrees._tables.clock import (
    Reading,
    column_or_instant,
    names_a_column,
    read_times,
)
from recurtrees._tables.frames import Column, Frame, as_polars, read_columns, require_columns
from recurtrees._tables.ids import id_values, subject_rows
from recurtrees._tables.units import Length, is_timedelta
from recurtrees.data.cohort import Cohort

At: TypeAlias = Length | date | str | Frame | None


def subject_column(data: Cohort, name: str) -> pl.Series:
    own = [] if data.source is None else data.source.table.collect_schema().names()
    present = list(dict.fromkeys([*data.covariates, *own, "id"]))
    require_columns(present, [name], "the subjects table or the covariates")
    if name in data.covariates:
        return data.covariates[name].initial.alias(name)
    if data.source is not None and name in own:
        return data.source.column(name, data.subjects["id"])
    return data.subjects["id"]


def since_zero(data: Cohort, times: Reading, subject: Positions, *, day_end: bool = True) -> Floats:
    """Times on the input tables' clock, counted from their subjects' time zero.

    Where times of day are kept, a record with a bare date is known at the end of that day.
    """
    if times.dated != data.has_dates and not times.blank:
        held, built = ("dates", "numbers") if times.dated else ("numbers", "dates")
        raise DataError(
            f"{times.name!r} holds {held}, but the data was built from {built}. Give it as {built}."
        )
    zero = 0 if data.zero is None else data.zero[subject]
    return data.snapped(data.clock.elapsed(data.clock.numbers(times, day_end=day_end), zero))


def given_times(data: Cohort, times: Reading, subject: Positions) -> Floats:
    """Times that an argument gives: dates, or numbers that count from time zero already."""
    if times.dated:
        return since_zero(data, times, subject, day_end=False)
    return data.snapped(data.clock.numbers(times))


def calendar_times(data: Cohort, subject: Positions, times: Floats) -> pl.Series:
    """Times since zero as dates if the cohort has dates, and otherwise as they are."""
    if not data.has_dates or data.zero is None:
        return pl.Series(times)
    return data.clock.dates(data.zero[subject], times)


def times_of(data: Cohort, at: At) -> Floats:
    ids = data.subjects["id"]
    everyone = np.arange(len(ids))
    if at is None:
        return data.subjects["exit"].to_numpy()
    if names_a_column(at):
        times = read_times(Column(subject_column(data, at), ids), required=False)
        return (given_times if data.has_dates else since_zero)(data, times, everyone)
    if is_frame(at):
        times = read_times(Column(_column_of_frame(data, at), ids), required=False)
    elif is_timedelta(at):
        times = Reading("at", np.full(len(ids), data.length(at, "at")), False)
    else:
        times = read_times(column_or_instant(at, "at", data.subjects, ids, "`at`"))
    return given_times(data, times, everyone)


def is_frame(at: At) -> bool:
    return isinstance(at, pl.LazyFrame | dict) or hasattr(at, "columns")


def ids_and_times(data: Cohort, frame: Frame) -> tuple[pl.Series, pl.Series]:
    """The two columns of a frame that was given as `at`."""
    table = as_polars(frame)
    names = table.collect_schema().names()
    key = data.id_name if "id" not in names else "id"
    others = [name for name in names if name != key]
    named = others if len(others) == 1 else [name for name in ("at", "time") if name in others]
    if key not in names or not named:
        raise DataError(f"`at` needs `id` and one column of times or dates, but has {names}.")
    rows = read_columns(table, [key, named[0]], "`at`")
    return id_values(rows[key]), rows[named[0]]


def _column_of_frame(data: Cohort, frame: Frame) -> pl.Series:
    ids, times = ids_and_times(data, frame)
    Column(ids, ids).refuse(ids.is_duplicated(), "of `at` lists a subject twice", "Keep one row.")
    return times.gather(subject_rows(ids, data.subjects["id"], "the data"))
