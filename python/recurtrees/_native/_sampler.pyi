from typing import Any

import numpy as np
from numpy.typing import NDArray
from recurtrees._base.arrays import Bins
from recurtrees._runtime.execution import Job
from recurtrees.bart.chains import Problem, Start
from recurtrees.bart.imputer import Imputer
from recurtrees.bart.layout import CohortArrays
from recurtrees.imputation.tables import Run

EPOCH: int
SAMPLER_VERSION: int

def instruction_set() -> str: ...

class Sampler:
    def __init__(self, job: Job, problem: Problem) -> None: ...

def advance_chains(job: Job, starts: list[Start], at_once: int) -> list[dict[str, Any]]: ...
def impute_table(
    job: Job, cohort: CohortArrays, run: Run
) -> list[list[tuple[NDArray[np.float32], float]]]: ...
def complete_cohort(
    job: Job, cohort: CohortArrays, imputer: Imputer, seed: int
) -> list[list[Bins]]: ...
