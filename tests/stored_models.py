"""The models that are kept as files, and the answers that every later release must give for them.

It uses only public calls, so that any release can run it.
"""

import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import recurtrees as rt

FIXTURES = Path(__file__).parent / "storage" / "fixtures"
TIMES = [30, 90, 180]
ASKED_SUBJECTS = 4
PLAIN = ("age", "ward", "smoker")
COUNT = pl.col("prior_events")


def table(name):
    return pl.read_csv(FIXTURES / f"{name}.csv")


def plain(covariates=PLAIN, stays=True, unit=1):
    subjects = table("subjects").with_columns(pl.col("exit") * unit)
    events = table("events").with_columns(pl.col("time", "left") * unit)
    until = "left" if stays else None
    return rt.from_events(subjects, events, death="died", until=until, covariates=list(covariates))


def continuous():
    return plain(unit=np.pi / 3)


def incomplete():
    return plain((*PLAIN, "weight", "stage"))


def changing():
    return plain().with_covariates(lab=rt.ehr.window_sum(table("labs"), window=(1, 60)))


def following():
    return plain().with_covariates(frequent=COUNT >= 2)


def partnered():
    return plain().with_covariates(frequent_smoker=(COUNT >= 2) & pl.col("smoker"))


def many_levels():
    sites = pl.format("site {}", pl.col("age") // 3)
    return changing().with_covariates(site=sites.cast(pl.Categorical))


def featured():
    records = table("labs").with_columns(code=pl.lit("a1c"))
    return plain().with_features(records, time="time", code="code", value="value", recent=60)


bart = partial(rt.fit_bart, trees=8, chains=2, warmup=30, draws=6, thin=1)
forest = partial(rt.fit_forest, trees=12, min_subjects=8)

# A name's cohort is fixed once a file has that name. Its fitter runs only when a file is written.
FORMAT_1 = {
    "bart": (plain, bart),
    "bart_probit": (plain, partial(bart, link="probit", grid=10)),
    "bart_logit": (plain, partial(bart, link="logit", grid=10)),
    "bart_continuous": (continuous, bart),
    "bart_missing": (incomplete, bart),
    "bart_imputer": (incomplete, partial(bart, missing="impute")),
    "bart_changing": (changing, bart),
    "bart_following": (following, bart),
    "bart_partnered": (partnered, bart),
    "forest": (plain, forest),
    "forest_missing": (incomplete, forest),
    "forest_changing": (changing, partial(forest, time_varying=True)),
    "cox_ag": (plain, rt.fit_cox),
    "cox_pwp_total": (plain, partial(rt.fit_cox, model="pwp_total")),
    "cox_pwp_gap": (plain, partial(rt.fit_cox, model="pwp_gap")),
    "cox_wlw": (partial(plain, stays=False), partial(rt.fit_cox, model="wlw")),
    "cox_missing": (incomplete, partial(rt.fit_cox, missing="indicator", ridge=0.5)),
    "cox_changing": (changing, rt.fit_cox),
    "cox_following": (following, rt.fit_cox),
    "cox_partnered": (partnered, rt.fit_cox),
}
FORMAT_2 = FORMAT_1 | {
    "bart_without_frailty": (plain, partial(bart, frailty=False)),
    "bart_treatment": (changing, partial(bart, treatment="smoker")),
    "bart_levels": (many_levels, bart),
    "bart_features": (featured, bart),
    "forest_levels": (many_levels, forest),
    "cox_ghosh_lin": (plain, partial(rt.fit_cox, model="ghosh_lin")),
    "cox_strata": (partial(plain, ("age", "smoker")), partial(rt.fit_cox, strata="ward")),
    "cox_composite": (plain, partial(rt.fit_cox, outcome="composite")),
    "negative_binomial": (plain, lambda data: rt.fit_negative_binomial(data)),
    "cox_features": (featured, partial(rt.fit_cox, missing="indicator", ridge=1)),
}
MODELS = {"format-1": FORMAT_1, "format-2": FORMAT_2}


@cache
def cohort(name):
    return FORMAT_2[name][0]()


def exact_answers(path, model):
    """What follows from the stored numbers alone, by question."""
    name, data = path.stem, cohort(path.stem)
    few, bounds = data.take(np.arange(ASKED_SUBJECTS)), ("mean", "lower", "upper")
    if name.startswith("bart"):
        frames = {
            "intensity": model.intensity(few, TIMES).select(bounds),
            "cumulative_intensity": model.cumulative_intensity(few, TIMES).select(bounds),
            "log_likelihood": model.log_likelihood(few).select("log_likelihood"),
            "importance": model.importance().sort("variable").select("importance"),
        }
    elif name.startswith("forest"):
        curves = model.cumulative_intensity if model.time_varying else model.predict
        frames = {
            "curves": curves(few, TIMES).select("mean"),
            "oob_predict": model.oob_predict(data, TIMES).head(30).select("mean"),
            "importance": model.importance(data).sort("variable").select("importance"),
            "oob_curve": model.oob_curve.select("error"),
        }
    else:
        frames = {"coefficients": model.coefficients.select("coef", "se", "se_robust")}
        if getattr(model, "has_intensity", False):
            frames |= {
                "cumulative_intensity": model.cumulative_intensity(few, TIMES).select("mean", "se"),
                "log_likelihood": model.log_likelihood(few).select("log_likelihood"),
            }
    if path.parent.name != "format-1":
        frames |= format_2_frames(name, model, few)
    return flattened(frames)


def format_2_frames(name, model, few):
    frames = {"drift": model.drift(cohort(name)).sort("variable").select("distance")}
    if name.startswith("forest") or (name.startswith("cox") and name != "cox_composite"):
        forecast = model.forecast(few, [10, 40], at=100)
        frames["forecast"] = forecast.select("mean", "p_event", "p_death", "stay_time")
    if name in ("bart", "bart_levels"):
        frames["frailty_variance"] = model.frailty_variance.select("mean")
    if name == "bart_levels":
        frames["level_effects"] = model.level_effects("site").select("subjects", "mean")
    if name.endswith("features"):
        records = table("labs").with_columns(code=pl.lit("a1c"))
        rebuilt = plain().with_features(records, like=model)
        frames["features"] = rebuilt.covariates_after([100] * 80).drop(PLAIN).head(ASKED_SUBJECTS)
    return frames


def approximate_answers(path, model, seed=0):
    """What is simulated, or solved on a grid, and so may be computed better one day."""
    name, few = path.stem, cohort(path.stem).take(np.arange(ASKED_SUBJECTS))
    if name.startswith("forest"):
        return {}
    if not name.startswith("bart"):
        return flattened({"predict": model.predict(few, TIMES).select("mean")})
    effort = {"samples": 240, "paths": 16, "seed": seed}
    # An old file may say that a refit would forecast better.
    with warnings.catch_warnings(action="ignore", category=rt.DataWarning):
        forecast = model.forecast(few, horizon=40, at=100, **effort)
    return flattened(
        {
            "predict": model.predict(few, TIMES, **effort).select("mean"),
            "forecast": forecast.select("mean", "p_event", "p_death"),
        }
    )


def flattened(frames):
    return {
        f"{call}: {column.name}": column.cast(pl.Float64).to_numpy()
        for call, frame in frames.items()
        for column in frame
    }
