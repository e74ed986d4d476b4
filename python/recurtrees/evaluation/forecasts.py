"""Scores for a forecast's chance of at least one event."""

import numpy as np
import polars as pl

from recurtrees._base.arguments import number_between
from recurtrees._base.arrays import Floats, SpellArrays
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import run_ends, run_starts
from recurtrees._tables.clock import elapsed
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import At, EventData
from recurtrees.evaluation.predictions import Predictor
from recurtrees.evaluation.squared_error import Cohort


def forecast_outcomes(
    predictor: Predictor, data: EventData, horizon: float | None, at: At
) -> tuple[Floats, SpellArrays, float]:
    """p_event, what followed and the horizon, for the subjects observed just after `at`.

    Each has one spell from 0, which ends at its first event, at death or the horizon (all three
    marked as `death`, since they settle the outcome), or at exit or a gap (censored).
    """
    if horizon is None or at is None:
        raise DataError(
            "Scoring a forecast needs both `horizon` and `at`, a time within follow-up: "
            "nothing is observed after exit."
        )
    horizon = number_between("horizon", horizon, 0)
    subjects, outcomes = _first_outcomes(data, data.times_of(at), horizon)
    forecast = predictor.call("forecast", data, horizon=horizon, at=at)
    ids = data.subjects.select(pl.col("id").gather(subjects))
    chances = ids.join(forecast, "id", "left", maintain_order="left")["p_event"].to_numpy()
    if len(chances) != len(subjects) or not ((chances >= 0) & (chances <= 1)).all():
        raise DataError("`forecast` must give one `p_event` for each subject observed after `at`.")
    return chances.astype(np.float64), outcomes, horizon


def _first_outcomes(data: EventData, at: Floats, horizon: float) -> tuple[pl.Series, SpellArrays]:
    spells, subject = spell_arrays(data), data.spells["subject"].to_numpy()
    last = run_ends(run_starts(subject))
    observed = (spells.start <= at[subject]) & (at[subject] < spells.stop)
    is_scored = np.bincount(subject[observed], minlength=len(at)) > 0
    if not is_scored.any():
        raise DataError("No subject is under observation just after `at`.")
    interrupted = (spells.events > 0) | last | (np.roll(spells.start, -1) > spells.stop)
    ends = np.flatnonzero(interrupted & (spells.stop > at[subject]) & is_scored[subject])
    ends = ends[run_starts(subject[ends])]
    wait = elapsed(spells.stop[ends], at[subject[ends]])
    had_event = (spells.events[ends] > 0) & (wait <= horizon)
    settled = had_event | (wait >= horizon) | (last[ends] & spells.death[subject[ends]])
    outcomes = SpellArrays(
        np.arange(len(ends) + 1, dtype=np.uint32),
        np.zeros(len(ends)),
        np.minimum(wait, horizon),
        had_event.astype(np.uint32),
        np.ones(len(ends), np.bool_),
        settled,
    )
    return pl.Series(subject[ends]), outcomes


def forecast_scores(
    predictor: Predictor, data: EventData, horizon: float | None, at: At
) -> dict[str, float | None]:
    """AUC and Brier score, with each settled outcome weighted by 1 / (chance of being seen)."""
    chances, outcomes, horizon = forecast_outcomes(predictor, data, horizon, at)
    settled = outcomes.death
    if not settled[outcomes.stop == outcomes.stop.max()].all():
        raise DataError(
            f"No subject stays under observation without an event for the whole horizon of "
            f"{horizon:g}; the longest does for {outcomes.stop.max():g}. Shorten `horizon`."
        )
    weights = Cohort(outcomes, predictor.threads).weight_at(outcomes.stop[settled])
    chances, happened = chances[settled], outcomes.events[settled]
    rank = np.unique(chances, return_inverse=True)[1]
    cases, controls = (np.bincount(rank, weights * kind) for kind in (happened, 1 - happened))
    pairs = cases.sum() * controls.sum()
    return {
        "auc": float(cases @ (controls.cumsum() - controls / 2) / pairs) if pairs else None,
        "brier": float(np.average((happened - chances) ** 2, weights=weights)),
    }
