"""Checks of the arguments that many functions share."""

import math
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import TypeAlias, TypeGuard, TypeVar

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_TIME, require_at_most

Item = TypeVar("Item")
Times: TypeAlias = float | Iterable[float]

MAX_TIMES = 100_000


def is_number(value: object) -> TypeGuard[Real]:
    """Python counts flags, and NumPy timedeltas, as integers."""
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, Integral):
        raise DataError(f"`{name}` must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        raise DataError(f"`{name}` must be from {least:,} to {most:,}, not {value}.")
    return int(value)


def number_between(name: str, value: object, above: float, below: float = math.inf) -> float:
    """A number strictly between the bounds."""
    if not is_number(value) or not above < float(value) < below:
        upper = "finite" if math.isinf(below) else f"below {below:g}"
        raise DataError(f"`{name}` must be a number above {above:g} and {upper}, not {value!r}.")
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def checked_seed(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def checked_level(level: object) -> float:
    return number_between("level", level, 0, 1)


def as_list(values: Item | Iterable[Item], most: int = MAX_TIMES) -> list[Item]:
    """One value or several. Only one past `most` is read, so an endless range can be refused."""
    return list(islice(values, most + 1)) if isinstance(values, Iterable) else [values]


def sorted_times(times: Times, name: str = "times") -> Floats:
    """The distinct times, ascending."""
    values = np.asarray(as_list(times))
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not 0 < values.size <= MAX_TIMES:
        raise DataError(
            f"`{name}` must be a number or a list of 1 to {MAX_TIMES:,} numbers, "
            "counted from time zero in the data's unit."
        )
    if not ((values >= 0) & (values <= MAX_TIME)).all():
        raise DataError(f"`{name}` must be finite and not negative, and at most {MAX_TIME:g}.")
    return np.unique(values.astype(np.float64))


def event_times(times: Times) -> list[float]:
    """The times of a made-up history, ascending and with any repeats. There may be none."""
    listed = as_list(times)
    require_at_most(len(listed), MAX_TIMES, "or more events", "List fewer.")
    if listed and sorted_times(listed, "events")[0] == 0:
        raise DataError("`events` must come after time zero.")
    return sorted(map(float, listed))
