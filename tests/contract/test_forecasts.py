"""Every model forecasts in one form, and is validated by the same calls."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from every_model import FITTERS, cohort, fitted

COLUMNS = ["mean", "p_event", "p_death", "stay_time"]

pytestmark = pytest.mark.parametrize("kind", FITTERS)


def test_a_forecast_grows_with_its_horizon_and_keeps_its_bounds(kind):
    table = fitted(kind).forecast(cohort().take(range(10)), [10, 40], "discharge")
    assert table.columns[:3] == ["id", "at", "horizon"]
    mean, p_event, p_death, stay_time = values = table[COLUMNS].to_numpy().T
    assert (values >= 0).all()
    assert (np.maximum(p_event, p_death) <= 1).all()
    assert (stay_time <= table["horizon"].to_numpy()).all()
    assert (mean[1::2] > mean[::2]).all()


def test_a_later_period_can_be_validated(kind):
    fit, (_, later) = fitted(kind), rt.split_by_date(cohort(), 50)
    asked = {"horizon": 30, "at": "discharge"}
    scores = rt.evaluate(fit, later, level=0.9, resamples=20, **asked)
    assert scores.select(pl.col("auc").is_between("auc_lower", "auc_upper")).item()
    assert rt.calibration(fit, later, by="ward", **asked)["starts"].sum() == scores["starts"].item()
    assert 0.5 < rt.calibration_summary(fit, later, **asked)["observed_expected"].item() < 2
    assert rt.decision_curve(fit, later, resamples=20, **asked)["flagged"][0] == 1
