"""The contiguous arrays that cross into Rust."""

from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Bins: TypeAlias = NDArray[np.uint8]
Indices: TypeAlias = NDArray[np.uint32]
Flags: TypeAlias = NDArray[np.bool_]


class SpellArrays(NamedTuple):
    offsets: Indices
    start: Floats
    stop: Floats
    events: Indices
    at_risk: Flags
    death: Flags


class BinnedArrays(NamedTuple):
    bins: int
    categorical: bool
    has_missing: bool
    initial: Bins
    offsets: Indices
    times: Floats
    values: Bins


def subject_offsets(subject: pl.Series, subjects: int) -> Indices:
    """Where each subject's rows begin in a table sorted by subject, then its length."""
    counts = np.bincount(subject.to_numpy(), minlength=subjects)
    return np.concatenate([[0], counts.cumsum()]).astype(np.uint32)
