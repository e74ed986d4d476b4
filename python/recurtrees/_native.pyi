from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurtrees.bart.curves import Request
from recurtrees.bart.forecast import Simulation
from recurtrees.bart.imputer import Imputer
from recurtrees.bart.layout import CohortArrays, Layout
from recurtrees.bart.posterior import TreeDraws
from recurtrees.bart.settings import Settings as BartSettings
from recurtrees.cox.estimate import Estimate as CoxEstimate
from recurtrees.cox.layout import Rows as CoxRows
from recurtrees.cox.process import Process as CoxProcess
from recurtrees.data.arrays import Bins, Floats, Indices, SpellArrays
from recurtrees.forest.cohort import ForestCohort
from recurtrees.forest.growth import Settings
from recurtrees.runtime import Job

def available_memory() -> int: ...
def cut_points(sorted: Floats, most: int, by_quantile: bool) -> Floats: ...
def bin_numbers(values: Floats, cuts: Floats) -> Bins: ...

# Mean cumulative functions, Cox models and scores
def concordance(observed: Floats, predicted: Floats, tie_credit: float, job: Job) -> float: ...
def mean_functions(spells: SpellArrays, groups: Indices, count: int, job: Job) -> Floats: ...
def mean_tests(
    spells: SpellArrays,
    groups: Indices,
    count: int,
    form: tuple[bool, bool, bool],
    job: Job,
) -> list[tuple[int, int, float, float]]: ...
def cox_fit(
    rows: CoxRows,
    design: tuple[Floats, Indices, list[str]],
    ridge: float,
    robust_baseline: bool,
    job: Job,
) -> dict[str, Any]: ...
def cox_paths(
    fit: CoxEstimate,
    rows: CoxRows,
    subjects: tuple[Indices, Floats, Floats],
    times: Floats,
    tolerance: float,
    job: Job,
) -> tuple[Floats, Floats]: ...
def cox_means(
    process: CoxProcess,
    profile: tuple[Floats, Floats],
    log_risks: tuple[Floats, Floats],
    times: Floats,
    job: Job,
) -> Floats: ...

# Forest

def forest_grow(
    cohort: ForestCohort, settings: Settings, trees: tuple[int, int], job: Job
) -> list[Bins]: ...
def forest_curves(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    times: Floats,
    out_of_bag_seed: int | None,
    job: Job,
) -> Floats: ...
def forest_cohort_mean(
    trees: tuple[Bins, ...], cohort: ForestCohort, times: Floats, job: Job
) -> Floats: ...
def forest_concordances(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    rates: Floats,
    seed: int,
    sizes: list[int],
    job: Job,
) -> list[float]: ...
def forest_importance(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    rates: Floats,
    seed: int,
    shuffle_seed: int,
    job: Job,
) -> list[float]: ...
def forest_residuals(cohort: ForestCohort, job: Job) -> Floats: ...
def forest_bootstrap(seed: int, tree: int, subjects: int) -> Bins: ...
def forest_nodes(tree: Bins) -> Indices: ...

# BART

EPOCH: int
SAMPLER_VERSION: int

def instruction_set() -> str: ...

class Sampler:
    def __init__(
        self,
        job: Job,
        layout: Layout,
        cohort: CohortArrays,
        outcome: tuple[bool, float],
        settings: BartSettings,
        table_units: int,
    ) -> None: ...
    def advance(
        self, job: Job, chains: list[tuple[int, bytes | None]], until: int, at_once: int
    ) -> list[dict[str, Any]]: ...

class Posterior:
    def __init__(
        self,
        job: Job,
        layout: Layout,
        events: TreeDraws,
        deaths: TreeDraws | None,
        trees: int,
        chosen: list[int],
    ) -> None: ...
    def curves(self, job: Job, request: Request, level: float | None) -> Floats: ...
    def log_mean_exp(self, job: Job, request: Request) -> Floats: ...
    def cohort_means(self, job: Job, request: Request) -> Floats: ...
    def expected_events(self, job: Job, simulation: Simulation) -> Floats: ...
    def forecast(self, job: Job, simulation: Simulation, level: float | None) -> Floats: ...
    def split_counts(self) -> tuple[Indices, list[tuple[tuple[int, int], tuple[int, int]]]]: ...

# Imputation

def impute_table(
    job: Job, cohort: CohortArrays, sizes: tuple[int, int, int], seed: int
) -> list[list[tuple[NDArray[np.float32], float]]]: ...
def complete_cohort(
    job: Job, cohort: CohortArrays, imputer: Imputer, seed: int
) -> list[list[Bins]]: ...
