"""The fitted BART model, and the questions that it answers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from recurtrees._base.arguments import (
    Times,
    checked_level,
    checked_seed,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees._base.errors import DataError, warn
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees._tables.frames import Frame
from recurtrees._tables.units import Length
from recurtrees.bart.contrasts import Contrasts
from recurtrees.bart.curves import Curves
from recurtrees.bart.explain import explanations
from recurtrees.bart.forecast import Forecaster, Predictor
from recurtrees.bart.frailty import frailties
from recurtrees.bart.native import Summary
from recurtrees.bart.sampled import NO_FRAILTY
from recurtrees.bart.simulation import Simulator
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import as_event_data, forecast_data, require_event_data
from recurtrees.fits.batches import in_batches
from recurtrees.fits.forecasts import Horizons, for_starts, forecast_table, read_horizons
from recurtrees.fits.starts import Starts, read_starts

SAMPLES = 128
PREDICT_PATHS, FORECAST_PATHS = 4, 8
EXPLAINED_HORIZON = 30.0


@dataclass(frozen=True, eq=False, repr=False)
class BartFit(Contrasts):
    """Posterior draws of the trees.

    In every method `data` holds the subjects, who need not be those of training. Summaries have
    `mean`, and `lower` and `upper` unless `level` is None. With `draws=True` they have `chain`,
    `draw` and `value` instead. An `executor`, which may be a Dask client, takes the subjects in
    batches, each on `threads` threads. `progress` shows a bar for long calls.
    """

    def intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        scale: str = "rate",
        level: float | None = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the intensity, given each subject's own history and what that says of its
        frailty.

        The `scale` "rate" is expected events per unit of time, and zero when the subject is not at
        risk. "probability" is the chance of an event in the period, if at risk. "f" is the sum of
        trees and level effects. By default the `times` are the model's steps within each subject's
        follow-up, and its exit.
        """
        one_of("scale", scale, ("rate", "probability", "f"))
        if scale == "probability" and not self.posterior.layout.tick:
            raise DataError(
                "This model is in continuous time, which has no periods to give a probability for. "
                'Use `scale="rate"`, or `forecast`, whose `p_event` is the chance within a horizon.'
            )
        execution = Execution(threads, progress, executor)
        return self._curves(scale, data, times, Summary.of(level, draws), execution)

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        level: float | None = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the rate summed over time at risk. Past a subject's exit its history is
        carried forward with no new event. The default `times` are those of `intensity`."""
        execution = Execution(threads, progress, executor)
        return self._curves("cumulative", data, times, Summary.of(level, draws), execution)

    def incidence(
        self,
        data: EventData | Frame,
        times: Times | None = None,
        *,
        level: float | None = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, S, F1, F2 and their intervals: the chances, by each of the `times`, of being
        alive without an event, of having died first, and of having had an event first."""
        cohort, execution = self._baseline(data), Execution(threads, progress, executor)
        curves = Curves(self.posterior, execution.in_task)
        work = partial(
            curves.incidence, self._effect_times(cohort, times), Summary.of(level, draws)
        )
        return in_batches(work, cohort, execution)

    def log_likelihood(
        self, data: EventData, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, log_likelihood: the log of the posterior mean chance of each subject's events."""
        curves = Curves(self.posterior, Execution(threads, progress))
        return curves.log_likelihood(self._with_formulas(data))

    def predict(
        self,
        data: EventData | Frame,
        times: Times,
        *,
        level: float | None = 0.95,
        draws: bool = False,
        samples: int = SAMPLES,
        paths: int = PREDICT_PATHS,
        seed: int = 0,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean, lower, upper: expected events by the `times`, given the covariates at
        entry. They are counted from time zero, or from the first entry in training if it is later.

        Events, stays and death are simulated from `seed` for each of `samples` draws, on up to
        `paths` paths: fewer for a subject who is unlikely to have several events.
        """
        execution = Execution(threads, progress, executor)
        simulator = self._simulator(samples, paths, seed, execution.in_task)
        summary, points = Summary.of(level, draws), sorted_times(times)
        work = partial(Predictor.of(self).table, simulator, summary, points)
        return in_batches(work, self._baseline(data), execution)

    def forecast(
        self,
        data: EventData,
        horizon: Horizons = None,
        at: At = None,
        *,
        level: float | None = 0.95,
        draws: bool = False,
        samples: int = SAMPLES,
        paths: int = FORECAST_PATHS,
        seed: int = 0,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, at, horizon, mean, lower, upper, p_event, p_death, stay_time, count_lower,
        count_upper: what lies in each `horizon` (by default 90) after `at`.

        `mean` is the expected events, with its credible interval. Then come the chances of at least
        one event and of death, the expected time in stays, and an interval for the count itself.

        `at` is each subject's exit by default, or a time, a date, a column of the subjects table, a
        frame of ids and times, or "discharge" for the end of every stay. Nothing dated after it is
        read. Subjects who are dead or not under observation then get no row. `samples`, `paths`
        and `seed` are as in `predict`.
        """
        execution, data = Execution(threads, progress, executor), forecast_data(data)
        simulator = self._simulator(samples, paths, seed, execution.in_task)
        layout = self.posterior.layout
        horizons = read_horizons(horizon, layout.end - layout.start, data)
        numbers = partial(self._forecaster().numbers, simulator, Summary.of(level, draws))
        table = forecast_table(numbers, data, horizons, at, execution)
        self._warn_of_drift(data)
        return table

    def explain(
        self,
        data: EventData,
        horizon: Length | None = None,
        at: At = None,
        *,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, at, variable, value, contribution: what raises or lowers each forecast.

        A contribution is the variable's Shapley value of f, against the training data, in the model
        that `forecast` uses. It is averaged over the draws, and over the `horizon` (by default 30)
        after `at` with no new event. Under cloglog, 0.69 doubles the rate. With the rows
        "(baseline)" and "(frailty)" the contributions sum to the log rate. `value` is the
        variable's value at the start, as text. `at` is as in `forecast`.
        """
        execution, data = Execution(threads, progress, executor), forecast_data(data)
        layout = self.posterior.layout
        horizons = read_horizons(horizon, layout.end - layout.start, data, EXPLAINED_HORIZON)
        if len(horizons) != 1:
            raise DataError("`horizon` must be one length of time. Explain each in its own call.")
        simulator = self._simulator(SAMPLES, 1, 0, execution.in_task)
        work = partial(explanations, self._forecaster(), simulator, horizons[0])
        return for_starts(work, read_starts(data, at), execution)

    def frailty(
        self,
        data: EventData,
        at: At = None,
        *,
        level: float = 0.95,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """id, at, mean, lower, upper: how many times the rate of others with its covariates and
        history each subject has, as far as its past up to `at` tells. The interval is at `level`.

        By default that is all of each subject's past, whether or not it died. Otherwise `at` is as
        in `forecast`.
        """
        if self.posterior.events.frailty_variance is None:
            raise DataError(NO_FRAILTY)
        data, execution = self._with_formulas(forecast_data(data)), Execution(threads)
        if at is None:
            starts = Starts(data, np.arange(data.subjects.height), data.times_of(None))
        else:
            starts = read_starts(data, at)
        found = frailties(self.posterior, starts, execution, checked_level(level))
        return starts.keys.hstack(found)

    def _predicted_means(self, data: Frame, times: Times) -> pl.Series:
        return self.predict(data, times, level=None, progress=False)["mean"]

    def _curves(
        self,
        quantity: str,
        data: EventData,
        times: Times | None,
        summary: Summary,
        execution: Execution,
    ) -> pl.DataFrame:
        points = None if times is None else sorted_times(times)
        work = partial(
            Curves(self.posterior, execution.in_task).by_subject, quantity, points, summary
        )
        return in_batches(work, self._with_formulas(data), execution)

    def _with_formulas(self, data: EventData) -> EventData:
        """Along recorded histories such a covariate may also be given by its values."""
        self.count_formulas.check(require_event_data(data))
        is_whole = set(self.count_formulas.names) <= set(data.covariates)
        return data if is_whole else self.count_formulas.attached(data)

    def _baseline(self, data: EventData | Frame) -> EventData:
        cohort = as_event_data(data, self.covariate_names, self.training.id)
        return self.count_formulas.attached(cohort)

    def _forecaster(self) -> Forecaster:
        if self.entry_posterior is not None and self.window_posterior is None:
            warn(
                "This model was saved by an earlier version, whose forecasts hold changing "
                "covariates at their present values. It must be refitted to forecast well."
            )
        return Forecaster.of(self)

    def _simulator(self, samples: int, paths: int, seed: int, execution: Execution) -> Simulator:
        return Simulator(
            self.stays,
            whole_number("samples", samples, 1, 10_000),
            whole_number("paths", paths, 1, 1024),
            checked_seed(seed),
            execution,
        )
