"""Time and peak memory of every public call, by the cohort's size and shape. Needs Linux.

    python benches/scale.py [--shapes daily wide] [--subjects 250 25000] [--calls fit_bart forecast]

`fit_bart` also reports its R-hat, ESS and error against the truth. `--sweeps N` replaces its
default run by a short one, whose time per sweep is reported and which later calls then use.
"""

import argparse
import re
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import recurtrees as rt
from recurtrees.bart.diagnostics import describe, headline

DAYS, EARLY = 1826, 30
QUIET = {"progress": False}


def daily(subjects, seed=0, covariates=20, missing=0.0):
    """Up to five years of daily admissions, stays and deaths, and each subject's true cumulative
    intensity at exit. The rate depends on x1, x2 and x11, on the count, and on a recent event."""
    random = np.random.default_rng(seed)
    x = {f"x{k}": random.random(subjects, np.float32) for k in range(1, covariates + 1)}
    x |= {f"x{k}": random.random(subjects) < 0.5 for k in range(11, 21)}
    death = np.ceil(random.exponential(12_000 / np.exp(x["x2"])))
    end = np.minimum(death, random.integers(730, DAYS + 1, subjects))
    base = 1.5e-4 * np.exp(x["x1"] + x["x2"] * x["x11"] + 0.7 * x["x11"]).astype(float)
    truth, stays = np.zeros(subjects), []
    who, free, early = np.arange(subjects), np.zeros(subjects), np.zeros(subjects)
    while len(who):
        late = 1 - np.exp(-base[who] * np.exp(0.3 * min(len(stays), 4)))
        soon = 1 - (1 - late) ** 3
        wait = random.geometric(soon)
        wait = np.where(wait <= early, wait, early + random.geometric(late))
        at_risk = np.clip(end[who] - free, 0, wait)
        truth[who] += soon * np.minimum(at_risk, early) + late * np.maximum(at_risk - early, 0)
        who, admitted = (each[free + wait <= end[who]] for each in (who, free + wait))
        free = admitted + random.geometric(0.2, len(who))
        early = np.maximum(admitted + EARLY - free, 0)
        stays.append(pl.DataFrame({"id": who, "time": admitted, "until": free}))
    table = pl.DataFrame({"id": np.arange(subjects), "exit": end, "death": end == death, **x})
    if missing:
        kept = {name: pl.Series(random.random(subjects) >= missing) for name in x}
        table = table.with_columns(
            pl.when(keep).then(name).alias(name) for name, keep in kept.items()
        )
    build = partial(rt.from_events, table, pl.concat(stays), until="until", death="death")
    return partial(build, covariates=list(x)), truth


def monthly(subjects, seed=0):
    simulation = rt.simulate.proportional(subjects, seed=seed)
    finals = simulation.truth.filter(time=1800) if seed else None
    return lambda: simulation.data, finals["cumulative_intensity"].to_numpy() if seed else None


def varying(subjects, seed=0):
    simulation = rt.simulate.ehr(subjects, seed=seed)
    finals = simulation.truth.group_by("id", maintain_order=True).last() if seed else None
    return lambda: simulation.data, finals["cumulative_intensity"].to_numpy() if seed else None


SHAPES = {
    "monthly": monthly,
    "daily": daily,
    "wide": partial(daily, covariates=200),
    "missing": partial(daily, missing=0.4),
    "varying": varying,
}


def calls(data, fits, sweeps):
    """Those that use a fit come after it."""
    flag = "x11" if "x11" in data.covariates else "insulin"
    number, pair = "x1" if flag == "x11" else "age", ({flag: 1}, {flag: 0})
    years = [365, 730, 1095, 1460, 1800]
    short = {"warmup": sweeps // 2, "draws": sweeps // 2, "thin": 1} if sweeps else {}
    path = Path(tempfile.gettempdir()) / "scale.model"

    def of(model, method, *arguments, **named):
        return lambda: getattr(fits[model], method)(*arguments, **named)

    bart, forest = partial(of, "fit_bart"), partial(of, "fit_forest")
    return {
        "person_periods": lambda: data.person_periods(90).select(pl.col("event").sum()).collect(),
        "mcf": lambda: rt.mcf(data, by=flag),
        "fit_cox": lambda: rt.fit_cox(data, missing="indicator", ridge=1, **QUIET),
        "fit_forest": lambda: rt.fit_forest(data, trees=100, **QUIET),
        "forest predict": forest("predict", data, years, **QUIET),
        "forest importance": forest("importance", data, **QUIET),
        "fit_bart": lambda: rt.fit_bart(data, **short, **QUIET),
        "cumulative_intensity": bart("cumulative_intensity", data, **QUIET),
        "incidence": bart("incidence", data, **QUIET),
        "predict": bart("predict", data, years, **QUIET),
        "forecast": bart("forecast", data, 90, **QUIET),
        "partial_dependence": bart("partial_dependence", data, number, **QUIET),
        "relative_intensity": bart("relative_intensity", data, *pair, **QUIET),
        "cumulative_difference": bart("cumulative_difference", data, *pair, **QUIET),
        "evaluate": lambda: rt.evaluate(fits["fit_bart"], data, **QUIET),
        "save and load": lambda: (fits["fit_bart"].save(path), rt.load(path), path.unlink()),
    }


def measured(call):
    """The result, wall and CPU seconds, and the whole process's peak memory in GB meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    began, cpu = time.perf_counter(), time.process_time()
    result = call()
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return result, seconds, cpu, int(peak[1]) * 1024 / 1e9


def quality(fit, shape):
    """Mixing, and the RMSE of 2,000 new subjects' final cumulative intensities."""
    build, truth = SHAPES[shape](2000, seed=1)
    estimates = (
        fit.cumulative_intensity(build(), **QUIET).group_by("id", maintain_order=True).last()
    )
    settings = fit.posterior.settings
    sampled = settings.chains * settings.draws * settings.thin
    mixing = (
        f"{name}: {describe(row)}"
        for row in headline(fit.mixing).to_dicts()[:2]
        for name in [row["quantity"]]
    )
    return (
        f"{settings.chains} chains of {settings.sweeps:,} sweeps, "
        f"{1000 * fit.sampling_seconds / sampled:.2f} ms "
        f"each; {'; '.join(mixing)}; RMSE {np.sqrt(((estimates['mean'] - truth) ** 2).mean()):.4f}"
    )


def run(shape, subjects, wanted, sweeps):
    warnings.simplefilter("ignore")

    def report(name, seconds, cpu, peak, note=""):
        costs = f"{seconds:.2f} | {cpu:.2f} | {peak:.2f}"
        print(f"| {shape} | {subjects:,} | {name} | {costs} | {note} |", flush=True)

    data, *cost = measured(SHAPES[shape](subjects)[0])
    report("build", *cost)
    fits = {}
    for name, call in calls(data, fits, sweeps).items():
        if not wanted or name in wanted:
            if name == "fit_bart":
                fits.clear()
            result, *cost = measured(call)
            if name.startswith("fit_"):
                fits[name] = result
            report(name, *cost, quality(result, shape) if name == "fit_bart" else "")
            del result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--subjects", nargs="+", type=int, default=[250, 25_000, 250_000])
    parser.add_argument("--calls", nargs="+")
    parser.add_argument("--sweeps", type=int)
    options = parser.parse_args()
    print(
        "| Shape | Subjects | Call | Seconds | CPU | Peak GB | |\n|---|---|---|---|---|---|---|",
        flush=True,
    )
    # A fresh process for each cohort, so that none inherits another's memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for shape in options.shapes:
            for subjects in options.subjects:
                pool.submit(run, shape, subjects, options.calls, options.sweeps).result()


if __name__ == "__main__":
    main()
