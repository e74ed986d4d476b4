"""A fitted Cox model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, sorted_times
from recurtrees._base.arrays import Floats, subject_offsets
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import run_starts
from recurtrees._runtime.execution import job
from recurtrees._stats.normal import critical_value, log_interval, p_values
from recurtrees._tables.frames import require_columns
from recurtrees.cox.counts import count_groups
from recurtrees.cox.estimate import Estimate
from recurtrees.cox.layout import MODELS, Layout, time_at_risk
from recurtrees.cox.process import Process
from recurtrees.cox.smoothing import smooth_baseline
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import as_event_data, require_event_data
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import Terms
from recurtrees.fits.fit import Fit
from recurtrees.fits.subject_times import subject_times

DEFAULT_TIMES = 20
MAX_LOG_RISK = 100


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(Fit):
    layout: Layout
    terms: Terms
    count_formulas: CountFormulas
    estimate: Estimate
    process: Process
    stratum_spans: Floats
    ridge: float
    subjects: int
    events: int
    dropped_events: int

    @property
    def covariate_names(self) -> Sequence[str]:
        names = (coding.name for coding in self.terms.codings)
        return [name for name in names if name not in self.count_formulas.names]

    @property
    def has_intensity(self) -> bool:
        """The marginal model has a hazard for each event, but no intensity given the history."""
        return self.layout.model != "wlw"

    @property
    def partial_log_likelihood(self) -> float:
        return self.estimate.log_likelihood

    @property
    def null_log_likelihood(self) -> float:
        return self.estimate.null_log_likelihood

    @property
    def coefficients(self) -> pl.DataFrame:
        """`coefficient_table()` at the 95% level."""
        return self.coefficient_table()

    def coefficient_table(self, level: float = 0.95) -> pl.DataFrame:
        """term, coef, se, se_robust, z, p_value, hazard_ratio, lower, upper.

        The test and the hazard ratio's interval use the robust error.
        """
        fitted, scale = self.estimate, self.terms.scale
        coef, error = pl.col("coef"), pl.col("se_robust")
        table = pl.DataFrame(
            {
                "term": pl.Series(self.terms.names, dtype=pl.String),
                "coef": fitted.coefficients / scale,
                "se": np.sqrt(np.diag(fitted.covariance)) / scale,
                "se_robust": np.sqrt(np.diag(fitted.robust_covariance)) / scale,
            }
        ).with_columns(z=pl.when(error > 1e-6 * pl.col("se")).then(coef / error))
        margin = critical_value(level) * error
        return table.with_columns(
            p_values(table["z"]),
            hazard_ratio=coef.exp(),
            lower=(coef - margin).exp(),
            upper=(coef + margin).exp(),
        )

    def importance(self) -> pl.DataFrame:
        """variable, importance, df: the robust Wald chi-square of each covariate's terms."""
        variables, rows = np.array(self.terms.variables), []
        for coding in self.terms.codings:
            own = variables == coding.name
            coefficients = self.estimate.coefficients[own]
            precision = np.linalg.pinv(self.estimate.robust_covariance[np.ix_(own, own)], 1e-12)
            rows.append((coding.name, coefficients @ precision @ coefficients, len(coefficients)))
        schema = {"variable": pl.String, "importance": pl.Float64, "df": pl.Int64}
        table = pl.DataFrame(rows, schema, orient="row")
        return table.sort("importance", descending=True, maintain_order=True)

    def summary(self) -> pl.DataFrame:
        items = [
            ("model", MODELS[self.layout.model]),
            ("subjects", f"{self.subjects:,}"),
            ("events", f"{self.events:,}"),
            ("strata", f"{self.layout.strata:,}"),
            ("partial log-likelihood", f"{self.partial_log_likelihood:,.3f}"),
            ("null log-likelihood", f"{self.null_log_likelihood:,.3f}"),
        ]
        if self.dropped_events:
            items.append(("events past max_strata", f"{self.dropped_events:,}"))
        if self.ridge:
            items.append(("ridge", f"{self.ridge:g}"))
        items += [
            (f"hazard ratio, {term}", f"{ratio:.4g} ({lower:.4g} to {upper:.4g})")
            for term, *_, ratio, lower, upper in self.coefficients.rows()
        ]
        return pl.DataFrame(items, ["item", "value"], orient="row")

    def predict(
        self, data: Any, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero, with stays and death allowed for.

        It reads the covariates at entry. If they changed in training, it uses the same model
        refitted to their values at entry, whose coefficients differ from those reported.
        """
        self._require_expected_counts()
        times, data = sorted_times(times), as_event_data(data, self.covariate_names)
        require_columns(list(data.covariates), self.covariate_names, "the data's covariates")
        keys, process = subject_times(data, times), self.process
        data = self.count_formulas.attached(data)
        values, groups = entry_values(data), list(count_groups(self.count_formulas, data))
        self.terms.warn_of_surprises(values)
        x = self.terms.design(values)
        event = _log_risks(x, process.event_coefficients)
        death = _log_risks(x, process.death_coefficients)
        death_profile = np.arange(1.0, self.count_formulas.most + 2) ** process.death_by_count

        means = np.empty((data.subjects.height, len(times)))
        with job(threads, progress, len(means), "Predicting") as running:
            for subjects, by_count in groups:
                profile = self._count_profile(values[int(subjects[0])], by_count), death_profile
                log_risks = event[subjects], death[subjects]
                solved = _native.cox_means(process, profile, log_risks, times, running)
                means[subjects] = solved.reshape(-1, len(times))
        return keys.with_columns(mean=means.ravel())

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

        Past exit the history is carried forward.
        """
        interval = log_interval(level)
        table, x, _ = self._histories(data, past_exit=True)
        steps = np.arange(1, DEFAULT_TIMES + 1) / DEFAULT_TIMES
        times = sorted_times(self.process.horizon * steps if times is None else times)
        keys, count = subject_times(data, times), data.subjects.height
        rows = self.layout.in_total_time(table)
        subjects = subject_offsets(table["subject"], count), self.layout.origins(table), x
        with job(threads, progress, count, "Summing") as running:
            mean, error = _native.cox_paths(
                self.estimate, rows, subjects, times, self.layout.tolerance, running
            )
        return keys.with_columns(mean=mean, se=error).with_columns(**interval)

    def log_likelihood(
        self, data: EventData, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, log_likelihood: the log density of each subject's events, given its past.

        The baseline's jumps are smoothed to a piecewise constant rate.
        """
        table, _, log_risks = self._histories(data, past_exit=False)
        rows = self.layout.arrange(table)
        rate, exposure = smooth_baseline(self.estimate.hazard, self.stratum_spans, rows)
        log_risk = log_risks[rows.pattern]
        parts = rows.events * (np.log(rate) + log_risk) - np.exp(log_risk) * exposure
        totals = np.bincount(table["subject"].to_numpy(), parts, data.subjects.height)
        return data.subjects.select("id", log_likelihood=totals.astype(np.float64))

    def _histories(self, data: EventData, past_exit: bool) -> tuple[pl.DataFrame, Floats, Floats]:
        if not self.has_intensity:
            raise DataError(
                "The marginal model has no intensity along a subject's history. Use `predict`, "
                'or the model "ag", "pwp_total" or "pwp_gap".'
            )
        names = [coding.name for coding in self.terms.codings]
        require_columns(list(require_event_data(data).covariates), names, "the data's covariates")
        self.count_formulas.check(data)
        table, values = time_at_risk(data, past_exit)
        is_observed = table["stop"].filter(run_starts(table["pattern"].to_numpy())).is_finite()
        self.terms.warn_of_surprises(values.filter(is_observed))
        x = self.terms.design(values)
        return table, x, _log_risks(x, self.estimate.coefficients)

    def _count_profile(self, subject: pl.DataFrame, by_count: pl.DataFrame) -> Floats:
        """The risk at each count of prior events, relative to that at none."""
        if not by_count.width:
            return np.ones(1)
        x = self.terms.design(subject[np.zeros(by_count.height, np.uint32)].with_columns(by_count))
        return np.exp(_log_risks(x - x[0], self.process.event_coefficients))

    def _require_expected_counts(self) -> None:
        obstacles = {
            "`max_strata` has dropped events": self.dropped_events,
            "a covariate follows `prior_events`": self.count_formulas.names,
            "the data has stays": self.process.feedback,
        }
        for obstacle, is_present in obstacles.items():
            if is_present and self.layout.model == "wlw":
                raise DataError(
                    f"The marginal model does not define the expected count when {obstacle}. "
                    'Use the model "ag", "pwp_total" or "pwp_gap".'
                )


def _log_risks(x: Floats, coefficients: Floats) -> Floats:
    # Unlike a matrix product, this sums each row in the same order in any batch.
    log_risks: Floats = np.einsum("ij,j->i", x, coefficients)
    if not (np.abs(x).max(initial=0) < 1e100 and (log_risks < MAX_LOG_RISK).all()):
        raise DataError(
            "Some covariates are so far from those of the training data that the Cox model's "
            "relative risk overflows. Check their units."
        )
    return log_risks.clip(-MAX_LOG_RISK)
