"""Any data and any argument give finite results or a DataError."""

from contextlib import suppress

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import recurtrees as rt
from bart_trees import quiet_fit
from bart_twin import cohort, fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from recurtrees import testing

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")
SHORT = {"trees": 4, "chains": 2, "warmup": 30, "draws": 4, "thin": 1, "segment_passes": 1}
NOT_SETTINGS = {"checkpoint", "progress"}
ODD = [None, -1, 0, 1, 0.5, 1e-300, 1e15, 1e300, np.nan, np.inf, "a", [], [3, 1], {}, {1: 0}, True]


@st.composite
def cohorts(draw):
    """`x` is never 0 or 1, which would be held to that coding in the other cohort."""
    if draw(st.booleans()):
        data = draw(testing.event_data()).drop_covariates("group")
        return data.with_covariates(x=pl.col("x") + 0.25)
    unit = draw(st.sampled_from([1, 1, 0.1, 1e-6, 86_400]))
    rows = draw(testing.interval_tables()).with_columns(
        pl.col("start", "stop") * unit, pl.col("x") + 0.25
    )
    return rt.from_intervals(rows, death="death", covariates=["x"])


def ids_of(data):
    return data.subjects["id"].gather(data.spells["subject"])


def assert_finite(frame):
    for column in frame.select(cs.float()):
        assert column.is_finite().fill_null(False).all(), frame


@settings(max_examples=120)
@given(
    cohorts(),
    cohorts(),
    st.sampled_from(["cloglog", "cloglog", "probit", "logit"]),
    st.sampled_from([None, 0.01, 9.9]),
    st.sampled_from([None, 0.07, 0.4, 2]),
    st.sampled_from(["split", "impute", "impute_periods"]),
)
def test_any_cohort(data, other, link, leaf_scale, grid_share, missing):
    end = data.subjects["exit"].max()
    grid = grid_share and grid_share * end
    try:
        fit = quiet_fit(data, link=link, leaf_scale=leaf_scale, grid=grid, missing=missing, **SHORT)
    except rt.DataError:
        assert link != "cloglog" or not data.spells["event"].sum()
        return
    assert "fitted events" in repr(fit)
    for frame in (fit.traces(), fit.importance(), fit.interactions()):
        assert_finite(frame)
    times = [0, end / 3, 2 * end]
    for subjects in (data, other):
        assert_finite(fit.intensity(subjects))
        assert_finite(fit.cumulative_intensity(subjects, times))
        assert_finite(fit.incidence(subjects, times))
        assert_finite(fit.log_likelihood(subjects))
        assert_finite(fit.relative_intensity(subjects, {"x": 2}, {"x": 1}, times))
        try:
            survivors = [None] * (not subjects.subjects["death"].all())
            starts = [*survivors, subjects.spells.select(id=ids_of(subjects), at="start")]
            forecasts = [fit.forecast(subjects, end, at) for at in starts]
            predicted = fit.predict(subjects, times)
        except rt.DataError as error:
            assert "10,000 events" in str(error)  # noqa: PT017
            continue
        for frame in (*forecasts, predicted):
            assert_finite(frame)
            assert (frame["mean"] >= 0).all()
        for frame in forecasts:
            assert (frame["p_event"] <= frame["mean"] * (1 + 1e-5)).all()
            assert frame["p_death"].is_between(0, 1).all()


@pytest.mark.parametrize("name", sorted(rt.fit_bart.__kwdefaults__.keys() - NOT_SETTINGS))
def test_any_setting(name):
    for value in ODD:
        if value is not None or name not in SHORT:
            with suppress(rt.DataError):
                fit = quiet_fit(cohort(), **SHORT | {name: value})
                assert_finite(fit.cumulative_intensity(cohort(), 20))


@pytest.mark.parametrize("model", ["ticks", "continuous", "coarse probit"])
@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("intensity", "data times scale level"),
        ("cumulative_intensity", "times"),
        ("incidence", "data times"),
        ("predict", "data times samples paths seed"),
        ("forecast", "data horizon at level samples paths"),
    ],
)
def test_any_argument(model, method, names):
    usual = {"data": cohort().take([0, 1, 2])} | ({"times": 9} if method == "predict" else {})
    for name in names.split():
        for value in ODD:
            with suppress(rt.DataError):
                assert_finite(getattr(fitted(model), method)(**usual | {name: value}))
