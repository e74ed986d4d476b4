"""The calibration slope: outcomes regressed on the logit or the log of their predictions."""

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions, run_starts

MOST_STEPS, TOLERANCE, LONGEST_STEP = 60, 1e-9, 2.0
# Predictions of exactly 0 or 1 have no logarithm.
LEAST_PREDICTION = 1e-6
LARGEST_CONDITION = 1e12


def calibration_slope(
    predicted: Floats, outcome: Floats, weights: Floats, subject: Positions, *, is_chance: bool
) -> tuple[float, float]:
    """The slope of a logistic or Poisson regression, and its sandwich error by subject, which must
    be sorted. Both are NaN where the predictions are all equal, or no finite slope fits best."""
    x = np.log(predicted.clip(LEAST_PREDICTION))
    if is_chance:
        x -= np.log((1 - predicted).clip(LEAST_PREDICTION))
    design = np.array([np.ones(len(x)), x - x.mean()])
    coefficients = np.array([x.mean(), 1.0])
    for _ in range(MOST_STEPS):
        linear = np.einsum("i,ij", coefficients, design).clip(-300, 300)
        mean = 1 / (1 + np.exp(-linear)) if is_chance else np.exp(linear)
        variance = mean * (1 - mean) if is_chance else mean
        information = np.einsum("in,jn", design * (weights * variance), design)
        if not np.linalg.cond(information) < LARGEST_CONDITION:
            break
        influence = np.linalg.inv(information) @ (design * (weights * (outcome - mean)))
        step = influence.sum(axis=1)
        length = np.abs(step * [1, x.std()]).max()
        if length < TOLERANCE:
            by_subject = np.add.reduceat(influence[1], np.flatnonzero(run_starts(subject)))
            return float(coefficients[1]), float(np.sqrt(np.square(by_subject).sum()))
        coefficients += step * min(1, LONGEST_STEP / length)
    return np.nan, np.nan
