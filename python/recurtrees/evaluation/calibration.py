"""Predicted against observed, in groups of like predictions and in subgroups of the subjects."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_level, number_between, whole_number
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions, run_starts
from recurtrees._runtime.execution import Execution
from recurtrees._stats.normal import critical_value
from recurtrees._tables.units import Length
from recurtrees.data.event_data import At, EventData
from recurtrees.data.groups import refuse_result_column, subject_groups
from recurtrees.data.read.coerce import require_event_data
from recurtrees.evaluation.forecasts import ScoredForecast, asks_for_forecast
from recurtrees.evaluation.observed import PredictedChances, PredictedCounts
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.fits.ranking import common_time

MAX_GROUPS, MAX_SUBGROUPS, MAX_ROWS = 1000, 1000, 20_000

Predictions: TypeAlias = PredictedCounts | PredictedChances
Row: TypeAlias = dict[str, float]


def calibration(
    fit: Any,
    data: EventData,
    time: float | None = None,
    *,
    horizon: Length | None = None,
    at: At = None,
    by: str | None = None,
    groups: int = 10,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """[by], group, subjects, predicted, observed, se, lower, upper, in `groups` quantiles of what
    `fit` predicts for `data`.

    It compares expected counts by `time` with each group's mean cumulative function. With
    `horizon` and `at`, as in `evaluate`, it compares a forecast's `p_event` with the cumulative
    incidence, and also counts each group's `starts`. `observed` is null for a group that was not
    followed for that long, and its interval is at `level`. `by` names a covariate or a column of
    the subjects table, whose subgroups are each divided by themselves. `threads` and `progress` go
    to the model's calls.
    """
    groups = whole_number("groups", groups, 1, MAX_GROUPS)
    rows_of = partial(_by_quantile, groups, checked_level(level))
    subgroups = _subgroups(data, by, min(MAX_SUBGROUPS, MAX_ROWS // groups))
    predictions = _predictions(
        ScoredModel(fit, Execution(threads, progress)), data, time, horizon, at
    )
    return _table(predictions, subgroups, rows_of)


def calibration_summary(
    fit: Any,
    data: EventData,
    time: float | None = None,
    *,
    horizon: Length | None = None,
    at: At = None,
    by: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """[by], subjects, predicted, observed, observed_expected, slope, and `_lower` and `_upper` of
    the last two: one row, or one for each subgroup.

    Both are 1 for a calibrated model. `observed_expected` above 1 means too few are predicted,
    and `slope` below 1 that the predictions are too extreme. `fit`, `data`, `time`, `horizon`,
    `at`, `by`, `level`, `threads` and `progress` are as in `calibration`.
    """
    rows_of, subgroups = (
        partial(_summary, checked_level(level)),
        _subgroups(data, by, MAX_SUBGROUPS),
    )
    predictions = _predictions(
        ScoredModel(fit, Execution(threads, progress)), data, time, horizon, at
    )
    return _table(predictions, subgroups, rows_of)


def _subgroups(data: EventData, by: str | None, most: int) -> tuple[pl.Series, Positions] | None:
    require_event_data(data, later_period=True)
    if by is None:
        return None
    labels, places = subject_groups(data, by, "by")
    if len(labels) > most:
        raise DataError(
            f"`by` can have {most:,} values, but {by!r} has {len(labels):,}. Group them."
        )
    return labels, places


def _predictions(
    model: ScoredModel, data: EventData, time: float | None, horizon: Length | None, at: At
) -> Predictions:
    if not asks_for_forecast(data, horizon, at):
        time = common_time(data) if time is None else number_between("time", time, 0)
        times = data.snapped(np.array([time]))
        return PredictedCounts(model.means(data, times)[:, 0], data.without_source(), times[0])
    if time is not None:
        raise DataError(
            "Pass `time` for expected counts from time zero, or `horizon` and `at` for a forecast. "
            "Data from `since` scores only forecasts."
        )
    forecast = ScoredForecast.of(model, data, horizon, at)
    return PredictedChances(forecast.chances, forecast.outcomes)


def _table(
    predictions: Predictions,
    subgroups: tuple[pl.Series, Positions] | None,
    rows_of: Callable[[Predictions], Iterator[Row]],
) -> pl.DataFrame:
    if subgroups is None:
        return pl.DataFrame(rows_of(predictions)).fill_nan(None)
    labels, places = subgroups
    parts = _divided(predictions, places[predictions.subject])
    found, rows = zip(
        *((place, row) for place, part in parts for row in rows_of(part)), strict=True
    )
    table = pl.DataFrame(list(rows)).fill_nan(None)
    refuse_result_column(labels.name, table.columns)
    return table.insert_column(0, labels.gather(list(found)))


def _divided(predictions: Predictions, group: Positions) -> Iterator[tuple[int, Predictions]]:
    order = np.argsort(group, kind="stable")
    for rows in np.split(order, np.flatnonzero(run_starts(group[order]))[1:]):
        yield int(group[rows[0]]), predictions.take(rows)


def _by_quantile(groups: int, level: float, predictions: Predictions) -> Iterator[Row]:
    # Equal predictions stay together, so there may be fewer groups than asked for.
    predicted = predictions.predicted
    cuts = np.quantile(predicted, np.arange(1, groups) / groups, method="inverted_cdf")
    for number, (_, part) in enumerate(_divided(predictions, np.searchsorted(cuts, predicted)), 1):
        estimate = {name: float(x) for name, x in part.estimate(level)._asdict().items()}
        yield {"group": number, **part.sizes(), "predicted": part.predicted.mean(), **estimate}


def _summary(level: float, predictions: Predictions) -> Iterator[Row]:
    estimate, predicted = predictions.estimate(level), float(predictions.predicted.mean())
    slope, se = predictions.slope() if estimate.observed > 0 else (math.nan, math.nan)
    expected, margin = predicted or math.nan, critical_value(level) * se
    yield {
        **predictions.sizes(),
        "predicted": predicted,
        "observed": float(estimate.observed),
        "observed_expected": estimate.observed / expected,
        "observed_expected_lower": estimate.lower / expected,
        "observed_expected_upper": estimate.upper / expected,
        "slope": slope,
        "slope_lower": slope - margin,
        "slope_upper": slope + margin,
    }
