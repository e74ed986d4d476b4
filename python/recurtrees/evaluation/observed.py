"""What was observed in any group of the predictions: a mean count, or a chance of an event."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees._stats.normal import critical_value
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.evaluation.first_events import FirstEvents
from recurtrees.evaluation.slope import calibration_slope
from recurtrees.evaluation.squared_error import CensoringWeights
from recurtrees.mean_function.curves import mean_curves


class Observed(NamedTuple):
    """NaN for a group that was not followed for long enough."""

    observed: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan

    @staticmethod
    def on_log_scale(observed: float, se: float, level: float) -> "Observed":
        factor = math.exp(critical_value(level) * se / observed)
        return Observed(observed, se, observed / factor, observed * factor)


@dataclass(frozen=True, eq=False)
class PredictedCounts:
    """Each subject's expected events by a time."""

    predicted: Floats
    data: EventData
    time: float

    @property
    def subject(self) -> Positions:
        return np.arange(len(self.predicted))

    def take(self, rows: Positions) -> "PredictedCounts":
        return PredictedCounts(
            self.predicted[rows], replace(self.data, covariates={}).take(rows), self.time
        )

    def sizes(self) -> dict[str, int]:
        return {"subjects": len(self.predicted)}

    def estimate(self, level: float) -> Observed:
        exits, died = self.data.times_of(None), self.data.subjects["death"].to_numpy()
        known = (exits >= self.time) | died
        if not known[exits == exits.max()].all():
            return Observed()
        curve = mean_curves(spell_arrays(self.data), threads=1)
        reached = curve.filter(curve["time"] <= self.time, curve["mean"] > 0)
        if reached.is_empty():
            # The exact Poisson limit, for those who were followed to the end.
            return Observed(0, 0, 0, -math.log((1 - level) / 2) / known.sum())
        return Observed.on_log_scale(reached["mean"][-1], reached["se"][-1], level)

    def slope(self) -> tuple[float, float]:
        counts = CensoringWeights(self.data, 1).weighted_counts(self.data, np.array([self.time]))[
            :, 0
        ]
        weights = np.ones(len(counts))
        return calibration_slope(self.predicted, counts, weights, self.subject, is_chance=False)


@dataclass(frozen=True, eq=False)
class PredictedChances:
    """Each start's chance of an event within a horizon."""

    predicted: Floats
    outcomes: FirstEvents

    @property
    def subject(self) -> Positions:
        return self.outcomes.subject

    def take(self, rows: Positions) -> "PredictedChances":
        return PredictedChances(self.predicted[rows], self.outcomes.take(rows))

    def sizes(self) -> dict[str, int]:
        return {"subjects": self.outcomes.subjects, "starts": len(self.predicted)}

    def estimate(self, level: float) -> Observed:
        outcomes = self.outcomes
        if not outcomes.reach_horizon:
            return Observed()
        happened = outcomes.happened[outcomes.settled]
        if happened.any() and not happened.all():
            estimate = Observed.on_log_scale(*outcomes.incidence(), level)
            return estimate._replace(upper=min(estimate.upper, 1))
        # The exact binomial limit, with one trial for each subject whose outcome is known.
        limit = ((1 - level) / 2) ** (1 / len(np.unique(self.subject[outcomes.settled])))
        return Observed(1, 0, limit, 1) if happened.any() else Observed(0, 0, 0, 1 - limit)

    def slope(self) -> tuple[float, float]:
        happened, weights = self.outcomes.happened.astype(np.float64), self.outcomes.weights()
        return calibration_slope(self.predicted, happened, weights, self.subject, is_chance=True)
