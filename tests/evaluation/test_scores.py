from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import cohorts, mortal, steady, with_stays
from hypothesis import given
from hypothesis import strategies as st
from known_models import TRUTH, Known
from numpy.testing import assert_allclose
from recurtrees.evaluation import predictions
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.fits.ranking import observed_rates

SHORT_BART = partial(rt.fit_bart, trees=10, chains=1, warmup=50, draws=50, thin=1)

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.ConvergenceWarning")


@given(st.lists(st.tuples(*[st.sampled_from([-0.0, 0.0, 1.0, 2.5, 1e300])] * 2), max_size=40))
def test_concordance_counts_every_pair(pairs):
    observed, predicted = np.array(pairs).reshape(-1, 2).T
    comparable = observed[:, None] > observed
    for credit in (True, False):
        marks = (predicted[:, None] > predicted) + credit * (predicted[:, None] == predicted) / 2
        expected = marks[comparable].mean() if comparable.any() else 0.5
        assert rate_concordance(observed, predicted, credit_ties=credit) == pytest.approx(expected)


@given(cohorts(2, 20))
def test_rates_are_events_over_observed_time(data):
    rate = pl.col("event").sum() / (pl.col("stop") - pl.col("start")).sum()
    assert_allclose(
        observed_rates(data), data.intervals.group_by("id").agg(rate).sort("id")["event"]
    )


def test_squared_error_by_hand():
    # b is censored at 2, so G is 1 up to 2 and 2/3 after; c's death at 3 is no censoring.
    subjects = pl.DataFrame(
        {"id": list("abc"), "exit": [5, 2, 3], "died": [0, 0, 1], "x": [1, 0, 2]}
    )
    events = pl.DataFrame({"id": list("aab"), "time": [1, 4, 2]})
    data = rt.from_events(subjects, events, death="died", covariates=["x"])
    counts = np.array([[1, 2.5], [1, 1], [0, 0]])
    error = np.mean((counts - np.outer([1, 0, 2], [2, 4]) / 4) ** 2)
    scores = rt.evaluate(Known(lambda x, time: x * time / 4), data, [2, 4])
    assert scores["imse"].item() == pytest.approx(error)
    assert scores["score"].item() == pytest.approx(counts.var(axis=0).mean() - error)
    assert scores.select("subjects", "events", "log_likelihood").row(0) == (3, 3, None)


def test_censoring_does_not_move_the_score():
    censored, complete = (
        rt.evaluate(
            TRUTH, with_stays(0, 60_000, steady, 0, mortal, ends), [2, 4, 6], horizon=3, at=2
        )
        for ends in [(1, 9), (9, 9)]
    )
    assert censored["score"].item() == pytest.approx(complete["score"].item(), rel=0.1)
    assert_allclose(censored.select("auc", "brier"), complete.select("auc", "brier"), atol=0.006)


def test_blocks_of_subjects_give_the_same_scores(monkeypatch):
    data = with_stays(0, 300, steady, 0.5, mortal)
    whole = [rt.evaluate(TRUTH, data, concordance=c) for c in ("common_time", "own_exit")]
    monkeypatch.setattr(predictions, "BLOCK_CELLS", 1000)
    monkeypatch.setattr(predictions, "EXIT_BLOCK", 70)
    parts = [rt.evaluate(TRUTH, data, concordance=c) for c in ("common_time", "own_exit")]
    assert_allclose(pl.concat(parts).fill_null(0), pl.concat(whole).fill_null(0), rtol=1e-3)


@pytest.mark.parametrize(
    "fitter",
    [rt.fit_cox, partial(rt.fit_cox, model="pwp_gap"), partial(rt.fit_forest, trees=5), SHORT_BART],
)
def test_a_covariate_free_model_scores_one_half(fitter):
    data = with_stays(1, 200, steady, 0.5, mortal).drop_covariates("x")
    assert rt.cross_validate(fitter, data, 3)["concordance"].to_list() == [0.5] * 3


def test_the_index_as_printed_reads_the_exit_time():
    exits = np.random.default_rng(0).exponential(size=200)
    rows = pl.DataFrame({"id": range(200), "start": 0, "stop": exits, "event": 1, "x": 0})
    data, blind = rt.from_intervals(rows, covariates=["x"]), Known(lambda x, t: x + np.sqrt(t))
    assert rt.evaluate(blind, data, concordance="own_exit")["concordance"].item() == 1
    assert rt.evaluate(blind, data)["concordance"].item() == 0.5


def frail_cohort(count):
    """Events depend on a hidden frailty alone, and `so_far` counts them."""
    random = np.random.default_rng(0)
    noise = {f"x{k}": random.normal(size=count) for k in range(4)}
    subjects = pl.DataFrame({"id": range(count), "exit": random.integers(50, 100, count)} | noise)
    who = np.repeat(np.arange(count), random.poisson(random.gamma(0.5, 6, count)))
    times = random.integers(1, subjects["exit"].to_numpy()[who], endpoint=True)
    events = pl.DataFrame({"id": who, "time": times}).unique()
    data = rt.from_events(subjects, events, covariates=list(noise))
    rows = data.with_covariates(so_far=pl.col("prior_events").log1p()).intervals
    return rt.from_intervals(rows, covariates=[*noise, "so_far"])


@pytest.mark.parametrize("fitter", [rt.fit_cox, partial(rt.fit_forest, trees=30), SHORT_BART])
def test_frailty_and_later_covariates_do_not_leak(fitter):
    scores = rt.cross_validate(fitter, frail_cohort(2000))
    assert scores["concordance"].mean() == pytest.approx(0.5, abs=0.025)


def test_folds_partition_the_subjects():
    data, seen = rt.datasets.cgd(), []

    def fitter(training):
        seen.append(set(training.subjects["id"]))
        return rt.fit_cox(training.drop_covariates("hospital"), ridge=1)

    scores = rt.cross_validate(fitter, data, 4)
    held_out = [set(data.subjects["id"]) - ids for ids in seen]
    assert sorted(id for ids in held_out for id in ids) == data.subjects["id"].to_list()
    with ThreadPoolExecutor(2) as executor:
        assert rt.cross_validate(fitter, data, 4, executor=executor).equals(scores)
    assert not rt.cross_validate(fitter, data, 4, seed=1).equals(scores)
    by_site = rt.cross_validate(fitter, data, "hospital").select("fold", "subjects")
    assert by_site.rows() == data.subject_column("hospital").value_counts().sort("hospital").rows()


def test_the_truth_is_calibrated_under_censoring_and_death():
    data = with_stays(2, 40_000, steady, 0, mortal, (1, 9))
    for options in ({"time": 6}, {"horizon": 3, "at": 2}):
        table = rt.calibration(TRUTH, data, **options)
        assert table["group"].to_list() == [1, 2]
        assert ((table["predicted"] - table["observed"]).abs() < 3 * table["se"]).all()
        assert (table["se"] < 0.02 * table["observed"]).all()
    assert rt.calibration(TRUTH, data, 20)["observed"].is_null().all()


def test_forecast_scores_by_hand():
    # From time 1: a has an event, b is censored, c dies, d is free of events until the horizon,
    # e has one just at it, and f has left. Outcomes after b's exit weigh 4/3.
    subjects = pl.DataFrame(
        {"id": list("abcdef"), "exit": [9, 3, 4, 9, 9, 1], "x": [0.9, 0.5, 0.6, 0.2, 0.6, 0.5]}
    ).with_columns(died=pl.col("id") == "c")
    events = pl.DataFrame({"id": list("adde"), "time": [2, 1, 6, 5]})
    data = rt.from_events(subjects, events, death="died", covariates=["x"])
    model, weight = Known(np.multiply, lambda x: x), 4 / 3
    scores = rt.evaluate(model, data, horizon=4, at=1)
    assert scores["brier"].item() == pytest.approx((0.01 + weight * (0.36 + 0.04 + 0.16)) / 5)
    assert scores["auc"].item() == pytest.approx((1 + weight * 0.75) / (1 + weight))
    with pytest.raises(rt.DataError, match="needs both"):
        rt.evaluate(model, data, horizon=4)
    with pytest.raises(rt.DataError, match="Shorten"):
        rt.evaluate(model, data, horizon=4, at=7)


def test_cross_validation_passes_each_fold_its_own_starting_times():
    data = with_stays(3, 400, steady)
    starts = data.subjects.select("id", start=2.0).head(300)
    scores = rt.cross_validate(lambda _: TRUTH, data, 2, horizon=3, at=starts)
    assert scores["auc"].is_between(0.55, 0.8).all()


class Shifted:
    """Uniform draws on (-1, 1) in sample; out of fold, a mean that is off by the subject's x."""

    def __init__(self, training):
        self.seen = training.subjects["id"].implode()

    predict = None

    def cumulative_intensity(self, data, times, draws=False, **_):
        keys = data.subjects.select("id", x=data.subject_column("x"))
        keys = keys.join(pl.DataFrame({"time": times}), how="cross", maintain_order="left_right")
        if not draws:
            return keys.with_columns(mean=pl.col("x") * ~pl.col("id").is_in(self.seen))
        return pl.DataFrame({"value": np.tile(np.linspace(-1, 1, 101), keys.height)})


def test_calibrated_level_holds_the_asked_share_of_out_of_fold_means():
    rows = pl.DataFrame({"id": range(100), "start": 0, "stop": 5, "event": 1})
    rows = rows.with_columns(x=(pl.col("id") + 1) / 200 * (1 - 2 * (pl.col("id") % 2)))
    data = rt.from_intervals(rows, covariates=["x"])
    assert rt.calibrate_level(Shifted, data) == pytest.approx(0.475)
    assert rt.calibrate_level(Shifted, data, coverage=0.5) == pytest.approx(0.25)
    with pytest.raises(rt.DataError, match="`coverage`"):
        rt.calibrate_level(Shifted, data, coverage=95)
    with pytest.raises(rt.DataError, match="posterior draws"):
        rt.calibrate_level(rt.fit_cox, rt.datasets.bladder())


def test_calibrated_level_gives_bart_the_asked_coverage():
    data, fits, times = with_stays(4, 200, steady, censor=(10, 10)), [], [4, 8]

    def fitter(training):
        fits.append((training.subjects["id"], SHORT_BART(training, draws=200)))
        return fits[-1][1]

    level = rt.calibrate_level(fitter, data, 3, coverage=0.7, times=times)
    bands = fits[0][1].cumulative_intensity(data, times, level=level + 1e-6)
    means = pl.concat(
        fit.cumulative_intensity(data, times).filter(~pl.col("id").is_in(seen.implode()))
        for seen, fit in fits[1:]
    ).sort("id", "time")["mean"]
    assert 0.7 <= means.is_between(bands["lower"], bands["upper"]).mean() < 0.75
