"""The largest differences from R's mets, MASS and survival, on HF-ACTION and the bladder trial.

    python benches/trials/agreement.py [--reference tests/classical/reference/trials.csv]

`--reference` also writes R's values for the bladder trial, which the tests use.
"""

import argparse
import io
import subprocess

import polars as pl
from with_r import in_r, ours

HF_ACTION = """data("hfactioncpx12", package = "mets")
write.csv(with(hfactioncpx12, data.frame(id, start = round(entry, 10), stop = round(time, 10),
  event = 1 * (status == 1), death = 1 * (status == 2), arm = trt, site = id %% 2)),
  row.names = FALSE)
"""


def trials():
    printed = subprocess.check_output(["Rscript", "-e", HF_ACTION.replace("\n  ", " ")])
    yield "HF-ACTION", pl.read_csv(io.BytesIO(printed)), 2, list(ours.ANALYSES)
    yield "bladder untied", ours.bladder_rows(untied=True), 30.5, list(ours.FROM_METS)
    tied = [name for name in ours.ANALYSES if name not in ours.FROM_METS]
    yield "bladder", ours.bladder_rows(untied=False), 30.5, tied


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference")
    options, kept = parser.parse_args(), []
    print(f"{'Trial':16}{'Analysis':20}{'Estimates':>10}{'Errors':>9}")
    for trial, rows, time, analyses in trials():
        data, theirs = ours.cohort(rows), in_r(rows, time, analyses).drop("seconds")
        for name in analyses:
            both = ours.ANALYSES[name](data, time).join(theirs.filter(analysis=name), "term")
            estimates = (both["estimate"] - both["estimate_right"]).abs().max()
            errors = (both["se"] / both["se_right"] - 1).abs().max()
            print(
                f"{trial:16}{name:20}{estimates:10.1e}{'' if errors is None else f'{errors:9.2%}'}"
            )
        kept += [theirs] * trial.startswith("bladder")
    if options.reference:
        pl.concat(kept).write_csv(options.reference, float_precision=10)


if __name__ == "__main__":
    main()
