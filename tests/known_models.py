"""Models given by formulas in x, for scores whose right values are known."""

import numpy as np
import polars as pl
from classical_cohorts import mortal


class Known:
    def __init__(self, mean=None, chance=None):
        self.mean, self.chance = mean, chance

    def predict(self, data, times, **_):
        means = self.mean(data.subject_column("x").to_numpy()[:, None], np.asarray(times))
        return pl.DataFrame({"mean": means.ravel()})

    def forecast(self, data, horizon, at, **_):
        chances = self.chance(data.subject_column("x").to_numpy())
        return at.join(data.subjects.select("id", p_event=chances), "id", maintain_order="left")


def true_mean(x, time):
    return np.exp(0.7 * x) / 4 * -np.expm1(-mortal(x, 0) * time) / mortal(x, 0)


def true_chance(x):
    """Within 3."""
    rate = np.exp(0.7 * x) / 4
    return rate / (rate + mortal(x, 0)) * -np.expm1(-3 * (rate + mortal(x, 0)))


TRUTH = Known(true_mean, true_chance)
