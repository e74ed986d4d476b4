from typing import Any

from recurtrees._base.arrays import Floats, Indices, SpellArrays
from recurtrees._runtime.execution import Job
from recurtrees.cox.estimate import Estimate as CoxEstimate
from recurtrees.cox.layout import Rows as CoxRows
from recurtrees.cox.process import Process as CoxProcess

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
