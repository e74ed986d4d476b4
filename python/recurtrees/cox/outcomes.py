"""A cohort with death, the first event or a composite in the place of its events."""

from dataclasses import replace

import numpy as np
import polars as pl

from recurtrees._base.sorted_keys import run_ends, run_starts
from recurtrees.data.event_data import EventData
from recurtrees.data.history import with_history

OUTCOMES = {
    "events": "all events",
    "composite": "all events and death",
    "first_event": "the first event",
    "first_composite": "the first event or death",
    "death": "death",
}
SINGLE_OUTCOMES = ("first_event", "first_composite", "death")


def with_outcome(data: EventData, outcome: str) -> EventData:
    if outcome == "events":
        return data
    if outcome != "first_event":
        data = _counting_deaths(data, alone=outcome == "death")
    return _until_first_event(data) if outcome in SINGLE_OUTCOMES else data


def ends_in_death(data: EventData, subject: pl.Series) -> np.ndarray:
    """For rows that are sorted by subject and time, and reach every subject's exit."""
    owner = subject.to_numpy()
    return np.asarray(data.subjects["death"].to_numpy()[owner] & run_ends(run_starts(owner)))


def _counting_deaths(data: EventData, alone: bool) -> EventData:
    """A subject can die in a stay, so all observed time is at risk."""
    deaths = pl.Series(ends_in_death(data, data.spells["subject"])).cast(pl.UInt32)
    events = deaths if alone else deaths + data.spells["event"]
    # What followed the count of the real events is now a covariate like any other that changes.
    covariates = {name: replace(x, formula=None) for name, x in data.covariates.items()}
    return replace(
        data,
        subjects=data.subjects.with_columns(in_stay=False),
        spells=data.spells.with_columns(event=events, at_risk=True),
        covariates=covariates if alone else data.covariates,
    )


def _until_first_event(data: EventData) -> EventData:
    spells = with_history(data.spells).filter(prior_events=0).select(data.spells.columns)
    last = spells.filter(run_ends(run_starts(spells["subject"].to_numpy())))
    without = last["event"] == 0
    subjects = data.subjects.with_columns(pl.col("death", "in_stay") & without, exit=last["stop"])
    covariates = {
        name: replace(
            x, changes=x.changes.filter(x.changes["time"] < last["stop"][x.changes["subject"]])
        )
        for name, x in data.covariates.items()
    }
    spells = spells.with_columns(pl.col("event").clip(upper_bound=1)).rechunk()
    return replace(data, subjects=subjects, spells=spells, covariates=covariates)
