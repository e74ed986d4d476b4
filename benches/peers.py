"""Our sampler beside R BART, dbarts, bartz and stochtree: the same rows, 50 trees, one core.

    python benches/peers.py                          # ms a sweep and ESS/s on three data sets
    python benches/peers.py --rows 15000 1500000     # ms a probit sweep only, on the simulation

ESS is the median bulk ESS of 50 subjects' final cumulative intensity over 4 chains. Seconds are
those of sampling after warm-up, without set-up or compilation. Needs Linux, Rscript with BART and
dbarts, and `pip install bartz stochtree`.

Each peer runs in its own process, as `runner peer link folder watched chains warmup draws thin`.
It reads the doubles in folder/x (column by column) and folder/y, and writes to folder/result its
CPU seconds and then p[chain, draw, row] for the first `watched` rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import diabetes
import numpy as np
import polars as pl
import recurtrees as rt
from r_cohorts import TASKS
from recurtrees._stats import convergence

RUNNERS = Path(__file__).parent / "runners"
R, PYTHON = ["Rscript", RUNNERS / "sample.R"], [sys.executable, RUNNERS / "sample.py"]
COMMANDS = {"BART": R, "dbarts": R, "bartz": PYTHON, "stochtree": PYTHON}
SAMPLERS = [*((peer, "probit") for peer in COMMANDS), ("stochtree", "cloglog")]
DATA = ["simulation", "diabetes", "rhdnase"]
SUBJECTS, CHAINS, MOST_DRAWS = 50, 4, 200
MONTH, ROWS_A_SUBJECT = 30, 60


class Run(NamedTuple):
    chains: int
    warmup: int
    draws: int
    thin: int

    @property
    def sweeps(self):
        return self.chains * self.draws * self.thin


class Rows(NamedTuple):
    """Person-period rows on disk, and where each watched subject's rows begin and end."""

    folder: Path
    count: int
    bounds: np.ndarray

    def totals(self, p):
        """Sums p[chain, draw, row] for each watched subject."""
        return np.add.reduceat(p[..., : self.bounds[-1]], self.bounds[:-1], axis=2)


@contextmanager
def exported(data, grid):
    rows = data.person_periods(grid).collect()
    lengths = rows["id"].rle().struct.field("len").head(SUBJECTS)
    with tempfile.TemporaryDirectory() as folder:
        rows["event"].cast(pl.Float64).to_numpy().tofile(f"{folder}/y")
        rows.drop("id", "event").cast(pl.Float64).to_numpy().T.tofile(f"{folder}/x")
        yield Rows(Path(folder), rows.height, np.append(0, lengths.cum_sum()))


def sample_peer(peer, link, rows, run):
    """CPU seconds, and the final cumulative intensity [chain, draw, subject]."""
    arguments = [peer, link, rows.folder, rows.bounds[-1], *run]
    subprocess.run([*COMMANDS[peer], *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    result = np.fromfile(rows.folder / "result")
    return result[0], rows.totals(result[1:].reshape(run.chains, run.draws, -1))


def final_intensity(fit, data):
    """[chain, draw, subject]: the first subjects' cumulative intensity at exit."""
    finals = [
        fit.cumulative_intensity(data.take([row]), leaves, draws=True, progress=False)
        for row, leaves in enumerate(data.subjects["exit"].head(SUBJECTS))
    ]
    chains = finals[0]["chain"].n_unique()
    return np.stack([final["value"].to_numpy().reshape(chains, -1) for final in finals], axis=2)


def sample_ours(data, settings):
    warnings.simplefilter("ignore", rt.ConvergenceWarning)
    fit = rt.fit_bart(data, threads=1, progress=False, **settings)
    return fit.sampling_seconds, final_intensity(fit, data)


def sample_ours_capped(data, settings, simd):
    """In a new process, since the instruction set is chosen once."""
    with (
        patch.dict(os.environ, {"RECURTREES_SIMD": simd} if simd else {}),
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool,
    ):
        return pool.submit(sample_ours, data, settings).result()


def measurement(sampler, link, seconds, finals, run):
    row = {"sampler": sampler, "link": link, "ms": run and 1000 * float(seconds) / run.sweeps}
    if len(finals) > 1:
        ess, rhat = np.median(convergence.ess(finals)), np.median(convergence.rhat(finals))
        row |= {"ess": ess, "rhat": rhat, "ess_s": ess / seconds, "rough": ess < 100 or rhat > 1.05}
    print(row, file=sys.stderr, flush=True)
    return row


def measure_peers(rows, options):
    for peer, link in SAMPLERS:
        if peer not in options.peers or (options.rows and link != "probit"):
            continue
        run = Run(1, options.sweeps, 5, max(options.sweeps // 5, 1))
        seconds, finals = sample_peer(peer, link, rows, run)
        if not options.rows:
            sweeps = max(options.budget / CHAINS * run.sweeps / seconds, 20)
            thin = int(np.ceil(sweeps / MOST_DRAWS))
            run = Run(CHAINS, options.warmup or max(int(sweeps), 250), int(sweeps / thin), thin)
            seconds, finals = sample_peer(peer, link, rows, run)
        yield measurement(peer, link, seconds, finals, run)


def measure_ours(data, grid, options):
    run = Run(1, 200, 20, 10) if options.rows else Run(CHAINS, 2000, MOST_DRAWS, 50)
    models = [("probit", {"link": "probit", "sparse": False, "grid": grid, **run._asdict()}, run)]
    if not options.rows:
        models.append(("default", {}, None))
    for link, settings, run in models:
        for simd in ("", "avx2"):
            seconds, finals = sample_ours_capped(data, settings, simd)
            yield measurement(f"recurtrees {simd}".strip(), link, seconds, finals, run)


def compare(name, data, grid, options):
    with exported(data, grid) as rows:
        table = pl.DataFrame([*measure_peers(rows, options), *measure_ours(data, grid, options)])
    peer, probit = pl.col("sampler").is_in(COMMANDS.keys()), pl.col("link") == "probit"
    ratios = {"sweep_vs_best": pl.col("ms").filter(peer & probit).min() / pl.col("ms")}
    if not options.rows:
        ratios["ess_s_vs_best"] = pl.col("ess_s") / pl.col("ess_s").filter(peer).max()
    print(f"\n{name}, {rows.count:,} rows")
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_cols=-1,
        tbl_rows=-1,
        tbl_width_chars=200,
        float_precision=3,
    ):
        print(table.with_columns(**ratios), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--budget", type=float, default=30, help="seconds of sampling for a peer on a data set")
    add("--warmup", type=int, help="a peer's sweeps a chain; default: as sampled, at least 250")
    add("--peers", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    add("--data", nargs="+", choices=DATA, default=DATA)
    add("--rows", nargs="+", type=int, help="time sweeps only, at these sizes")
    add("--sweeps", type=int, default=50, help="a peer's warm-up and timed sweeps for --rows")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for count in options.rows or [15_000] * ("simulation" in options.data):
        data = rt.simulate.proportional(count // ROWS_A_SUBJECT, seed=0).data
        compare("Proportional simulation", data, MONTH, options)
    if not options.rows:
        if "diabetes" in options.data:
            authors_grid = diabetes.load()["stop"].unique().sort().to_list()
            compare("Diabetes sample", diabetes.event_data(), authors_grid, options)
        if "rhdnase" in options.data:
            compare("rhDNase trial, by week", TASKS["rhdnase"].load()[0], 7, options)
        print("\nAn ESS is rough when it is under 100 or R-hat is over 1.05: raise --budget.")


if __name__ == "__main__":
    main()
