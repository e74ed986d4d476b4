"""What a model learns of a covariate's values, and how it reads values that training lacked."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import polars as pl

from recurtrees._base.errors import warn
from recurtrees._tables.columns import match_training

Levels: TypeAlias = tuple[str, ...] | None
"""None for a number or a flag."""

NAMED_COVARIATES = 5


def levels_of(values: pl.Series) -> Levels:
    """The levels that occur, in the category's own order."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return None
    return tuple(values.drop_nulls().unique().sort().cast(pl.String))


def typical_value(values: pl.Series) -> float | str:
    """The lower median or the first commonest level, of values that are not all missing."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return float(values.cast(pl.Float64).quantile(0.5, "lower") or 0)
    return str(values.drop_nulls().mode().sort()[0])


def as_trained(values: pl.Series, levels: Levels) -> pl.Series:
    """Float64, or an Enum of the levels with null for any other."""
    if isinstance(values.dtype, pl.Enum) and tuple(values.dtype.categories) == levels:
        return values
    values = match_training(values, levels)
    if levels is None:
        return values.cast(pl.Float64)
    return values.cast(pl.String).cast(pl.Enum(levels), strict=False)


class Unseen(NamedTuple):
    """How many of a covariate's values are of a kind that training never showed."""

    name: str
    values: int
    has_missing: bool
    """Whether training had missing values. If so they stand in, and otherwise the typical one."""

    @staticmethod
    def among(given: pl.Series, read: pl.Series, has_missing: bool) -> "Unseen":
        """`read` is `as_trained(given, ...)`."""
        expected = given.null_count() if has_missing else 0
        return Unseen(given.name, read.null_count() - expected, has_missing)


def warn_of_unseen(covariates: Iterable[Unseen]) -> None:
    surprises = [
        f"{count:,} in {name!r}, taken as "
        + ("missing" if has_missing else "the training median or mode")
        for name, count, has_missing in covariates
        if count
    ]
    if (more := len(surprises) - NAMED_COVARIATES) > 0:
        surprises[NAMED_COVARIATES:] = [f"and others in {more:,} more covariates"]
    if surprises:
        warn(f"Levels or nulls that training did not have: {'; '.join(surprises)}.")
