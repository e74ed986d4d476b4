"""Profiles, and partial dependence on a model whose draws are known."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from recurtrees.features.binning import learn_variables
from recurtrees.fits.effects import CohortMean, Effects

SLOPES = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


@pytest.fixture(scope="module")
def data():
    subjects = pl.DataFrame({"id": range(100), "exit": 10}).with_columns(
        dose=pl.col("id") + 1,
        smoker=pl.col("id") % 2 == 0,
        ward=pl.Series(["north", "south", "east", "west"] * 25),
    )
    events = pl.DataFrame({"id": range(0, 100, 2), "time": [3, 5] * 25})
    cohort = rt.from_events(subjects, events, covariates=["dose", "smoker", "ward"])
    return cohort.with_covariates(burden=pl.col("prior_events") * pl.col("dose"))


class Linear(Effects):
    """Each draw's curve is its slope times the mean dose times time."""

    covariate_names = ("dose", "smoker", "ward", "burden")
    _scales = "cumulative", "f"

    def __init__(self, data):
        self.variables = learn_variables(data, 100)

    def _default_times(self, data):
        return np.array([1.0, 2.0])

    def _profile_mean(self, data, profile, times, scale, execution):
        dose = self._with_profile(data, profile).covariates["dose"].initial.mean()
        curves = SLOPES.reshape(-1, 1) * dose * times
        labels = pl.DataFrame({"chain": [0, 0, 0, 1, 1, 1], "draw": [0, 2, 4] * 2})
        return CohortMean(np.log(curves) if scale == "f" else curves, labels)


def test_a_profile_without_events_keeps_each_history(data):
    changed = rt.Profile({"dose": 2, "smoker": "yes", "ward": "east"}).apply(data)
    assert changed.spells.equals(data.spells)
    assert changed.covariates_after(np.full(100, 9)).rows() == [
        (2, True, "east", 2 * (subject % 2 == 0)) for subject in range(100)
    ]


def test_formulas_follow_a_profiles_events_unless_they_are_fixed(data):
    def burden(profile, time):
        return profile.apply(data).covariates_after(np.full(100, time))["burden"].to_list()

    assert burden(rt.Profile({"dose": 2}, events=[6, 2, 2]), 4) == [4] * 100
    assert burden(rt.Profile({"dose": 2}, events=[]), 9) == [0] * 100
    assert burden(rt.Profile({"burden": 7}, events=[1]), 9) == [7] * 100


@pytest.mark.parametrize(
    ("values", "events", "message"),
    [
        ({"Dose": 1}, None, "Near matches: 'dose'"),
        ({"ward": "North"}, None, "no level 'North'.*north"),
        ({"ward": 3}, None, "Its levels are"),
        ({"smoker": 2}, None, "is a flag"),
        ({"dose": "high"}, None, "is a number"),
        ({"dose": float("inf")}, None, "finite"),
        ({"dose": 10**400}, None, "finite"),
        ({"events": [1, 2]}, None, "rt.Profile"),
        ([1], None, "maps covariates"),
        ({}, [0], "after time zero"),
        ({}, ["soon"], "events"),
        ({}, "own", '"observed" or a list'),
    ],
)
def test_bad_profiles_are_explained(data, values, events, message):
    with pytest.raises(rt.DataError, match=message):
        rt.Profile(values, events).apply(data)


def test_partial_dependence_summarises_each_profiles_draws(data):
    result = Linear(data).partial_dependence(data, {"high": {"dose": 3}, "own": {}}, level=0.8)
    assert result.columns == ["profile", "time", "mean", "lower", "upper"]
    assert result["profile"].to_list() == ["high", "high", "own", "own"]
    scale = np.array([3, 6, 50.5, 101])
    summary = [SLOPES.mean(), *np.quantile(SLOPES, [0.1, 0.9])]
    np.testing.assert_allclose(result.select("mean", "lower", "upper"), np.outer(scale, summary))


def test_one_covariate_takes_its_quantiles_or_levels(data):
    def tried(name, **options):
        return Linear(data).partial_dependence(data, name, 1, **options)["profile"].to_list()

    assert tried("dose") == list(range(5, 100, 10))
    assert tried("smoker") == [False, True]
    assert tried("ward") == ["east", "north", "south", "west"]
    on_f = Linear(data).partial_dependence(data, "dose", 1, values=np.array([1, 2.5]), scale="f")
    assert on_f["mean"].to_numpy() == pytest.approx(np.log(SLOPES).mean() + np.log([1, 2.5]))


def test_a_level_of_the_model_need_not_occur_in_the_cohort(data):
    northern = data.with_covariates(ward=pl.lit("north"))
    assert Linear(data).partial_dependence(northern, "ward", 1).height == 4
    with pytest.raises(rt.DataError, match="no level 'south'"):
        Linear(northern).partial_dependence(data, {"south": {"ward": "south"}})


def test_differences_are_paired_by_draw(data):
    result = Linear(data).cumulative_difference(data, {"dose": 3}, {"dose": 1}, 2, draws=True)
    assert result["value"].to_list() == (4 * SLOPES).ravel().tolist()
    assert result["draw"].to_list() == [0, 2, 4] * 2


def test_a_ratio_is_null_until_there_is_something_to_divide_by(data):
    result = Linear(data).cumulative_ratio(data, {"dose": 3}, {"dose": 2}, [0, 2])
    assert result.rows() == [(0, None, None, None), (2, 1.5, 1.5, 1.5)]


def test_each_group_is_averaged_by_itself(data):
    result = Linear(data).cumulative_ratio(data, {}, {"dose": 1}, [1, 2], by="smoker")
    assert result.columns == ["smoker", "time", "mean", "lower", "upper"]
    assert result["smoker"].to_list() == [False, False, True, True]
    assert result["mean"].to_list() == pytest.approx([51, 51, 50, 50])
    curves = Linear(data).partial_dependence(data, "smoker", 1, by="ward")
    assert curves.select("ward", "profile").rows()[:3] == [
        ("east", False),
        ("east", True),
        ("north", False),
    ]


def test_a_forest_gives_the_mean_prediction_and_no_interval(data):
    fit = rt.fit_forest(data, trees=10, min_subjects=5)
    result = fit.partial_dependence(data, "smoker", [4, 10])
    assert result.columns == ["variable", "profile", "time", "mean"]
    smokers = fit.predict(data.with_covariates(smoker=pl.lit(True)), 10)["mean"].mean()
    assert result["mean"][3] == pytest.approx(smokers)
    difference = fit.cumulative_difference(data, {"smoker": 1}, {"smoker": 0}, 10)
    assert difference.rows() == [(10, pytest.approx(result["mean"][3] - result["mean"][1]))]


@pytest.mark.parametrize(
    ("profiles", "options", "message"),
    [
        ("dose", {"scale": "f"}, "scale"),
        ("dose", {"draws": True}, "no posterior draws"),
        ("dose", {"values": []}, "values"),
        ("dose", {"level": 95}, "level"),
        ("doze", {}, "model's covariates"),
        ({"dose": 1}, {}, "map names to profiles"),
        ({}, {}, "profiles"),
        ({"a": {}}, {"values": [1]}, "values"),
        ({"a": rt.Profile(events=[1])}, {}, "time_varying"),
    ],
)
def test_bad_questions_are_explained(data, profiles, options, message):
    with pytest.raises(rt.DataError, match=message):
        rt.fit_forest(data, trees=1).partial_dependence(data, profiles, **options)
