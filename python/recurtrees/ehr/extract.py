"""The cohort of an extract, built in the same way for the three standards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, TypeAlias

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.units import Length, length_in
from recurtrees.data.event_data import EventData
from recurtrees.data.read.from_events import from_events

Day: TypeAlias = date | str

# MIMIC records deaths for a year after a discharge, and has no calendar that patients share.
MIMIC_FOLLOW_UP = 365
_ADMITTED, _DISCHARGED = pl.col("admitted"), pl.col("discharged")


@dataclass(frozen=True, eq=False, repr=False)
class Extract:
    """A cohort and its records. It unpacks as `data, records`."""

    data: EventData
    """Admissions, stays and deaths in days since entry, with `age` at entry and `sex`."""
    records: pl.LazyFrame
    """id, time, code, value, for `data.with_features`."""
    counted: pl.DataFrame
    """kind, rows, admissions: each kind of visit, and how many were taken as admissions."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.records))

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=30, fmt_str_lengths=60):
            return f"{self.data!r}\nVisits, and those counted as admissions:\n{self.counted}"


def read_day(day: Day, name: str) -> date:
    try:
        return date.fromisoformat(str(day)[:10])
    except ValueError:
        raise DataError(f'`{name}` must be a date, such as "2024-12-31", not {day!r}.') from None


def first_discharges(stays: pl.DataFrame) -> pl.DataFrame:
    """id, entry."""
    first = stays.group_by("id").agg(entry=_DISCHARGED.min().dt.date())
    return first.drop_nulls()


def with_mimic_end(people: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Adds `end`, the last day on which MIMIC would know of a subject's death."""
    last = stays.group_by("id").agg(end=pl.max_horizontal(_ADMITTED, _DISCHARGED).max().dt.date())
    end = pl.max_horizontal("end", "entry") + timedelta(days=MIMIC_FOLLOW_UP)
    return people.join(last, on="id", how="left").with_columns(end=end)


def exit_day(follow_up: Length | None) -> pl.Expr:
    """From `entry` and `end`."""
    limits = [pl.col("end")]
    if follow_up is not None:
        days = timedelta(days=int(length_in("day", follow_up, "follow_up")))
        limits.append(pl.col("entry") + days)
    return pl.min_horizontal(limits)


def tidy_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """id, admitted, discharged. Only a subject's last stay can be open, and none ends early."""
    may_be_open = _DISCHARGED.is_null() & (_ADMITTED.max().over("id") == _ADMITTED)
    return stays.select(
        "id",
        "admitted",
        discharged=pl.when(~may_be_open).then(pl.max_horizontal(_ADMITTED, _DISCHARGED)),
    )


def cohort(people: pl.DataFrame, stays: pl.DataFrame, covariates: Sequence[str]) -> EventData:
    """From rows of id, entry, exit, died and the covariates, one for each period of observation."""
    alive = (pl.col("died") > pl.col("entry")).fill_null(True)
    people = people.filter(alive, pl.col("exit") >= pl.col("entry"))
    if people.is_empty():
        raise DataError("No subject is alive and under observation. Check `end` and the entries.")
    spans = people.group_by("id").agg(pl.col("entry").min(), pl.col("exit").max())
    # Stays before and after follow-up are expected here, so they need no repair.
    during = stays.join(spans, on="id").filter(
        (_DISCHARGED.dt.date() > pl.col("entry")).fill_null(True),
        _ADMITTED.dt.date() <= pl.col("exit"),
    )
    return from_events(
        people.with_columns(pl.col(x).cast(pl.Categorical) for x in covariates if x == "sex"),
        during,
        entry="entry",
        death="died",
        time="admitted",
        until="discharged",
        covariates=covariates,
    )


def age_at(day: pl.Expr, born: pl.Expr) -> pl.Expr:
    """In whole years."""
    before_birthday = day.dt.strftime("%m%d") < born.dt.strftime("%m%d")
    return day.dt.year() - born.dt.year() - before_birthday.cast(pl.Int32)


def tally(visits: pl.DataFrame) -> pl.DataFrame:
    """`Extract.counted`, from a row for each visit with its `kind` and whether it is `counted`."""
    kinds = visits.group_by("kind").agg(rows=pl.len(), admissions=pl.col("counted").sum())
    return kinds.sort("admissions", "rows", "kind", descending=[True, True, False])
