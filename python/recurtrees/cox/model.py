"""A fitted Cox model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats, Indices, subject_offsets
from recurtrees._base.errors import DataError, warn
from recurtrees._base.sorted_keys import run_starts
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees._stats.normal import log_interval
from recurtrees.cox.counts import CountModel
from recurtrees.cox.deferred import Deferred
from recurtrees.cox.estimate import Estimate
from recurtrees.cox.formulation import MODELS, Formulation, Rows, time_at_risk
from recurtrees.cox.held import held_outlook
from recurtrees.cox.landmarks import LandmarkForecaster
from recurtrees.cox.outcomes import OUTCOMES, with_outcome
from recurtrees.cox.problem import Problem
from recurtrees.cox.process import Process
from recurtrees.cox.proportionality import TRANSFORMS, proportionality_tests
from recurtrees.cox.smoothing import smooth_baseline
from recurtrees.cox.strata import Strata
from recurtrees.data.cohort import (
    entry_values,
    for_everyone,
    require_covariates,
)
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import as_event_data, forecast_data, require_event_data
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import Terms
from recurtrees.features.regression import Regression, log_risks
from recurtrees.features.training import TrainingSummary
from recurtrees.fits.forecasts import Horizons, forecast_table, read_horizons
from recurtrees.fits.regression_fit import RegressionFit
from recurtrees.fits.starts import Starts
from recurtrees.fits.subject_times import subject_times

DEFAULT_TIMES = 20
# Starts are forecast this many at a time, which keeps their terms in the cache.
BATCH_STARTS = 20_000


class Histories(NamedTuple):
    rows: Rows
    offsets: Indices
    """Where each subject's rows begin."""
    origin: Floats
    """The time at which each row's clock reads zero."""
    x: Floats
    tolerance: float


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(RegressionFit):
    formulation: Formulation
    terms: Terms
    count_formulas: CountFormulas
    estimate: Estimate
    deferred_process: Deferred[Process]
    stratum_spans: Floats
    ridge: float
    subjects: int
    events: int
    dropped_events: int
    strata: Strata = field(default_factory=Strata)
    outcome: str = "events"
    forecaster: Deferred[LandmarkForecaster] | None = None
    training: TrainingSummary = field(default_factory=TrainingSummary, kw_only=True)

    @property
    def covariate_names(self) -> Sequence[str]:
        names = (*self._term_names, *self.strata.names)
        return [name for name in names if name not in self.count_formulas.names]

    @property
    def has_intensity(self) -> bool:
        """Whether the model gives the chance of an event given the history."""
        return self.formulation.has_intensity

    @property
    def partial_log_likelihood(self) -> float:
        return self.estimate.log_likelihood

    @property
    def null_log_likelihood(self) -> float:
        return self.estimate.null_log_likelihood

    @property
    def process(self) -> Process:
        return self.deferred_process.get()

    @property
    def _term_names(self) -> list[str]:
        return [coding.name for coding in self.terms.codings]

    @property
    def _regression(self) -> Regression:
        x = self.estimate
        return Regression(self.terms, x.coefficients, x.covariance, x.robust_covariance)

    def summary(self) -> pl.DataFrame:
        model = self.formulation.model
        items = [
            ("model", MODELS[model]),
            ("subjects", f"{self.subjects:,}"),
            ("events", f"{self.events:,}"),
            ("strata", f"{self.formulation.strata * self.strata.size:,}"),
            ("partial log-likelihood", f"{self.partial_log_likelihood:,.3f}"),
            ("null log-likelihood", f"{self.null_log_likelihood:,.3f}"),
        ]
        if self.outcome != "events":
            items.insert(1, ("outcome", OUTCOMES[self.outcome]))
        if self.strata.names:
            items.append(("stratified by", ", ".join(self.strata.names)))
        if self.dropped_events:
            items.append(("events past max_strata", f"{self.dropped_events:,}"))
        if self.ridge:
            items.append(("ridge", f"{self.ridge:g}"))
        ratio = "mean ratio" if model == "ghosh_lin" else "hazard ratio"
        items += self._regression.summary_items(ratio)
        return pl.DataFrame(items, ["item", "value"], orient="row")

    def proportionality(
        self, data: EventData, transform: str = "km", *, threads: int | None = None
    ) -> pl.DataFrame:
        """variable, chisq, df, p_value, chisq_robust, p_robust: whether a ratio changes with time.

        `data` is the cohort that the model was fitted to. There is a score test for each covariate,
        then a "GLOBAL" one, against a trend in `transform` of time: "km", "identity" or "log".
        `chisq` is that of R's `cox.zph`, and `chisq_robust` allows for a subject's events being
        dependent. `threads` does not change the result.
        """
        one_of("transform", transform, TRANSFORMS)
        problem = Problem.of(self._as_fitted(data), self.formulation, self.strata)
        with Execution(threads).job() as running:
            return proportionality_tests(problem, self.terms, self.estimate, transform, running)

    def predict(
        self, data: Any, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero, with stays and death allowed for.

        `data` is a cohort or a frame of covariates, which are read at entry. If they changed in
        training, it uses the same model refitted to their values at entry, whose coefficients
        differ from those reported. For an outcome that happens once, the mean is its chance by each
        of `times`. `threads` does not change the result, and `progress` shows a bar.
        """
        self._require_expected_counts()
        times = sorted_times(times)
        data = as_event_data(data, self.covariate_names, self.training.id)
        data = self.strata.attached(data)
        require_covariates(data, self.covariate_names)
        keys = subject_times(data, times)
        model = CountModel(self.process, self.terms, self.count_formulas, self.strata)
        with Execution(threads, progress).job(data.subjects.height, "Predicting") as running:
            means = model.means(self.count_formulas.attached(data), times, running)
        return keys.with_columns(mean=means.ravel())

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
        """id, at, horizon, mean, p_event, p_death, stay_time: for each subject of `data`, the
        expected events in each `horizon` (by default 90) after `at`, the chances of at least one
        and of death, and the expected time in stays.

        `at` is each subject's exit by default, or a time, a date, a column of the subjects table, a
        frame of ids and times, or "discharge". `threads` and `executor` say where the work runs,
        and `progress` shows a bar.

        The numbers come from landmark Cox models of the training data, which are fitted at the
        first call or when the model is saved.
        """
        if self.outcome != "events":
            raise DataError(
                f"Forecasts are of the cohort's events, and this outcome is {self.outcome!r}. Fit "
                "without `outcome`: that forecast has `p_event` and `p_death`."
            )
        execution = Execution(threads, progress, executor)
        data = for_everyone(forecast_data(data), self._with_inputs)
        follow_up = self.process.horizon - self.stratum_spans[:, 0].min()
        horizons = read_horizons(horizon, follow_up, data)
        self._warn_of_drift(data)
        if self.forecaster is None and not self._holds_nothing_that_changes:
            warn(
                "This model was saved without a model for forecasts, so what changes over time is "
                "held at its present value. Refit it to forecast well."
            )
        return forecast_table(self._numbers, data, horizons, at, execution)

    def _numbers(self, starts: Starts, horizons: Floats) -> pl.DataFrame:
        values, tables = entry_values(starts.frozen()), []
        self.terms.warn_of_surprises(values)
        for first in range(0, len(starts), BATCH_STARTS):
            own = slice(first, first + BATCH_STARTS)
            some = starts.part(own)
            if self.forecaster is None:
                fitted = self.estimate, self.process, self.stratum_spans, self.events
                outlook = held_outlook(*fitted, self.terms.design(values[own]), some)
            else:
                outlook = self.forecaster.get().outlook(some, self.terms, self.strata)
            tables.append(outlook.table(horizons))
        return pl.concat(tables)

    @property
    def _holds_nothing_that_changes(self) -> bool:
        refitted = not np.array_equal(self.process.event_coefficients, self.estimate.coefficients)
        return self.formulation.model == "ag" and not (refitted or self.count_formulas.names)

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        level: float = 0.95,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean, se, lower, upper: the intensity summed over each subject's time at risk.

        Past a subject's exit in `data`, its history is carried forward. `times` are 20 even ones by
        default, and `level` is that of the interval. `threads` does not change the result, and
        `progress` shows a bar.
        """
        interval = log_interval(level)
        table, x, group = self._histories(data, past_exit=True)
        steps = np.arange(1, DEFAULT_TIMES + 1) / DEFAULT_TIMES
        times = sorted_times(self.process.horizon * steps if times is None else times)
        keys, count = subject_times(data, times), data.subjects.height
        histories = Histories(
            self.formulation.in_total_time(table).within(group, self.strata.size),
            subject_offsets(table["subject"], count),
            self.formulation.origins(table),
            x,
            self.formulation.tolerance,
        )
        with Execution(threads, progress).job(count, "Summing") as running:
            found = _native.cox_intensities(self.estimate, histories, times, running)
        return keys.with_columns(**found).with_columns(**interval)

    def log_likelihood(
        self, data: EventData, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, log_likelihood: the log density of each subject's events in `data`, given its past.

        The baseline's jumps are smoothed to a piecewise constant rate. `threads` and `progress` are
        there for the sake of the other models.
        """
        table, x, group = self._histories(data, past_exit=False)
        rows = self.formulation.arrange(table).within(group, self.strata.size)
        rate, exposure = smooth_baseline(self.estimate.hazard, self.stratum_spans, rows)
        log_risk = log_risks(x, self.estimate.coefficients)[rows.pattern]
        parts = rows.events * (np.log(rate) + log_risk) - np.exp(log_risk) * exposure
        totals = np.bincount(table["subject"].to_numpy(), parts, data.subjects.height)
        return data.subjects.select("id", log_likelihood=totals.astype(np.float64))

    def _with_inputs(self, data: EventData) -> EventData:
        """With all that the terms and the strata read."""
        data = self.strata.attached(data)
        if set(self.count_formulas.rebuilt) - set(data.covariates):
            data = self.count_formulas.attached(data)
        require_covariates(data, self._term_names)
        self.count_formulas.check(data)
        return data

    def _as_fitted(self, data: EventData) -> EventData:
        return with_outcome(self._with_inputs(require_event_data(data)), self.outcome)

    def _histories(self, data: EventData, past_exit: bool) -> tuple[pl.DataFrame, Floats, Indices]:
        """The time at risk, and its patterns' terms and strata."""
        if not self.has_intensity:
            raise DataError(
                "The marginal model has no intensity along a subject's history. Use `predict`, "
                'or the model "ag", "pwp_total" or "pwp_gap".'
            )
        table, values = time_at_risk(self._as_fitted(data), past_exit)
        is_observed = table["stop"].filter(run_starts(table["pattern"].to_numpy())).is_finite()
        self.terms.warn_of_surprises(values.filter(is_observed))
        x = self.terms.design(values)
        log_risks(x, self.estimate.coefficients)
        return table, x, self.strata.numbers(values)

    def _require_expected_counts(self) -> None:
        obstacles = {
            "`max_strata` has dropped events": self.dropped_events,
            "a covariate follows `prior_events`": self.count_formulas.names,
            "the data has stays": self.process.feedback,
        }
        for obstacle, is_present in obstacles.items():
            if is_present and self.formulation.model == "wlw":
                raise DataError(
                    f"The marginal model does not define the expected count when {obstacle}. "
                    'Use the model "ag", "pwp_total" or "pwp_gap".'
                )
