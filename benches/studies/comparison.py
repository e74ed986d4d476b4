"""BART, the forest, Cox and tuned LightGBM on held-out subjects.

    python benches/studies/comparison.py

Writes docs/studies/comparison.md and comparison.png. Finished fits are kept in
benches/output/comparison/, so a stopped run resumes; delete that folder to start again.
Needs the `bench` extra, and the R package BART for the diabetes sample.
"""

import sys
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import polars as pl
import recurtrees as rt
from boosting import FOLDS, LEAVES, PENALTIES, MeanCounts, fit_intensity
from designs import DESIGNS, TIMES
from matplotlib.figure import Figure
from periods import HIGHEST_CHANCE, default_layout, log_likelihood, periods_at_risk
from recurtrees.cox.smoothing import smooth_baseline
from units import DOCS, QUIET, ROOT, run_units, table, with_error

sys.path.append(str(ROOT / "benches"))
import diabetes

SPLITS, TEST_SUBJECTS, EHR_SUBJECTS, FIRST_SEED = 5, 500, 1000, 500_000
SIMULATED = DESIGNS | {f"poisson-{k}": partial(rt.simulate.poisson, scenario=k) for k in (1, 2, 3)}
COHORTS = {
    "ehr": lambda: rt.simulate.ehr(EHR_SUBJECTS, seed=FIRST_SEED).data,
    "bladder": rt.datasets.bladder,
    "cgd": rt.datasets.cgd,
    "diabetes": diabetes.event_data,
}
LABELS = {
    "bart": "BART",
    "plug_in": "BART, posterior mean",
    "lightgbm": "LightGBM",
    "logistic": "LightGBM, logistic",
    "cox": "Cox",
    "forest": "Forest",
    "constant": "Constant rate",
}
COLOURS = {"lightgbm": "#009e73", "cox": "#666666", "forest": "#d55e00"}
SCORES = {"log_likelihood": "Log-likelihood", "concordance": "Concordance", "score": "Score"}

PAGE = """\
# BART, the forest, Cox and LightGBM

Four models, scored on subjects that they were not fitted to. `python benches/studies/comparison.py`
writes this page.

Each table gives BART's score, and then each other model's less BART's: **a positive difference is a
loss for BART**. Brackets hold the standard error of the difference over {splits} splits, and \
bold marks
a loss of more than two of them.

![Each model's scores less BART's](comparison.png)

## Log-likelihood per subject

{log_likelihood}

## Concordance

{concordance}

## Score

The fall in integrated squared error from the covariate-free curve; see \
[evaluation](../evaluation.md).
A model in which events raise the rate can run away for a subject unlike any in a small training
set, hence the largest losses.

{score}

## Data

| Data | Splits |
|---|---|
| The [six monthly designs](prior.md) | Fresh cohorts: 250 subjects to fit, {test:,} to score |
| `poisson-1` to `-3`, the [forest's scenarios](slides.md) | Fresh cohorts: 500 to fit, {test:,} \
to score |
| `ehr`: `rt.simulate.ehr({ehr})` | Folds of subjects |
| `bladder`, `cgd`, and the `diabetes` sample in the R package BART | Folds of subjects |

## Models

| Model | Fit |
|---|---|
| BART | The defaults |
| Forest | The defaults. It has no intensity, so no log-likelihood. |
| Cox | Andersen-Gill with √(prior events), `missing="indicator"`, and `ridge=1` for `ehr`, \
`cgd` and \
`diabetes` |
| LightGBM | Poisson, with leaves in {leaves}, an L2 penalty in {penalties} and the number of \
rounds chosen by {folds}-fold cross-validation over the training subjects, at a learning rate of \
0.1 |
| LightGBM, logistic | The same with a logistic loss, where events are nearly certain in some \
months and a Poisson loss is a handicap |

LightGBM gets BART's person-periods, with time, time since the last event and prior events read at
each period's start. For concordance and score, which may use only what is known at entry, a second
tuned model gives the rate from time and those covariates, and is weighted by the cohort's survival.

## One likelihood for all

Every log-likelihood is that of the same outcome: whether an event falls in each tick at risk (a
month or a day), given the past. A Cox or Poisson rate becomes a chance as rate x tick, capped at
{cap}. The `poisson` designs are in continuous time, where it is the density.

BART's figure averages each subject's likelihood over the posterior of the trees, so they too learn
from that subject's earlier months. "Posterior mean" gives that up: it scores one chance for each
month with the code that scores the others.
"""


@cache
def cohort(name):
    return COHORTS[name]()


def split(name, number):
    """Training and held-out subjects: a fold of a cohort, or two fresh draws of a design."""
    if name in SIMULATED:
        seed = FIRST_SEED + 2 * number
        return SIMULATED[name](seed=seed).data, SIMULATED[name](TEST_SUBJECTS, seed=seed + 1).data
    data = cohort(name)
    held_out = np.random.default_rng(0).permutation(data.subjects.height) % SPLITS == number
    return data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))


def rate_score(rates, train, test):
    """The log-likelihood per subject of `rates(periods)`."""
    layout = default_layout(train)
    rows = periods_at_risk(test, layout)
    events, exposure = rows["event"].to_numpy(), rows["exposure"].to_numpy()
    return log_likelihood(events, exposure, rates(rows), layout.tick) / test.subjects.height


def count_scores(fit, train, test):
    only_counts = SimpleNamespace(predict=fit.predict)
    scores = rt.evaluate(only_counts, test, training=train, **QUIET)
    return scores.select("concordance", "score").row(0, named=True)


def bart(name, train, test):
    fit = rt.fit_bart(train, **QUIET)
    scores = {"log_likelihood": fit.log_likelihood(test, **QUIET)["log_likelihood"].mean()}
    if name in DESIGNS:
        chance = fit.intensity(test, TIMES, scale="probability", **QUIET)["mean"].to_numpy()
        scores["plug_in"] = rate_score(lambda _: chance / TIMES[0], train, test)
    return scores | count_scores(fit, train, test)


def forest(name, train, test):
    return count_scores(rt.fit_forest(train, **QUIET), train, test)


def cox(name, train, test):
    train, test = (x.with_covariates(history=pl.col("prior_events").sqrt()) for x in (train, test))
    ridge = 1 if name in ("ehr", "cgd", "diabetes") else 0
    fit = rt.fit_cox(train, missing="indicator", ridge=ridge, **QUIET)

    def rates(rows):
        start, stop = rows["start"].to_numpy(), rows["stop"].to_numpy()
        spans = SimpleNamespace(start=start, stop=stop, stratum=np.zeros(rows.height, int))
        _, baseline = smooth_baseline(fit.estimate.hazard, fit.stratum_spans, spans)
        risk = np.exp(fit.terms.design(rows) @ fit.estimate.coefficients)
        return risk * baseline / (stop - start)

    return {"log_likelihood": rate_score(rates, train, test)} | count_scores(fit, train, test)


def lightgbm(name, train, test):
    score = rate_score(fit_intensity(train, default_layout(train)), train, test)
    return {"log_likelihood": score} | count_scores(MeanCounts.fit(train), train, test)


def logistic(name, train, test):
    rates = fit_intensity(train, default_layout(train), "cross_entropy")
    return {"log_likelihood": rate_score(rates, train, test)}


def constant(name, train, test):
    rows = periods_at_risk(train, default_layout(train))
    rate = rows["event"].sum() / rows["exposure"].sum()
    return {"log_likelihood": rate_score(lambda _: rate, train, test)}


MODELS = {model.__name__: model for model in (constant, cox, forest, lightgbm, logistic, bart)}
# Events are nearly certain in some months of these, which a Poisson model cannot express.
WITH_LOGISTIC = ("proportional", "nonproportional")


def scored(name, model, number):
    scores = MODELS[model](name, *split(name, number))
    return pl.DataFrame([{"data": name, "model": model, "number": number} | scores])


def differences(results, score):
    """data, model, number, difference from BART on the same split."""
    scores = results.select("data", "model", "number", value=score).drop_nulls()
    own = scores.filter(model="bart").select("data", "number", bart="value")
    return scores.join(own, ["data", "number"]).with_columns(
        difference=pl.col("value") - pl.col("bart")
    )


def score_table(results, score):
    compared = differences(results, score)
    models = [model for model in LABELS if model in compared["model"]]
    rows = []
    for name in SIMULATED | COHORTS:
        own = compared.filter(data=name)
        cells = [name, f"{own.filter(model='bart')['value'].mean():z.3f}"]
        for model in models[1:]:
            values = own.filter(model=model)["difference"]
            if values.is_empty():
                cells.append("")
                continue
            cell = with_error(values, 3 if abs(values.mean()) < 100 else 0, "+")
            is_loss = values.mean() > 2 * values.std() / len(values) ** 0.5
            cells.append(f"**{cell}**" if is_loss else cell)
        rows.append(cells)
    return table(["Data", *(LABELS[model] for model in models)], rows)


def figure(results):
    picture = Figure(figsize=(12, 6), layout="constrained")
    names = list(SIMULATED | COHORTS)
    panels = picture.subplots(1, len(SCORES), sharey=True)
    for panel, (score, title) in zip(panels, SCORES.items(), strict=True):
        means = (
            differences(results, score)
            .group_by("data", "model")
            .agg(pl.mean("difference"), error=pl.std("difference") / pl.len().sqrt())
        )
        for shift, (model, colour) in zip((-0.2, 0, 0.2), COLOURS.items(), strict=True):
            own = means.filter(model=model)
            places = [names.index(name) + shift for name in own["data"]]
            style = {"fmt": "o", "markersize": 4, "color": colour, "label": LABELS[model]}
            panel.errorbar(own["difference"], places, xerr=own["error"], **style)
        if score != "concordance":
            panel.set_xscale("symlog", linthresh=0.1)
        panel.axvline(0, color="#0072b2", linewidth=1)
        panel.grid(axis="y", alpha=0.3)
        panel.set_xlabel(f"{title} less BART's")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    picture.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return picture


def report(results):
    plug_in = results.with_columns(model=pl.lit("plug_in"), log_likelihood="plug_in")
    plug_in = plug_in.select("data", "model", "number", "log_likelihood")
    results = pl.concat([results, plug_in], how="diagonal")
    page = PAGE.format(
        splits=SPLITS,
        test=TEST_SUBJECTS,
        ehr=EHR_SUBJECTS,
        leaves=LEAVES,
        penalties=PENALTIES,
        folds=FOLDS,
        cap=HIGHEST_CHANCE,
        **{score: score_table(results, score) for score in SCORES},
    )
    (DOCS / "comparison.md").write_text(page)
    figure(results).savefig(DOCS / "comparison.png", dpi=100)


def main():
    units = [
        (name, model, number)
        for number in range(SPLITS)
        for name in SIMULATED | COHORTS
        for model in MODELS
        if model != "logistic" or name in WITH_LOGISTIC
    ]
    report(run_units("comparison", scored, units, __doc__))


if __name__ == "__main__":
    main()
