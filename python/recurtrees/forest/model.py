"""A fitted forest."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, checked_seed, sorted_times
from recurtrees._base.arrays import Bins, Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution, job
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import as_event_data, require_event_data
from recurtrees.features.binning import Variable
from recurtrees.fits.batches import in_batches
from recurtrees.fits.effects import Effects
from recurtrees.fits.fit import Fit
from recurtrees.fits.profiles import Profile
from recurtrees.fits.ranking import observed_rates
from recurtrees.fits.subject_times import subject_times
from recurtrees.forest.cohort import ForestCohort, forest_cohort

DEFAULT_TIMES = 50


@dataclass(frozen=True, eq=False, repr=False)
class ForestFit(Fit, Effects):
    """A recurrent-event survival forest. Build it with `fit_forest`."""

    variables: tuple[Variable, ...]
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
        return pl.DataFrame({"item": list(items), "value": list(items.values())})

    def predict(
        self,
        data: Any,
        times: Times,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero, given the covariates at entry."""
        if self.time_varying:
            raise DataError(
                "This forest was grown with `time_varying=True`, so it needs covariates that are "
                "not known at entry. Use `cumulative_intensity`, or fit without that option."
            )
        work = partial(self._curves, sorted_times(times), threads, progress and executor is None)
        known = as_event_data(data, self.covariate_names).at_entry()
        return in_batches(work, known, Execution(threads, progress, executor), self.variables)

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: the event rate summed over each subject's time at risk, with the
        covariates in force at each time. Past exit the last covariates are carried forward."""
        if not self.time_varying:
            raise DataError(
                "This forest was grown on the covariates at entry. Use `predict`, or fit with "
                "`time_varying=True` to follow each subject's history."
            )
        data = require_event_data(data)
        points = self._default_times(data) if times is None else sorted_times(times)
        work = partial(self._curves, points, threads, progress and executor is None)
        return in_batches(work, data, Execution(threads, progress, executor), self.variables)

    def oob_predict(
        self, data: EventData, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean for the training data, each subject from the trees that did not draw it.

        The mean is null for a subject that every tree drew.
        """
        cohort, points = self._training_cohort(data, "oob_predict", threads), sorted_times(times)
        keys = subject_times(data, points)
        with job(threads, progress, len(self.trees) * self.subjects, "Predicting") as running:
            means = _native.forest_curves(self.trees, cohort, points, self.seed, running)
        return keys.with_columns(mean=pl.Series(means, nan_to_null=True))

    def importance(
        self, data: EventData, *, seed: int = 0, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """variable, importance, largest first: the fall in out-of-bag concordance when a covariate
        is shuffled among each tree's out-of-bag subjects. `data` is the training data."""
        cohort, seed = self._training_cohort(data, "importance", threads), checked_seed(seed)
        memory.require(
            cohort.most_units * (5 * len(self.variables) + 200),
            f"The importance of {len(self.variables):,} covariates",
            "Fit the forest to fewer covariates or subjects.",
        )
        rates = observed_rates(data)
        with job(threads, progress, len(self.trees), "Shuffling covariates") as running:
            falls = _native.forest_importance(self.trees, cohort, rates, self.seed, seed, running)
        return pl.DataFrame(
            {"variable": self.covariate_names, "importance": falls},
            schema={"variable": pl.String, "importance": pl.Float64},
        ).sort("importance", descending=True, maintain_order=True)

    def _cohort(self, data: EventData, threads: int | None) -> ForestCohort:
        return forest_cohort(data, self.variables, self.grid, self.time_varying, threads)

    def _training_cohort(self, data: EventData, method: str, threads: int | None) -> ForestCohort:
        data = require_event_data(data)
        if data.subjects.height == self.subjects:
            cohort = self._cohort(data, threads)
            if cohort.fingerprint() == self.fingerprint:
                return cohort
        raise DataError(
            f"`{method}` needs the {self.subjects:,} subjects that the forest was grown on, to "
            "know which trees left each out. This data has other subjects, events or covariates."
        )

    def _curves(
        self, times: Floats, threads: int | None, progress: bool, data: EventData
    ) -> pl.DataFrame:
        keys, cohort = subject_times(data, times), self._cohort(data, threads)
        with job(threads, progress, len(self.trees) * cohort.subjects, "Predicting") as running:
            means = _native.forest_curves(self.trees, cohort, times, None, running)
        return keys.with_columns(mean=means)

    def _default_times(self, data: EventData) -> Floats:
        if len(self.grid) <= DEFAULT_TIMES:
            return self.grid
        return np.linspace(max(self.grid[0], 0), self.grid[-1], DEFAULT_TIMES)

    def _cohort_mean(
        self, data: EventData, times: Floats, *, scale: str, threads: int | None, progress: bool
    ) -> Floats:
        cohort = self._cohort(data, threads)
        with job(threads, progress, len(self.trees), "Averaging") as running:
            mean = _native.forest_cohort_mean(self.trees, cohort, times, running)
        return mean[None, None]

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
