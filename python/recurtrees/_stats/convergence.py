"""Convergence diagnostics of `values[chain, draw, quantity]`, for all quantities at once.

R-hat and ESS follow Vehtari et al. (2021). A constant quantity counts as converged. Chains too
short for a diagnostic give NaN.
"""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from recurtrees._base.arrays import Floats

Draws: TypeAlias = NDArray[np.floating]

LEAST_DRAWS = 4
LEAST_GEWEKE_DRAWS = 12


def rhat(values: Draws) -> Floats:
    """Rank-normalised split R-hat: the worse of its bulk and folded forms."""
    if values.shape[1] < LEAST_DRAWS or not values.size:
        return np.full(values.shape[2], np.nan)
    halves = _split_chains(values)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    worse = np.fmax(*(_scale_reduction(_normal_scores(form)) for form in (halves, folded)))
    return np.where(_is_constant(halves), 1.0, worse)


def ess(values: Draws) -> Floats:
    """Bulk effective sample size, over all chains."""
    if values.shape[1] < LEAST_DRAWS or not values.size:
        return np.full(values.shape[2], np.nan)
    scores = _normal_scores(_split_chains(values))
    _, chains, draws = scores.shape
    covariance = _autocovariance(scores).mean(axis=1)
    within = covariance[:, :1] * draws / (draws - 1)
    pooled = covariance[:, :1] + scores.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (within - covariance) / pooled
    correlation[:, 0] = 1
    total = chains * draws
    time = np.maximum(_autocorrelation_time(correlation), 1 / np.log10(total))
    return np.where(_is_constant(scores), float(total), total / time)


def nested_rhat(values: Draws, groups: int) -> Floats:
    """Nested R-hat (Margossian et al. 2024), where chain c starts with those of group c % `groups`.

    Unlike R-hat it falls as short chains are added, but only if they forget their start. Each
    group's first and second halves count as two groups, so that a drift that all share shows too.
    """
    if values.shape[1] < LEAST_DRAWS or not values.size:
        return np.full(values.shape[2], np.nan)
    chains, halves = len(values), _normal_scores(_split_chains(values))
    half, chain = np.divmod(np.arange(2 * chains), chains)
    labels = 2 * (chain % groups) + half
    pooled = [halves[:, labels == label].reshape(len(halves), -1) for label in np.unique(labels)]
    between = np.var([each.mean(axis=1) for each in pooled], axis=0, ddof=1)
    within = np.mean([each.var(axis=1, ddof=1) for each in pooled], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(_is_constant(halves), 1.0, np.sqrt(1 + between / within))


def ess_between_chains(values: Draws) -> Floats:
    """The posterior variance over that of its mean, which the independent chains' means tell. It
    assumes nothing about how a chain moves, but needs many chains."""
    chains, draws, _ = values.shape
    scores = _normal_scores(_by_quantity(values))
    with np.errstate(divide="ignore", invalid="ignore"):
        found = chains * scores.var(axis=(1, 2), ddof=1) / scores.mean(axis=2).var(axis=1, ddof=1)
    return np.where(_is_constant(scores), float(chains * draws), found).clip(max=chains * draws)


def geweke_z(values: Draws) -> Floats:
    """Geweke's Z: the mean of the first tenth of the draws against that of the last half.

    The chains' differences and variances are summed, so Z is standard Normal at convergence for
    any number of chains.
    """
    draws = values.shape[1]
    if draws < LEAST_GEWEKE_DRAWS:
        return np.full(values.shape[2], np.nan)
    traces = _by_quantity(values)
    first = traces[..., : int(np.ceil(1 + 0.1 * (draws - 1)))]
    last = traces[..., (draws - 1) // 2 :]
    difference = (first.mean(axis=2) - last.mean(axis=2)).sum(axis=1)
    variance = (_variance_of_mean(first) + _variance_of_mean(last)).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(_is_constant(traces), 0.0, difference / np.sqrt(variance))


def autocorrelation(values: Draws, lags: int = 40) -> Floats:
    """[lag, quantity] for lags 0 to `lags`, or as far as the draws go: the mean over chains."""
    traces = _by_quantity(values)
    covariance = _autocovariance(traces)[..., : lags + 1]
    moves = np.ptp(traces, axis=2, keepdims=True) > 0
    correlation = np.zeros_like(covariance)
    np.divide(covariance, covariance[..., :1], out=correlation, where=moves)
    correlation[..., 0] = 1
    return np.asarray(correlation.mean(axis=1).T)


def _by_quantity(values: Draws) -> Floats:
    return np.ascontiguousarray(values.transpose(2, 0, 1), dtype=np.float64)


def _split_chains(values: Draws) -> Floats:
    half = values.shape[1] // 2
    return _by_quantity(np.concatenate([values[:, :half], values[:, -half:]]))


def _is_constant(traces: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.ptp(traces, axis=(1, 2)) == 0)


def _normal_scores(traces: Floats) -> Floats:
    """Each draw's Normal quantile by its rank over all chains. Ties share their mean rank."""
    quantities, chains, draws = traces.shape
    size = chains * draws
    order = traces.reshape(quantities, size).argsort() + size * np.arange(quantities)[:, None]
    ordered = traces.ravel()[order]
    starts_tie = np.ones(ordered.shape, dtype=bool)
    starts_tie[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    first = np.flatnonzero(starts_tie)
    tied = np.diff(first, append=traces.size)
    scores = np.empty(traces.size)
    scores[order.ravel()] = _half_rank_scores(size)[2 * (first % size) + tied - 1].repeat(tied)
    return scores.reshape(traces.shape)


@lru_cache(maxsize=4)
def _half_rank_scores(size: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, ..., size."""
    from statistics import NormalDist

    shares = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float64)


def _scale_reduction(traces: Floats) -> Floats:
    draws = traces.shape[2]
    between = traces.mean(axis=2).var(axis=1, ddof=1)
    within = traces.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.sqrt(between / within + (draws - 1) / draws))


def _autocovariance(traces: Floats) -> Floats:
    draws = traces.shape[-1]
    padded = 1 << (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(traces - traces.mean(axis=-1, keepdims=True), padded)
    sums = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, padded)
    return np.asarray(sums[..., :draws] / draws)


def _autocorrelation_time(correlation: Floats) -> Floats:
    """Geyer's initial monotone sequence: sum pairs of lags while they stay positive."""
    last = max((correlation.shape[1] - 3) // 2, 0)
    even, odd = correlation[:, 0 : 2 * last + 2 : 2], correlation[:, 1 : 2 * last + 2 : 2]
    pairs = even + odd
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    summed[:, last] = False
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=summed)
    # The even lag of the first pair left out lowers the variance for antithetic chains.
    stop = np.arange(len(pairs)), summed.sum(axis=1)
    remainder = np.where((even[stop] > 0) | (pairs[stop] >= 0), even[stop], 0)
    return np.asarray(2 * total - 1 + remainder)


def _variance_of_mean(traces: Floats) -> Floats:
    """The spectral density at zero over the length, from the autoregression with the best AIC.

    The Levinson-Durbin recursion solves the Yule-Walker equations of every order in turn.
    """
    draws = traces.shape[-1]
    most = min(draws - 1, int(10 * np.log10(draws)))
    covariance = _autocovariance(traces)
    weights = np.zeros((*traces.shape[:-1], most))
    noise = covariance[..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        best_aic, density = draws * np.log(noise), noise * draws / (draws - 1)
        for order in range(1, most + 1):
            earlier = weights[..., : order - 1]
            explained = (earlier * covariance[..., order - 1 : 0 : -1]).sum(axis=-1)
            partial = (covariance[..., order] - explained) / noise
            earlier -= partial[..., None] * earlier[..., ::-1]
            weights[..., order - 1] = partial
            noise = noise * (1 - partial**2)
            aic = draws * np.log(noise) + 2 * order
            at_zero = noise * draws / (draws - order - 1) / (1 - weights.sum(axis=-1)) ** 2
            density = np.where(aic < best_aic, at_zero, density)
            best_aic = np.fmin(aic, best_aic)
    return np.asarray(density / draws)
