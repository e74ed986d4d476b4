"""The quantities that are watched for convergence, and the verdict on them."""

import math

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import ConvergenceWarning, warn
from recurtrees._runtime.execution import Execution
from recurtrees._stats import convergence
from recurtrees.bart import tuning
from recurtrees.bart.curves import Curves
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.settings import MAX_CHAINS, Settings
from recurtrees.data.event_data import EventData

COHORT_MEAN, SUBJECT, MEDIAN_SUBJECT = "cohort mean", "subject", "median subject"
MAIN = "events"
MOST_RHAT = 1.05
LEAST_ESS = 100
# From so many chains, the spread of their means is a better guide than their autocorrelation.
MANY_CHAINS = 8


def watched_traces(
    posterior: Posterior, data: EventData, cohort_means: Floats, execution: Execution
) -> dict[str, Floats]:
    """[chain, draw] of the final cumulative intensity: the cohort's mean, and a spread of subjects
    by number, not by id."""
    last = data.subjects.height - 1
    rows = np.unique(np.linspace(0, last, tuning.WATCHED_SUBJECTS).round().astype(np.int64))
    finals = Curves(posterior, execution).final_draws(data.take(rows))
    subjects = {f"{SUBJECT} {k + 1}": finals[:, :, k].copy() for k in range(len(rows))}
    return {COHORT_MEAN: cohort_means, **subjects}


def stacked(traces: dict[str, Floats]) -> Floats:
    """[chain, draw, quantity]."""
    return np.stack(list(traces.values()), axis=2)


def _ess(values: Floats) -> Floats:
    many = len(values) >= MANY_CHAINS
    return convergence.ess_between_chains(values) if many else convergence.ess(values)


def typical_ess(traces: dict[str, Floats]) -> float:
    """The median subject's."""
    return float(np.median(_ess(stacked(traces)[:, :, 1:])))


def mixing(model: str, traces: dict[str, Floats]) -> pl.DataFrame:
    """A row for each trace of the main model; for another, its cohort mean and median subject.

    Figures are null if the run is too short to tell.
    """
    values = stacked(traces)
    ess, sd = _ess(values), values.std(axis=(0, 1))
    table = pl.DataFrame(
        {
            "quantity": list(traces),
            "rhat": convergence.rhat(values),
            "ess": ess,
            "geweke_z": convergence.geweke_z(values),
            "nested_rhat": convergence.nested_rhat(values, tuning.GROUPS),
            "mcse": sd / np.sqrt(ess),
            "relative_mcse": sd / np.sqrt(ess) / values.mean(axis=(0, 1)).clip(min=1e-300),
        }
    ).fill_nan(None)
    if model == MAIN:
        return table
    return headline(table).with_columns(pl.col("quantity") + f", {model}")


def headline(table: pl.DataFrame) -> pl.DataFrame:
    """With the main model's subjects replaced by their median."""
    subject = pl.col("quantity").str.starts_with(SUBJECT)
    median = table.filter(subject).select(
        pl.lit(MEDIAN_SUBJECT).alias("quantity"), pl.exclude("quantity").median()
    )
    rest = table.filter(~subject)
    return pl.concat([rest[:1], median, rest[1:]])


def describe(row: dict[str, float | None]) -> str:
    nested, ess = row.get("nested_rhat"), row["ess"]
    if row["rhat"] is None or ess is None:
        return "too few draws"
    found = f"R-hat {row['rhat']:.3f}" if nested is None else f"nested R-hat {nested:.3f}"
    return f"{found}, ESS {ess:,.0f}"


def precision(table: pl.DataFrame) -> str:
    """In plain words, for the model whose subjects' estimates are least precise."""
    rows = headline(table).filter(pl.col("quantity").str.starts_with(MEDIAN_SUBJECT))
    if rows["ess"].has_nulls():
        return "unknown: too few draws"
    share = rows.select(pl.col("ess").min() ** -0.5).item()
    found = f"another seed moves a subject's estimate by about {share:.0%} of its posterior sd"
    main = rows.row(0, named=True).get("relative_mcse")
    if not main:
        return found
    digits = max(round(-math.log10(2 * main)) + 1, 1) if main < 0.1 else 0
    return f"trust {digits} significant digit{'s' * (digits != 1)}; {found}"


def warn_unless_converged(table: pl.DataFrame, settings: Settings, link: str) -> None:
    rows = headline(table)
    settled, precise = pl.col("nested_rhat") <= MOST_RHAT, pl.col("ess") >= LEAST_ESS
    # One trace's ESS is too noisy to judge by, so cohort means answer only for the warm-up.
    is_mean = pl.col("quantity").str.starts_with(COHORT_MEAN)
    poor = rows.filter(~(settled & (precise | is_mean)).fill_null(False))
    if poor.is_empty():
        return
    found = "; ".join(f"{row['quantity']}: {describe(row)}" for row in poor.iter_rows(named=True))
    ess = min(ess or 1.0 for ess in poor["ess"])
    factor = int(np.clip(np.ceil(2 * LEAST_ESS / ess), 2, 16))
    chains = min(max(settings.chains * factor, MANY_CHAINS), MAX_CHAINS)
    advice = (
        f"Refit with `chains={chains}, warmup={max(2 * settings.warmup, 200)}, "
        f"draws={max(settings.draws, 20)}, thin={2 * settings.thin}`"
    )
    if link != "cloglog":
        advice += ', or with `link="cloglog"`, which mixes far faster for rare events'
    warn(f"The chains have not converged ({found}). {advice}.", ConvergenceWarning)
