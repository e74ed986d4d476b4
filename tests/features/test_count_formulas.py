"""A model remembers the covariates that follow the count of events."""

import polars as pl
import pytest
import recurtrees as rt
from bart_trees import quiet_fit
from polars.testing import assert_frame_equal

COUNT = pl.col("prior_events")
FITTERS = {
    "bart": lambda data: quiet_fit(data, trees=10, chains=2, warmup=30, draws=10, thin=1),
    "cox": rt.fit_cox,
}


@pytest.mark.parametrize("kind", FITTERS)
def test_a_saved_model_rebuilds_its_formula_and_refuses_another(kind, tmp_path):
    plain = rt.datasets.bladder()
    data = plain.with_covariates(history=COUNT.sqrt())
    FITTERS[kind](data).save(tmp_path / "model.rt")
    fit = rt.load(tmp_path / "model.rt")
    frame = plain.intervals.unique("id", keep="first", maintain_order=True)
    assert_frame_equal(fit.predict(frame, 24), fit.predict(data, 24))
    other = plain.with_covariates(history=COUNT * 10)
    for call in (fit.predict, fit.forecast, fit.cumulative_intensity):
        with pytest.raises(rt.DataError, match="another formula"):
            call(other, 24)
