"""Runs peers.R on a table of rows, and gives our own versions of its analyses."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

import trial_analyses as ours  # noqa: E402

__all__ = ["in_r", "ours"]


def in_r(rows, time, analyses):
    """analysis, term, estimate, se, seconds (of CPU time)."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "rows.csv"), Path(folder, "found.csv")
        rows.write_csv(given)
        subprocess.run(
            ["Rscript", HERE / "peers.R", given, found, str(time), *analyses], check=True
        )
        return pl.read_csv(found, schema_overrides={"se": pl.Float64})
