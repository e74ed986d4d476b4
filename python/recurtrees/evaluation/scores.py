"""`evaluate`."""

from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution
from recurtrees._tables.units import Length
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.evaluation.counts import ScoredCounts
from recurtrees.evaluation.forecasts import ScoredForecast, asks_for_forecast
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.evaluation.resampling import RESAMPLES, Bootstrap
from recurtrees.evaluation.squared_error import default_times

RANKINGS = ("common_time", "own_exit")


def evaluate(
    fit: Any,
    data: EventData,
    times: Times | None = None,
    *,
    concordance: str = "common_time",
    training: EventData | None = None,
    horizon: Length | None = None,
    at: At = None,
    level: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """One row: subjects, events, concordance, imse, score, log_likelihood, for held-out `data`.

    `imse` averages the censoring-weighted squared error over `times`. `score` is the `imse` of
    the covariate-free curve, taken from `training` or else from `data`, less that of `fit`.
    `log_likelihood` is per subject, and null for a model without an intensity.
    `concordance="own_exit"` is the index as Murris et al. print it, which leaks each exit time.

    `horizon` and `at`, as in `forecast`, add `auc` and `brier` for its `p_event`, and the `starts`
    and `forecast_subjects` behind them. Data from `since` gets only these, by default from the
    start of its period.

    A `level` such as 0.95 adds `auc_lower`, `auc_upper` and so on for every score, from
    `resamples` bootstrap samples of the subjects, drawn with `seed`. `threads` and `progress` go to
    the model's calls.
    """
    execution, data = Execution(threads, progress), require_event_data(data, later_period=True)
    model, count = ScoredModel(fit, execution), data.subjects.height
    bootstrap = None if level is None else Bootstrap(level, resamples, seed)
    own_exit = one_of("concordance", concordance, RANKINGS) == "own_exit"
    training = None if training is None else require_event_data(training)
    if "since" in data.subjects and times is not None:
        raise DataError("`times` count from time zero. For data from `since`, give a `horizon`.")
    times = scored_times(data, times)

    sizes = {"subjects": count, "events": _events(data)}
    scored: list[ScoredCounts | ScoredForecast] = []
    forecast_sizes = {}
    if asks_for_forecast(data, horizon, at):
        forecast = ScoredForecast.of(model, data, horizon, at).complete()
        scored.append(forecast)
        outcomes = forecast.outcomes
        forecast_sizes = {"starts": len(outcomes.wait), "forecast_subjects": outcomes.subjects}
    # A time-varying forest can forecast, but not predict from entry.
    if not (scored and ("since" in data.subjects or getattr(fit, "time_varying", False))):
        scored.insert(0, ScoredCounts.of(model, data, times, own_exit, training))

    def scores(copies: Floats) -> dict[str, float]:
        return {name: value for part in scored for name, value in part.scores(copies).items()}

    found = scores(np.ones(count))
    row = pl.DataFrame([sizes | found | forecast_sizes]).fill_nan(None)
    if bootstrap is None:
        return row
    bounds = bootstrap.intervals(lambda copies: list(scores(copies).values()), count, execution)
    return row.with_columns(
        pl.lit(value, pl.Float64).alias(f"{name}_{side}")
        for name, interval in zip(found, bounds.iter_rows(named=True), strict=True)
        for side, value in interval.items()
    )


def scored_times(data: EventData, times: Times | None) -> Floats:
    if times is None:
        return default_times(data)
    chosen, last = data.snapped(sorted_times(times)), data.times_of(None).max()
    if chosen[-1] > last:
        raise DataError(f"`times` reach {chosen[-1]:g}, but follow-up ends at {last:g}.")
    return chosen


def _events(data: EventData) -> int:
    spells = data.spells
    if "since" in data.subjects:
        spells = spells.filter(pl.col("stop") > data.subjects["since"].gather(spells["subject"]))
    return int(spells["event"].sum())
