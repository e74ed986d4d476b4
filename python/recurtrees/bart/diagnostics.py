"""The quantities that are watched for convergence, and the verdict on them."""

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import ConvergenceWarning, warn
from recurtrees._stats import convergence
from recurtrees.bart.curves import Curves
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.settings import Settings
from recurtrees.data.event_data import EventData

WATCHED_SUBJECTS = 50
COHORT_MEAN, SUBJECT, DEATH = "cohort mean", "subject", "death"
MOST_RHAT = 1.05
LEAST_ESS = 100
SWEEP_OVERHEAD_ROWS = 20_000


def watched_traces(
    posterior: Posterior, data: EventData, expected: dict[str, Floats], threads: int | None
) -> dict[str, Floats]:
    """[chain, draw] of the final cumulative intensity: the cohort's mean, and a spread of subjects
    by number, not by id. With deaths, also the cohort's mean cumulative hazard of death."""
    subjects = data.subjects.height
    rows = np.unique(np.linspace(0, subjects - 1, WATCHED_SUBJECTS).round().astype(np.int64))
    finals = Curves(posterior, threads, False).final_draws(data.take(rows))
    traces = {COHORT_MEAN: expected["events"] / subjects}
    if "deaths" in expected:
        traces[f"{COHORT_MEAN}, {DEATH}"] = expected["deaths"] / subjects
    return traces | {f"{SUBJECT} {k + 1}": finals[:, :, k].copy() for k in range(len(rows))}


def stacked(traces: dict[str, Floats]) -> Floats:
    """[chain, draw, quantity]."""
    return np.stack(list(traces.values()), axis=2)


def mixing(traces: dict[str, Floats]) -> pl.DataFrame:
    """quantity, rhat, ess. They are null if the run is too short to tell."""
    values = stacked(traces)
    columns = {"rhat": convergence.rhat(values), "ess": convergence.ess(values)}
    return pl.DataFrame({"quantity": list(traces), **columns}).fill_nan(None)


def geweke(traces: dict[str, Floats]) -> pl.Series:
    values = stacked(traces)
    return pl.Series(convergence.geweke_z(values)).fill_nan(None)


def headline(table: pl.DataFrame) -> pl.DataFrame:
    """The cohort means, and the median over the subjects."""
    subject = pl.col("quantity").str.starts_with(SUBJECT)
    median = table.filter(subject).select(
        pl.lit("median subject").alias("quantity"), pl.col("rhat", "ess").median()
    )
    return pl.concat([table.filter(~subject).select(median.columns), median])


def is_worth_doubling(table: pl.DataFrame, settings: Settings, rows: int) -> bool:
    """Whether a run of default length should go on for as long again. The more it would cost, the
    worse the mixing has to be. Cost is counted, not timed, so that a seed gives one answer."""
    _, rhat, ess = headline(table).row(-1)
    if rhat is None or ess is None:
        return False
    cost = (rows + SWEEP_OVERHEAD_ROWS) * settings.chains * settings.draws * settings.thin
    ample = rhat <= 1.008 and ess >= 0.55 * settings.chains * min(settings.draws, 500)
    return cost <= (0 if ample else 4e9 if rhat <= 1.015 else 15e9)


def describe(rhat: float | None, ess: float | None) -> str:
    return "too few draws" if rhat is None or ess is None else f"R-hat {rhat:.3f}, ESS {ess:,.0f}"


def warn_unless_converged(table: pl.DataFrame, posterior: Posterior) -> None:
    good = ((pl.col("rhat") <= MOST_RHAT) & (pl.col("ess") >= LEAST_ESS)).fill_null(False)
    poor = headline(table).filter(~good)
    if poor.is_empty():
        return
    settings = posterior.settings
    found = "; ".join(f"{name}: {describe(rhat, ess)}" for name, rhat, ess in poor.rows())
    ess = min(ess or 1.0 for ess in poor["ess"])
    factor = int(np.clip(np.ceil(4 * LEAST_ESS / ess), 2, 50))
    longer = f"draws={max(settings.draws * factor, 100)}"
    if settings.draws >= 250:
        longer = f"thin={settings.thin * factor}"
    advice = f"Refit with `{longer}, warmup={max(settings.warmup * min(factor, 4), 200)}`"
    if posterior.layout.link != "cloglog":
        advice += ', or with `link="cloglog"`, which mixes far faster for rare events'
    warn(f"The chains have not converged ({found}). {advice}.", ConvergenceWarning)
