"""Lengths of time that are given before the cohort, and so its unit, is known."""

import math
from datetime import timedelta

from recurtrees._base.errors import DataError, warn
from recurtrees._tables.units import Length, length_in
from recurtrees.data.cohort import Cohort


class DefaultDays(int):
    """An argument that the caller left alone. It means days, whatever the cohort's unit."""


def checked_length(length: Length, name: str) -> Length:
    length_in("day", length, name)
    return length


def in_unit_of(data: Cohort, length: Length | None, name: str) -> float:
    """None is for ever."""
    if length is None:
        return math.inf
    if not isinstance(length, DefaultDays):
        return data.length(length, name)
    if data.unit is not None:
        return data.length(timedelta(days=length), name)
    longest = data.subjects["exit"].to_numpy().max()
    if length > longest:
        message = (
            f"The default of `{name}` is meant as {length} days, and is longer than all follow-up, "
            f"which ends by {longest:g}. Give `{name}` in the data's unit of time, or build the "
            'data with its unit, such as `unit="day"` or `unit="year"`.'
        )
        # One subject, being scored alone, may simply be new.
        if data.subjects.height > 1:
            raise DataError(message)
        warn(message)
    return float(length)
