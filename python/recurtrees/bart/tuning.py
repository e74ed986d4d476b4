"""The numbers of the rows and of the run that were chosen by measurement, mostly on real cohorts.
The sampler's are in Rust's `tuning.rs`."""

from enum import Enum
from typing import NamedTuple

import numpy as np

IMPUTER_TREES = 30
IMPUTER_DRAWS = 20
"""Over all chains. Later calls complete a cohort once with each."""
DOSE_BANDS = 5

SINCE_CUTS = 9
SHORTEST_GAP, LONGEST_WAIT = 0.02, 0.99
"""The quantiles between which `since_event` is cut."""
LEAST_GAPS = 30
EVERY_TICK = 64
"""A follow-up of at most so many ticks may step at each."""
RESULT_TIMES = 64

SATURATING_RUN = 3
"""Ticks are saturated if most events follow one in each of so many ticks. Such an event says only
that the rate is high, not how high. Chains then move slowly, and a frailty takes the place of the
trees: in the paper's nonproportional simulation its intervals missed a third of the top risks."""
SATURATED_SLOWNESS = 5

WINDOW_STEPS = 6
MOST_WINDOW_SUBJECTS = 200_000

GROUPS = 4
"""Chains start from so many places."""
NEAR_ENOUGH = 0.72
"""No chains are added once the ESS, which is itself rough, is this share of what is wanted."""
WATCHED_SUBJECTS = 50
ROUND_SECONDS = 5.0


def time_steps(subjects: int) -> int:
    """Rows, and so time, grow with the steps. More of them fitted large real cohorts no better."""
    return int(np.clip(64 * (300 / subjects) ** 1.3, 12, 64))


def window_cuts(subjects: int, covariates: int) -> int:
    """Chains on different cuts into windows average away its luck, while cutting is cheap."""
    return int(np.clip(2_000_000 // (subjects * (covariates + 20)), 1, 8))


class Tables(NamedTuple):
    """The rows, and the segments, from which tables pay."""

    rows: int
    segments: int


def tables(link: str) -> Tables | None:
    """Under probit and logit they never pay, since it is the latents that hold the chain back."""
    return Tables(200_000, 20_000) if link == "cloglog" else None


def sweep_seconds(rows: int) -> float:
    """Roughly, on one core. Cost is counted, not timed, so that a seed gives one answer."""
    return (rows + 5000) * 1e-8


class Need(Enum):
    """The ESS at which a model has enough chains, the seconds after which it gets no more, and the
    ESS below which it is not to be trusted. At an ESS of 100 the Monte Carlo error is a tenth of
    the posterior sd."""

    MAIN = 170, 28.0, 100
    ENTRY = 150, 8.0, 25
    WINDOWS = 30, 4.0, 12
    DEATH = 25, 2.0, 12

    def __init__(self, enough_ess: float, seconds: float, least_ess: float) -> None:
        self.enough_ess, self.seconds, self.least_ess = enough_ess, seconds, least_ess


class Effort(NamedTuple):
    chains: int
    most_chains: int
    warmup: int
    draws: int
    thin: int
    segment_passes: int


def default_effort(need: Need, link: str, rows: int, variables: int, saturated: bool) -> Effort:
    """Many short chains. On real cohorts a chain soon settles on one of many equally good sums of
    trees and stays there, so another chain tells more than a longer one."""
    cost, is_inferential = sweep_seconds(rows), need in (Need.MAIN, Need.ENTRY)
    # Sparsity takes long to settle among many variables.
    is_wide = variables > 12
    if link != "cloglog":
        slowness = (60 if link == "probit" else 30) * min(1.0, (50_000 / rows) ** 0.35)
        thin = max(1, round(slowness * (4 if is_inferential else 1)))
        warmup, draws, passes = 500 + 12 * thin, 64, 1
    elif not is_inferential:
        # The model that forecasts must have time to find its few variables among hundreds.
        warmup = 300 if need is Need.WINDOWS and variables > 100 else 100
        draws, thin, passes = 32, 2 if cost < 0.0005 else 1, 4 if is_wide else 2
    elif cost > 0.005:
        # Only a few chains can be afforded, so each must be longer.
        warmup, draws, thin, passes = 200, 64, 2, 6
    else:
        slowness = SATURATED_SLOWNESS if saturated else 1
        seconds, longest = (0.14, 500) if is_wide else (0.1, 250)
        warmup = 25 * int(np.clip(seconds * slowness / cost, 125, longest * slowness) / 25)
        draws = 64 if cost < 0.0005 else 48
        thin = int(np.clip(0.001 * slowness / cost, 1, 4 * slowness))
        passes = 6 if is_wide and cost < 0.0005 else 3
    chain_seconds = cost * (warmup + draws * thin)
    first = 8 if chain_seconds < (20 if is_inferential else need.seconds / 12) else 4
    most = first * int(np.clip(need.seconds / chain_seconds / first, 1, draws // 4))
    return Effort(first, most, warmup, draws, thin, passes)
