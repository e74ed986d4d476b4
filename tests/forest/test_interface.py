"""Reproducibility, executors, saving and refusals."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal
from recurtrees._runtime.execution import Execution
from recurtrees.forest.growth import bytes_needed

TIMES = [0.5, 1, 2]


@pytest.fixture(scope="module")
def data():
    return rt.simulate.poisson(2500, 2).data.with_covariates(count=pl.col("prior_events"))


@pytest.fixture(scope="module")
def fit(data):
    return rt.fit_forest(data, trees=20)


def curves(fit, data, **options):
    return (fit.cumulative_intensity if fit.time_varying else fit.predict)(data, TIMES, **options)


def same_trees(one, other):
    return [tree.tobytes() for tree in one.trees] == [tree.tobytes() for tree in other.trees]


@pytest.mark.parametrize("paths", [False, True])
def test_threads_change_nothing(data, paths):
    def results(threads):
        fit = rt.fit_forest(data, trees=20, time_varying=paths, threads=threads)
        return fit, [
            fit.oob_curve,
            curves(fit, data, threads=threads),
            fit.oob_predict(data, TIMES, threads=threads),
            fit.importance(data, threads=threads),
            fit.partial_dependence(data, "x1", TIMES, threads=threads),
        ]

    (one, expected), (three, found) = results(1), results(3)
    assert same_trees(one, three)
    assert all(left.equals(right) for left, right in zip(expected, found, strict=True))
    assert not same_trees(one, rt.fit_forest(data, trees=20, time_varying=paths, seed=1))


@pytest.mark.parametrize("processes", [False, True])
def test_an_executor_gives_the_local_results(data, processes):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn) if processes else ThreadPoolExecutor(2) as executor:
        for paths in (False, True):
            local = rt.fit_forest(data, trees=20, time_varying=paths)
            remote = rt.fit_forest(data, trees=20, time_varying=paths, executor=executor)
            assert same_trees(local, remote)
            assert curves(remote, data, executor=executor).equals(curves(local, data))


def test_later_covariates_do_not_reach_a_prediction(data, fit):
    assert same_trees(fit, rt.fit_forest(data.at_entry(), trees=20))
    frame = data.covariates_after(np.zeros(2500)).with_columns(data.subjects["id"])
    assert fit.predict(frame.reverse().lazy(), TIMES).equals(fit.predict(data, TIMES))


def test_a_prediction_does_not_depend_on_the_batch(data, fit):
    assert fit.predict(data.take([0]), TIMES).equals(fit.predict(data, TIMES).head(3))


def test_a_saved_forest_predicts_and_scores_alike(data, fit, tmp_path):
    fit.save(tmp_path / "forest")
    loaded = rt.load(tmp_path / "forest")
    assert_frame_equal(loaded.predict(data, TIMES), fit.predict(data, TIMES))
    assert_frame_equal(loaded.importance(data), fit.importance(data))
    assert repr(loaded) == repr(fit)


def test_out_of_bag_results_need_the_training_data(data, fit):
    others = [
        data.take(np.arange(100)),
        rt.simulate.poisson(2500, 2, seed=1).data.with_covariates(count=pl.lit(0)),
        data.with_covariates(x9=1 - pl.col("x9")),
    ]
    for other in others:
        with pytest.raises(rt.DataError, match="grown on"):
            fit.importance(other)
        with pytest.raises(rt.DataError, match="grown on"):
            fit.oob_predict(other, 1)


def test_each_kind_of_forest_refuses_the_others_question(data, fit):
    with pytest.raises(rt.DataError, match="time_varying=True"):
        fit.cumulative_intensity(data)
    with pytest.raises(rt.DataError, match="cumulative_intensity"):
        rt.fit_forest(data, trees=1, time_varying=True).predict(data, 1)


@pytest.mark.parametrize(
    "argument",
    [
        {"trees": 0},
        {"trees": 10**9},
        {"trees": 2.5},
        {"mtry": 0},
        {"mtry": 12},
        {"min_subjects": 0},
        {"min_subjects": 2**40},
        {"cuts": 254},
        {"seed": -1},
        {"threads": 0},
        {"time_varying": "no"},
        {"executor": 4},
    ],
)
def test_bad_arguments_are_named(data, argument):
    for function in (rt.fit_forest, rt.tune_forest):
        with pytest.raises(rt.DataError, match=next(iter(argument))):
            function(data, **argument)


@pytest.mark.parametrize("paths", [False, True])
@pytest.mark.parametrize("subjects", [1, 2, 40])
def test_degenerate_cohorts_give_finite_curves(subjects, paths):
    rows = pl.DataFrame({"id": range(subjects)}).with_columns(
        start=0, stop=1, event=pl.col("id") == 0, death=True, same=1, empty=None, word=pl.lit("a")
    )
    data = rt.from_intervals(rows, death="death", covariates=["same", "empty", "word"])
    fit = rt.fit_forest(data, trees=10, min_subjects=1, time_varying=paths)
    assert curves(fit, data)["mean"].is_finite().all()
    assert fit.oob_concordance == 0.5
    assert fit.importance(data)["importance"].to_list() == [0, 0, 0]


def test_data_without_events_is_refused():
    rows = pl.DataFrame({"id": [1, 2], "start": 0, "stop": 1, "event": 0})
    with pytest.raises(rt.DataError, match="no events"):
        rt.fit_forest(rt.from_intervals(rows))


def test_a_forest_that_cannot_fit_is_refused_before_it_grows(data, monkeypatch):
    monkeypatch.setattr("recurtrees._runtime.memory.available", lambda: 10**8)
    with pytest.raises(rt.DataError, match="Lower `trees`"):
        rt.fit_forest(data, trees=100_000)


def test_the_memory_estimate_covers_the_trees(data, fit):
    cohort = fit._cohort(data, Execution())
    per_tree = bytes_needed(cohort, 2, 15, 1) - bytes_needed(cohort, 1, 15, 1)
    assert 1 <= per_tree / np.mean([tree.nbytes for tree in fit.trees]) <= 2
