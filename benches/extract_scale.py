"""From Parquet shards of records to features, a fit on some patients, and forecasts for all.

python benches/extract_scale.py FOLDER --patients 1000000 --fitted 100000 [--dask]

The shards are written to FOLDER on the first run. Times are CPU seconds of this process.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import recurtrees as rt

CODES, SHARD = 10_000, 10_000
TABLES = ["patients", "admissions", "records"]


def write_shards(folders):
    for number, folder in enumerate(folders):
        extract = rt.simulate.ehr(SHARD, codes=CODES, seed=number)
        folder.mkdir(parents=True, exist_ok=True)
        for name in TABLES:
            table = getattr(extract, name).with_columns(pl.col("id") + number * SHARD)
            table.write_parquet(folder / f"{name}.parquet")


def scan(folders, name):
    return pl.scan_parquet([folder / f"{name}.parquet" for folder in folders])


def cohort(folders):
    return rt.from_events(
        scan(folders, "patients"),
        scan(folders, "admissions"),
        entry="enrolled",
        exit="last_seen",
        death="died",
        time="admitted",
        until="discharged",
        covariates=["age", "sex", "insurance"],
    )


def read(folder):
    return cohort([folder]), scan([folder], "records")


@contextmanager
def step(name):
    began = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {time.process_time() - began:.1f} s, peak so far {peak:.2f} GB", flush=True)


def fitted(folders, patients, settings):
    with step("features"):
        # The scan covers every shard. Only these patients' records are kept.
        data = cohort(folders[: -(-patients // SHARD)]).take(range(patients))
        data = data.with_features(scan(folders, "records"))
    changes = sum(x.changes.height for x in data.covariates.values())
    print(f"{len(data.covariates)} covariates with {changes:,} changes")
    with step("fit"):
        return rt.fit_bart(data, progress=False, **settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--fitted", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--dask", action="store_true", help="score two shards again on Dask")
    for setting in ("chains", "warmup", "draws", "thin"):
        parser.add_argument(f"--{setting}", type=int, default=argparse.SUPPRESS)
    settings = vars(parser.parse_args())
    root, patients, some, dask = (settings.pop(x) for x in ("folder", "patients", "fitted", "dask"))
    samples = {"samples": settings.pop("samples")} if "samples" in settings else {}

    folders = [root / f"{number:03}" for number in range(patients // SHARD)]
    if not (folders[-1] / "records.parquet").exists():
        # In its own process, so that the simulation does not count towards the peak.
        writer = multiprocessing.get_context("spawn").Process(target=write_shards, args=(folders,))
        writer.start()
        writer.join()
    records = scan(folders, "records").select(pl.len()).collect().item()
    print(f"{patients:,} patients, {records:,} records")

    fit = fitted(folders, some, settings)
    with tempfile.TemporaryDirectory(dir=root) as into:
        with step("forecasts"):
            rows = rt.ehr.forecast_shards(fit, folders, read, 30, into=into, **samples)
        print(rows.select(pl.len(), pl.col("mean").mean()).collect())
        if dask:
            from distributed import Client

            with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
                again = rt.ehr.forecast_shards(
                    fit, folders[:2], read, 30, executor=client, **samples
                ).collect()
            print("equal on Dask:", again.equals(rows.head(again.height).collect()))


if __name__ == "__main__":
    main()
