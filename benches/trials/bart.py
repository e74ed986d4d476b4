"""The bias, coverage and width of BART's ratio of mean counts, over simulated trials of 600.

    python benches/trials/bart.py [--trials 200] [--short] [--results bart_trials.jsonl]

Each trial is added to the results file as it ends, so a run can be stopped and taken up again.
Widths are on the log scale, relative to the unadjusted interval of `mcf_compare`.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import polars as pl
import recurtrees as rt
from simulated import TIME, trial_rows
from with_r import ours

SUBJECTS, RATIOS, NOISE = 600, (0.6, 0.8), 6
SHORT = {"chains": 2, "warmup": 200, "draws": 100, "thin": 1}


def analyse(truth, trial, short):
    data = ours.cohort(trial_rows(SUBJECTS, truth, [trial, round(100 * truth)], noise=NOISE))
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=rt.ConvergenceWarning):
        fit = rt.fit_bart(
            data, treatment="arm", seed=trial, progress=False, **SHORT if short else {}
        )
    ratio = fit.cumulative_ratio(data, {"arm": 1}, {"arm": 0}, TIME, progress=False)
    seconds = time.process_time() - began
    plain = rt.mcf_compare(data, "arm", TIME, reference=0).select(pl.selectors.starts_with("ratio"))
    found = ratio.select("mean", "lower", "upper").hstack(plain).row(0, named=True)
    return {"truth": truth, "trial": trial, "short": short, "seconds": seconds, **found}


def report(results):
    truth, width = pl.col("truth"), (pl.col("upper") / pl.col("lower")).log()
    return results.group_by("truth", maintain_order=True).agg(
        trials=pl.len(),
        bart=pl.col("mean").mean(),
        its_error=pl.col("mean").std() / pl.len().sqrt(),
        covers=truth.is_between("lower", "upper").mean(),
        width=width.mean() / (pl.col("ratio_upper") / pl.col("ratio_lower")).log().mean(),
        unadjusted=pl.col("ratio").mean(),
        it_covers=truth.is_between("ratio_lower", "ratio_upper").mean(),
        cpu_seconds=pl.col("seconds").mean(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--short", action="store_true", help="two short chains a fit")
    parser.add_argument("--results", type=Path, default=Path("bart_trials.jsonl"))
    options = parser.parse_args()
    options.results.touch()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    done = {(row["truth"], row["trial"]): row for row in rows if row["short"] == options.short}
    wanted = [(truth, trial) for trial in range(options.trials) for truth in RATIOS]
    for key in wanted:
        if key not in done:
            done[key] = analyse(*key, options.short)
            with options.results.open("a") as file:
                print(json.dumps(done[key]), file=file)
    with pl.Config(tbl_cols=-1, tbl_width_chars=120, float_precision=3):
        print(report(pl.DataFrame([done[key] for key in wanted])))


if __name__ == "__main__":
    main()
