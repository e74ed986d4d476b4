"""One partial-likelihood fit, on standardised terms."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees.cox.formulation import Rows


class Design(NamedTuple):
    x: Floats
    subject: Indices
    """Of each row of `x`, ascending."""
    terms: list[str]


class Method(NamedTuple):
    ridge: float
    robust_baseline: bool = False
    on_grid: bool = False
    """Times are those of a grid, with at most one event each for a subject."""


@dataclass(frozen=True, eq=False)
class Hazard:
    """Stratum `s` owns `strata[s]:strata[s + 1]`, which opens with zero at minus infinity."""

    strata: Indices
    time: Floats
    cumulative: Floats

    def part(self, index: int, parts: int) -> "Hazard":
        """One of equally long runs of strata."""
        size = (len(self.strata) - 1) // parts
        strata = self.strata[index * size : (index + 1) * size + 1]
        own = slice(strata[0], strata[-1])
        return Hazard(strata - strata[0], self.time[own], self.cumulative[own])


@dataclass(frozen=True, eq=False)
class Estimate:
    """The fields after `hazard` are the running sums behind its standard errors."""

    coefficients: Floats
    covariance: Floats
    robust_covariance: Floats
    null_log_likelihood: float
    log_likelihood: float
    hazard: Hazard
    variance: Floats
    slope: Floats
    excess: Floats
    cross: Floats

    def with_floored_errors(self) -> "Estimate":
        """With a robust covariance that is in no direction smaller than the model's.

        The sandwich is built from residuals, so it vanishes for a level without events, which only
        a ridge makes estimable.
        """
        variances, axes = np.linalg.eigh(self.covariance)
        roots = np.sqrt(variances.clip(np.finfo(float).eps * variances.max(initial=0)))
        whitened = (axes / roots).T @ self.robust_covariance @ (axes / roots)
        ratios, directions = np.linalg.eigh(whitened)
        factor = (axes * roots) @ directions * np.sqrt((1 - ratios).clip(0))
        return replace(self, robust_covariance=self.robust_covariance + factor @ factor.T)


class Solution(NamedTuple):
    estimate: Estimate
    """With Breslow's baseline."""
    efron: Hazard
    """exp(-this) is a survival curve under ties too."""
    grouped: Hazard | None
    """The baseline in grouped time, if Breslow's gives chances above one on the grid."""


def solve(rows: Rows, design: Design, method: Method, execution: Execution) -> Solution:
    memory.require(
        8 * (len(design.terms) + 4) * (2 * len(design.x) + 4 * int((rows.events > 0).sum())),
        f"A Cox model with {len(design.terms):,} terms",
        "Use fewer covariates.",
    )
    with execution.job(label="Fitting") as running:
        fields = _native.cox_fit(rows, design, method, running)
    slots, grouped = (fields.pop("strata"), fields.pop("time")), fields.pop("grouped")
    breslow, efron = (Hazard(*slots, fields.pop(name)) for name in ("breslow", "efron"))
    estimate = Estimate(hazard=breslow, **fields)
    return Solution(estimate, efron, None if grouped is None else Hazard(*slots, grouped))
