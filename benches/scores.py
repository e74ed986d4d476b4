"""Times the mean function, the Cox models and the scores as the cohort grows.

python benches/scores.py [SUBJECTS ...]
"""

import sys
import time

import polars as pl
import recurtrees as rt
from cox import NAMES, cohort


def timed(label, function, *args, **named):
    began, used = time.perf_counter(), time.process_time()
    result = function(*args, **named)
    print(
        f"  {label:<24}{time.perf_counter() - began:6.2f} s, CPU {time.process_time() - used:.2f} s"
    )
    return result


for subjects in map(int, sys.argv[1:] or [100_000, 1_000_000]):
    table = cohort(5 * subjects).filter(pl.col("id") < subjects)
    died = (pl.col("id") % 5 == 0) & pl.col("id").is_last_distinct()
    data = rt.from_intervals(table.with_columns(death=died), death="death", covariates=NAMES[1:])
    print(f"{data.subjects.height:,} subjects, {table['event'].sum():,} events")
    timed("mcf", rt.mcf, data)
    timed("mcf_test", rt.mcf_test, data, "x9")
    gap = timed("fit_cox, pwp_gap", rt.fit_cox, data, "pwp_gap", 5, progress=False)
    timed("predict, pwp_gap", gap.predict, data, [365, 1825], progress=False)
    fit = timed("fit_cox, ag", rt.fit_cox, data, progress=False)
    timed("predict, ag", fit.predict, data, [365, 1825], progress=False)
    timed("cumulative_intensity", fit.cumulative_intensity, data, [365, 1825], progress=False)
    timed("evaluate", rt.evaluate, fit, data, progress=False)
    timed("calibration", rt.calibration, fit, data, progress=False)
