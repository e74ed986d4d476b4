"""pandas tables as Polars ones, a column at a time, so that no unused column stops a call."""

import sys
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError


def is_pandas(frame: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(frame, pandas.DataFrame)


def from_pandas(frame: Any) -> pl.DataFrame:
    """The columns, and the named levels of the index. A name that repeats is of no usable type."""
    columns: dict[str, pl.Series] = {}
    for name, values in frame.items():
        columns[str(name)] = _unusable(len(frame)) if str(name) in columns else _series(values)
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in columns:
            columns[str(name)] = _series(frame.index.get_level_values(level).to_series())
    return pl.DataFrame(columns)


def index_ids(frame: Any) -> pl.Series:
    """The index, which is how pandas tells whose row is whose."""
    if frame.index.nlevels > 1 or not frame.index.is_unique:
        raise DataError(
            "The frame has no column of ids, and its index is not one id for each row. Add a "
            "column 'id', or number the rows with `reset_index(drop=True)`."
        )
    return _series(frame.index.to_series())


def _unusable(height: int) -> pl.Series:
    """A type that is refused if the column is ever named."""
    return pl.repeat(None, height, dtype=pl.Binary, eager=True)


def _series(values: Any) -> pl.Series:
    pandas = sys.modules["pandas"]
    if isinstance(values.dtype, pandas.CategoricalDtype):
        return _categories(values)
    if isinstance(values.dtype, pandas.DatetimeTZDtype):
        instants = _series(values.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        return _in_zone(instants, values)
    if isinstance(values.dtype, pandas.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "mM":
        return pl.Series(values.to_numpy(f"{values.dtype.kind}8[us]"))
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return pl.Series(values.to_numpy(copy=True), nan_to_null=True)
    try:
        return _objects(values, pandas.api.types.infer_dtype(values, skipna=True))
    except (ValueError, TypeError, OverflowError):
        return _unusable(len(values))


def _in_zone(instants: pl.Series, values: Any) -> pl.Series:
    try:
        return instants.dt.convert_time_zone(str(values.dtype.tz))
    except pl.exceptions.PolarsError:
        return _objects(values, "mixed")  # A zone without a name is kept as offsets in text.


def _objects(values: Any, kind: str) -> pl.Series:
    objects = values.to_numpy(object, copy=True)
    objects[values.isna().to_numpy()] = None
    items = objects.tolist()
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pl.Series([None if x is None else float(x) for x in items], dtype=pl.Float64)
    if kind == "string":
        return pl.Series(items, dtype=pl.String)
    if kind == "boolean":
        return pl.Series([None if x is None else bool(x) for x in items], dtype=pl.Boolean)
    if kind in ("timedelta", "timedelta64"):
        return _series(sys.modules["pandas"].to_timedelta(values).astype("m8[us]"))
    if kind == "integer" and all(x is None or -(2**63) <= x < 2**63 for x in items):
        return pl.Series([None if x is None else int(x) for x in items], dtype=pl.Int64)
    if not all(map(sys.modules["pandas"].api.types.is_scalar, items)) or kind == "bytes":
        return _unusable(len(items))
    # Dates print year first, and the rules for text judge whatever is mixed.
    return pl.Series([None if x is None else str(x) for x in items], dtype=pl.String)


def _categories(values: Any) -> pl.Series:
    """Levels in their order, so the first is the reference. Whole numbers are written as such."""
    levels = [
        str(int(level) if isinstance(level, float) and level.is_integer() else level)
        for level in values.cat.categories
    ]
    codes = values.cat.codes.to_numpy()
    text = pl.Series([*levels, None], dtype=pl.String).gather(
        np.where(codes < 0, len(levels), codes)
    )
    return text.cast(pl.Enum(list(dict.fromkeys(levels))))
