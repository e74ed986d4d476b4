"""A cohort's mean curves under profiles, and their contrasts, for any model that has them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, checked_level, one_of, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution
from recurtrees._stats.summaries import draws_frame, summary_frame
from recurtrees._tables.frames import require_columns
from recurtrees.data.cohort import require_covariates
from recurtrees.data.event_data import EventData
from recurtrees.data.groups import refuse_result_column, subject_groups
from recurtrees.data.read.coerce import require_event_data
from recurtrees.features.binning import Variable
from recurtrees.fits.profiles import Profile, ProfileLike, Value, as_profile

MAX_PROFILES = 1000
MAX_GROUPS = 100
DEFAULT_VALUES = 10
COLUMNS = ("variable", "profile", "time", "mean", "lower", "upper", "chain", "draw", "value")


class CohortMean(NamedTuple):
    values: Floats
    """[draw, time]. A model without posterior draws has one row."""
    labels: pl.DataFrame | None = None
    """chain, draw: which draws they are."""

    def frame(self, keys: pl.DataFrame, level: float, draws: bool) -> pl.DataFrame:
        if self.labels is None:
            frame = keys.with_columns(mean=pl.Series(self.values[0]))
        elif draws:
            frame = draws_frame(keys, self.values.T, self.labels)
        else:
            frame = summary_frame(keys, self.values[None], level)
        return frame.fill_nan(None)


def quotient(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)


class Question(NamedTuple):
    """The arguments that curves and contrasts share."""

    times: Times | None
    by: str | None
    scale: str
    level: float
    draws: bool
    execution: Execution


class Effects(ABC):
    """What a cohort's mean curve would be if everyone had a given profile."""

    if TYPE_CHECKING:

        @property
        def variables(self) -> tuple[Variable, ...]:
            """How the model bins its covariates."""

    @abstractmethod
    def _profile_mean(
        self, data: EventData, profile: Profile, times: Floats, scale: str, execution: Execution
    ) -> CohortMean:
        """The mean over subjects under a profile, which `_with_profile` applies."""

    @abstractmethod
    def _default_times(self, data: EventData) -> Floats: ...

    @property
    def _scales(self) -> tuple[str, ...]:
        return ("cumulative",)

    @property
    def _has_draws(self) -> bool:
        """Without posterior draws there is one curve and no interval."""
        return True

    def _check_profile(self, profile: Profile) -> None:
        """Refuse what this model would ignore."""
        require_columns([x.name for x in self.variables], profile.values, "the model's covariates")

    def _review_contrast(self, high: Profile, low: Profile) -> None:  # noqa: B027
        """Warn of what limits this model's answer."""

    def partial_dependence(
        self,
        data: EventData,
        profiles: str | Mapping[str, ProfileLike],
        times: Times | None = None,
        *,
        values: Iterable[Value] | None = None,
        by: str | None = None,
        scale: str = "cumulative",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """profile, time, mean, lower, upper: the cohort's mean expected events by the `times`, if
        everyone had each profile. For a profile with `events` it is the mean cumulative intensity
        along that history. A model without posterior draws gives only `mean`.

        Args:
            data: The subjects to average over.
            profiles: Maps names to profiles, or names one covariate. `variable` then holds its
                name and `profile` its value.
            values: What that covariate is set to: by default its levels, or ten quantiles.
            by: A covariate at entry or a column of the subjects table. Each of its groups gets
                curves of its own, labelled in a first column of that name.
            scale: For BART, "while_alive" divides the mean events by the mean time alive, and "f"
                averages the sum of trees along the subjects' histories.
            level: The share of the posterior in the interval.
            draws: Gives chain, draw and value in place of the summaries.
            threads: By default all.
            progress: Shows a bar for long calls.
        """
        data = require_event_data(data)
        question = Question(times, by, scale, level, draws, Execution(threads, progress))
        if isinstance(profiles, str):
            labels, chosen = self._variable_profiles(data, profiles, values)
        else:
            labels, chosen = _named_profiles(profiles, values)
        return self._answer(data, chosen, question, labels, lambda curves: curves)

    def cumulative_difference(
        self,
        data: EventData,
        high: ProfileLike,
        low: ProfileLike,
        times: Times | None = None,
        by: str | None = None,
        *,
        scale: str = "cumulative",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """time, mean, lower, upper: how many more events the subjects of `data` would have on
        average under the profile `high` than under `low`.

        The curves are those of `partial_dependence`, subtracted draw by draw. Between profiles with
        `events` this is the cumulative differential intensity of Sparapani et al.

        `times`, `by`, `scale`, `level`, `draws`, `threads` and `progress` are as in
        `partial_dependence`.
        """
        question = Question(times, by, scale, level, draws, Execution(threads, progress))
        return self._contrast(data, high, low, question, np.subtract)

    def cumulative_ratio(
        self,
        data: EventData,
        high: ProfileLike,
        low: ProfileLike,
        times: Times | None = None,
        by: str | None = None,
        *,
        scale: str = "cumulative",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """time, mean, lower, upper: how many times as many events the subjects of `data` would have
        on average under the profile `high` as under `low`.

        The curves are those of `partial_dependence`, divided draw by draw. The ratio is null while
        the curve under `low` is zero.

        `times`, `by`, `scale`, `level`, `draws`, `threads` and `progress` are as in
        `partial_dependence`.
        """
        one_of("scale", scale, [each for each in self._scales if each != "f"])
        question = Question(times, by, scale, level, draws, Execution(threads, progress))
        return self._contrast(data, high, low, question, quotient)

    def _contrast(
        self,
        data: EventData,
        high: ProfileLike,
        low: ProfileLike,
        question: Question,
        compare: Callable[[Floats, Floats], Floats],
    ) -> pl.DataFrame:
        def contrast(curves: list[CohortMean]) -> list[CohortMean]:
            above, below = curves
            # Curves of two kinds can come from two models, whose numbers of draws differ.
            paired = np.resize(below.values, above.values.shape)
            return [above._replace(values=compare(above.values, paired))]

        pair = [as_profile(high), as_profile(low)]
        table = self._answer(require_event_data(data), pair, question, pl.DataFrame(), contrast)
        self._review_contrast(*pair)
        return table

    def _answer(
        self,
        data: EventData,
        profiles: Sequence[Profile],
        question: Question,
        labels: pl.DataFrame,
        combine: Callable[[list[CohortMean]], list[CohortMean]],
    ) -> pl.DataFrame:
        """`combine` turns the profiles' curves into one for each row of `labels`, or just one."""
        times, by, scale, level, draws, execution = question
        one_of("scale", scale, self._scales)
        checked_level(level)
        if draws and not self._has_draws:
            raise DataError("This model has no posterior draws. Leave out `draws=True`.")
        points, groups = self._effect_times(data, times), _groups(data, by, len(profiles))
        # A mistake in the last profile should not wait for the others to be computed.
        one_subject = data.take(np.arange(1))
        for profile in profiles:
            self._with_profile(one_subject, profile)
        frames = []
        with execution.job(len(groups) * len(profiles), "Profiles") as running:
            for group, members in groups:
                curves = []
                for profile in profiles:
                    curves.append(
                        self._profile_mean(members, profile, points, scale, execution.quiet)
                    )
                    running.advance(1)
                for index, curve in enumerate(combine(curves)):
                    named = (x.new_from_index(0, len(points)) for x in (*group, *labels[index:]))
                    keys = pl.DataFrame([*named, pl.Series("time", points)])
                    frames.append(curve.frame(keys, level, draws))
        return pl.concat(frames)

    def _with_profile(self, data: EventData, profile: ProfileLike) -> EventData:
        """The cohort under a profile, whose levels are checked against the model's."""
        profile = as_profile(profile)
        self._check_profile(profile)
        levels = {v.name: v.levels for v in self.variables if v.levels is not None}
        return profile.apply(data, levels)

    def _variable_profiles(
        self, data: EventData, name: str, values: Iterable[Value] | None
    ) -> tuple[pl.DataFrame, list[Profile]]:
        require_columns([x.name for x in self.variables], [name], "the model's covariates")
        require_covariates(data, [name])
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


def _groups(data: EventData, by: str | None, curves: int) -> list[tuple[pl.DataFrame, EventData]]:
    """Each group's label, as a frame of one row, and its subjects."""
    if by is None:
        return [(pl.DataFrame(), data)]
    labels, places = subject_groups(data, by, "by")
    refuse_result_column(by, COLUMNS)
    if len(labels) > MAX_GROUPS or len(labels) * curves > MAX_PROFILES:
        raise DataError(
            f"{by!r} has {len(labels):,} values, which are too many for `by`. Group them first, "
            f'as with `data.with_covariates(high=pl.col({by!r}) > ...)` and `by="high"`.'
        )
    return [
        (labels[index : index + 1].to_frame(by), data.take(np.flatnonzero(places == index)))
        for index in range(len(labels))
    ]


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
