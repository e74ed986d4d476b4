"""The analyses of a trial, against values from R's mets, MASS and survival."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from trial_analyses import ANALYSES, FROM_METS, bladder_rows, cohort

REFERENCE = pl.read_csv(Path(__file__).parent / "reference" / "trials.csv")


@pytest.mark.parametrize("name", ANALYSES)
def test_estimates_and_errors_equal_those_of_r(name):
    found = ANALYSES[name](cohort(bladder_rows(untied=name in FROM_METS)), 30.5)
    expected = REFERENCE.filter(analysis=name)
    assert found["term"].to_list() == expected["term"].to_list()
    assert_allclose(found["estimate"], expected["estimate"], atol=1e-7)
    errors = (table["se"].fill_null(np.nan) for table in (found, expected))
    assert_allclose(*errors, rtol=2e-3 if name in FROM_METS else 1e-6)
