"""`evaluate`."""

from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.evaluation.forecasts import forecast_scores
from recurtrees.evaluation.predictions import Predictor
from recurtrees.evaluation.squared_error import cohort_of, default_times
from recurtrees.fits.ranking import common_time, observed_rates

RANKINGS = ("common_time", "own_exit")


def evaluate(
    fit: Any,
    data: EventData,
    times: Times | None = None,
    *,
    concordance: str = "common_time",
    training: EventData | None = None,
    horizon: float | None = None,
    at: At = None,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """One row: subjects, events, concordance, imse, score, log_likelihood, for held-out `data`.

    `imse` averages the censoring-weighted squared error over `times`. `score` is the `imse` of
    the covariate-free curve, taken from `training` or else from `data`, less the model's.
    `log_likelihood` is per subject, and null for a model without an intensity. `horizon` and `at`
    add `auc` and `brier` for the forecast's `p_event`. `concordance="own_exit"` is the index as
    Murris et al. print it, which leaks each subject's exit time.
    """
    predictor = Predictor(fit, threads, progress)
    one_of("concordance", concordance, RANKINGS)
    times = scored_times(require_event_data(data), times)
    is_forecast = horizon is not None or at is not None
    of_forecast = forecast_scores(predictor, data, horizon, at) if is_forecast else {}

    cohort = cohort_of(data, threads)
    source = cohort if training is None else cohort_of(require_event_data(training), threads)
    covariate_free, ranked_at = source.mean_at(times), common_time(data)
    asked = np.union1d(times, [ranked_at])
    error, free_error, ranked = 0.0, 0.0, []
    for part, means in predictor.blocks(data, asked):
        counts = cohort.weighted_counts(part, times)
        error += np.square(counts - means[:, np.searchsorted(asked, times)]).sum()
        free_error += np.square(counts - covariate_free).sum()
        ranked.append(means[:, np.searchsorted(asked, ranked_at)].copy())

    corrected = concordance == "common_time"
    ranks = (
        np.concatenate(ranked) if corrected else predictor.at_own_exit(data) / data.times_of(None)
    )
    cells = data.subjects.height * len(times)
    scores = {
        "concordance": rate_concordance(
            observed_rates(data), ranks, credit_ties=corrected, threads=threads
        ),
        "imse": error / cells,
        "score": (free_error - error) / cells,
        "log_likelihood": _log_likelihood(predictor, data),
        **of_forecast,
    }
    counted = {"subjects": data.subjects.height, "events": int(data.spells["event"].sum())}
    schema = dict.fromkeys(counted, pl.Int64()) | dict.fromkeys(scores, pl.Float64())
    return pl.DataFrame([counted | scores], schema)


def scored_times(data: EventData, times: Times | None) -> Floats:
    if times is None:
        return default_times(data)
    chosen, last = sorted_times(times), data.times_of(None).max()
    if chosen[-1] > last:
        raise DataError(f"`times` reach {chosen[-1]:g}, but follow-up ends at {last:g}.")
    return chosen


def _log_likelihood(predictor: Predictor, data: EventData) -> float | None:
    fit = predictor.fit
    if not (hasattr(fit, "log_likelihood") and getattr(fit, "has_intensity", True)):
        return None
    return float(predictor.call("log_likelihood", data)["log_likelihood"].to_numpy().mean())
