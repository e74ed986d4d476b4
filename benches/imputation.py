"""Sequential BART against scikit-learn's IterativeImputer, and an effect under missing values.

python benches/imputation.py table|effect [--rows N]
"""

import argparse
import time
import warnings

import numpy as np
import polars as pl
import recurtrees as rt


def nonlinear_table(rows, seed):
    """A complete table, and a copy that lacks a fifth of each of its last four columns."""
    random = np.random.default_rng(seed)
    a, b, c, d = random.uniform(-1, 1, (4, rows))
    noise = 0.2 * random.normal(size=(4, rows))
    wave, bowl = np.sin(4 * a) + noise[0], 2 * b**2 + c + noise[1]
    cross, step = 2 * a * c + noise[2], np.abs(wave) + (bowl > 0.7) + noise[3]
    outcomes = {"wave": wave, "bowl": bowl, "cross": cross, "step": step}
    full = pl.DataFrame({"a": a, "b": b, "c": c, "d": d, **outcomes})
    kept = {name: pl.Series(random.random(rows) > 0.2 + 0.1 * d) for name in outcomes}
    return full, full.with_columns(pl.when(mask).then(name) for name, mask in kept.items())


def error(filled, full, patchy):
    """The root mean square over the missing values, in standard deviations of their columns."""
    truth = full.to_numpy()
    return np.sqrt(
        np.mean(((filled - truth) / truth.std(axis=0))[np.isnan(patchy.to_numpy())] ** 2)
    )


def table(rows):
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    full, patchy = nonlinear_table(rows, 0)
    forest = RandomForestRegressor(n_jobs=-1, random_state=0)
    methods = {
        "rt.impute, mean of 5": lambda: np.mean(rt.impute(patchy, progress=False), axis=0),
        "IterativeImputer": lambda: IterativeImputer().fit_transform(patchy.to_numpy()),
        "with a random forest": lambda: IterativeImputer(forest).fit_transform(patchy.to_numpy()),
    }
    for name, method in methods.items():
        began, cpu = time.perf_counter(), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            filled = method()
        wall, cpu = time.perf_counter() - began, time.process_time() - cpu
        print(f"{name}: error {error(filled, full, patchy):.3f}, {wall:.2f} s ({cpu:.2f} s of CPU)")


def cohorts(subjects, seed):
    """Events at the rate exp(0.7 x + 0.3 z), and the same with 30% of x missing, more at high z."""
    random = np.random.default_rng(seed)
    z, noise = random.normal(size=(2, subjects))
    x = 0.5 * z + 0.75**0.5 * random.normal(size=subjects)
    counts = random.poisson(1.5 * np.exp(0.7 * x + 0.3 * z))
    events = pl.DataFrame({"id": np.arange(subjects).repeat(counts)})
    events = events.with_columns(time=random.uniform(0, 365, events.height))
    full = pl.DataFrame({"id": np.arange(subjects), "exit": 365, "x": x, "z": z, "noise": noise})
    seen = pl.Series(random.random(subjects) > np.where(z > 0, 0.45, 0.15))
    tables = full, full.with_columns(pl.when(seen).then("x"))
    return [rt.from_events(table, events, covariates=["x", "z", "noise"]) for table in tables]


def log_effect(fit, data):
    """The slope of f in x, averaged over the cohort and fitted on x from -1.5 to 1.5."""
    values, some = np.linspace(-1.5, 1.5, 7), data.take(np.arange(300))
    means = fit.partial_dependence(some, "x", 100, values=values, scale="f", progress=False)
    return np.polyfit(values, means["mean"], 1)[0]


def effect(rows):
    for seed in range(3):
        full, patchy = cohorts(rows, seed)
        for name, data in [("full data", full), ("30% missing", patchy)]:
            began = time.process_time()
            fit = rt.fit_bart(data, missing="impute", progress=False)
            cpu = time.process_time() - began
            print(f"{name}: slope {log_effect(fit, full):.3f} (truth 0.7), {cpu:.1f} s of CPU")


if __name__ == "__main__":
    studies = {"table": table, "effect": effect}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.rows)
