"""Time and peak memory of the forest's calls on a large cohort with daily times.

python benches/forest_scale.py [--subjects 1000000] [--trees 100] [--time-varying]
"""

import argparse
import resource
import time

import numpy as np
import polars as pl
import recurtrees as rt
from recurtrees._runtime.execution import Execution
from recurtrees.forest.growth import bytes_needed

DAYS = 1826


def cohort(subjects):
    """20 covariates, up to five years, deaths, and about two events a subject."""
    random = np.random.default_rng(0)
    x = {f"x{k}": random.random(subjects, np.float32) for k in range(1, 11)}
    x |= {f"x{k}": random.random(subjects) < 0.5 for k in range(11, 21)}
    death = np.ceil(random.exponential(8000 / np.exp(x["x2"])))
    end = np.minimum(death, random.integers(365, DAYS + 1, subjects))
    rate = 4.5e-4 * np.exp(x["x1"] + 1.5 * x["x11"]) * random.gamma(2, 0.5, subjects)
    ids = np.repeat(np.arange(subjects), random.poisson(rate * end))
    events = pl.DataFrame({"id": ids, "time": random.integers(1, end[ids] + 1)}).unique()
    table = pl.DataFrame({"id": np.arange(subjects), "exit": end, "death": end == death, **x})
    return rt.from_events(table, events, death="death", covariates=list(x))


def timed(label, call):
    began, cpu = time.perf_counter(), time.process_time()
    result = call()
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"| {label} | {seconds:.2f} | {cpu:.2f} | {peak:.2f} |", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subjects", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--time-varying", action="store_true")
    parser.add_argument("--fit-only", action="store_true")
    options = parser.parse_args()
    paths, trees, quiet = options.time_varying, options.trees, {"progress": False}

    print("| Call | Seconds | CPU seconds | Process peak, GB |\n|---|---|---|---|")
    data = timed("simulate", lambda: cohort(options.subjects))
    if paths:
        data = data.with_covariates(count=pl.col("prior_events"))
    fit = timed("fit_forest", lambda: rt.fit_forest(data, trees=trees, time_varying=paths, **quiet))
    if not options.fit_only:
        curves = fit.cumulative_intensity if paths else fit.predict
        timed(curves.__name__, lambda: curves(data, [365, 730, DAYS], **quiet))
        timed("importance", lambda: fit.importance(data, **quiet))
        timed("partial_dependence", lambda: fit.partial_dependence(data, "x11", **quiet))
    estimate = bytes_needed(
        fit._cohort(data, Execution()), trees, fit.min_subjects, Execution().thread_count
    )
    held = sum(tree.nbytes for tree in fit.trees)
    print(
        f"\n{fit}\nThe trees hold {held / 1e9:.3f} GB; the fit's estimate was {estimate / 1e9:.3f}."
    )


if __name__ == "__main__":
    main()
