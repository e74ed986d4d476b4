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
# The share of the posterior variance that may be owed to the chains' starts, or to drift.
MOST_UNSETTLED = 0.1
# The shift from the chains' first halves to their second that counts as drift, in posterior sd, and
# how many standard errors it must be.
MOST_DRIFT, DRIFT_ERRORS = 0.2, 2
# From so many chains, the spread of their means is a better guide than their autocorrelation.
MANY_CHAINS = 8


def watched_traces(
    posterior: Posterior, data: EventData, cohort_means: Floats, execution: Execution
) -> dict[str, Floats]:
    """[chain, draw] of the final cumulative intensity: the cohort's mean, and these few subjects'
    by number, not by id."""
    finals = Curves(posterior, Execution(execution.threads)).final_draws(data)
    subjects = {f"{SUBJECT} {k + 1}": finals[:, :, k].copy() for k in range(finals.shape[2])}
    return {COHORT_MEAN: cohort_means, **subjects}


def stacked(traces: dict[str, Floats]) -> Floats:
    """[chain, draw, quantity]."""
    return np.stack(list(traces.values()), axis=2)


def _ess(values: Floats) -> Floats:
    many = len(values) >= MANY_CHAINS
    return convergence.ess_between_chains(values) if many else convergence.ess(values)


def typical_ess(traces: dict[str, Floats]) -> float:
    """That of the subjects' mean squared Monte Carlo error."""
    return float(1 / np.mean(1 / _ess(stacked(traces)[:, :, 1:])))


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
    digits = max(round(-math.log10(2 * main)), 1) if main < 0.1 else 0
    return f"trust {digits} significant digit{'s' * (digits != 1)}; {found}"


def _drifts(traces: dict[str, Floats]) -> bool:
    """Pairing each chain with itself sees a drift that the chains' differences hide from R-hat."""
    values = stacked(traces)[:, :, 1:]
    if len(values) < tuning.GROUPS:
        return False
    first, second = (half.mean(axis=1) for half in np.array_split(values, 2, axis=1))
    shifts = (second - first) / values.std(axis=(0, 1)).clip(min=1e-300)
    square, noise = (
        np.mean(shifts.mean(axis=0) ** 2),
        shifts.var(axis=0, ddof=1).mean() / len(values),
    )
    return bool(square - noise > MOST_DRIFT**2 and square > DRIFT_ERRORS**2 * noise)


def complaint(
    model: str, traces: dict[str, Floats], table: pl.DataFrame, least_ess: float
) -> str | None:
    """What is wrong with one model's traces and its rows of `mixing`, if anything."""
    median = pl.col("quantity").str.starts_with(MEDIAN_SUBJECT)
    row = headline(table).filter(median & pl.col("ess").is_not_null()).to_dicts()
    if not row or row[0]["nested_rhat"] is None:
        return f"{model}: too few draws"
    # Even at convergence, the means of the groups' halves differ by their Monte Carlo error,
    # and from so few groups that is itself known only to about a half.
    unsettled = row[0]["nested_rhat"] ** 2 - 1 - 1.5 * 2 * tuning.GROUPS / row[0]["ess"]
    if unsettled > MOST_UNSETTLED or _drifts(traces):
        return f"{model}: {describe(row[0])}, so the warm-up is too short"
    return f"{model}: {describe(row[0])}" if row[0]["ess"] < least_ess else None


def warn_of(complaints: list[str], settings: Settings, link: str) -> None:
    if not complaints:
        return
    chains = min(max(2 * settings.chains, 2 * MANY_CHAINS), MAX_CHAINS)
    draws = max(settings.draws, 25)
    thin = math.ceil(max(2 * settings.draws * settings.thin, 100) / draws)
    longer = f"warmup={max(2 * settings.warmup, 200)}, draws={draws}, thin={thin}"
    advice = f"Refit with `chains={chains}, {longer}`"
    if link != "cloglog":
        advice += ', or with `link="cloglog"`, which mixes far faster for rare events'
    message = (
        f"The chains have not converged, and few digits can be trusted ({'; '.join(complaints)})"
    )
    warn(f"{message}. {advice}.", ConvergenceWarning)
