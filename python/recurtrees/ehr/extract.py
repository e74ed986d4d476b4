"""What the readers of the three standards share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, TypeAlias

import polars as pl

from recurtrees._base.errors import DataError, about
from recurtrees._tables.clock import read_times
from recurtrees._tables.frames import Column, Frame, as_polars, require_columns
from recurtrees._tables.units import Length, length_in
from recurtrees.data.event_data import EventData
from recurtrees.data.read.from_events import from_events

Day: TypeAlias = date | str

# MIMIC records deaths for a year after a discharge, and has no calendar that patients share.
MIMIC_FOLLOW_UP = 365
_PEEKED_ROWS = 1000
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


class Table:
    """One of a standard's tables, with its columns in any case, typed or as text."""

    def __init__(self, name: str, frame: Frame) -> None:
        self.name = f"`{name}`"
        with about(self.name):
            self.rows = as_polars(frame).lazy().rename(str.lower)
        self.schema = self.rows.collect_schema()

    def column(self, name: str) -> pl.Expr:
        require_columns(self.schema.names(), [name], self.name)
        if self.schema[name] in (pl.String, pl.Categorical, pl.Enum):
            text = pl.col(name).cast(pl.String).str.strip_chars()
            return pl.when(text != "").then(text)
        return pl.col(name)

    def text(self, name: str) -> pl.Expr:
        """Null if the table lacks the column."""
        return (self.column(name) if name in self.schema else pl.lit(None)).cast(pl.String)

    def number(self, name: str, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
        column = self.column(name)
        peeked = self._peek(column)
        Column(peeked.alias(name)).refuse(
            peeked.cast(dtype, strict=False).is_null(),
            f"of {self.name} should hold numbers but has {{}}",
            "Correct those values, or list marks for missing values in `null_values=`.",
        )
        return column.cast(dtype)

    def id(self, name: str) -> pl.Expr:
        """The standards' ids are integers. Where a site has made them text, they stay so."""
        column = self.column(name)
        whole = not self._peek(column).cast(pl.Int64, strict=False).has_nulls()
        return column.cast(pl.Int64) if whole else column

    def day(self, name: str) -> pl.Expr:
        column = self.column(name)
        peeked = self._peek(column).alias(name)
        with about(self.name):
            if len(peeked) and not read_times(Column(peeked)).dated:
                raise DataError(f"Column {name!r} holds numbers. Convert it to dates.")
        if self.schema[name].is_temporal():
            return column.dt.date()
        day = column.cast(pl.String).str.extract(r"^[^T ]+", 0)
        return day.str.replace_all("/", "-", literal=True).str.to_date("%Y-%m-%d")

    def instant(self, name: str) -> pl.Expr:
        """The local date and time."""
        midnight = self.day(name).cast(pl.Datetime("us"))
        if self.schema[name] == pl.Datetime:
            return pl.col(name).dt.replace_time_zone(None).dt.cast_time_unit("us")
        clock = self.text(name).str.replace("T", " ", literal=True).str.head(19)
        return pl.coalesce(clock.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False), midnight)

    def _peek(self, column: pl.Expr) -> pl.Series:
        return self.rows.head(_PEEKED_ROWS).select(column).collect().to_series().drop_nulls()


def long_form(
    rows: pl.LazyFrame, id: pl.Expr, time: pl.Expr, code: pl.Expr, value: pl.Expr | None = None
) -> pl.LazyFrame:
    """A record with no date or no code can tell nothing, and is left out."""
    value = pl.lit(None, pl.Float64) if value is None else value
    return rows.select(id=id, time=time, code=code, value=value).drop_nulls(["time", "code"])


def joined(*parts: pl.Expr | str) -> pl.Expr:
    """A code such as LAB//50912//mg/dL, from the parts that are not null."""
    texts = (pl.lit(part) if isinstance(part, str) else part for part in parts)
    return pl.concat_str(texts, separator="//", ignore_nulls=True)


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
