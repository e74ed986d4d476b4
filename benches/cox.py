"""Times `fit_cox` against R's `coxph` with robust errors, and checks that they agree.

    python benches/cox.py [--rows 1000000] [--untied] [--no-r]

Both start from a table of (start, stop] rows in memory. Needs Rscript with survival and data.table.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import recurtrees as rt

NAMES = [f"x{k}" for k in range(10)]
R_FIT = """
suppressMessages(library(survival))
rows <- as.data.frame(data.table::fread(commandArgs(TRUE)[1]))
form <- reformulate(paste0("x", 0:9), quote(Surv(start, stop, event)))
control <- coxph.control(timefix = FALSE)
seconds <- system.time(fit <- coxph(form, rows, cluster = id, control = control))[["elapsed"]]
cat(seconds, coef(fit), sqrt(diag(fit$var)), sep = "\\n")
"""


def cohort(rows, untied=False):
    """About five rows a subject over ten years in days, with frailty. x0 changes at every row."""
    random, count = np.random.default_rng(0), rows // 4
    x = np.hstack([random.normal(size=(count, 5)), random.random((count, 5)) < 0.3])
    exit = random.integers(365, 3650, count)
    rates = random.gamma(2, 0.5, count) * np.exp(x[:, 1:] @ np.linspace(-0.3, 0.3, 9)) / 750
    who = np.repeat(np.arange(count), random.poisson(rates * exit))
    times = random.uniform(0, exit[who])
    events = pl.DataFrame({"id": who, "stop": times if untied else np.ceil(times), "event": 1})
    exits = pl.DataFrame({"id": np.arange(count), "stop": exit * 1.0, "event": 0})
    table = pl.concat([events, exits]).unique(["id", "stop"], keep="first").sort("id", "stop")
    table = table.head(rows).with_columns(start=pl.col("stop").shift(fill_value=0).over("id"))
    table = table.with_columns(pl.DataFrame(x[table["id"]], NAMES))
    return table.with_columns(x0=random.normal(size=table.height))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--untied", action="store_true")
    parser.add_argument("--no-r", action="store_true")
    options = parser.parse_args()
    table = cohort(options.rows, options.untied)
    print(f"{table.height:,} rows, {table['id'].n_unique():,} subjects")

    began = time.perf_counter()
    data = rt.from_intervals(table, covariates=NAMES)
    reading, seconds = time.perf_counter() - began, {}
    print(f"from_intervals: {reading:.2f} s")
    for threads in (1, 2):
        began = time.perf_counter()
        fit = rt.fit_cox(data, threads=threads, progress=False)
        seconds[threads] = time.perf_counter() - began
        print(f"fit_cox, threads={threads}: {seconds[threads]:.2f} s")
    if options.no_r:
        return
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "fit.R"), Path(folder, "rows.csv")
        script.write_text(R_FIT)
        table.write_csv(rows)
        printed = subprocess.check_output(["Rscript", script, rows], text=True)
    r_seconds, *values = map(float, printed.split())
    ours = fit.coefficients.select("coef", "se_robust").to_numpy().T.ravel()
    print(f"coxph: {r_seconds:.2f} s; largest difference {np.abs(ours - values).max():.1e}")
    for threads, own in seconds.items():
        print(
            f"threads={threads}: {r_seconds / (reading + own):.1f} times faster, reading included"
        )


if __name__ == "__main__":
    main()
