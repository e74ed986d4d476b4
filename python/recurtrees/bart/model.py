"""The fitted BART model, and the questions that it answers."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from recurtrees._base.arguments import (
    Times,
    checked_level,
    checked_seed,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees._base.arrays import Floats
from recurtrees._runtime.execution import Execution
from recurtrees._stats.summaries import summary_frame
from recurtrees._tables.frames import Frame
from recurtrees.bart.curves import Curves
from recurtrees.bart.forecast import Forecaster
from recurtrees.bart.sampled import Sampled
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import as_event_data, require_event_data
from recurtrees.fits.batches import in_batches
from recurtrees.fits.effects import Effects
from recurtrees.fits.forecasts import forecast_table, read_horizons
from recurtrees.fits.profiles import ProfileLike

SAMPLES = 200


@dataclass(frozen=True, eq=False, repr=False)
class BartFit(Sampled, Effects):
    """Posterior draws of the trees. Summaries have `mean`, `lower` and `upper` at `level`; with
    `draws=True` they have `chain`, `draw` and `value` instead."""

    def intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        scale: str = "rate",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the intensity along each subject's own history.

        The "rate" is expected events per unit of time, and zero when the subject is not at risk.
        "probability" is the chance of an event in the period, if at risk. "f" is the sum of trees.
        By default the times are the model's steps within each subject's follow-up, and its exit.
        """
        one_of("scale", scale, ("rate", "probability", "f"))
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.by_subject, scale, _optional(times), _level(level, draws))
        return in_batches(
            work, require_event_data(data), Execution(threads, progress, executor), self.variables
        )

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the rate summed over time at risk. Past a subject's exit its history is
        carried forward. The default times are those of `intensity`."""
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.by_subject, "cumulative", _optional(times), _level(level, draws))
        return in_batches(
            work, require_event_data(data), Execution(threads, progress, executor), self.variables
        )

    def incidence(
        self,
        data: EventData | Frame,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, S, F1, F2 and their intervals: the chances of being alive without an event, of
        having died first, and of having had an event first."""
        cohort = self.count_formulas.attached(as_event_data(data, self.covariate_names))
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.incidence, self._effect_times(cohort, times), _level(level, draws))
        return in_batches(work, cohort, Execution(threads, progress, executor), self.variables)

    def log_likelihood(
        self, data: EventData, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, log_likelihood: the log of the posterior mean chance of each subject's events."""
        return Curves(self.posterior, threads, progress).log_likelihood(require_event_data(data))

    def predict(
        self,
        data: EventData | Frame,
        times: Times,
        *,
        samples: int = SAMPLES,
        paths: int = 4,
        seed: int = 0,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero, given the covariates at entry.

        Events, stays and death are simulated for each of `samples` draws, on up to `paths` paths:
        fewer for a subject who is unlikely to have several events.
        """
        forecaster = self._forecaster(samples, paths, seed, threads, progress and executor is None)
        forecaster = replace(forecaster, posterior=self.entry_posterior or self.posterior)
        work = partial(forecaster.from_time_zero, sorted_times(times))
        return in_batches(
            work,
            self.count_formulas.attached(as_event_data(data, self.covariate_names)),
            Execution(threads, progress, executor),
            self.variables,
        )

    def forecast(
        self,
        data: EventData,
        horizon: Times | None = None,
        at: At = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        samples: int = SAMPLES,
        paths: int = 16,
        seed: int = 0,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, mean, lower, upper, p_event, p_death: expected events in the `horizon` after `at`,
        and the chances of at least one and of death.

        `at` is each subject's exit by default, or a time, a date, a column of the subjects table
        or a frame of ids and times. Nothing dated after it is read, and covariates are held as
        they are then. Subjects who are dead or not under observation at `at` get no row.
        """
        forecaster = self._forecaster(samples, paths, seed, threads, progress and executor is None)
        horizons = read_horizons(horizon, self.posterior.layout.end)
        numbers = partial(forecaster.ahead, _level(level, draws))
        execution = Execution(threads, progress, executor)
        return forecast_table(numbers, data, horizons, at, execution, self.variables)

    def relative_intensity(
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
        """time and the mean over subjects of their chance of an event under `high`, divided by
        that under `low`."""
        data, level = require_event_data(data), checked_level(level)
        points = self._effect_times(data, times)
        ratios = Curves(self.posterior, threads, progress).cohort_means(
            "probability", points, self._with_profile(data, high), self._with_profile(data, low)
        )
        return summary_frame(pl.DataFrame({"time": points}), ratios, level, draws)

    def _forecaster(
        self, samples: int, paths: int, seed: int, threads: int | None, progress: bool
    ) -> Forecaster:
        return Forecaster(
            self.posterior,
            self.stays,
            self.count_formulas,
            whole_number("samples", samples, 1, 10_000),
            whole_number("paths", paths, 1, 1024),
            checked_seed(seed),
            threads,
            progress,
        )

    def _cohort_mean(
        self, data: EventData, times: Floats, *, scale: str, threads: int | None, progress: bool
    ) -> Floats:
        return Curves(self.posterior, threads, progress).cohort_means(scale, times, data)

    def _default_times(self, data: EventData) -> Floats:
        return self.posterior.layout.steps


def _optional(times: Times | None) -> Floats | None:
    return None if times is None else sorted_times(times)


def _level(level: float, draws: bool) -> float | None:
    """None asks for the draws."""
    level = checked_level(level)
    return None if draws else level
