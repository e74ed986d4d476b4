from typing import Any

from recurtrees._base.arrays import Floats
from recurtrees._runtime.execution import Job
from recurtrees.cox.counts import Risks as CoxRisks
from recurtrees.cox.estimate import Design as CoxDesign
from recurtrees.cox.estimate import Estimate as CoxEstimate
from recurtrees.cox.estimate import Method as CoxMethod
from recurtrees.cox.formulation import Rows as CoxRows
from recurtrees.cox.model import Histories as CoxHistories
from recurtrees.cox.process import Process as CoxProcess
from recurtrees.cox.proportionality import Transform as CoxTransform
from recurtrees.mean_function.curves import Groups, TestForm
from recurtrees.mean_function.negative_binomial import Counts

def concordance(observed: Floats, predicted: Floats, tie_credit: float, job: Job) -> float: ...
def mean_functions(groups: Groups, also: Floats, job: Job) -> dict[str, Any]: ...
def mean_estimates(
    groups: Groups, estimand: str, origin: float, times: Floats, job: Job
) -> dict[str, Floats]: ...
def mean_tests(groups: Groups, form: TestForm, job: Job) -> list[dict[str, float]]: ...
def negative_binomial_fit(counts: Counts, job: Job) -> dict[str, Any]: ...
def cox_fit(rows: CoxRows, design: CoxDesign, method: CoxMethod, job: Job) -> dict[str, Any]: ...
def cox_time_scores(
    rows: CoxRows, design: CoxDesign, coefficients: Floats, transform: CoxTransform, job: Job
) -> dict[str, Any]: ...
def cox_intensities(
    fit: CoxEstimate, histories: CoxHistories, times: Floats, job: Job
) -> dict[str, Floats]: ...
def cox_means(
    process: CoxProcess, risks: CoxRisks, times: Floats, paths: int, job: Job
) -> Floats: ...
