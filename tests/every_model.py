"""A small fit of every kind of model, for the tests that hold for all of them."""

import warnings
from functools import cache, partial

import numpy as np
import polars as pl
import recurtrees as rt
from recurtrees._base.errors import ConvergenceWarning

TIMES = [30, 90, 180]
COVARIATES = ["age", "ward", "smoker"]
SHORT_CHAINS = {"trees": 10, "chains": 2, "warmup": 30, "draws": 12, "thin": 1}

FITTERS = {
    "bart": partial(rt.fit_bart, **SHORT_CHAINS),
    "bart_probit": partial(rt.fit_bart, link="probit", grid=10, **SHORT_CHAINS),
    "bart_logit": partial(rt.fit_bart, link="logit", grid=10, **SHORT_CHAINS),
    "forest": partial(rt.fit_forest, trees=12, min_subjects=8),
    **{
        f"cox_{model}": partial(rt.fit_cox, model=model)
        for model in ("ag", "pwp_total", "pwp_gap", "wlw")
    },
}
DISTRIBUTED = [kind for kind in FITTERS if not kind.startswith("cox")]


def patients(count=80):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"patient-{number:03}" for number in range(count)],
            "age": rng.integers(30, 90, count),
            "ward": rng.choice(["east", "north", "west"], count),
            "smoker": rng.random(count) < 0.4,
            "exit": rng.integers(150, 200, count),
            "died": rng.random(count) < 0.25,
        }
    )


def cohort(covariates=COVARIATES, stays=True):
    """Has deaths, a category and, by default, stays."""
    subjects, rng = patients(), np.random.default_rng(1)
    chance = (subjects["age"] / 400 + subjects["smoker"] / 8).to_numpy()
    subject, period = np.nonzero(rng.random((subjects.height, 14)) < chance[:, None])
    admitted = 10 * period + rng.integers(1, 5, len(period))
    events = pl.DataFrame({"id": subjects["id"][subject], "time": admitted, "left": admitted + 3})
    until = "left" if stays else None
    return rt.from_events(subjects, events, death="died", until=until, covariates=covariates)


def fit(kind, covariates=COVARIATES, **settings):
    # The marginal Cox model defines no expected count when there are stays.
    data = cohort(covariates, stays=kind != "cox_wlw")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return FITTERS[kind](data, progress=False, **settings)


fitted = cache(fit)


def predictions(model):
    return model.predict(patients(12), TIMES, progress=False)


def fit_and_predict(kind):
    return predictions(fit(kind))


def load_and_predict(path):
    return predictions(rt.load(path))
