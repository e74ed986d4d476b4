"""`decision_curve`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import require_at_most
from recurtrees._runtime.execution import Execution
from recurtrees._tables.units import Length
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.evaluation.forecasts import ScoredForecast
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.evaluation.resampling import RESAMPLES, Bootstrap

THRESHOLDS, MAX_THRESHOLDS = 50, 1000
# The default thresholds end where this share of the starts is still flagged.
LEAST_FLAGGED = 0.01
DEFAULT_RANGE = (0.001, 0.95)


def decision_curve(
    fit: Any,
    data: EventData,
    horizon: Length,
    at: At = None,
    *,
    thresholds: float | Iterable[float] | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """threshold, flagged, sensitivity, precision, net_benefit, lower, upper, treat_all: the worth
    of acting on the starts in `data` whose `p_event` under `fit` reaches each threshold.

    The net benefit is the true positives less the false ones, per start, where a false one counts
    threshold / (1 - threshold). Acting on nobody scores 0, and on everybody `treat_all`.
    `flagged` is the share acted on. `horizon` and `at` are as in `evaluate`. `thresholds` are by
    default 50 even steps over the forecasts' range. The interval, at `level`, is from `resamples`
    bootstrap samples of the subjects, drawn with `seed`. `threads` and `progress` go to `forecast`.
    """
    execution, data = Execution(threads, progress), require_event_data(data, later_period=True)
    bootstrap = Bootstrap(level, resamples, seed)
    given = None if thresholds is None else _checked(thresholds)
    forecast = ScoredForecast.of(ScoredModel(fit, execution), data, horizon, at).complete()
    cuts = _default_thresholds(forecast.chances) if given is None else given
    reached, odds = np.searchsorted(cuts, forecast.chances, "right"), cuts / (1 - cuts)
    happened, count = forecast.outcomes.happened, data.subjects.height

    def flagged(weights: Floats) -> Floats:
        """The sum for all starts, then for those that reach each threshold."""
        return np.bincount(reached, weights, len(cuts) + 1)[::-1].cumsum(dtype=np.float64)[::-1]

    def positives(copies: Floats) -> tuple[Floats, Floats]:
        weights = forecast.weights(copies)
        with np.errstate(invalid="ignore"):
            weights /= weights.sum()
        return flagged(weights * happened), flagged(weights * ~happened)

    def net_benefit(copies: Floats) -> Floats:
        true, false = positives(copies)
        return true[1:] - odds * false[1:]

    true, false = positives(np.ones(count))
    with np.errstate(invalid="ignore"):
        columns = {
            "threshold": cuts,
            "flagged": flagged(np.ones(len(reached)))[1:] / len(reached),
            "sensitivity": true[1:] / true[0],
            "precision": (true / (true + false))[1:],
            "net_benefit": net_benefit(np.ones(count)),
        }
    table = pl.DataFrame(columns).hstack(bootstrap.intervals(net_benefit, count, execution))
    return table.with_columns(treat_all=true[0] - odds * false[0]).fill_nan(None)


def _checked(thresholds: float | Iterable[float]) -> Floats:
    cuts = sorted_times(thresholds, "thresholds")
    require_at_most(len(cuts), MAX_THRESHOLDS, "thresholds", "List fewer.")
    if cuts[-1] >= 1:
        raise DataError("`thresholds` are chances below 1, such as 0.2 for 20%.")
    return cuts


def _default_thresholds(chances: Floats) -> Floats:
    last = np.clip(np.quantile(chances, 1 - LEAST_FLAGGED), *DEFAULT_RANGE)
    return np.linspace(0, last, THRESHOLDS + 1)[1:]
