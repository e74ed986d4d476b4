"""Cut points and bins against their plain NumPy definitions."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from recurtrees._runtime.execution import THREADED_ROWS
from recurtrees.features.binning import MISSING, encode, learn_variable, learn_variables


def plain_cuts(values, most, spacing):
    distinct, counts = np.unique(values, return_counts=True)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    midpoints = np.where(midpoints < distinct[1:], midpoints, distinct[:-1])
    if len(midpoints) <= most:
        return midpoints
    shares = np.arange(1, most + 1) / (most + 1)
    if spacing == "uniform":
        return distinct[0] * (1 - shares) + distinct[-1] * shares
    mass = np.minimum(counts, len(values) / most).cumsum()
    return np.unique(midpoints[np.searchsorted(mass, shares * mass[-1]).clip(max=len(mass) - 2)])


def assert_plain(values, most, spacing):
    variable = learn_variable("x", pl.Series([*values, None], dtype=pl.Float64), most, spacing)
    cuts = plain_cuts(np.array(values), most, spacing)
    assert_array_equal(variable.cuts, cuts)
    assert variable.typical == np.searchsorted(cuts, np.median(values))
    asked = [*values, *cuts, -1e308, 1e308]
    bins, unseen = variable.encode(pl.Series([*asked, None], dtype=pl.Float64))
    assert_array_equal(bins, [*np.searchsorted(cuts, asked), MISSING])
    assert unseen == 0


NUMBERS = st.floats(-1e300, 1e300) | st.sampled_from([0.0, -0.0, 1.0, np.nextafter(1, 2), 7.0])
SPACINGS = ["quantile", "uniform"]


@given(st.lists(NUMBERS, min_size=1, max_size=60), st.integers(1, 12), st.sampled_from(SPACINGS))
def test_any_numbers_get_the_plain_cuts_and_bins(values, most, spacing):
    assert_plain(values, most, spacing)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("most", [63, 64, 100, 128, 253])
def test_a_long_column_with_heaps_at_both_ends(most, spacing):
    assert_plain(np.random.default_rng(0).normal(size=5000).clip(-0.5, 1).round(3), most, spacing)


def test_threads_give_the_same_bins():
    values = np.random.default_rng(0).random((THREADED_ROWS, 3))
    rows = pl.DataFrame(values, ["a", "b", "c"]).with_row_index("id")
    rows = rows.with_columns(start=0, stop=1, event=pl.col("a") < 0.5)
    data = rt.from_intervals(rows, covariates=["a", "b", "c"])
    one, two = (encode(learn_variables(data, 100, threads=n), data, n) for n in (1, 2))
    assert_array_equal([x.initial for x in one], [x.initial for x in two])
