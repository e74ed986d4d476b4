"""Any data and any argument give a result without NaN, or a DataError."""

import contextlib
import math
import pickle
from itertools import pairwise

import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import assert_no_nan, cohorts, quietly
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = [
    pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
MODELS = ["ag", "pwp_total", "pwp_gap", "wlw", "ghosh_lin"]
NUMBERS = st.sampled_from([None, 0.0, 1.0, -2.5, 1e-300, 1e-9, 1e9, 1e300])


@st.composite
def extreme_cohorts(draw):
    unit, rows = draw(st.sampled_from([1e-8, 0.1, 1.0, 1e12])), []
    for subject in range(draw(st.integers(1, 6))):
        ends = sorted(draw(st.sets(st.integers(0, 8), min_size=2, max_size=5)))
        arm, died = draw(st.sampled_from(["a", "b", None])), draw(st.booleans())
        for start, stop in pairwise(ends):
            event, last = draw(st.sampled_from([0, 0, 1, 3])), stop == ends[-1]
            rows.append(
                (subject, start * unit, stop * unit, event, died and last, draw(NUMBERS), arm)
            )
    schema = dict.fromkeys(["id", "start", "stop", "event", "death"]) | {"x": float, "arm": str}
    names = draw(st.sampled_from([[], ["x"], ["arm"], ["x", "arm"]]))
    frame = pl.DataFrame(rows, schema, orient="row")
    return quietly(rt.from_intervals, frame, death="death", covariates=names, counts=True)


def check(function, *args, **named):
    with contextlib.suppress(rt.DataError):
        result = function(*args, **named)
        if isinstance(result, pl.DataFrame):
            assert_no_nan(result)
        return result


@given(extreme_cohorts() | cohorts(1, 6))
def test_mean_functions(data):
    for by in (None, "id", "x", "arm"):
        check(rt.mcf, data, by)
        check(rt.mcf, data, by, variance="poisson", deaths="censor")
        check(rt.mcf_test, data, by, weight="uncensored")
        check(rt.mcf_test, data, by, variance="poisson_pooled", deaths="censor")
        check(rt.mcf, data, by, [0, 2, 1e13], variance="poisson", deaths="censor")
        for estimand in ("mean", "while_alive", "area"):
            check(rt.mcf_compare, data, by, estimand=estimand)


@given(extreme_cohorts() | cohorts(1, 12))
def test_negative_binomial_regression(data):
    if fit := check(rt.fit_negative_binomial, data.at_entry(), missing="indicator"):
        assert_no_nan(fit.coefficients)
        check(fit.predict, data, [0, 3])


@settings(max_examples=60)
@given(
    extreme_cohorts() | cohorts(1, 6),
    extreme_cohorts(),
    st.sampled_from(MODELS),
    st.sampled_from([None, 1, 2]),
    st.sampled_from([0, 1e-6, 1]),
    st.booleans(),
    st.sampled_from([{}, {"strata": "arm"}, {"outcome": "composite"}, {"outcome": "first_event"}]),
)
def test_cox_models_and_their_scores(data, other, model, cap, ridge, follows_count, more):
    if follows_count:
        data, other = (each.with_covariates(n=pl.col("prior_events")) for each in (data, other))
    data = data.at_entry() if model == "ghosh_lin" else data
    fit = check(rt.fit_cox, data, model, cap, missing="indicator", ridge=ridge, **more)
    if fit is None:
        return
    assert_no_nan(fit.coefficients)
    assert_no_nan(fit.importance())
    assert "nan" not in repr(fit)
    pickle.dumps(fit)
    for each in (data, other):
        check(fit.proportionality, each)
        check(fit.forecast, each, [1e-9, 3])
        check(fit.cumulative_intensity, each, [0, 3, 1e300])
        check(fit.log_likelihood, each)
        check(rt.calibration, fit, each)
        check(rt.evaluate, fit, each, training=data)


ODD = [None, -1, 0, 2.5, 10**30, math.nan, math.inf, "", "size", True, [], [1, None], {}, len]


def test_arguments():
    data = rt.datasets.bladder()
    fit = rt.fit_cox(data)
    scored, folded = {"fit": fit, "data": data}, {"fitter": rt.fit_cox, "data": data, "folds": 2}
    calls = [
        (rt.mcf, {"data": data}, "by times level variance deaths threads"),
        (rt.mcf_compare, {"data": data, "by": "treatment"}, "times estimand reference level"),
        (rt.fit_negative_binomial, {"data": data}, "missing threads"),
        (fit.proportionality, {"data": data}, "transform"),
        (fit.forecast, {"data": data, "horizon": 3}, "at executor"),
        (rt.mcf_test, {"data": data, "by": "treatment"}, "variance weight deaths"),
        (rt.fit_cox, {"data": data}, "model max_strata strata outcome missing ridge threads"),
        (fit.predict, {"data": data, "times": 3}, "threads"),
        (fit.cumulative_intensity, {"data": data}, "times level"),
        (fit.log_likelihood, {"data": data}, ""),
        (fit.coefficient_table, {}, "level"),
        (rt.evaluate, scored, "times concordance training horizon at"),
        (rt.calibration, scored, "time horizon at groups level"),
        (rt.cross_validate, folded, "times concordance horizon at seed executor"),
        (rt.calibrate_level, folded, "coverage times"),
    ]
    for function, usual, optional in calls:
        for name in [*usual, *optional.split()]:
            for value in ODD[:-1] if name == "fitter" else ODD:
                check(function, **usual | {name: value})
