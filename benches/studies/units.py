"""What the studies share: resumable units of work, and Markdown tables."""

import argparse
import sys
import time
import warnings
from pathlib import Path

import polars as pl
from recurtrees._base.errors import ConvergenceWarning
from tqdm import tqdm

ROOT = Path(__file__).resolve().parents[2]
OUTPUT, DOCS = ROOT / "benches/output", ROOT / "docs/studies"
QUIET = {"threads": 1, "progress": False}
UNFINISHED = 3


def run_units(study, work, units, description):
    """The frames of `work(*unit)`, each kept in a file. Exits early if `--seconds` run out."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=float("inf"),
        help=f"start no unit after this long, and exit with status {UNFINISHED}",
    )
    deadline = time.monotonic() + parser.parse_args().seconds
    # The studies shorten their chains on purpose.
    warnings.simplefilter("ignore", ConvergenceWarning)
    (OUTPUT / study).mkdir(parents=True, exist_ok=True)
    paths = {unit: OUTPUT / study / ("-".join(map(str, unit)) + ".parquet") for unit in units}
    for unit in tqdm([unit for unit in units if not paths[unit].exists()], disable=None):
        if time.monotonic() > deadline:
            sys.exit(UNFINISHED)
        unfinished = paths[unit].with_suffix(".part")
        work(*unit).write_parquet(unfinished)
        unfinished.replace(paths[unit])
    return pl.concat(map(pl.read_parquet, paths.values()), how="diagonal_relaxed")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def with_error(values, digits=3, sign=""):
    """The mean and, in brackets, its standard error."""
    return f"{values.mean():{sign}z.{digits}f} ({values.std() / len(values) ** 0.5:.{digits}f})"
