"""Score tests of whether each covariate's ratio changes with time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Job
from recurtrees._stats.normal import chi_square_tail
from recurtrees.cox.estimate import Estimate
from recurtrees.cox.formulation import Rows
from recurtrees.cox.problem import Problem
from recurtrees.features.design import Terms

TRANSFORMS = ("km", "identity", "log")
GLOBAL = "GLOBAL"
# Directions with less than this share of the terms' information have none but for rounding.
NO_INFORMATION = 1e-11
OTHER_DATA = "This is not the data that the model was fitted to. Pass the same cohort."


class Transform(NamedTuple):
    time: Floats
    value: Floats

    @staticmethod
    def of(rows: Rows, name: str) -> "Transform":
        """From 1 to 2 over the times of events. Neither shift nor scale changes the tests."""
        happened = rows.events > 0
        time, place = np.unique(rows.stop[happened], return_inverse=True)
        if name == "km":
            entered, left = (np.searchsorted(np.sort(x), time) for x in (rows.start, rows.stop))
            hazard = np.bincount(place, rows.events[happened]) / (entered - left).clip(1)
            value = 1 - np.append(1, np.cumprod(1 - hazard.clip(max=1))[:-1])
        else:
            value = np.log(time.clip(np.finfo(float).tiny)) if name == "log" else time
        return Transform(time, 1 + (value - value[0]) / ((value[-1] - value[0]) or 1))


def proportionality_tests(
    problem: Problem, terms: Terms, fitted: Estimate, transform: str, running: Job
) -> pl.DataFrame:
    if not problem.rows.events.any():
        raise DataError(OTHER_DATA)
    by_time = Transform.of(problem.rows, transform)
    found = _native.cox_time_scores(
        problem.rows, problem.design(terms), fitted.coefficients, by_time, running
    )
    if not np.isclose(found["log_likelihood"], fitted.log_likelihood, rtol=1e-9, atol=1e-9):
        raise DataError(OTHER_DATA)
    # Each timed term's score, less its regression on those of the fitted terms.
    count, information = len(terms.scale), found["information"]
    plain = np.linalg.pinv(information[:count, :count], NO_INFORMATION, hermitian=True)
    efficient = np.hstack([-information[count:, :count] @ plain, np.eye(count)])
    score, floor = efficient @ found["score"], NO_INFORMATION * information.max(initial=0)
    model, robust = (efficient @ x @ efficient.T for x in (information, found["clustered"]))

    variables = np.array(terms.variables)
    tested = [(x.name, variables == x.name) for x in terms.codings]
    rows = [
        (name, *_test(score, model, own, floor), *_test(score, robust, own, floor)[::2])
        for name, own in [*tested, (GLOBAL, np.ones(count, np.bool_))]
    ]
    schema = {"variable": pl.String, "chisq": pl.Float64, "df": pl.Int64, "p_value": pl.Float64}
    schema |= {"chisq_robust": pl.Float64, "p_robust": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def _test(
    score: Floats, variance: Floats, own: np.ndarray, floor: float
) -> tuple[float | None, int, float | None]:
    """The chi-square, its degrees of freedom and its p-value."""
    variances, axes = np.linalg.eigh(variance[np.ix_(own, own)])
    kept = variances > floor
    if not (df := int(kept.sum())):
        return None, 0, None
    chisq = float(((score[own] @ axes[:, kept]) ** 2 / variances[kept]).sum())
    return chisq, df, chi_square_tail(chisq, df)
