"""CPU seconds of a default BART fit on a real cohort, and of the calls that follow, on one thread.

    python benches/calls.py [TASK ...]

It uses only calls that every release has, so run it with each to compare them. The later calls are
on the cohort's subjects repeated up to 10,000. r_cohorts.py has the cohorts.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl
import recurtrees as rt
from r_cohorts import TASKS

QUIET = {"threads": 1, "progress": False}
MOST_FITTED, SUBJECTS = 4000, 10_000


def timed(call):
    began = time.process_time()
    return call(), time.process_time() - began


def repeated(data):
    rows = data.intervals.with_columns(pl.col("id").rank("dense").cast(pl.Int64) - 1)
    count = data.subjects.height
    copies = [rows.with_columns(pl.col("id") + first) for first in range(0, SUBJECTS, count)]
    rows = pl.concat(copies).filter(pl.col("id") < SUBJECTS)
    return rt.from_intervals(rows, death="death", at_risk="at_risk", covariates=[*data.covariates])


def measure(name):
    data, horizon = TASKS[name].load()[0], TASKS[name].horizon
    fitted, many = data.take(range(min(data.subjects.height, MOST_FITTED))), repeated(data)
    one = many.take([int(np.argmin(many.subjects["death"].to_numpy()))])
    fit, seconds = timed(lambda: rt.fit_bart(fitted, **QUIET))
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "model.rt"))
        print(f"{name}: fit {seconds:.1f} s, file {path.stat().st_size / 1e6:.1f} MB")
    alone = min(timed(lambda: fit.forecast(one, horizon, **QUIET))[1] for _ in range(9))
    print(f"  forecast of one subject {alone:.4f}")
    calls = {
        "forecast": lambda: fit.forecast(many, horizon, **QUIET),
        "predict": lambda: fit.predict(many, horizon, **QUIET),
        "cumulative_intensity": lambda: fit.cumulative_intensity(many, **QUIET),
        "evaluate": lambda: rt.evaluate(fit, many, **QUIET),
    }
    if hasattr(fit, "explain"):
        calls["explain"] = lambda: fit.explain(many, horizon, **QUIET)
    for label, call in calls.items():
        print(f"  {label} {timed(call)[1]:.2f}", flush=True)


warnings.simplefilter("ignore")
for task in sys.argv[1:] or ["hf_action", "nafld_diagnoses"]:
    measure(task)
