from typing import Any

import numpy as np
from numpy.typing import NDArray
from recurtrees._base.arrays import Bins
from recurtrees._runtime.execution import Job
from recurtrees.bart.imputer import Imputer
from recurtrees.bart.layout import CohortArrays, Layout
from recurtrees.bart.settings import Settings as BartSettings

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

def impute_table(
    job: Job, cohort: CohortArrays, sizes: tuple[int, int, int], seed: int
) -> list[list[tuple[NDArray[np.float32], float]]]: ...
def complete_cohort(
    job: Job, cohort: CohortArrays, imputer: Imputer, seed: int
) -> list[list[Bins]]: ...
