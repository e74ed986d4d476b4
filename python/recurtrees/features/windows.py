"""Follow-up cut into windows, on which a model learns to forecast the way that it is used.

In a window the covariates keep their values at its start, and time counts from there. Windows do
not overlap and their ends read nothing of the future, so together they are a partial likelihood.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions, count_before, keys_of, run_ends, run_starts
from recurtrees._tables.clock import Clock, elapsed
from recurtrees.data.cohort import Cohort, nominal_spells
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.history import History, history_at

# Lengths run from this share of the longest up to it, most densely midway on a log scale.
SHORTEST = 1 / 32
LONGEST_QUANTILE = 0.9
# Discharges that start a window: about so many for each subject, and at most this share of them.
DISCHARGES_A_SUBJECT, MOST_DISCHARGES = 0.5, 0.3
# How long an event still counts as recent, as shares of the longest window.
MEMORIES = {"short": 1 / 64, "medium": 1 / 16, "long": 1 / 4}

SUMMARIES = (
    "(time at start)",
    "(events so far)",
    "(time since event)",
    "(rate so far)",
    *(f"(recent events, {memory})" for memory in MEMORIES),
)
"""The covariates that carry a subject's past into a window."""


class Cut(NamedTuple):
    windows: EventData
    """Each as a subject, numbered from 0, with the covariates and the `SUMMARIES` at its start."""
    subject: Positions
    """Each window's row in the cohort's `subjects`."""
    start: Floats
    history: History
    """At each start, on the cohort's clock."""

    @property
    def last_event(self) -> Floats:
        """On each window's clock, so zero or less."""
        return elapsed(self.history.last_event, self.start)


@dataclass(frozen=True)
class Windows:
    longest: float
    mean_rate: float
    """Events per unit of time in training, towards which a short past's rate is shrunk."""

    @staticmethod
    def of(data: Cohort) -> "Windows":
        followed = (data.subjects["exit"] - data.subjects["entry"]).to_numpy()
        longest = float(np.quantile(followed[followed > 0], LONGEST_QUANTILE))
        return Windows(longest, float(data.spells["event"].sum() / followed.sum()))

    def starting_at(self, data: Cohort, subject: Positions, time: Floats) -> Cut:
        """Windows to forecast, from starts sorted by subject and time.

        Each has a nominal follow-up of (0, 1].
        """
        spells = nominal_spells(len(time))
        return self._assembled(data, subject, time, spells, np.zeros(len(time), np.bool_))

    def cut(self, data: Cohort, seed: int, number: int = 0, tick: float = 0.0) -> Cut:
        """One random cut of all follow-up. With a `tick`, lengths are whole numbers of it."""
        random = np.random.default_rng([seed, number])
        starts = np.concatenate([*self._renewals(data, tick, random), _discharges(data, random)])
        starts = np.unique(starts)
        spells = data.spells
        ends = keys_of(spells["subject"].to_numpy(), spells["stop"].to_numpy())
        stops = np.sort(np.concatenate([ends, starts]), kind="stable")
        stops = stops[run_starts(stops)]
        spell = count_before(ends, stops, inclusive=False).clip(max=spells.height - 1)
        observed = (stops.imag > spells["start"].to_numpy()[spell]) & (stops <= ends[spell])
        stops, spell = stops[observed], spell[observed]
        rows, first = spells[spell], run_starts(spell)
        window = count_before(starts, stops, inclusive=False) - 1
        opens, zero = run_starts(window), starts.imag[window]
        pieces = pl.DataFrame(
            {
                "subject": opens.cumsum(dtype=np.uint32) - 1,
                "start": elapsed(np.where(first, rows["start"], np.roll(stops.imag, 1)), zero),
                "stop": elapsed(stops.imag, zero),
                "event": np.where(run_ends(first), rows["event"], 0).astype(np.uint32),
                "at_risk": rows["at_risk"],
            }
        )
        subject = rows["subject"].to_numpy()[opens]
        died = data.subjects["death"].to_numpy()[subject] & run_ends(run_starts(subject))
        return self._assembled(data, subject, zero[opens], pieces, died)

    def _renewals(self, data: Cohort, tick: float, random: np.random.Generator) -> list[np.ndarray]:
        exits, time = data.subjects["exit"].to_numpy(), data.subjects["entry"].to_numpy()
        subject, found = np.arange(len(time)), []
        while len(subject):
            found.append(keys_of(subject, time))
            # One far exit must not make thousands of windows.
            scale = np.maximum(self.longest, time - data.subjects["entry"].to_numpy()[subject])
            lengths = scale * SHORTEST ** random.triangular(0, 0.5, 1, len(time))
            time = elapsed(time, -(np.ceil(lengths / tick) * tick if tick else lengths))
            goes_on = time < exits[subject]
            subject, time = subject[goes_on], time[goes_on]
        return found

    def _assembled(
        self, data: Cohort, subject: Positions, time: Floats, spells: pl.DataFrame, died: np.ndarray
    ) -> Cut:
        history, keys = history_at(data, subject, time), keys_of(subject, time)
        values = {name: x.values_at(keys, after=True) for name, x in data.covariates.items()}
        summaries = self._summaries(data, subject, time, history)
        values |= {name: pl.Series(x) for name, x in zip(SUMMARIES, summaries, strict=True)}
        first = run_starts(spells["subject"].to_numpy())
        last = spells.filter(run_ends(first))
        subjects = pl.DataFrame(
            {
                "id": np.arange(len(time)),
                "entry": spells["start"].filter(first),
                "exit": last["stop"],
                "death": died,
                "in_stay": ~last["at_risk"],
                "origin": Clock().dates(time),
            }
        )
        windows = EventData(
            subjects,
            spells.rechunk(),
            {name: Covariate.constant(x) for name, x in values.items()},
            data.repairs.clear().cast({"id": pl.Int64}),
        )
        return Cut(windows, subject, time, history)

    def _summaries(
        self, data: Cohort, subject: Positions, time: Floats, history: History
    ) -> list[Floats]:
        count = history.prior_events.astype(np.float64)
        followed = time - data.subjects["entry"].to_numpy()[subject]
        return [
            time,
            count,
            np.minimum(elapsed(time, history.last_event), followed),
            (count + 1) / (followed + 1 / self.mean_rate),
            *_decayed(data, subject, time, self.longest * np.array([*MEMORIES.values()])),
        ]


def _discharges(data: Cohort, random: np.random.Generator) -> np.ndarray:
    """Some of the times at which a subject is at risk again after an event."""
    after_event = (pl.col("event").shift() > 0) | ~pl.col("at_risk").shift()
    same = pl.col("subject") == pl.col("subject").shift()
    returns = data.spells.filter(same & after_event & pl.col("at_risk"))
    share = DISCHARGES_A_SUBJECT * data.subjects.height / max(returns.height, 1)
    returns = returns.filter(random.random(returns.height) < min(share, MOST_DISCHARGES))
    return keys_of(returns["subject"].to_numpy(), returns["start"].to_numpy())


def _decayed(data: Cohort, subject: Positions, time: Floats, memories: Floats) -> Floats:
    """[memory, time]: the events up to each time, each weighted by exp(-age / memory)."""
    owner, stop, events = (data.spells[name].to_numpy() for name in ("subject", "stop", "event"))
    if not events.any():
        return np.zeros((len(memories), len(time)))
    owner, stop, rates = owner[events > 0], stop[events > 0], -1 / memories[:, None]
    totals = np.tile(events[events > 0].astype(np.float64), (len(memories), 1))
    # Each round doubles the number of earlier events that a total holds.
    for step in 2 ** np.arange(math.ceil(math.log2(np.bincount(owner).max()))):
        ages = np.where(owner[step:] == owner[:-step], stop[step:] - stop[:-step], np.inf)
        totals[:, step:] += totals[:, :-step] * np.exp(rates * ages)
    latest = np.searchsorted(keys_of(owner, stop), keys_of(subject, time), "right") - 1
    ages = np.where((latest >= 0) & (owner[latest] == subject), time - stop[latest], np.inf)
    return np.asarray(totals[:, latest] * np.exp(rates * ages))
