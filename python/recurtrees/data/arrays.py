"""The contiguous arrays that cross into Rust."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

if TYPE_CHECKING:
    from recurtrees.data.event_data import EventData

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


def spell_arrays(data: "EventData") -> SpellArrays:
    spells = data.spells
    return SpellArrays(
        subject_offsets(spells["subject"], data.subjects.height),
        spells["start"].to_numpy(),
        spells["stop"].to_numpy(),
        spells["event"].to_numpy(),
        spells["at_risk"].to_numpy(),
        data.subjects["death"].to_numpy(),
    )
