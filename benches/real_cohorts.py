"""Forecasts of held-out subjects' events in real cohorts, beside tuned LightGBM.

    python benches/real_cohorts.py [TASK ...] [--models bart forest cox] [--short]

Skill is the percentage of Poisson deviance explained, against the training mean for the same
starting time, and weighted for censoring. "Total" is forecast over observed events. Seconds are CPU
time on one thread for one fit and its forecasts; LightGBM's include its tuning. r_cohorts.py has
the cohorts, which need R with survival and mets.
"""

import argparse
import os
import time
import warnings
from functools import partial

os.environ["POLARS_MAX_THREADS"] = "1"

import lightgbm
import numpy as np
import polars as pl
import recurtrees as rt
from r_cohorts import TASKS
from recurtrees.evaluation.first_events import FirstEvents
from recurtrees.features.windows import Windows
from recurtrees.fits.follow_up import FollowUp
from recurtrees.fits.starts import read_starts

QUIET = {"threads": 1, "progress": False}
SHORT = {"chains": 2, "warmup": 100, "draws": 50, "thin": 1}
MODELS = {
    "bart": ("BART", rt.fit_bart),
    "forest": ("Forest", rt.fit_forest),
    "cox": ("Cox", partial(rt.fit_cox, missing="indicator", ridge=1)),
}
# Every subject of a small cohort is held out once. A large one is halved.
FOLDS, SMALL_COHORT = 5, 2000
TRAINING_STARTS, TUNING_FOLDS, LEAVES = 8, 4, (4, 12, 31)
BOOSTING = {
    "objective": "poisson",
    "learning_rate": 0.06,
    "min_data_in_leaf": 30,
    "colsample_bytree": 0.7,
    "subsample": 0.8,
    "subsample_freq": 1,
    "reg_lambda": 3,
    "num_threads": 1,
    "verbosity": -1,
}


def held_out_sets(data):
    count = data.subjects.height
    folds = FOLDS if count < SMALL_COHORT else 2
    fold = np.random.default_rng(0).permutation(count) % folds
    for held in range(folds if count < SMALL_COHORT else 1):
        yield data.take(np.flatnonzero(fold != held)), data.take(np.flatnonzero(fold == held))


def outcomes(data, times, horizon):
    """A row for each start, in a forecast's order: its events, the share of the horizon for which
    they are known, and the inverse chance of knowing them for all of it."""
    parts = []
    for at in times:
        starts = read_starts(data, at)
        seen = FollowUp.after(data, starts.subject, starts.time)
        known, wait = seen.died | (seen.length >= horizon), np.minimum(seen.length, horizon)
        columns = {
            "subject": starts.subject,
            "at": starts.time,
            "events": seen.totals(horizon)[0],
            "share": np.where(known, 1, wait / horizon),
            "weight": FirstEvents(starts.subject, wait, known, known).weights(),
        }
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts).sort("subject", "at")


def model_forecasts(fitter, training, test, rows, horizon):
    starts = pl.DataFrame({"id": test.subjects["id"].gather(rows["subject"]), "at": rows["at"]})
    return fitter(training, **QUIET).forecast(test, horizon, starts, **QUIET)["mean"].to_numpy()


def boosted_forecasts(training, test, rows, horizon):
    """Regresses the coming count on the covariates and on the summaries of the history that our
    models get. The leaves and rounds are chosen by cross-validation over subjects."""
    windows = Windows.of(training)

    def features(data, rows):
        cut = windows.starting_at(data, rows["subject"].to_numpy(), rows["at"].to_numpy())
        values = (x.initial.to_physical().cast(pl.Float64) for x in cut.windows.covariates.values())
        return np.column_stack([*values, cut.history.in_stay_for])

    times = np.union1d(np.linspace(0, rows["at"].max(), TRAINING_STARTS).round(), rows["at"])
    known = outcomes(training, times, horizon).filter(pl.col("share") > 0.1)
    counts, share = known["events", "share"].to_numpy().T
    table = lightgbm.Dataset(features(training, known), counts / share, weight=share.copy())
    fold = known["subject"].to_numpy() % TUNING_FOLDS
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(TUNING_FOLDS)]

    def losses(leaves):
        stop = [lightgbm.early_stopping(25, verbose=False)]
        settings = BOOSTING | {"num_leaves": leaves}
        return lightgbm.cv(settings, table, 1000, folds, callbacks=stop)["valid poisson-mean"]

    leaves, loss = min(((n, losses(n)) for n in LEAVES), key=lambda tried: tried[1][-1])
    booster = lightgbm.train(BOOSTING | {"num_leaves": leaves}, table, len(loss))
    return booster.predict(features(test, rows), num_threads=1)


def skill(rows, name):
    events, weight = rows["events", "weight"].to_numpy().T

    def deviance(mean):
        mean = mean.to_numpy().clip(1e-6)
        return weight @ (events * np.log(events.clip(1e-12) / mean) - events + mean)

    return 100 * (1 - deviance(rows[name]) / deviance(rows["baseline"]))


def compared(data, task, methods):
    """Each method's skill from entry and later, its total, and its seconds."""
    times, parts, seconds = (0, *task.later), [], {name: [] for name in methods}
    for training, test in held_out_sets(data):
        mean = (pl.col("events") * pl.col("weight")).sum() / pl.col("weight").sum()
        baseline = outcomes(training, times, task.horizon).group_by("at").agg(baseline=mean)
        rows = outcomes(test, times, task.horizon).join(baseline, "at", maintain_order="left")
        for name, method in methods.items():
            began = time.process_time()
            rows = rows.with_columns(pl.Series(name, method(training, test, rows, task.horizon)))
            seconds[name].append(time.process_time() - began)
        parts.append(rows)
    rows = pl.concat(parts)
    for name in methods:
        skills = (skill(rows.filter(part), name) for part in (pl.col("at") == 0, pl.col("at") > 0))
        total = rows[name].dot(rows["weight"]) / rows["events"].dot(rows["weight"])
        yield name, *(f"{x:.1f}" for x in skills), f"{total:.2f}", f"{np.mean(seconds[name]):.2f}"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--short", action="store_true", help="short chains, to check the script")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", rt.DataWarning)
    methods = {}
    for model in asked.models:
        name, fitter = MODELS[model]
        settings = SHORT if asked.short and model == "bart" else {}
        methods[name] = partial(model_forecasts, partial(fitter, **settings))
    methods["LightGBM"] = boosted_forecasts

    header = "Cohort", "Covariates", "Model", "Skill from entry", "Skill later", "Total", "Seconds"
    print_row(*header)
    print_row(*["---"] * len(header))
    for name in asked.tasks or TASKS:
        data, changing = TASKS[name].load()
        cohort = (
            f"`{name}`: {data.subjects.height:,} subjects, {data.spells['event'].sum():,} events"
        )
        versions = {"Fixed": data} | (
            {"Changing": data.with_covariates(changing)} if changing else {}
        )
        for covariates, version in versions.items():
            for cells in compared(version, TASKS[name], methods):
                print_row(cohort, covariates, *cells)
                cohort = covariates = ""


if __name__ == "__main__":
    main()
