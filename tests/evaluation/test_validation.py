"""Repeated starts, subgroups, intervals, net benefit and splits by date."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import mortal, steady, with_stays
from known_models import TRUTH, Known
from numpy.testing import assert_allclose
from recurtrees.evaluation.calibration import calibration_summary
from recurtrees.evaluation.decisions import decision_curve
from recurtrees.evaluation.first_events import FirstEvents
from recurtrees.evaluation.folds import split_by_date

AS_GIVEN = Known(np.multiply, lambda x: x)
FOREST = partial(rt.fit_forest, trees=5)


def one_trial_each(x, happened, repeats=1, **columns):
    """A subject's outcome is the same after each of its starts, at 0, 2, 4 and so on."""
    subjects = pl.DataFrame({"id": range(len(x)), "exit": 2 * repeats, "x": x, **columns})
    starts = subjects.select("id").join(
        pl.DataFrame({"time": range(0, 2 * repeats, 2)}), how="cross"
    )
    events = starts.filter(pl.col("id").is_in(np.flatnonzero(happened).tolist()))
    data = rt.from_events(subjects, events.with_columns(pl.col("time") + 1), covariates="x")
    return data, {"horizon": 2, "at": starts}


def test_the_error_of_an_incidence_is_its_derivative_in_each_subjects_weight():
    random = np.random.default_rng(0)
    subject, wait = np.sort(random.integers(15, size=60)), random.integers(1, 7, 60) * 1.0
    settled = (random.random(60) < 0.7) | (wait == 6)
    outcomes = FirstEvents(subject, wait, settled, settled & (random.random(60) < 0.5))

    def incidence(copies):
        return np.average(outcomes.happened, weights=outcomes.weights(copies))

    estimate, se = outcomes.incidence()
    slopes = [(incidence(1 + 1e-6 * (subject == k)) - estimate) / 1e-6 for k in range(15)]
    assert se == pytest.approx(np.linalg.norm(slopes), rel=1e-4)


def test_repeating_a_subjects_outcome_adds_starts_and_no_precision():
    x = np.random.default_rng(0).uniform(0.1, 0.9, 200)
    happened = np.random.default_rng(1).random(200) < x
    calls = rt.calibration, calibration_summary, decision_curve, partial(rt.evaluate, level=0.9)
    for call in calls:
        once, often = (
            call(AS_GIVEN, data, **options)
            for data, options in (one_trial_each(x, happened, repeats) for repeats in (1, 4))
        )
        if "starts" in once:
            assert (often["starts"] == 4 * once["starts"]).all()
        same = pl.exclude("starts", "events", "^(imse|score|log_likelihood).*$")
        assert_allclose(often.select(same).to_numpy(), once.select(same).to_numpy(), atol=2e-3)


def test_every_discharge_is_scored():
    data = with_stays(0, 300, steady, 0.5, mortal)
    fit = FOREST(data)
    starts = fit.forecast(data, 1, "discharge").join(data.subjects, "id")
    followed = starts.filter(pl.col("at") < pl.col("exit"))
    scores = rt.evaluate(fit, data, horizon=1, at="discharge")
    assert scores["starts", "forecast_subjects"].row(0) == (
        followed.height,
        followed["id"].n_unique(),
    )
    folds = rt.cross_validate(FOREST, data, 2, horizon=1, at="discharge")
    assert folds["starts"].sum() == followed.height
    table = rt.calibration(fit, data, horizon=1, at="discharge", groups=1)
    assert table["predicted"].item() == pytest.approx(followed["p_event"].mean())


def test_a_group_in_which_all_outcomes_agree_gets_exact_limits():
    data, options = one_trial_each(np.repeat([0.1, 0.9], 20), np.repeat([0, 1], 20))
    chances = rt.calibration(AS_GIVEN, data, **options)["lower", "upper"]
    assert_allclose(chances, [[0, 0.1684], [0.8316, 1]], atol=1e-4)
    assert rt.calibration(AS_GIVEN, data, 2)["upper"][0] == pytest.approx(3.6889 / 20, rel=1e-4)


def test_slopes_and_ratios_are_found_in_each_subgroup():
    random, count = np.random.default_rng(0), 20_000
    x, site = random.uniform(0.05, 0.6, count), random.choice(["flat", "low", "right"], count)
    truth = np.select([site == "flat", site == "low"], [1 / (1 + (1 / x - 1) ** 0.5), x / 2], x)
    data, options = one_trial_each(x, random.random(count) < truth, site=site)
    table = calibration_summary(AS_GIVEN, data, by="site", level=0.999, **options)
    flat, low, right = table.rows(named=True)
    assert flat["slope_lower"] < 0.5 < flat["slope_upper"] < 0.7
    assert low["observed_expected_lower"] < 0.5 < low["observed_expected_upper"] < 0.6
    assert all(
        right[f"{x}_lower"] < 1 < right[f"{x}_upper"] for x in ("slope", "observed_expected")
    )
    groups = rt.calibration(AS_GIVEN, data, by="site", groups=3, **options)
    alone = rt.calibration(AS_GIVEN, data.filter(site="low"), groups=3, **options)
    assert groups.filter(site="low").drop("site").equals(alone)


def test_the_truth_has_slope_one_under_censoring_and_death():
    data = with_stays(2, 20_000, steady, 0, mortal, (1, 9))
    for options in ({"time": 6}, {"horizon": 3, "at": 2}, {"horizon": 3, "at": "discharge"}):
        row = calibration_summary(TRUTH, data, level=0.999, **options).row(0, named=True)
        for name in ("slope", "observed_expected"):
            assert 0.6 < row[f"{name}_lower"] < 1 < row[f"{name}_upper"] < 1.4


def test_a_slope_that_does_not_exist_is_null():
    for x in (np.full(40, 0.5), np.repeat([0.1, 0.9], 20)):
        data, options = one_trial_each(x, np.repeat([0, 1], 20))
        row = calibration_summary(AS_GIVEN, data, **options)
        assert row["slope", "observed_expected"].row(0) == (None, pytest.approx(1))


def test_an_interval_is_as_wide_as_the_normal_one():
    x = np.random.default_rng(0).uniform(0.1, 0.9, 1000)
    happened = np.random.default_rng(1).random(1000) < x
    data, options = one_trial_each(x, happened)
    row = rt.evaluate(AS_GIVEN, data, level=0.95, resamples=500, **options).row(0, named=True)
    width = 2 * 1.96 * np.std((happened - x) ** 2) / 1000**0.5
    assert row["brier_upper"] - row["brier_lower"] == pytest.approx(width, rel=0.12)
    for score in ("concordance", "imse", "score", "auc"):
        assert row[f"{score}_lower"] < row[score] < row[f"{score}_upper"]
    assert row["log_likelihood_lower"] is None


def test_net_benefit_by_hand():
    data, options = one_trial_each([0.1, 0.2, 0.2, 0.6, 0.7], [0, 1, 0, 0, 1])
    table = decision_curve(AS_GIVEN, data, thresholds=[0.2, 0.5], **options)
    assert_allclose(
        table["flagged", "sensitivity", "precision", "net_benefit", "treat_all"],
        [[0.8, 1, 0.5, (2 - 2 / 4) / 5, (2 - 3 / 4) / 5], [0.4, 0.5, 0.5, 0, (2 - 3) / 5]],
    )
    with pytest.raises(rt.DataError, match="below 1"):
        decision_curve(AS_GIVEN, data, thresholds=20, **options)


def test_censoring_does_not_move_the_net_benefit():
    censored, complete = (
        decision_curve(TRUTH, data, 3, 2, thresholds=[0.3, 0.55], resamples=2)["net_benefit"]
        for data in (with_stays(0, 30_000, steady, 0, mortal, ends) for ends in [(1, 9), (9, 9)])
    )
    assert_allclose(censored, complete, atol=0.02)


@pytest.fixture(scope="module")
def dated():
    random, count = np.random.default_rng(0), 200
    entry = np.datetime64("2020-01-01") + random.integers(0, 900, count)
    subjects = pl.DataFrame(
        {"id": range(count), "entry": entry, "exit": entry + 400, "x": random.random(count)}
    ).with_columns(name=pl.format("secret {}", "id"), site=pl.col("id") % 2)
    owner = np.arange(count).repeat(4)
    events = pl.DataFrame({"id": owner, "time": entry[owner] + random.integers(1, 400, 4 * count)})
    return (
        rt.from_events(subjects, events.unique(), entry="entry", covariates="x"),
        subjects,
        events.unique(),
    )


def test_a_split_by_date_scores_only_what_came_later(dated):
    (data, subjects, events), day = dated, date(2021, 6, 1)
    earlier, later = split_by_date(data, day)
    assert earlier.spells["event"].sum() == (events["time"] <= day).sum()
    scores = rt.evaluate(AS_GIVEN, later, horizon=timedelta(days=30))
    rows = subjects.filter(pl.col("exit") > day).with_columns(at=pl.col("entry").clip(day))
    assert scores["events", "starts"].row(0) == ((events["time"] > day).sum(), rows.height)
    assert (
        scores["auc"].item()
        == rt.evaluate(AS_GIVEN, data, horizon=30, at=rows["id", "at"])["auc"].item()
    )
    assert "concordance" not in scores
    discharges = rt.evaluate(AS_GIVEN, later, horizon=30, at="discharge")["starts"].item()
    assert discharges == (events["time"] >= day).sum()
    for call in (rt.evaluate, rt.calibration):
        with pytest.raises(rt.DataError, match="horizon"):
            call(AS_GIVEN, later)


def test_folds_by_date_train_on_the_past_and_score_until_the_next(dated):
    (data, _, events), days, seen = dated, [date(2021, 1, 1), date(2022, 1, 1)], []

    def fitter(training):
        seen.append(training.spells["event"].sum())
        return FOREST(training)

    scores = rt.cross_validate(fitter, data, days[::-1], horizon=30)
    assert scores["fold"].to_list() == days
    assert seen == [(events["time"] <= day).sum() for day in days]
    assert scores["events"].to_list() == np.diff([*seen, events.height]).tolist()


def fit_if_only_named(training, strata):
    assert b"secret" not in pickle.dumps(training)
    assert (training.subject_column(strata) == training.subjects["id"] % 2).all()
    return AS_GIVEN


def test_workers_get_only_the_columns_that_were_named(dated):
    fitter = partial(fit_if_only_named, strata="site")
    with ThreadPoolExecutor(1) as executor:
        scores = rt.cross_validate(fitter, dated[0], 2, horizon=30, at="entry", executor=executor)
    assert scores["starts"].sum() == 200


def test_a_time_varying_forest_gets_the_scores_of_its_forecasts(dated):
    scores = rt.evaluate(FOREST(dated[0], time_varying=True), dated[0], horizon=30, at=100)
    assert scores.columns == ["subjects", "events", "auc", "brier", "starts", "forecast_subjects"]
