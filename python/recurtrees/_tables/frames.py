"""Reading the named columns of a user's table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import polars as pl

from recurtrees._base.arrays import Flags
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_ROWS, require_at_most
from recurtrees._tables.pandas_frames import from_pandas, is_pandas

Frame: TypeAlias = Any
"""A Polars frame, eager or lazy, or anything that `pl.DataFrame` takes, such as pandas or Arrow."""

_CARRIAGE_RETURNS = "The file's lines end in a carriage return: read it with `eol_char='\\r'`."


def as_polars(frame: Frame) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    if is_pandas(frame):
        return from_pandas(frame)
    tabular = hasattr(frame, "columns") or hasattr(frame, "__arrow_c_stream__")
    if isinstance(frame, pl.Series) or not (tabular or isinstance(frame, Mapping)):
        raise DataError(
            f"Expected a Polars, pandas or Arrow table, not {type(frame).__name__}. "
            "Read a file with `pl.read_csv` or `pl.scan_parquet` first."
        )
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"Polars could not convert the table: {error}") from error


def first_few(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def examples(values: pl.Series) -> str:
    """A few distinct values, for a message."""
    distinct = values.unique(maintain_order=True)
    shown = ", ".join(repr(value)[:60] for value in distinct.head(3))
    return shown + (f" and {len(distinct) - 3:,} more" if len(distinct) > 3 else "")


@dataclass(frozen=True)
class Column:
    """A column with its rows' ids, so that an error can name the subjects."""

    values: pl.Series
    ids: pl.Series | None = None
    table: str | None = None

    def refuse(self, bad: pl.Series | Flags, cause: str, advice: str) -> None:
        """Raise if any row is bad. `{}` in the cause stands for the offending values."""
        mask = pl.Series(bad).fill_null(False)
        if not mask.any():
            return
        if "{}" in cause:
            cause = cause.replace("{}", examples(self.values.filter(mask)))
        where = f"row {examples(mask.arg_true() + 1)}"
        if self.ids is not None:
            where = f"id {examples(self.ids.filter(mask))}"
        where += "" if self.table is None else f", in {self.table}"
        raise DataError(f"Column {self.values.name!r} {cause} ({where}). {advice}")


def require_columns(present: Sequence[str], names: Iterable[str], table: str) -> None:
    known = set(present)
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"Columns of {table} are named by text, not by {name!r}.")
        if name not in known:
            raise DataError(f"Column {name!r} is not in {table}. {_hint(name, present)}")


def unsplit_hint(present: Sequence[str]) -> str | None:
    for separator in ";\t|,":
        if len(present) == 1 and separator in present[0].strip(separator):
            return (
                f"The table is one unsplit column, {present[0][:80]!r}: "
                f"read it with `separator={separator!r}`."
            )
    return None


def _hint(name: str, present: Sequence[str]) -> str:
    if unsplit := unsplit_hint(present):
        return unsplit
    if any("\r" in column.strip() for column in present):
        return _CARRIAGE_RETURNS
    folded = {column.strip().casefold(): column for column in present}
    if near := get_close_matches(name.strip().casefold(), folded, cutoff=0.7):
        return f"Near matches: {', '.join(repr(folded[match]) for match in near)}."
    unnamed = sum(not column.strip() or column.startswith("_duplicated_") for column in present)
    if present and unnamed >= len(present) - 1:
        return (
            f"The header, {present[0][:80]!r}, looks like a title: "
            "read the file with `skip_rows=` to start at the column names."
        )
    return f"Its columns are {list(present[:30])}{' and more' if len(present) > 30 else ''}."


def read_columns(
    frame: Frame, names: Iterable[str | None], table: str, codes: str | None = None
) -> pl.DataFrame:
    """Only these columns, without the table's wholly empty rows. NaN and blanks become null.

    The column `codes` stays text even if it looks like numbers.
    """
    lazy = as_polars(frame).lazy()
    schema = lazy.collect_schema()
    named = [name for name in names if name is not None]
    require_columns(schema.names(), named, table)
    wanted = list(dict.fromkeys(named))
    for name in wanted:
        if schema[name].is_nested() or schema[name] in (pl.Object, pl.Binary, pl.Time):
            raise DataError(
                f"Column {name!r} of {table} is {schema[name]}. "
                "Convert it to numbers, flags, text or dates, and give no other column its name."
            )
    rows = lazy.select(pl.selectors.by_name(wanted)).head(MAX_ROWS + 1).collect()
    require_at_most(rows.height, MAX_ROWS, f"or more rows in {table}", "Use a sample of subjects.")
    if rows.is_empty() and any("\r" in name.strip() for name in schema):
        raise DataError(f"All of {table} was read as its header. {_CARRIAGE_RETURNS}")
    rows = rows.with_columns(_retyped(x) for x in rows if x.dtype == pl.String and x.name != codes)
    rows = rows.select(_nulled(index, dtype) for index, dtype in enumerate(rows.dtypes))
    if not rows.to_series().has_nulls():
        return rows
    empty = rows.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if not empty.any():
        return rows
    # A row that has values only in other columns is not empty: it stays, to be refused later.
    wholly_empty = lazy.select(is_empty_row(schema).sum()).collect().item()
    return rows.filter(~empty) if wholly_empty == empty.sum() else rows


def is_empty_row(schema: pl.Schema) -> pl.Expr:
    return pl.all_horizontal(_nulled(k, dtype).is_null() for k, dtype in enumerate(schema.dtypes()))


def _retyped(text: pl.Series) -> pl.Series:
    """Integers that a CSV reader left as text, for their padding or an empty first 100 rows."""
    bare = text.str.strip_chars()
    misled = text.head(100).is_null().all() or (bare != text).any()
    if misled and bare.str.contains(r"^(-?[1-9]\d{0,17}|0)?$").all():
        return bare.cast(pl.Int64, strict=False)
    return text


def _nulled(index: int, dtype: pl.DataType) -> pl.Expr:
    column = pl.nth(index)
    if dtype == pl.String:
        text = column.str.strip_chars()
        return pl.when(text != "").then(text)
    return column.fill_nan(None) if dtype.is_float() else column
