"""Searches in rows that are sorted by subject, then time."""

from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees._base.arrays import Flags, Floats

Keys: TypeAlias = NDArray[np.complex128]
Positions: TypeAlias = NDArray[np.integer[Any]]


def keys_of(subject: Positions, time: Floats) -> Keys:
    """NumPy orders complex numbers by real part, then imaginary: here by subject, then time."""
    keys = np.empty(len(subject), np.complex128)
    keys.real, keys.imag = subject, time
    return keys


def count_before(keys: Keys, queries: Keys, *, inclusive: bool) -> Positions:
    """How many keys lie before each query. Both are sorted, so the shorter does the searching."""
    if len(queries) <= len(keys):
        return np.searchsorted(keys, queries, "right" if inclusive else "left")
    first_query = np.searchsorted(queries, keys, "left" if inclusive else "right")
    return np.bincount(first_query, minlength=len(queries) + 1).cumsum()[:-1]


def run_starts(*columns: NDArray[Any]) -> Flags:
    """True on the first row of each run of equal rows."""
    starts = np.zeros(len(columns[0]), np.bool_)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def run_ends(starts: Flags) -> Flags:
    return np.roll(starts, -1)


def sorted_rows(table: pl.DataFrame, *by: str) -> pl.DataFrame:
    """`table.sort(by)`. Whole numbers, the usual case, sort much faster packed into one key."""
    key, size = np.zeros(table.height, np.int64), 1.0
    for column in (table[name] for name in by):
        if table.is_empty() or not column.dtype.is_numeric():
            return table.sort(by)
        values = column.cast(pl.Float64).to_numpy()
        finite = np.isfinite(values)
        low, high = values.min(where=finite, initial=0), values.max(where=finite, initial=0) + 1
        size *= high - low + 1
        if size >= 2**53 or (np.floor(values) != values).any():
            return table.sort(by)
        key = key * int(high - low + 1) + (np.minimum(values, high) - low).astype(np.int64)
    return table if (key[1:] >= key[:-1]).all() else table[np.argsort(key)]


def ranges(first: Positions, counts: Positions) -> Positions:
    """`first[0], first[0] + 1, ...` for `counts[0]` values, then the same for each later pair."""
    sizes = counts.astype(np.int64)
    return np.asarray(np.repeat(first - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum()))
