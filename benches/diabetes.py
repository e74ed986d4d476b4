"""The diabetes sample of Sparapani, Rein, Tarima, Jackson and Meurer, from the R package BART.

`load()` exports it with Rscript at first use. Run this file to check that `person_periods` gives
the authors' own v(t) and N(t-) on every row.
"""

import subprocess
from pathlib import Path

import polars as pl
import recurtrees as rt

EXPORT = Path(__file__).parent / "output" / "diabetes.csv"
SCRIPT = """
data(xdm20.train, ydm20.train, package = "BART")
write.csv(cbind(xdm20.train, event = ydm20.train), commandArgs(TRUE)[1], row.names = FALSE)
"""


def authors_rows():
    """One row per grid time at risk, with the authors' t, v and n."""
    if not EXPORT.exists():
        EXPORT.parent.mkdir(exist_ok=True)
        subprocess.run(["Rscript", "-e", SCRIPT.strip().replace("\n", ";"), EXPORT], check=True)
    rows = pl.read_csv(EXPORT, infer_schema_length=None)
    return rows.with_columns(id=(pl.col("t").diff() <= 0).fill_null(True).cum_sum().cast(pl.Int64))


def load():
    """id, start, stop, event and 81 covariates, in days. Gaps are hospital stays."""
    rows = authors_rows()
    grid = rows.select(pl.col("t").unique().sort()).with_columns(
        start=pl.col("t").shift(fill_value=0)
    )
    rows = rows.join(grid, on="t", maintain_order="left").rename({"t": "stop"}).drop("v", "n")
    first = ["id", "start", "stop", "event"]
    return rows.select(*first, pl.exclude(first))


def event_data():
    rows = load()
    return rt.from_intervals(rows, covariates=rows.columns[4:])


if __name__ == "__main__":
    theirs = authors_rows().rename({"t": "time", "v": "since_event", "n": "prior_events"})
    ours = event_data().person_periods(theirs["time"].unique()).collect()
    assert ours.cast(pl.Float64).equals(theirs.select(ours.columns).cast(pl.Float64))
    print(f"v, N, events and covariates equal the authors' on all {ours.height:,} rows")
