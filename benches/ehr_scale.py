"""From Parquet files of raw records to a fitted BART model, with 80 time-varying covariates.

python benches/ehr_scale.py --patients 100000 [--grid 90] [--no-fit]
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path

import polars as pl
import recurtrees as rt
from recurtrees.simulate.clinic import DRUGS, TESTS

TABLES = ["patients", "admissions", "diagnoses", "orders", "bills", "labs"]


def write_extract(patients, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in rt.simulate.ehr(patients).tables.items():
        # As a database would export them: codes are plain text, and rows come by date.
        table = table.with_columns(pl.selectors.enum().cast(pl.String))
        table = table.sort("date") if "date" in table.columns else table
        table.write_parquet(folder / f"{name}.parquet")


def prepare(patients, admissions, diagnoses, orders, bills, labs):
    ehr, windows = rt.ehr, [(31, 90), (91, 180), (181, 300)]
    covariates = ehr.conditions(diagnoses, version=9, time="date", orders=orders)
    for drug in DRUGS:
        covariates[drug] = ehr.recent(orders.filter(drug=drug), time="date")
    for test in TESTS:
        expires = {"height": None, "weight": 365}.get(test, 180)
        results = labs.filter(test=test)
        covariates[test] = ehr.last_value(results, time="date", value="result", expires=expires)
    for window in windows:
        suffix = "{}_{}".format(*window)
        covariates[f"charges_{suffix}"] = ehr.window_sum(
            bills, time="date", value="charge", window=window
        )
        covariates[f"bills_{suffix}"] = ehr.window_count(bills, time="date", window=window)
        covariates[f"orders_{suffix}"] = ehr.window_count(orders, time="date", window=window)
    past_year = ehr.window_count(diagnoses, time="date", window=(1, 365))
    covariates["diagnoses_1_365"] = past_year
    data = rt.from_events(
        patients,
        admissions,
        entry="enrolled",
        exit="last_seen",
        death="died",
        time="admitted",
        until="discharged",
        covariates=["age", "sex", "insurance"],
    )
    return data.with_covariates(covariates, bmi=pl.col("weight") / pl.col("height") ** 2)


def report(step, since):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{step}: {time.perf_counter() - since:.1f} s, peak memory {peak:.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--grid", type=float, help="read covariates once in this many days")
    parser.add_argument("--no-fit", action="store_true")
    for setting in ("chains", "warmup", "draws", "threads"):
        parser.add_argument(f"--{setting}", type=int, default=argparse.SUPPRESS)
    settings = vars(parser.parse_args())
    patients, grid, no_fit = (settings.pop(name) for name in ("patients", "grid", "no_fit"))

    folder = Path(__file__).parent / "output" / f"ehr-{patients}"
    if not (folder / f"{TABLES[-1]}.parquet").exists():
        # In its own process, so that the simulation does not count towards the peak.
        context = multiprocessing.get_context("spawn")
        writer = context.Process(target=write_extract, args=(patients, folder))
        writer.start()
        writer.join()
    tables = [pl.scan_parquet(folder / f"{name}.parquet") for name in TABLES]
    records = sum(table.select(pl.len()).collect().item() for table in tables[1:])

    started = time.perf_counter()
    data = prepare(*tables)
    if grid:
        data = data.covariates_on_grid(grid)
    report("preparation", started)
    changes = [x.changes.height for x in data.covariates.values() if x.changes.height]
    print(
        f"{patients:,} patients, {records:,} raw records, "
        f"{len(changes)} time-varying covariates with {sum(changes):,} changes"
    )
    if not no_fit:
        started = time.perf_counter()
        fit = rt.fit_bart(data, **settings)
        report("fit", started)
        print(fit)


if __name__ == "__main__":
    main()
