"""The rules for input, as each model's calls meet them."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import recurtrees as rt
from advice import advised, refusal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FITS = {
    "cox": rt.fit_cox,
    "forest": partial(rt.fit_forest, trees=5),
    "bart": partial(rt.fit_bart, trees=5, chains=2, warmup=10, draws=10),
}
PEOPLE = pl.DataFrame({"mrn": range(100, 160), "exit": [50] * 59 + [0], "male": [0, 1] * 30})
EVENTS = pl.DataFrame(
    {"mrn": np.random.default_rng(0).integers(100, 159, 90), "time": np.arange(1, 91) / 2}
)


@pytest.fixture(scope="module")
def data():
    return rt.from_events(PEOPLE, EVENTS, id="mrn", covariates="male")


@pytest.fixture(scope="module", params=FITS)
def fit(request, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.rt"
    FITS[request.param](data).save(path)
    return rt.load(path)


def test_predictions_keep_the_frames_ids(fit):
    expected = fit.predict(pl.DataFrame({"id": [7, 0], "male": [0, 1]}), 20)
    assert fit.predict(pl.LazyFrame({"mrn": [7, 0], "male": [0, 1]}), 20).equals(expected)
    assert fit.predict(pd.DataFrame({"male": [0, 1]}, index=[7, 0]), 20).equals(expected)


def test_a_flag_coded_one_and_two_is_refused(fit):
    shifted = PEOPLE.with_columns(pl.col("male") + 1)
    message = refusal(lambda: fit.predict(shifted, 20), "coded 1 and 2")
    assert fit.predict(advised(message, shifted), 20).equals(fit.predict(PEOPLE, 20))


def test_a_subject_who_enters_today_is_forecast(fit, data):
    assert fit.forecast(data, 10)["id"].to_list() == PEOPLE["mrn"].to_list()
    alone = rt.from_events(PEOPLE[-1], EVENTS.clear(), id="mrn", covariates="male")
    assert fit.forecast(alone, 10)["mean"].item() > 0


@pytest.mark.parametrize("model", FITS)
def test_no_model_learns_an_identifier(data, model):
    named = PEOPLE.with_columns(name=pl.format("N{}", "mrn"))
    data = rt.from_events(named, EVENTS, id="mrn", covariates="name")
    refusal(lambda: FITS[model](data), "looks like an identifier")
