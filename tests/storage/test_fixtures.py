"""Files saved by earlier releases still open and predict the same. See write_fixtures.py."""

from pathlib import Path

import polars as pl
import pytest
import recurtrees as rt
from every_model import FITTERS
from polars.testing import assert_frame_equal

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.rt")), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_stored_predictions(path):
    stored = pl.read_csv(path.with_suffix(".csv"))
    result = rt.load(path).predict(stored.unique("id").drop("time", "mean"), stored["time"])
    columns = ["id", "time", "mean"]
    assert_frame_equal(result[columns], stored[columns], rel_tol=1e-5)


def test_every_kind_of_model_has_a_fixture():
    files = (FIXTURES / "format-1").glob("*.rt")
    assert {path.stem for path in files} == set(FITTERS)
