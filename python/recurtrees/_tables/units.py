"""The units of time, and lengths of time in them."""

from datetime import timedelta
from typing import Literal, TypeAlias

import numpy as np

from recurtrees._base.arguments import number_between
from recurtrees._base.errors import DataError

Unit: TypeAlias = Literal["second", "minute", "hour", "day", "week", "month", "year"]
Length: TypeAlias = float | timedelta | np.timedelta64

DAY = 86_400_000
MILLISECONDS: dict[str, float] = {
    "second": 1000,
    "minute": 60_000,
    "hour": 3_600_000,
    "day": DAY,
    "week": 7 * DAY,
    "month": 365.25 / 12 * DAY,
    "year": 365.25 * DAY,
}


def is_timedelta(value: object) -> bool:
    return isinstance(value, timedelta | np.timedelta64)


def length_in(unit: str | None, value: object, name: str) -> float:
    """The argument `name`, a positive number or timedelta, as a number in the data's unit."""
    if not isinstance(value, timedelta | np.timedelta64):
        return number_between(name, value, 0)
    if unit is None:
        raise DataError(
            f"`{name}` is a timedelta, but the data's times are numbers in no stated unit. Give a "
            'number, or build the data with its unit, such as `unit="day"` or `unit="year"`.'
        )
    if isinstance(value, timedelta):
        milliseconds = value / timedelta(milliseconds=1)
    elif np.datetime_data(value.dtype)[0] in ("Y", "M"):
        milliseconds = float(value / np.timedelta64(1, "M")) * MILLISECONDS["month"]
    else:
        milliseconds = float(value / np.timedelta64(1, "ms"))
    if not milliseconds > 0:
        raise DataError(f"`{name}` must be a positive length of time, not {value!r}.")
    return milliseconds / MILLISECONDS[unit]
