"""New data beside the summaries that a fit keeps."""

import warnings

import numpy as np
import polars as pl
import pytest
import recurtrees as rt


def people(seed, count=600):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": range(count),
            "exit": 100,
            "weight": rng.normal(80, 12, count),
            "insulin": (rng.random(count) < 0.3).astype(int),
            "noise": rng.lognormal(0, 1, count),
            "site": rng.choice(["north", "south"], count, p=[0.75, 0.25]),
        }
    )


def cohort(table, events=None):
    events = {"id": [0], "time": [1]} if events is None else events
    return rt.from_events(table, events, covariates=["weight", "insulin", "noise", "site"])


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    rng, table = np.random.default_rng(9), people(0)
    owners = np.repeat(
        table["id"], rng.poisson(np.exp(table["insulin"] + (table["weight"] - 80) / 20))
    )
    data = cohort(table, {"id": owners, "time": rng.uniform(1, 99, len(owners))})
    path = tmp_path_factory.mktemp("drift") / "model"
    rt.fit_cox(data).save(path)
    return rt.load(path)


def test_the_training_data_has_not_drifted(fit):
    table = people(0)
    rows = fit.drift(cohort(table))
    assert rows["distance"].to_list() == [0] * 4
    means = [
        *table.select("weight", "insulin", "noise").mean().row(0),
        (table["site"] == "north").mean(),
    ]
    assert rows["training"].to_list() == rows["now"].to_list() == pytest.approx(means)
    assert rows["level"].to_list() == [None, None, None, "north"]


def test_the_distance_is_hellingers(fit):
    row = fit.drift(people(0).with_columns(insulin=0, site=pl.lit("east"))).rows_by_key(
        "variable", named=True, unique=True
    )
    share = people(0)["insulin"].mean()
    assert row["insulin"]["distance"] == pytest.approx(np.sqrt(1 - np.sqrt(1 - share)))
    assert row["site"]["distance"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"insulin": 0}, "'insulin' vanished"),
        ({"weight": pl.col("weight") * 2.2046}, "'weight' changed in scale"),
        ({"weight": pl.col("weight") / 1000}, "'weight' changed in scale"),
    ],
)
def test_a_forecast_warns_by_itself(fit, change, message):
    with pytest.warns(rt.DataWarning, match=message):
        fit.forecast(cohort(people(1, 100).with_columns(**change)), 10)


def test_chance_small_batches_subgroups_and_idle_covariates_raise_no_alarm(fit):
    tables = [people(seed, count) for seed in range(1, 6) for count in (1, 4, 15, 300)]
    tables.append(people(1).filter(pl.col("weight") > 95).with_columns(id=pl.int_range(pl.len())))
    tables.append(people(1).with_columns(pl.col("noise") * 100))
    with warnings.catch_warnings(action="error"):
        for table in tables:
            fit.forecast(cohort(table), 10)
    assert fit.drift(tables[-1]).select("variable", "alert").row(0) == ("noise", "rescaled")


def test_new_patients_are_not_expected_to_have_old_patients_records():
    rng = np.random.default_rng(0)
    orders = pl.DataFrame({"id": range(300), "time": rng.integers(50, 100, 300)})

    def followed(exit, orders):
        events = {"id": range(300), "time": rng.integers(1, exit, 300)}
        data = rt.from_events({"id": range(300), "exit": exit}, events)
        return data.with_covariates(drug=rt.ehr.ever(orders))

    fit = rt.fit_forest(followed(100, orders), trees=2)
    assert fit.drift(followed(2, orders))["alert"].item() is None
    assert fit.drift(followed(100, orders.head(3)))["alert"].item() == "vanished"


def test_the_summaries_hold_no_subjects_value_or_rare_level():
    table = people(0).with_columns(site=pl.when(id=3).then(pl.lit("Rockall")).otherwise("site"))
    weight, *_, site = rt.fit_forest(cohort(table), trees=1).training.distributions
    assert not np.isin(weight.bins.cuts, table["weight"]).any()
    assert site.bins.levels == ("north", "south")


def test_data_in_another_unit_of_time_is_refused():
    def counted_in(unit):
        return rt.from_events({"id": [1, 2], "exit": 48}, {"id": [1], "time": [5]}, unit=unit)

    fit = rt.fit_forest(counted_in("hour"), trees=1)
    with pytest.raises(rt.DataError, match='unit="hour"'):
        fit.forecast(counted_in("day"), 1)
    assert fit.forecast(counted_in("hour"), 1).height == 2
