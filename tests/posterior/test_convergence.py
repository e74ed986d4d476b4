import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from recurtrees._stats import convergence

pytestmark = pytest.mark.filterwarnings("error")

MEMORIES = np.array([-0.7, 0, 0.5, 0.9, 0.99])
DIAGNOSTICS = [convergence.rhat, convergence.ess, convergence.geweke_z]

# geweke.diag of the R package coda on `scrambled_traces(draws)`.
CODA_Z = {
    12: [-0.654521616, -0.231399452, 1.329837698, 4.356757938, 0.479548644],
    31: [-0.012854700, -1.427851695, 0.195600425, 3.108762563, -2.514829200],
    200: [-0.671940131, -1.073879459, -0.512900780, 0.291646339, 1.277087231],
    1001: [-0.243169863, 1.220168599, -2.824470423, 0.454261005, -0.226127267],
}


def autoregress(noise):
    for draw in range(1, noise.shape[1]):
        noise[:, draw] += MEMORIES * noise[:, draw - 1]
    return noise


def scrambled_traces(draws):
    """One chain from integer arithmetic, the same under every NumPy."""
    steps = np.arange(draws * len(MEMORIES)).reshape(1, draws, -1)
    return autoregress((steps + 17) ** 3 * 7919 % 10007 / 10007 - 0.5)


@given(st.integers(2, 4), st.integers(4, 150), st.sampled_from([1, 12]), st.integers(0, 1000))
def test_rhat_and_ess_equal_arviz(chains, draws, decimals, seed):
    noise = np.random.default_rng(seed).normal(size=(chains, draws, len(MEMORIES)))
    values = autoregress(noise).round(decimals)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(convergence.rhat(values), array_stats.rhat(values, **axes))
    np.testing.assert_allclose(convergence.ess(values), array_stats.ess(values, **axes))


@pytest.mark.parametrize("draws", CODA_Z)
def test_geweke_equals_coda(draws):
    z = convergence.geweke_z(scrambled_traces(draws))
    np.testing.assert_allclose(z, CODA_Z[draws], atol=1e-8)


def test_geweke_over_chains_is_standard_normal_and_sees_drift():
    values = np.random.default_rng(0).normal(size=(4, 500, 400))
    assert convergence.geweke_z(values).std() == pytest.approx(1, abs=0.1)
    values[:, :50] += 1
    assert convergence.geweke_z(values).min() > 4


def test_one_drifting_chain_has_a_large_rhat():
    assert convergence.rhat(np.arange(100.0).reshape(1, -1, 1)) > 1.5


def test_autocorrelation_equals_the_direct_sum():
    values = autoregress(np.random.default_rng(0).normal(size=(2, 30, len(MEMORIES))))
    centred = values - values.mean(axis=1, keepdims=True)
    sums = np.array([(centred[:, lag:] * centred[:, : 30 - lag]).sum(axis=1) for lag in range(6)])
    np.testing.assert_allclose(convergence.autocorrelation(values, 5), (sums / sums[0]).mean(1))


def test_a_constant_has_converged_and_stuck_chains_have_not():
    values = np.full((2, 50, 2), 0.1)
    values[1, :, 1] = 0.3
    rhat, ess, geweke_z = (diagnostic(values) for diagnostic in DIAGNOSTICS)
    assert (rhat[0], ess[0], geweke_z[0]) == (1, 100, 0)
    assert rhat[1] > 100
    assert ess[1] < 10
    assert convergence.autocorrelation(values, 2).tolist() == [[1, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize("draws", range(1, 14))
@pytest.mark.parametrize("quantities", [0, 2])
def test_short_chains_give_nan_without_a_warning(draws, quantities):
    values = np.random.default_rng(0).normal(size=(1, draws, quantities))
    for diagnostic, least in zip(DIAGNOSTICS, [4, 4, 12], strict=True):
        assert np.isnan(diagnostic(values)).tolist() == [draws < least] * quantities
    assert convergence.autocorrelation(values).shape == (draws, quantities)


def sticky_chains(chains, quantities, between=0.5):
    """Of variance 1, of which each chain keeps a share `between` for good."""
    random = np.random.default_rng(0)
    means, noise = (random.normal(size=(chains, draws, quantities)) for draws in (1, 20))
    return between**0.5 * means + (1 - between) ** 0.5 * noise


def test_the_ess_between_chains_gives_the_true_error_of_the_mean():
    values = sticky_chains(64, 2000)
    error = np.mean(1 / convergence.ess_between_chains(values))
    assert error == pytest.approx((0.5 + 0.5 / 20) / 64, rel=0.03)
    assert error == pytest.approx(values.mean(axis=(0, 1)).var(), rel=0.1)


def test_nested_rhat_passes_many_sticky_chains_only_if_they_forget_their_starts():
    values = sticky_chains(128, 50)
    assert np.median(convergence.rhat(values)) > 1.3
    assert np.median(convergence.nested_rhat(values, 4)) < 1.01
    starts = np.arange(128)[:, None, None] % 4 / 2
    drift = np.linspace(2, 0, 20)[:, None]
    for memory in (starts, drift):
        assert convergence.nested_rhat(values + memory, 4).min() > 1.05
