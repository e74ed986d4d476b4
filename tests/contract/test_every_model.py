"""What holds for every kind of fit."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from clusters import dask_client, process_pool
from every_model import (
    COVARIATES,
    DISTRIBUTED,
    FITTERS,
    TIMES,
    cohort,
    fit,
    fit_and_predict,
    fitted,
    load_and_predict,
    patients,
    predictions,
)
from polars.testing import assert_frame_equal
from recurtrees._base.errors import DataWarning
from workers import exit_once, run_then

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.ConvergenceWarning")
assert_same = partial(assert_frame_equal, check_exact=True)


@pytest.fixture(params=FITTERS)
def kind(request):
    return request.param


@pytest.fixture
def model(kind):
    return fitted(kind)


@pytest.fixture(scope="module")
def processes():
    with process_pool() as pool:
        yield pool


@pytest.fixture(scope="module")
def client():
    with dask_client() as client:
        yield client


def arrays_in(value):
    if isinstance(value, np.ndarray):
        return [value]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = tuple(value.values())
    return [a for item in value for a in arrays_in(item)] if isinstance(value, tuple) else []


def test_predictions_are_tidy_finite_and_rise_from_zero(model):
    result = model.predict(patients(5), [90, 0, 30, 90])
    assert result.columns[:3] == ["id", "time", "mean"]
    assert result.select("id", "time").rows() == [
        (name, time) for name in patients(5)["id"] for time in (0, 30, 90)
    ]
    means = result["mean"].to_numpy().reshape(5, 3)
    assert np.isfinite(means).all()
    assert (means[:, 0] == 0).all()
    assert (np.diff(means) > 0).all()


def test_any_form_of_the_same_covariates_gives_the_same_predictions(model):
    table = patients()
    expected = model.predict(table, TIMES)
    reordered = table.select(reversed(table.columns)).reverse().with_columns(extra=1)
    enum = table.cast({"ward": pl.Enum(["west", "south", "east", "north"]), "age": pl.Float32})
    for form in (reordered, enum, table.lazy(), table.to_pandas(), cohort()):
        assert_same(model.predict(form, TIMES), expected)


def test_a_subject_does_not_depend_on_the_batch_or_the_threads(model):
    whole = model.predict(patients(), TIMES, threads=2)
    for part in (*patients()[:8].iter_slices(1), patients()[40::9]):
        expected = whole.filter(pl.col("id").is_in(part["id"].implode()))
        assert_same(model.predict(part, TIMES, threads=1), expected)


@pytest.mark.parametrize(("column", "value"), [("ward", "annex"), ("ward", None), ("age", None)])
def test_an_unseen_value_warns_and_changes_nobody_else(model, column, value):
    table = patients(12)
    table[0, column] = value
    with pytest.warns(DataWarning, match=column):
        result = model.predict(table, TIMES)
    assert result["mean"].is_finite().all()
    assert_same(result[len(TIMES) :], predictions(model)[len(TIMES) :])


def test_a_missing_column_is_named(model):
    with pytest.raises(rt.DataError, match="ward"):
        model.predict(patients().drop("ward"), TIMES)


def test_expected_events_streams_and_keeps_the_row_order(model, tmp_path):
    table = (
        patients()
        .join(model.predict(patients(), 90), on="id")
        .sample(200, with_replacement=True, seed=0)
    )
    table.write_parquet(tmp_path / "in.parquet", row_group_size=30)
    query = pl.scan_parquet(tmp_path / "in.parquet").with_columns(model.expected_events(90))
    query.sink_parquet(tmp_path / "out.parquet")
    result = pl.read_parquet(tmp_path / "out.parquet")
    assert_same(result, table.with_columns(expected_events="mean"))
    assert table.clear().select(model.expected_events(90)).schema == {"expected_events": pl.Float64}


def test_a_model_without_covariates_gives_everyone_the_same(kind):
    model = fit(kind, covariates=[])
    result = patients(4).lazy().with_columns(model.expected_events(90)).collect()
    assert result["expected_events"].to_list() == model.predict(patients(4), 90)["mean"].to_list()
    assert result["expected_events"].n_unique() == 1


def test_expected_events_takes_one_time(model):
    with pytest.raises(rt.DataError, match="one number"):
        model.expected_events([30, 90])


def test_a_fit_prints_its_summary(model):
    assert model.summary().schema == {"item": pl.String, "value": pl.String}
    for item, value in model.summary().rows():
        assert item in repr(model)
        assert value in repr(model)


def test_html_shows_the_summary_as_text(monkeypatch):
    summary = pl.DataFrame({"item": ["<b>age</b>"], "value": ["a & <i>"]})
    monkeypatch.setattr(rt.ForestFit, "summary", lambda _: summary)
    page = fitted("forest")._repr_html_()
    assert "&lt;b&gt;age&lt;/b&gt;" in page
    assert "a &amp; &lt;i&gt;" in page


def test_saved_and_pickled_fits_are_equal_and_immutable(model, tmp_path):
    model.save(tmp_path / "model.rt")
    for copy in (model, rt.load(tmp_path / "model.rt"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_same(predictions(copy), predictions(model))
        assert {array.flags.writeable for array in arrays_in(copy)} == {False}
        with pytest.raises(dataclasses.FrozenInstanceError):
            copy.anything = 1


def test_a_file_holds_names_and_levels_but_no_ids(model, tmp_path):
    model.save(tmp_path / "model.rt")
    contents = (tmp_path / "model.rt").read_bytes()
    assert all(name.encode() in contents for name in [*COVARIATES, "north"])
    assert b"patient-" not in contents


def test_another_process_predicts_the_same_from_a_file(model, processes, tmp_path):
    model.save(tmp_path / "model.rt")
    elsewhere = processes.submit(load_and_predict, tmp_path / "model.rt").result()
    assert_same(elsewhere, predictions(model))


def test_fits_in_several_threads_and_processes_are_the_same(kind, model, processes):
    with ThreadPoolExecutor(3) as threads:
        for executor in (threads, processes):
            for result in executor.map(fit_and_predict, [kind] * 3):
                assert_same(result, predictions(model))


@pytest.mark.parametrize("kind", DISTRIBUTED)
def test_executors_give_the_local_result(kind, model, processes, client):
    for executor in (processes, client.get_executor()):
        remote = fit(kind, executor=executor)
        assert_same(predictions(remote), predictions(model))
        assert_same(remote.predict(patients(12), TIMES, executor=executor), predictions(model))


@pytest.mark.parametrize("kind", ["bart", "forest", "cox_ag"])
def test_executors_give_the_local_cross_validation(kind, processes, client):
    scores = partial(rt.cross_validate, partial(FITTERS[kind], progress=False), cohort(), 2)
    local = scores(progress=False)
    for executor in (processes, client.get_executor()):
        assert_same(scores(executor=executor, progress=False), local)


@pytest.mark.parametrize("kind", ["bart", "forest"])
def test_a_dask_worker_ended_mid_fit_changes_nothing(kind, model, client, tmp_path, monkeypatch):
    marker, submit = tmp_path / "ended", client.submit

    def submit_fatal_task(function, *arguments, **options):
        return submit(
            partial(run_then, function, partial(exit_once, marker)), *arguments, **options
        )

    client.wait_for_workers(2)
    monkeypatch.setattr(client, "submit", submit_fatal_task)
    remote = fit(kind, executor=client.get_executor())
    assert marker.exists()
    assert_same(predictions(remote), predictions(model))
