import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from recurtrees._stats.summaries import summary_frame

KEYS = pl.DataFrame({"id": ["a", "b", "c"]})


@pytest.mark.parametrize("shape", [(4, 25, 3), (1, 1, 3), (1, 2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_summaries_equal_numpy_and_leave_the_draws_alone(shape, dtype):
    values = np.random.default_rng(0).normal(size=shape).astype(dtype)
    exact = values.astype(np.float64)
    expected = [exact.mean(axis=(0, 1)), *np.quantile(exact, [0.05, 0.95], axis=(0, 1))]
    summary = summary_frame(KEYS, values, 0.9, False)
    assert summary.columns == ["id", "mean", "lower", "upper"]
    np.testing.assert_allclose(summary.drop("id").to_numpy().T, expected)
    np.testing.assert_array_equal(values, exact)


def test_draws_are_labelled_by_key_chain_and_draw():
    values = np.arange(24.0).reshape(2, 4, 3)
    assert summary_frame(KEYS, values, 0.95, True).rows() == [
        (name, chain, draw, values[chain, draw, key])
        for key, name in enumerate("abc")
        for chain in range(2)
        for draw in range(4)
    ]


@pytest.mark.parametrize("draws", [False, True])
def test_no_keys_give_no_rows(draws):
    assert summary_frame(KEYS.clear(), np.empty((2, 5, 0)), 0.95, draws).shape == (0, 4)


def test_a_percentage_is_not_a_level():
    with pytest.raises(rt.DataError, match="`level`"):
        summary_frame(KEYS, np.zeros((1, 2, 3)), 95, False)
