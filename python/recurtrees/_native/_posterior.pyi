from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from recurtrees._base.arrays import Floats, Indices
from recurtrees._runtime.execution import Job
from recurtrees.bart import posterior
from recurtrees.bart.curves import Request
from recurtrees.bart.native import Summary
from recurtrees.bart.simulation import Simulation

class _Estimates(TypedDict):
    events: Floats
    p_event: Floats
    p_death: Floats
    stay_time: Floats
    count_lower: Indices
    count_upper: Indices

class _CohortMeans(TypedDict):
    events: Floats
    time_alive: Floats

class _Explanation(TypedDict):
    baseline: float
    contributions: Floats

class _NestedPair(TypedDict):
    variable: int
    other: int
    splits: int
    draws: int

class _SplitCounts(TypedDict):
    splits: Indices
    pairs: list[_NestedPair]

class Posterior:
    def __new__(
        cls, job: Job, arrays: posterior.Posterior, formula_covariates: Sequence[int]
    ) -> Posterior: ...
    def curves(self, job: Job, request: Request, summary: Summary) -> Floats: ...
    def log_mean_exp(self, job: Job, request: Request) -> Floats: ...
    def cohort_means(self, job: Job, request: Request) -> Floats: ...
    def simulate(
        self, job: Job, simulation: Simulation, summary: Summary, details: bool
    ) -> _Estimates: ...
    def simulate_cohort(self, job: Job, simulation: Simulation) -> _CohortMeans: ...
    def explain(
        self, job: Job, simulation: Simulation, shares: NDArray[np.float32], bins: list[int]
    ) -> _Explanation: ...
    def split_counts(self) -> _SplitCounts: ...

def gamma_quantiles(shapes: Floats, share: float) -> Floats: ...
