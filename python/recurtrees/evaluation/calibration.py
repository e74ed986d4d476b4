"""Predicted against observed, in groups of like predictions."""

from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import number_between, whole_number
from recurtrees._base.arrays import Floats, SpellArrays
from recurtrees._base.errors import DataError
from recurtrees._stats.normal import log_interval
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.evaluation.forecasts import forecast_outcomes
from recurtrees.evaluation.predictions import Predictor
from recurtrees.fits.ranking import common_time
from recurtrees.mean_function.curves import mean_curves

MAX_GROUPS = 1000


def calibration(
    fit: Any,
    data: EventData,
    time: float | None = None,
    *,
    horizon: float | None = None,
    at: At = None,
    groups: int = 10,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """group, subjects, predicted, observed, se, lower, upper, by quantile of the prediction.

    It compares expected counts by `time` with each group's mean cumulative function. With
    `horizon` and `at` it compares a forecast's `p_event` with the cumulative incidence. `observed`
    is null for a group that was not followed for that long.
    """
    predictor, interval = Predictor(fit, threads, progress), log_interval(level)
    groups = whole_number("groups", groups, 1, MAX_GROUPS)
    require_event_data(data)
    if horizon is None and at is None:
        time = common_time(data) if time is None else number_between("time", time, 0)
        predicted, spells = predictor.means(data, np.array([time]))[:, 0], spell_arrays(data)
    elif time is None:
        predicted, spells, time = forecast_outcomes(predictor, data, horizon, at)
        interval["upper"] = interval["upper"].clip(upper_bound=1)
    else:
        raise DataError("Pass `time` for expected counts, or `horizon` and `at` for a forecast.")
    table = _by_quantile(predicted, spells, time, groups, threads).with_columns(**interval)
    return table.rename({"mean": "observed"})


def _by_quantile(
    predicted: Floats, spells: SpellArrays, time: float, groups: int, threads: int | None
) -> pl.DataFrame:
    # Equal predictions stay together, so there may be fewer groups than asked for.
    cuts = np.quantile(predicted, np.arange(1, groups) / groups, method="inverted_cdf")
    group = np.unique(np.searchsorted(cuts, predicted), return_inverse=True)[1].astype(np.uint32)
    sizes, curves = np.bincount(group), mean_curves(spells, group, threads)
    exits = spells.stop[spells.offsets[1:] - 1]
    last_exit = np.zeros(len(sizes))
    np.maximum.at(last_exit, group, exits)
    outlived = np.bincount(group, (exits == last_exit[group]) & ~spells.death) > 0
    table = pl.DataFrame(
        {
            "group": np.arange(len(sizes)),
            "subjects": sizes,
            "predicted": np.bincount(group, predicted) / sizes,
        }
    )
    reached = (
        curves.filter(pl.col("time") <= time).group_by("group").agg(pl.col("mean", "se").last())
    )
    known = pl.Series((last_exit >= time) | ~outlived)
    return table.join(reached, "group", "left", maintain_order="left").with_columns(
        pl.col("group") + 1, pl.when(known).then(pl.col("mean", "se").fill_null(0))
    )
