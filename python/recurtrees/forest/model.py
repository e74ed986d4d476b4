"""A fitted forest."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, checked_seed, sorted_times
from recurtrees._base.arrays import Bins, Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees.data.cohort import (
    require_covariates,
    spell_arrays,
)
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import as_event_data, forecast_data, require_event_data
from recurtrees.features.binning import Variable
from recurtrees.features.factors import Factor
from recurtrees.features.training import TrainingSummary
from recurtrees.fits.batches import in_batches
from recurtrees.fits.effects import CohortMean, Effects
from recurtrees.fits.fit import Fit
from recurtrees.fits.forecasts import Horizons, forecast_table, read_horizons
from recurtrees.fits.profiles import Profile
from recurtrees.fits.ranking import observed_rates
from recurtrees.fits.subject_times import subject_times
from recurtrees.forest.cohort import ForestCohort
from recurtrees.forest.columns import columns_of
from recurtrees.forest.forecaster import ForestForecaster

DEFAULT_TIMES = 50


@dataclass(frozen=True, eq=False, repr=False)
class ForestFit(Fit, Effects):
    """A recurrent-event survival forest. Build it with `fit_forest`."""

    binned: tuple[Variable, ...]
    grid: Floats
    trees: tuple[Bins, ...]
    mtry: int
    min_subjects: int
    time_varying: bool
    seed: int
    subjects: int
    events: int
    deaths: int
    ranking_time: float
    """The time at which out-of-bag predictions are ranked."""
    oob_concordance: float
    oob_curve: pl.DataFrame
    """trees, error: one minus the out-of-bag concordance of the first so many trees."""
    fingerprint: str
    factors: tuple[Factor, ...] = ()
    """The categories with many levels."""
    forecaster: ForestForecaster | None = None
    training: TrainingSummary = field(default_factory=TrainingSummary, kw_only=True)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Every covariate, in the order in which the trees number them."""
        pooled = (Variable(x.name, np.empty(0), x.levels, True, 0) for x in self.factors)
        return (*self.binned, *pooled)

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    def summary(self) -> pl.DataFrame:
        """item, value: the forest's settings and results, as text."""
        # Every tree has one more leaf than it has splits; a sample of trees gives the mean.
        leaves = np.mean([len(_native.forest_nodes(tree)) // 8 + 1 for tree in self.trees[:20]])
        if self.time_varying:
            curves, ranked = "cumulative intensity", "among those at risk at each event"
        else:
            curves = "Ghosh-Lin mean" if self.deaths else "Nelson-Aalen mean"
            ranked = f"ranked at time {self.ranking_time:g}"
        items = {
            "subjects": f"{self.subjects:,}",
            "events": f"{self.events:,}",
            "deaths": f"{self.deaths:,}",
            "covariates": f"{len(self.variables):,}, "
            + ("as they change" if self.time_varying else "at entry"),
            "trees": f"{len(self.trees):,}, of about {leaves:,.0f} leaves",
            "leaves": curves,
            "mtry": str(self.mtry),
            "min_subjects": f"{self.min_subjects:,}",
            "out-of-bag concordance": f"{self.oob_concordance:.3f}, {ranked}",
        }
        for factor in self.factors:
            items[f"levels of {factor.name}"] = (
                f"{len(factor.levels):,}; others pooled for {factor.subjects[-1]:,} subjects"
            )
        if self.forecaster is not None:
            items["forecast trees"] = f"{len(self.forecaster.event_trees):,}"
        return pl.DataFrame({"item": list(items), "value": list(items.values())})

    def predict(
        self,
        data: Any,
        times: Times,
        *,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero to each of `times`, given the covariates
        at entry.

        `data` is a cohort or a frame of covariates. `threads` and `executor` say where the work
        runs, and `progress` shows a bar.
        """
        if self.time_varying:
            raise DataError(
                "This forest was grown with `time_varying=True`, so it needs covariates that are "
                "not known at entry. Use `cumulative_intensity`, or fit without that option."
            )
        execution = Execution(threads, progress, executor)
        work = partial(self._curves, sorted_times(times), execution.in_task)
        known = as_event_data(data, self.covariate_names, self.training.id).at_entry()
        return in_batches(work, known, execution)

    def forecast(
        self,
        data: EventData,
        horizon: Horizons = None,
        at: At = None,
        *,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, at, horizon, mean, p_event, p_death, stay_time: the expected events in each `horizon`
        (by default 90) after `at`, the chances of at least one and of death, and the expected time
        in stays.

        `at` is each subject's exit by default, or a time, a date, a column of the subjects table, a
        frame of ids and times, or "discharge". Nothing in `data` dated after it is read. `threads`
        and `executor` say where the work runs, and `progress` shows a bar.
        """
        if self.forecaster is None:
            raise DataError(
                "This forest has no trees for forecasts: it was saved by release 0.1, or grown "
                "with `forecast_trees=0`. It must be refitted with `fit_forest` to forecast."
            )
        execution, data = Execution(threads, progress, executor), forecast_data(data)
        require_covariates(data, self.covariate_names)
        horizons = read_horizons(horizon, self.forecaster.follow_up, data)
        numbers = partial(self.forecaster.numbers, execution.in_task)
        table = forecast_table(numbers, data, horizons, at, execution)
        self._warn_of_drift(data)
        return table

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: the event rate summed over each subject's time at risk in `data`, with
        the covariates in force at each time. Past exit the last covariates are carried forward.

        It needs a forest grown with `time_varying=True`. `times` are by default the training event
        times, or 50 even steps if those are more. `threads` and `executor` say where the work runs,
        and `progress` shows a bar.
        """
        if not self.time_varying:
            raise DataError(
                "This forest was grown on the covariates at entry. Use `predict`, or fit with "
                "`time_varying=True` to follow each subject's history."
            )
        data = require_event_data(data)
        points = self._default_times(data) if times is None else sorted_times(times)
        execution = Execution(threads, progress, executor)
        work = partial(self._curves, points, execution.in_task)
        return in_batches(work, data, execution)

    def oob_predict(
        self, data: EventData, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean: the out-of-bag prediction by each of `times`, from the trees that did not
        draw the subject. It is null for a subject that every tree drew.

        `data` is the training data. `threads` does not change the result, and `progress` shows a
        bar.
        """
        execution = Execution(threads, progress)
        cohort, points = self._training_cohort(data, "oob_predict", execution), sorted_times(times)
        keys = subject_times(data, points)
        with execution.job(len(self.trees) * self.subjects, "Predicting") as running:
            means = _native.forest_curves(self.trees, cohort, points, self.seed, running)
        return keys.with_columns(mean=pl.Series(means, nan_to_null=True))

    def importance(
        self, data: EventData, *, seed: int = 0, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """variable, importance, largest first: the fall in out-of-bag concordance when a covariate
        is shuffled among each tree's out-of-bag subjects.

        `data` is the training data, and `seed` fixes the shuffles. `threads` does not change the
        result, and `progress` shows a bar.
        """
        execution = Execution(threads, progress)
        cohort, seed = self._training_cohort(data, "importance", execution), checked_seed(seed)
        memory.require(
            cohort.most_units * (5 * len(self.variables) + 200),
            f"The importance of {len(self.variables):,} covariates",
            "Fit the forest to fewer covariates or subjects.",
        )
        rates = observed_rates(data)
        with execution.job(len(self.trees), "Shuffling covariates") as running:
            falls = _native.forest_importance(self.trees, cohort, rates, self.seed, seed, running)
        return pl.DataFrame(
            {"variable": self.covariate_names, "importance": falls},
            schema={"variable": pl.String, "importance": pl.Float64},
        ).sort("importance", descending=True, maintain_order=True)

    def _cohort(self, data: EventData, execution: Execution) -> ForestCohort:
        known = data if self.time_varying else data.at_entry()
        columns = columns_of(known, self.binned, self.factors, execution)
        return ForestCohort(spell_arrays(data), columns, self.grid, self.time_varying)

    def _training_cohort(self, data: EventData, method: str, execution: Execution) -> ForestCohort:
        data = require_event_data(data)
        if data.subjects.height == self.subjects:
            cohort = self._cohort(data, execution)
            if cohort.fingerprint() == self.fingerprint:
                return cohort
        raise DataError(
            f"`{method}` needs the {self.subjects:,} subjects that the forest was grown on, to "
            "know which trees left each out. This data has other subjects, events or covariates."
        )

    def _curves(self, times: Floats, execution: Execution, data: EventData) -> pl.DataFrame:
        keys, cohort = subject_times(data, times), self._cohort(data, execution)
        with execution.job(len(self.trees) * cohort.subjects, "Predicting") as running:
            means = _native.forest_curves(self.trees, cohort, times, None, running)
        return keys.with_columns(mean=means)

    def _default_times(self, data: EventData) -> Floats:
        if len(self.grid) <= DEFAULT_TIMES:
            return self.grid
        return np.linspace(max(self.grid[0], 0), self.grid[-1], DEFAULT_TIMES)

    def _profile_mean(
        self, data: EventData, profile: Profile, times: Floats, scale: str, execution: Execution
    ) -> CohortMean:
        cohort = self._cohort(self._with_profile(data, profile), execution)
        with execution.job(len(self.trees), "Averaging") as running:
            mean = _native.forest_cohort_mean(self.trees, cohort, times, running)
        return CohortMean(mean[None])

    @property
    def _has_draws(self) -> bool:
        return False

    def _check_profile(self, profile: Profile) -> None:
        super()._check_profile(profile)
        if profile.events is not None and not self.time_varying:
            raise DataError(
                "This forest reads only the covariates at entry, so a profile's `events` would "
                "change nothing. Leave them out, or fit with `time_varying=True`."
            )
