"""One table of an extract, as the readers of the three standards see it."""

import polars as pl

from recurtrees._base.errors import DataError, about
from recurtrees._tables.clock import read_times
from recurtrees._tables.frames import Column, Frame, as_polars, require_columns

_PEEKED_ROWS = 1000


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
