"""LightGBM on person-periods, tuned by cross-validation over the training subjects."""

from dataclasses import dataclass
from itertools import product

import lightgbm
import numpy as np
import polars as pl
from periods import HISTORY, periods_at_risk, split_intervals

FOLDS, MOST_ROUNDS, PATIENCE, MEAN_STEPS = 3, 1000, 20, 12
LEAVES, PENALTIES = (2, 4, 12), (1, 30)
FIXED = {
    "learning_rate": 0.1,
    "max_bin": 63,
    "max_delta_step": 2,
    "poisson_max_delta_step": 0.1,
    "feature_fraction": 0.7,
    "force_row_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


def matrix(frame, names, levels):
    codes = [pl.col(name).cast(pl.String).cast(enum, strict=False) for name, enum in levels.items()]
    return frame.with_columns(codes).select(pl.col(names).to_physical().cast(pl.Float64)).to_numpy()


@dataclass
class Rates:
    """The best setting, refitted to all the training rows."""

    booster: lightgbm.Booster
    names: list
    levels: dict
    unit: float

    @staticmethod
    def tuned(rows, names, unit, objective="poisson"):
        """Events per `unit` of time, weighted by exposure: the same as an offset."""
        levels = {
            name: pl.Enum(rows[name].cast(pl.String).drop_nulls().unique().sort())
            for name in names
            if rows[name].dtype in (pl.String, pl.Categorical, pl.Enum)
        }
        exposure = rows["exposure"].to_numpy() / unit
        data = lightgbm.Dataset(
            matrix(rows, names, levels),
            rows["event"].to_numpy() / exposure,
            weight=exposure,
            categorical_feature=[names.index(name) for name in levels],
            params=FIXED,
            free_raw_data=False,
        )
        fold = rows["id"].rank("dense").to_numpy() % FOLDS
        folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]
        trials = []
        for leaves, penalty in product(LEAVES, PENALTIES):
            setting = FIXED | {"objective": objective, "num_leaves": leaves, "lambda_l2": penalty}
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            losses = lightgbm.cv(setting, data, MOST_ROUNDS, folds, callbacks=[stop])
            losses = losses[f"valid {objective}-mean"]
            trials.append((min(losses), int(np.argmin(losses)) + 1, setting))
        _, rounds, setting = min(trials, key=lambda trial: trial[0])
        return Rates(lightgbm.train(setting, data, rounds), names, levels, unit)

    def __call__(self, rows):
        x = matrix(rows, self.names, self.levels)
        return self.booster.predict(x, num_threads=1) / self.unit


def fit_intensity(data, layout, objective="poisson"):
    rows = periods_at_risk(data, layout)
    unit = layout.tick or rows["exposure"].mean()
    return Rates.tuned(rows, [*HISTORY, *data.covariates], unit, objective)


@dataclass
class MeanCounts:
    """Expected events from entry: the rate among the living, times the cohort's survival."""

    rates: Rates
    edges: np.ndarray
    alive: np.ndarray

    @staticmethod
    def fit(data):
        edges = np.linspace(0, data.subjects["exit"].max(), MEAN_STEPS + 1)
        rows = split_intervals(data.at_entry(), edges[1:-1])
        step = np.searchsorted(edges, rows["start"], "right") - 1
        deaths, exposure = (np.bincount(step, rows[x], MEAN_STEPS) for x in ("death", "exposure"))
        hazard = deaths / exposure * edges[1]
        rates = Rates.tuned(rows.with_columns(start=edges[step]), ["start", *data.covariates], 1)
        return MeanCounts(rates, edges, np.exp(hazard / 2 - hazard.cumsum()))

    def predict(self, data, times, **_):
        subjects = data.intervals.unique("id", keep="first", maintain_order=True)
        starts = self.edges[:-1]
        rates = np.column_stack([self.rates(subjects.with_columns(start=t)) for t in starts])
        exposure = (times - starts[:, None]).clip(0, self.edges[1])
        return pl.DataFrame({"mean": (rates * self.alive @ exposure).ravel()})
