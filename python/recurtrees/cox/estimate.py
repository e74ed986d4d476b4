"""One partial-likelihood fit, on standardised terms."""

from dataclasses import dataclass

import polars as pl

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import run_starts
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Job
from recurtrees.cox.layout import Rows


@dataclass(frozen=True, eq=False)
class Hazard:
    """Stratum `s` owns `strata[s]:strata[s + 1]`, which opens with zero at minus infinity."""

    strata: Indices
    time: Floats
    cumulative: Floats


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


def estimate(
    table: pl.DataFrame,
    rows: Rows,
    x: Floats,
    terms: list[str],
    running: Job,
    *,
    ridge: float,
    hazard: str = "breslow",
    robust_baseline: bool = False,
) -> Estimate:
    """`table` gives each pattern's subject. `hazard` is "breslow" or "efron"."""
    memory.require(
        8 * (len(terms) + 4) * (2 * len(x) + 4 * int((rows.events > 0).sum())),
        f"A Cox model with {len(terms):,} terms",
        "Use fewer covariates.",
    )
    subject = table["subject"].to_numpy()[run_starts(table["pattern"].to_numpy())]
    fields = _native.cox_fit(rows, (x, subject, terms), ridge, robust_baseline, running)
    hazards = {name: fields.pop(name) for name in ("breslow", "efron")}
    baseline = Hazard(fields.pop("strata"), fields.pop("time"), hazards[hazard])
    return Estimate(hazard=baseline, **fields)
