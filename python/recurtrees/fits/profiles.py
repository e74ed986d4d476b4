"""Covariate values and an event history to give a whole cohort."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arguments import event_times
from recurtrees._base.errors import DataError
from recurtrees._tables.columns import FLAG_WORDS
from recurtrees.data.cohort import require_covariates
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.read.coerce import require_event_data

Value: TypeAlias = float | bool | str | None


@dataclass(frozen=True, init=False)
class Profile:
    """Covariates held at `values` throughout follow-up; None stands for a missing value.

    Without `events`, a profile's curve is its expected events, with events, stays and death left
    to follow from it. With them it is the cumulative intensity along a fixed history: "observed"
    for each subject's own, or a list of times at which everyone has an event, so that `events=[]`
    means none. Covariates computed from `prior_events` follow, unless `values` fixes them.
    """

    values: Mapping[str, Value]
    events: tuple[float, ...] | Literal["observed"] | None

    def __init__(
        self,
        values: Mapping[str, Value] | None = None,
        events: Iterable[float] | Literal["observed"] | None = None,
    ) -> None:
        if not isinstance(values, Mapping | None):
            raise DataError(
                'A profile maps covariates to values, as in `{"insulin": 1}`, '
                f"and cannot be {type(values).__name__}."
            )
        plain = {name: _plain_value(name, value) for name, value in (values or {}).items()}
        object.__setattr__(self, "values", plain)
        object.__setattr__(self, "events", None if events is None else _history(events))

    def apply(
        self, data: EventData, levels: Mapping[str, Sequence[str]] | None = None
    ) -> EventData:
        """The cohort `data` with this profile given to everyone.

        `levels` maps a category's name to the levels that it may take, by default those in `data`.
        """
        data = require_event_data(data)
        require_covariates(data, self.values)
        covariates = dict(data.covariates)
        for name, value in self.values.items():
            dtype = covariates[name].initial.dtype
            if levels and name in levels and dtype != pl.Boolean:
                dtype = pl.Enum(levels[name])
            column = pl.repeat(
                _typed_value(name, value, dtype), data.subjects.height, dtype=dtype, eager=True
            )
            covariates[name] = Covariate.constant(column)
        data = replace(data, covariates=covariates)
        made_up = self.events if isinstance(self.events, tuple) else None
        return refresh_formulas(data) if made_up is None else data.with_events(made_up)


ProfileLike: TypeAlias = Profile | Mapping[str, Value]


def as_profile(profile: ProfileLike) -> Profile:
    return profile if isinstance(profile, Profile) else Profile(profile)


def differing(high: Profile, low: Profile) -> list[str]:
    """The covariates that two profiles do not set alike."""
    names = {**high.values, **low.values}
    return [name for name in names if high.values.get(name, ...) != low.values.get(name, ...)]


def _plain_value(name: str, value: object) -> Value:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float) and not abs(value) > sys.float_info.max:
        return None if math.isnan(value) else value
    advice = " Give event times as `rt.Profile(values, events=...)`." if name == "events" else ""
    raise DataError(
        f"A profile sets {name!r} to one finite number, flag, level or None, "
        f"not {value!r:.80}.{advice}"
    )


def _history(events: Iterable[float] | str) -> tuple[float, ...] | Literal["observed"]:
    if isinstance(events, str):
        if events != "observed":
            raise DataError(f'`events` must be "observed" or a list of times, not {events!r:.80}.')
        return "observed"
    return tuple(event_times(events))


def _typed_value(name: str, value: Value, dtype: pl.DataType) -> Value:
    if value is None:
        return None
    if isinstance(dtype, pl.Enum):
        return _level(name, value, dtype.categories.to_list())
    if isinstance(value, str):
        value = FLAG_WORDS.get(value.strip().lower(), value)
    if dtype == pl.Boolean:
        if value not in (0, 1):
            raise DataError(f"Covariate {name!r} is a flag: set it to 0 or 1, not {value!r}.")
        return bool(value)
    if isinstance(value, str):
        raise DataError(f"Covariate {name!r} is a number, and cannot be set to {value!r}.")
    return float(value)


def _level(name: str, value: Value, levels: list[str]) -> str:
    text = str(value)
    if text in levels:
        return text
    folded = {level.casefold(): level for level in levels}
    if near := get_close_matches(text.casefold(), folded):
        hint = f"Near matches: {[folded[match] for match in near]}."
    else:
        hint = f"Its levels are {levels[:30]}{' and more' if len(levels) > 30 else ''}."
    raise DataError(f"Covariate {name!r} has no level {value!r}. {hint}")
