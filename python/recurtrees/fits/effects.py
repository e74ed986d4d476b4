"""Friedman's partial dependence, for any model that can average its curves over a cohort."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees._base.arguments import Times, checked_level, one_of, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import job
from recurtrees._stats.summaries import summary_frame
from recurtrees._tables.frames import require_columns
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.features.binning import Variable
from recurtrees.fits.profiles import Profile, ProfileLike, Value, as_profile

MAX_PROFILES = 1000
DEFAULT_VALUES = 10


class Effects(ABC):
    """What a cohort's mean curve would be if everyone had a given profile."""

    if TYPE_CHECKING:

        @property
        def variables(self) -> tuple[Variable, ...]:
            """How the model bins its covariates."""

    @abstractmethod
    def _cohort_mean(
        self, data: EventData, times: Floats, *, scale: str, threads: int | None, progress: bool
    ) -> NDArray[np.floating]:
        """[chain, draw, time]: the mean over subjects, on the scale "cumulative" or "f"."""

    @abstractmethod
    def _default_times(self, data: EventData) -> Floats: ...

    @property
    def _has_draws(self) -> bool:
        """Without posterior draws there is one curve, on the cumulative scale, and no interval."""
        return True

    def _check_profile(self, profile: Profile) -> None:
        """Refuse what this model would ignore."""
        require_columns([x.name for x in self.variables], profile.values, "the model's covariates")

    def partial_dependence(
        self,
        data: EventData,
        profiles: str | Mapping[str, ProfileLike],
        times: Times | None = None,
        *,
        values: Iterable[Value] | None = None,
        scale: str = "cumulative",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """profile, time, mean, lower, upper: the cohort's mean curve under each profile.

        `profiles` maps names to profiles, or names one covariate. That covariate is set to each of
        `values` (by default its levels, or ten quantiles): `variable` then holds its name and
        `profile` the value. `scale="f"` averages BART's sum of trees instead of the cumulative
        intensity. A model without posterior draws gives only `mean`.
        """
        data = require_event_data(data)
        one_of("scale", scale, ("cumulative", "f") if self._has_draws else ("cumulative",))
        self._check_summary(level, draws)
        if isinstance(profiles, str):
            labels, chosen = self._variable_profiles(data, profiles, values)
        else:
            labels, chosen = _named_profiles(profiles, values)
        points = self._effect_times(data, times)
        curves = self._profile_curves(data, chosen, points, scale, threads, progress)
        keys = labels.join(pl.DataFrame({"time": points}), how="cross", maintain_order="left_right")
        return self._effect_frame(keys, np.concatenate(curves, axis=2), level, draws)

    def cumulative_difference(
        self,
        data: EventData,
        high: ProfileLike,
        low: ProfileLike,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """time, mean, lower, upper: the cohort's mean curve under `high` minus that under `low`,
        draw by draw. This is the cumulative differential intensity of Sparapani et al."""
        data = require_event_data(data)
        self._check_summary(level, draws)
        points, pair = self._effect_times(data, times), [as_profile(high), as_profile(low)]
        above, below = self._profile_curves(data, pair, points, "cumulative", threads, progress)
        return self._effect_frame(pl.DataFrame({"time": points}), above - below, level, draws)

    def _with_profile(self, data: EventData, profile: ProfileLike) -> EventData:
        """The cohort under a profile, whose levels are checked against the model's."""
        profile = as_profile(profile)
        self._check_profile(profile)
        levels = {v.name: v.levels for v in self.variables if v.levels is not None}
        return profile.apply(data, levels)

    def _profile_curves(
        self,
        data: EventData,
        profiles: Sequence[Profile],
        times: Floats,
        scale: str,
        threads: int | None,
        progress: bool,
    ) -> list[NDArray[np.floating]]:
        # A mistake in the last profile should not wait for the others to be computed.
        one_subject = data.take(np.arange(1))
        for profile in profiles:
            self._with_profile(one_subject, profile)
        curves = []
        with job(threads, progress, len(profiles), "Profiles") as running:
            for profile in profiles:
                cohort = self._with_profile(data, profile)
                curves.append(
                    self._cohort_mean(cohort, times, scale=scale, threads=threads, progress=False)
                )
                running.advance(1)
        return curves

    def _variable_profiles(
        self, data: EventData, name: str, values: Iterable[Value] | None
    ) -> tuple[pl.DataFrame, list[Profile]]:
        require_columns([x.name for x in self.variables], [name], "the model's covariates")
        require_columns(list(data.covariates), [name], "the data's covariates")
        if values is None:
            variable = next(variable for variable in self.variables if variable.name == name)
            values = variable.levels or _spread_values(data, name)
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        profiles = [Profile({name: value}) for value in islice(values, MAX_PROFILES + 1)]
        _check_count(len(profiles), "values")
        labels = pl.Series("profile", [profile.values[name] for profile in profiles], strict=False)
        return labels.to_frame().select(pl.lit(name).alias("variable"), "profile"), profiles

    def _effect_times(self, data: EventData, times: Times | None) -> Floats:
        return self._default_times(data) if times is None else sorted_times(times)

    def _check_summary(self, level: float, draws: bool) -> None:
        checked_level(level)
        if draws and not self._has_draws:
            raise DataError("This model has no posterior draws. Leave out `draws=True`.")

    def _effect_frame(
        self, keys: pl.DataFrame, values: NDArray[np.floating], level: float, draws: bool
    ) -> pl.DataFrame:
        if self._has_draws:
            return summary_frame(keys, values, level, draws)
        return keys.with_columns(mean=pl.Series(values[0, 0]))


def _named_profiles(profiles: object, values: object) -> tuple[pl.DataFrame, list[Profile]]:
    if not isinstance(profiles, Mapping) or not all(
        isinstance(name, str) and isinstance(profile, Profile | Mapping)
        for name, profile in profiles.items()
    ):
        raise DataError(
            "`profiles` must be a covariate's name, or map names to profiles, as in "
            '`{"treated": {"insulin": 1}, "untreated": {"insulin": 0}}`.'
        )
    if values is not None:
        raise DataError("`values` goes with one covariate's name, not with named profiles.")
    _check_count(len(profiles), "profiles")
    return pl.DataFrame({"profile": list(profiles)}), list(map(as_profile, profiles.values()))


def _check_count(count: int, name: str) -> None:
    if not 0 < count <= MAX_PROFILES:
        raise DataError(f"`{name}` must have from 1 to {MAX_PROFILES:,} entries.")


def _spread_values(data: EventData, name: str) -> list[Any]:
    """Every value if there are few, or else the middles of ten equal shares."""
    covariate = data.covariates[name]
    present = covariate.all_values().drop_nulls()
    if present.is_empty():
        raise DataError(f"Covariate {name!r} is always missing here. Give `values`.")
    distinct = present.unique().sort()
    if len(distinct) <= DEFAULT_VALUES or not present.dtype.is_numeric():
        return distinct.to_list()
    spread = _middles(present.sort())
    if len(spread) < DEFAULT_VALUES / 2:
        # One value, such as zero charges, fills most quantiles.
        spread |= _middles(distinct)
    return sorted(spread)


def _middles(ordered: pl.Series) -> set[float]:
    halves = 2 * DEFAULT_VALUES
    return {ordered[(half * len(ordered) - 1) // halves] for half in range(1, halves, 2)}
