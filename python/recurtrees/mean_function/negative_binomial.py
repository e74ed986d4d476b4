"""Negative binomial regression of each subject's count of events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution
from recurtrees.data.cohort import (
    entry_values,
    require_covariates,
    spell_arrays,
)
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import as_event_data, training_data
from recurtrees.features.design import (
    MISSING,
    Terms,
    learn_terms,
    refuse_missing,
    require_few_terms,
    require_fixed,
)
from recurtrees.features.regression import Regression, log_risks
from recurtrees.features.training import TrainingSummary
from recurtrees.fits.regression_fit import RegressionFit
from recurtrees.fits.subject_times import subject_times


class Counts(NamedTuple):
    x: Floats
    terms: list[str]
    events: Indices
    exposure: Floats


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialFit(RegressionFit):
    terms: Terms
    log_rate: float
    """Of events per unit of time at risk, at the terms' centres."""
    slopes: Floats
    """The coefficients of the standardised terms, to which the two matrices belong."""
    model_covariance: Floats
    robust_covariance: Floats
    dispersion: float
    """A count with mean m has variance m + dispersion m². R's theta is its inverse."""
    maximum_log_likelihood: float
    subjects: int
    events: int
    training: TrainingSummary = field(default_factory=TrainingSummary, kw_only=True)

    @property
    def covariate_names(self) -> Sequence[str]:
        return [coding.name for coding in self.terms.codings]

    @property
    def intercept(self) -> float:
        """The log rate with every term at zero."""
        return self.log_rate - float(self.slopes @ (self.terms.centre / self.terms.scale))

    @property
    def _regression(self) -> Regression:
        return Regression(self.terms, self.slopes, self.model_covariance, self.robust_covariance)

    def summary(self) -> pl.DataFrame:
        items = [
            ("model", "negative binomial"),
            ("subjects", f"{self.subjects:,}"),
            ("events", f"{self.events:,}"),
            ("dispersion", f"{self.dispersion:.4g}"),
            ("log-likelihood", f"{self.maximum_log_likelihood:,.3f}"),
            *self._regression.summary_items("rate ratio"),
        ]
        return pl.DataFrame(items, ["item", "value"], orient="row")

    def predict(
        self, data: Any, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean: expected events in each of `times` spent alive and at risk.

        `data` is a cohort or a frame of covariates. The model knows nothing of death or stays.
        `threads` and `progress` are there for the sake of the other models.
        """
        times, data = (
            sorted_times(times),
            as_event_data(data, self.covariate_names, self.training.id),
        )
        require_covariates(data, self.covariate_names)
        keys, values = subject_times(data, times), entry_values(data)
        self.terms.warn_of_surprises(values)
        rates = np.exp(self.log_rate + log_risks(self.terms.design(values), self.slopes))
        return keys.with_columns(mean=np.outer(rates, times).ravel())


def fit_negative_binomial(
    data: EventData, *, missing: str = "error", threads: int | None = None, progress: bool = True
) -> NegativeBinomialFit:
    """A regression of each subject's count of events in `data`, offset by its time at risk.

    `missing="indicator"` fills missing values with the median or commonest level, and gives them a
    term. `threads` does not change the result, and `progress` shows a bar.
    """
    data, execution = training_data(data), Execution(threads, progress)
    one_of("missing", missing, MISSING)
    require_few_terms(data)
    require_fixed(data, "Negative binomial regression")
    spells = spell_arrays(data)
    counts = np.add.reduceat(spells.events, spells.offsets[:-1], dtype=np.uint32)
    exposure = np.add.reduceat((spells.stop - spells.start) * spells.at_risk, spells.offsets[:-1])
    if not (events := int(counts.sum())):
        raise DataError("The data has no events, so there is no rate to model.")
    kept = exposure > 0
    values, rate = entry_values(data).filter(kept), events / exposure.sum()
    if missing == "error":
        refuse_missing(values, data.subjects["id"].filter(kept))
    terms = learn_terms(values)
    x = np.pad(terms.design(values), ((0, 0), (1, 0)), constant_values=1)
    problem = Counts(x, ["intercept", *terms.names], counts[kept], rate * exposure[kept])
    with execution.job(label="Fitting") as running:
        found = _native.negative_binomial_fit(problem, running)
    return NegativeBinomialFit(
        terms,
        math.log(rate) + float(found["coefficients"][0]),
        found["coefficients"][1:].copy(),
        found["covariance"][1:, 1:].copy(),
        found["robust_covariance"][1:, 1:].copy(),
        found["dispersion"],
        found["log_likelihood"],
        len(x),
        events,
        training=TrainingSummary.of(data),
    )
