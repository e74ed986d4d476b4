"""The forest against randomForestSRC, ranger and scikit-survival, on time to a first event.

    python benches/forest_peers.py [--trees 500] [--peers randomForestSRC ranger scikit-survival]

Everyone gets 10,000 subjects, 20 covariates, 60 times, mtry 5, leaves of 15 and one thread. A time
is the whole fitting call over the number of trees. Ours includes binning and out-of-bag scores,
which the peers are told to skip. The R packages need `Rscript` on the path. All three peers take
about a quarter of an hour at 500 trees.
"""

import argparse
import hashlib
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import recurtrees as rt
from sksurv.ensemble import RandomSurvivalForest
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

SUBJECTS, TIMES, MTRY, LEAF = 10_000, 60, 5, 15
REPEATS = 5
COVARIATES = [f"x{k}" for k in range(1, 21)]

R_SCRIPT = """
train <- read.csv("train.csv"); test <- read.csv("test.csv")
Surv <- survival::Surv; invisible(loadNamespace("{package}"))
options(rf.cores = 1, mc.cores = 1); set.seed(1)
seconds <- system.time(fit <- {fit})[["elapsed"]]
writeLines(as.character(c(seconds, {risk})), "result.txt")
"""
R_CALLS = {
    "randomForestSRC": (
        "randomForestSRC::rfsrc(Surv(stop, event) ~ ., train, ntree = {trees}, mtry = {mtry},"
        " nodesize = {leaf}, perf.type = 'none', save.memory = TRUE)",
        "predict(fit, test, perf.type = 'none')$predicted",
    ),
    "ranger": (
        "ranger::ranger(Surv(stop, event) ~ ., train, num.trees = {trees}, mtry = {mtry},"
        " min.bucket = {leaf}, oob.error = FALSE, num.threads = 1, verbose = FALSE)",
        "rowSums(predict(fit, test, num.threads = 1)$chf)",
    ),
}


def first_events(seed):
    """Ten uniform and ten binary covariates, of which five matter; a third are censored."""
    random = np.random.default_rng(seed)
    x = np.hstack([random.random((SUBJECTS, 10)), random.integers(0, 2, (SUBJECTS, 10))])
    score = x[:, 0] + 1.5 * x[:, 10] + np.sin(6 * x[:, 1]) / 2 + x[:, 2] * x[:, 11]
    event = np.ceil(random.exponential(120 / np.exp(score)))
    censoring = np.minimum(random.integers(1, 2 * TIMES, SUBJECTS), TIMES)
    return pl.DataFrame(x, schema=COVARIATES).with_columns(
        stop=np.minimum(event, censoring), event=(event <= censoring).astype(int)
    )


def ours(train, test, trees, threads=1):
    rows = train.with_row_index("id").with_columns(start=0)
    data = rt.from_intervals(rows, covariates=COVARIATES)
    began = time.perf_counter()
    fit = rt.fit_forest(
        data,
        trees=trees,
        mtry=MTRY,
        min_subjects=LEAF,
        forecast_trees=0,
        threads=threads,
        progress=False,
    )
    seconds = time.perf_counter() - began
    # The peers' risk score is also the cumulative hazard summed over the times.
    curves = fit.predict(test, range(1, TIMES + 1), progress=False)["mean"].to_numpy()
    return seconds, curves.reshape(-1, TIMES).sum(axis=1)


def ours_repeated(train, test, trees):
    """Median seconds on one thread and on two, taken in turns, and the risks."""
    runs = [[ours(train, test, trees, threads) for threads in (1, 2)] for _ in range(REPEATS)]
    (_, risk), (_, same_risk) = runs[0]
    assert np.array_equal(risk, same_risk)
    return *np.median([[seconds for seconds, _ in run] for run in runs], axis=0), risk


def machine_speedup():
    """What a second thread gives independent work. Virtual cores can give far less than 2."""
    blocks, seconds = [bytes(50_000_000)] * 2, []
    for threads in (1, 2):
        with ThreadPoolExecutor(threads) as pool:
            began = time.perf_counter()
            list(pool.map(hashlib.blake2b, blocks))
            seconds.append(time.perf_counter() - began)
    return seconds[0] / seconds[1]


def scikit_survival(train, test, trees):
    forest = RandomSurvivalForest(
        trees, max_features=MTRY, min_samples_leaf=LEAF, low_memory=True, random_state=1
    )
    began = time.perf_counter()
    forest.fit(train[COVARIATES].to_numpy(), Surv.from_arrays(train["event"], train["stop"]))
    return time.perf_counter() - began, forest.predict(test[COVARIATES].to_numpy())


def in_r(package, train, test, trees):
    fit, risk = R_CALLS[package]
    fit = fit.format(trees=trees, mtry=MTRY, leaf=LEAF)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.write_csv(folder / "train.csv")
        test.write_csv(folder / "test.csv")
        (folder / "fit.R").write_text(R_SCRIPT.format(package=package, fit=fit, risk=risk))
        subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True)
        result = np.loadtxt(folder / "result.txt")
    return result[0], result[1:]


def main():
    peers = [*R_CALLS, "scikit-survival"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    train, test, trees = first_events(0), first_events(1), options.trees

    one, two, risk = ours_repeated(train, test, trees)
    control = np.median([machine_speedup() for _ in range(REPEATS)])

    def report(name, seconds, risk):
        harrell = concordance_index_censored(test["event"] == 1, test["stop"], risk)[0]
        figures = f"{1000 * seconds / trees:.2f} | {seconds / one:.1f} | {harrell:.4f}"
        print(f"| {name} | {figures} |", flush=True)

    print("| Forest | ms a tree | Times ours | Harrell's C |\n|---|---|---|---|")
    report("recurtrees", one, risk)
    for name in options.peers:
        peer = partial(in_r, name) if name in R_CALLS else scikit_survival
        report(name, *peer(train, test, trees))
    print(f"\nTwo threads are {one / two:.2f} times faster than one, with the same predictions.")
    print(f"Hashing two separate blocks is {control:.2f} times faster on two threads.")


if __name__ == "__main__":
    main()
