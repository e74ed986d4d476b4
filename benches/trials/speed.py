"""CPU seconds of each trial analysis on one thread, beside R's.

    python benches/trials/speed.py [--rows 1000000] [ANALYSIS ...]

Both start from a table of (start, stop] rows in memory, so our time includes `from_intervals`.
The test of proportionality includes the fit on both sides.
"""

import argparse
import os
import time

os.environ["POLARS_MAX_THREADS"] = "1"

import polars as pl
from simulated import TIME, trial_rows
from with_r import in_r, ours

ANALYSES = ["mean", "while_alive", "ghosh_lin", "negative_binomial", "strata", "zph_km"]
ROWS_A_SUBJECT = 2.8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--no-r", action="store_true")
    parser.add_argument("analyses", nargs="*", default=ANALYSES)
    options = parser.parse_args()
    rows = trial_rows(round(options.rows / ROWS_A_SUBJECT), 0.7, 0, death_ratio=0.8, noise=2)
    rows = rows.with_columns(site=pl.col("id") % 10)
    print(f"{rows.height:,} rows, {rows['id'].n_unique():,} subjects")
    for name in options.analyses:
        began = time.process_time()
        data = ours.cohort(rows)
        read = time.process_time()
        found = ours.ANALYSES[name](data, TIME)
        seconds = time.process_time() - began
        print(f"{name:18} ours {seconds:5.2f} s, of which reading {read - began:4.2f}", end="")
        if not options.no_r:
            both = found.join(in_r(rows, TIME, [name]), "term")
            theirs, gap = (
                both["seconds"][0],
                (both["estimate"] - both["estimate_right"]).abs().max(),
            )
            print(f"; R {theirs:6.1f} s, {theirs / seconds:5.1f} times; apart by {gap:.0e}", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
