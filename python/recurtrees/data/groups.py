"""Subjects grouped by one column."""

from collections.abc import Collection

import polars as pl

from recurtrees._base.arrays import Indices
from recurtrees._base.errors import DataError
from recurtrees.data.event_data import EventData


def subject_groups(data: EventData, name: str, argument: str) -> tuple[pl.Series, Indices]:
    """A column's distinct values in order, with null last, and each subject's place among them."""
    if not isinstance(name, str):
        raise DataError(f"`{argument}` must be the name of one column, not {name!r}.")
    values = data.subject_column(name)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Null):
        raise DataError(f"Column {name!r} is {values.dtype}, which cannot label groups.")
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    labels = values.unique().sort(nulls_last=True)
    places = values.to_frame("label").join(
        labels.to_frame("label").with_row_index(),
        on="label",
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return _as_given(data, labels), places["index"].to_numpy()


def refuse_result_column(by: object, columns: Collection[str]) -> None:
    if by in columns:
        raise DataError(f"`by` cannot be {by!r}, which names a column of the result. Rename it.")


def _as_given(data: EventData, labels: pl.Series) -> pl.Series:
    """A covariate holds any number as a float. Its labels go back to the user's integers."""
    schema = pl.Schema() if data.source is None else data.source.table.collect_schema()
    dtype = schema.get(labels.name, pl.Int64())
    if not (labels.dtype.is_float() and dtype.is_integer()):
        return labels
    integers = labels.cast(dtype, strict=False)
    return integers if integers.cast(labels.dtype).equals(labels) else labels
