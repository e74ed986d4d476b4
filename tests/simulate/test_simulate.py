"""Simulated events follow their stated truth."""

import pickle

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal
from recurtrees._base.errors import DataWarning

SCORE, COUNT = pl.col("x1") + 1.5 * pl.col("x11"), pl.col("prior_events")


def assert_calibrated(rows, by, observed="event", expected="expected"):
    totals = rows.group_by(by).agg(pl.col(observed, expected).sum())
    assert ((totals[observed] - totals[expected]).abs() < 4 * totals[expected].sqrt() + 1).all()


@pytest.mark.parametrize(
    ("simulator", "log_ratio", "never_admitted"),
    [
        (rt.simulate.proportional, SCORE + COUNT.sqrt(), 0.509),
        (
            rt.simulate.nonproportional,
            SCORE * 2 * (COUNT + 1) / (pl.col("time") / 30).sqrt(),
            0.652,
        ),
    ],
)
def test_monthly_settings(simulator, log_ratio, never_admitted):
    simulation = simulator(5000)
    rows = simulation.data.person_periods(30).collect()
    rows = rows.with_columns(expected=1 - (-30 * 1e-4 * log_ratio.exp()).exp())
    assert_frame_equal(
        simulation.truth.drop("intensity"),
        rows.select("id", "time", cumulative_intensity=pl.col("expected").cum_sum().over("id")),
    )
    assert_calibrated(rows, COUNT.clip(0, 4))
    # The shares in Table 2 of the supplement.
    share = (rows.group_by("id").agg(pl.col("event").sum())["event"] == 0).mean()
    assert share == pytest.approx(never_admitted, abs=0.025)


@pytest.mark.parametrize("scenario", range(4))
def test_poisson(scenario):
    simulation = rt.simulate.poisson(4000, scenario, frailty=0.5)
    truth, data = simulation.truth, simulation.data
    x = data.covariates_after(np.zeros(4000)).to_numpy()
    assert np.ptp(np.log(truth["rate"].to_numpy()) - x[:, :scenario] @ [3, 2, 1][:scenario]) < 1e-12
    assert truth["frailty"].var() == pytest.approx(0.5, abs=0.06)
    rows = data.intervals.join(truth, on="id").with_columns(
        expected=pl.col("rate") * pl.col("frailty") * (pl.col("stop") - pl.col("start"))
    )
    assert_calibrated(rows, ["x1", "x2", pl.col("frailty") > 1])
    assert rows["event"].sum() / 4000 == pytest.approx(4, rel=0.1)


def test_ehr_admissions_and_deaths_follow_the_truth():
    simulation = rt.simulate.ehr(12_000)
    outcomes = simulation._true_covariates().intervals.select("id", "event", "death", time="stop")
    days = pl.col("time") - pl.col("start")
    rows = simulation.truth.join(outcomes, on=["id", "time"], how="left").with_columns(
        expected=days * pl.col("intensity"), dying=days * pl.col("death_intensity")
    )
    assert rows["event"].sum() > 4000
    assert_calibrated(rows, pl.col("intensity").log().floor())
    assert_calibrated(rows, pl.col("death_intensity").log().floor(), "death", "dying")


def test_ehr_raw_tables_give_the_ready_data():
    simulation = rt.simulate.ehr(500)
    with pytest.warns(DataWarning, match="merged_stay"):
        data = rt.from_events(
            simulation.patients,
            simulation.admissions,
            entry="enrolled",
            exit="last_seen",
            death="died",
            time="admitted",
            until="discharged",
        )
    assert_frame_equal(data.spells, simulation.data.spells)
    assert_frame_equal(data.subjects, simulation.data.subjects)
    assert len(simulation.data.covariates) == 20


@pytest.mark.parametrize("name", ["proportional", "nonproportional", "poisson", "ehr"])
def test_one_seed_gives_one_cohort_of_any_size(name):
    simulator = getattr(rt.simulate, name)
    first, again, other = (simulator(30, seed=seed) for seed in (1, 1, 2))
    assert_frame_equal(first.truth, pickle.loads(pickle.dumps(again)).truth)
    assert_frame_equal(first.data.intervals, again.data.intervals)
    assert not first.data.intervals.equals(other.data.intervals)
    assert simulator(1).data.subjects.height == 1


def test_further_codes_change_nothing_else():
    plain, wide = (rt.simulate.ehr(300, codes=codes, seed=2) for codes in (0, 5000))
    assert all(table.equals(wide.tables[name]) for name, table in plain.tables.items())
    coded = ["diagnoses", "orders", "bills", "labs"]
    assert plain.records.height == sum(plain.tables[name].height for name in coded)
    assert 2000 < wide.records["code"].n_unique() - plain.records["code"].n_unique() <= 5000
    assert (
        wide.records.join(wide.patients, on="id")
        .filter(pl.col("time") > pl.col("last_seen"))
        .is_empty()
    )
