"""Imputation inside a fit, at prediction and of a plain table."""

from contextlib import suppress
from datetime import date
from functools import cache, partial
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import quiet_fit
from bart_twin import cohort, daily_rows, main_model_only
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

bench = SimpleNamespace(**run_path(Path(__file__).parents[2] / "benches" / "imputation.py"))
assert_same = partial(assert_frame_equal, check_exact=True)
impute = partial(rt.impute, trees=10, sweeps=30, progress=False)
SHORT = {"trees": 12, "chains": 2, "warmup": 60, "draws": 10, "thin": 3, "segment_passes": 1}
either_mode = pytest.mark.parametrize("missing", ["impute", "impute_periods"])


@cache
def fitted(missing):
    return quiet_fit(cohort(), missing=missing, sparse=False, leaf_scale=1, grid=5, **SHORT)


def test_an_effect_survives_values_missing_at_random():
    settings = {"trees": 20, "chains": 2, "warmup": 300, "draws": 100, "thin": 2}
    full, patchy = bench.cohorts(2000, 0)
    effects = [
        bench.log_effect(quiet_fit(data, missing="impute", **settings), full)
        for data in (full, patchy)
    ]
    assert effects[1] == pytest.approx(effects[0], rel=0.1)


def test_nonlinear_columns_beat_the_best_linear_prediction():
    full, patchy = bench.nonlinear_table(600, 0)
    copies = rt.impute(patchy, 5, sweeps=200, progress=False)
    linear = full.to_numpy().copy()
    for index in range(full.width):
        others = np.column_stack([np.ones(full.height), np.delete(full.to_numpy(), index, 1)])
        linear[:, index] = others @ np.linalg.lstsq(others, full[:, index])[0]
    error = bench.error(np.mean([copy.to_numpy() for copy in copies], axis=0), full, patchy)
    assert error < 0.8 * bench.error(linear, full, patchy)


@either_mode
def test_held_out_events_do_not_inform_imputation(missing):
    def completions(rows):
        data = rt.from_intervals(rows, covariates=["age", "ward", "lab", "dose"])
        data = data.with_covariates(burden=pl.col("age"))
        cohorts = fitted(missing).posterior.cohorts(data, 1)
        return [np.concatenate([x.initial, x.values]) for c in cohorts for x in c.covariates]

    eventless = completions(daily_rows().with_columns(event=0))
    assert max(bins.max() for bins in eventless) < 254
    assert all(map(np.array_equal, completions(daily_rows()), eventless))


@either_mode
def test_later_records_change_no_earlier_result(missing):
    fit, rows, later = fitted(missing), daily_rows(), pl.col("start") > 7
    changed = cohort(rows.with_columns(lab=pl.when(later).then(4.0).otherwise("lab")))
    for call in (partial(fit.forecast, horizon=20, at=7), partial(fit.intensity, times=[2, 7, 8])):
        assert_same(call(changed), call(cohort()))


@either_mode
def test_a_subject_does_not_depend_on_its_batch_or_the_threads(missing):
    fit, data = fitted(missing), cohort(daily_rows(150))
    calls = [partial(fit.forecast, horizon=25, at=9), partial(fit.predict, times=[5, 40])]
    for call in [*calls, fit.cumulative_intensity, fit.incidence, fit.log_likelihood]:
        whole = call(data, threads=3)
        for rows in ([131], np.arange(3, 150, 7)):
            assert_same(call(data.take(rows), threads=1), whole.filter(pl.col("id").is_in(rows)))


def test_each_draw_of_a_forecast_takes_its_own_completion():
    fit, data = main_model_only(fitted("impute")), cohort().take([3])
    values = data.covariates_after([0]).row(0, named=True)
    assert values["ward"] is None
    frozen = rt.Profile(values, events=[]).apply(data)
    first_day = fit.intensity(frozen, 1, scale="probability", draws=True)["value"]
    forecast = fit.forecast(data, 1, at=0, draws=True)
    np.testing.assert_allclose(forecast["value"], first_day, rtol=1e-4)


def test_observed_values_keep_their_bins_beside_a_wild_one():
    rows = daily_rows().with_columns(lab=pl.when(id=0, stop=3).then(1e12).otherwise("lab"))
    posterior = quiet_fit(cohort(rows), missing="impute", **SHORT).posterior
    lab, given = posterior.variables[2], cohort(rows).covariates["lab"].changes["value"]
    seen = given.is_not_null().to_numpy()
    completed = posterior.cohorts(cohort(rows), 1)[0].covariates[2].values
    assert np.array_equal(completed[seen], np.searchsorted(lab.cuts, given.drop_nulls()))


def test_complete_data_is_fitted_as_without_imputation():
    data = cohort().drop_covariates("ward", "lab")
    assert_same(*(quiet_fit(data, missing=mode, **SHORT).traces() for mode in ("impute", "split")))


@either_mode
def test_a_saved_fit_imputes_the_same(missing, tmp_path):
    fitted(missing).save(tmp_path / "fit.rt")
    loaded = rt.load(tmp_path / "fit.rt")
    assert_same(loaded.forecast(cohort(), 20), fitted(missing).forecast(cohort(), 20))


def mixed_table(rows=60):
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    table = pl.DataFrame(
        {
            "id": range(rows, 0, -1),
            "day": date(2020, 1, 1),
            "float": x,
            "single": pl.Series(x + random.normal(size=rows), dtype=pl.Float32),
            "count": pl.Series(random.poisson(3, rows), dtype=pl.UInt8),
            "coded": (x > 0) + 1,
            "flag": x > 0.5,
            "word": np.where(x > -0.3, "yes", "no"),
            "text": random.choice(["east", "north", "west"], rows),
            "enum": pl.Series(random.choice(["b", "a"], rows), dtype=pl.Enum(["b", "c", "a"])),
            "same": 7,
        }
    )
    blank = {name: random.random(rows) < 0.2 for name in table.columns[2:]}
    return table.with_columns(
        pl.when(~pl.Series(mask)).then(name).alias(name) for name, mask in blank.items()
    )


def test_a_table_keeps_its_types_order_and_observed_values():
    table = mixed_table()
    copies = impute(table, 3)
    assert len(copies) == 3
    assert not copies[0].equals(copies[1])
    for copy in copies:
        assert copy.schema == table.schema
        for given_column, filled in zip(table, copy, strict=True):
            seen = given_column.drop_nulls()
            assert filled.null_count() == 0
            assert filled.filter(given_column.is_not_null()).equals(seen)
            if filled.name in ("float", "single", "count"):
                assert filled.is_between(seen.min(), seen.max()).all()
            else:
                assert set(filled) == set(seen)
    assert set(copies.acceptance["variable"]) == set(table.columns[2:-1])
    assert copies.acceptance["acceptance"].is_between(0.05, 1 + 1e-9).all()
    assert copies.acceptance["acceptance"][-1] == pytest.approx(1)


def test_one_seed_gives_one_answer_in_any_form():
    table = mixed_table()
    expected = impute(table, 3, threads=1)
    with_nan = table.with_columns(pl.col("float").fill_null(np.nan))
    for form in (table.lazy(), with_nan):
        for copy, wanted in zip(impute(form, 3, threads=3), expected, strict=True):
            assert_same(copy, wanted)
    assert not impute(table, 1, seed=1)[0].equals(expected[0])


def test_only_the_chosen_columns_are_filled():
    table = mixed_table()
    for columns in (["float", "flag"], (name for name in ["float", "flag"])):
        (copy,) = impute(table, 1, columns=columns)
        assert_same(copy.drop("float", "flag"), table.drop("float", "flag"))
        assert copy["float"].null_count() == copy["flag"].null_count() == 0
    assert_same(impute(table.drop_nulls(), 1)[0], table.drop_nulls())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [1.0, 2.0, None], "y": pl.Series([None] * 3, dtype=pl.Float64)}, "'y'"),
        ({"x": [1.0, np.inf, None]}, "'x'"),
        ({"x": [[1], [2], None]}, "'x'"),
        ({"x": [f"code {k}" for k in range(300)] + [None]}, "levels"),
        ({"id": [1, 2]}, "no column"),
    ],
)
def test_a_table_that_cannot_be_imputed_is_refused(table, message):
    with pytest.raises(rt.DataError, match=message):
        impute(pl.DataFrame(table))


@pytest.mark.parametrize("name", ["time", "event", "prior_events", "exit", "subject", "^a.*$", "*"])
def test_any_name_serves_for_a_column(name):
    table = pl.DataFrame({name: [1.0, 2.0, None, 5.0], "x": [1, None, 3, 4]})
    (copy,) = impute(table, 1)
    assert copy.columns == table.columns
    assert not any(column.has_nulls() for column in copy)


@pytest.mark.parametrize("name", ["frame", "imputations", "columns", "trees", "sweeps", "seed"])
def test_any_argument(name):
    for value in [None, -1, 0, 0.5, 1e15, np.nan, "a", [], [3, 1], [["a"]], {}, pl.DataFrame()]:
        with suppress(rt.DataError):
            assert impute(**{"frame": mixed_table(20), "imputations": 1, name: value})


@given(
    st.lists(
        st.tuples(
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.sampled_from(["a", "b", "c"]),
        ),
        min_size=1,
        max_size=8,
    )
)
def test_any_table(rows):
    table = pl.DataFrame(rows, {"x": pl.Float64, "n": pl.Int64, "s": pl.String}, orient="row")
    if all(column.count() for column in table):
        (copy,) = impute(table, 1, sweeps=5)
        assert not any(column.has_nulls() for column in copy)
        assert copy["x"].is_finite().all()
        for given_column, filled in zip(table, copy, strict=True):
            assert filled.filter(given_column.is_not_null()).equals(given_column.drop_nulls())
