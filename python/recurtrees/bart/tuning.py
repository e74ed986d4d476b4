"""The numbers that were chosen by measurement. Rust's are in `tuning.rs`."""

import os
from typing import NamedTuple

import numpy as np


def _try(name: str, default: float) -> int:
    return type(default)(os.environ.get(name, default))  # type: ignore[return-value]


TREES = 50
IMPUTER_TREES = 30
IMPUTER_DRAWS = 20
DOSE_BANDS = 5

SINCE_CUTS = _try("SINCE", 11)
SHORTEST_GAP, LONGEST_WAIT = 0.02, 0.99
WINDOW_STEPS = _try("WSTEPS", 8)
WINDOW_CUTS = _try("WCUTS", 4)
EVERY_TICK = 64
RESULT_TIMES = 64

GROUPS = _try("STARTS", 8)
KEPT_DRAWS = 512
WATCHED_SUBJECTS = 50
ROUND_SECONDS = 5.0


def time_steps(subjects: int) -> int:
    most = _try("TSTEPS", 32)
    return int(np.clip(64 * (2500 / subjects) ** 0.4, 12, most))


class Tables(NamedTuple):
    rows: int
    segments: int


def tables(link: str) -> Tables | None:
    return Tables(_try("TROWS", 200_000), _try("TSEGS", 20_000)) if link == "cloglog" else None


def sweep_seconds(rows: int) -> float:
    return (rows + 20_000) * 1e-8


class Effort(NamedTuple):
    chains: int
    most_chains: int
    warmup: int
    draws: int
    thin: int
    segment_passes: int
    ess: float


def default_effort(role: str, link: str, rows: int, row_share: float) -> Effort:
    if link != "cloglog":
        thin = max(1, round((60 if link == "probit" else 30) * min(1.0, (50_000 / rows) ** 0.35)))
        return Effort(8, 16, 500 + 25 * thin, 64, 2 * thin, 1, 200)
    if role != "main":
        return Effort(8, 16, 100, 32, 3, 3, 100)
    return Effort(8, 48, 128, 64, 2, 3, 250)
