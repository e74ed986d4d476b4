"""Expected events ahead, from what is known at each subject's starting time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees import memory
from recurtrees.bart.layout import last_event_times
from recurtrees.bart.posterior import Posterior
from recurtrees.data import formulas
from recurtrees.data.arrays import Bins, Floats, Indices, spell_arrays
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.errors import DataError
from recurtrees.runtime import job
from recurtrees.subject_times import subject_times

MAX_FOLLOWED_EVENTS = 128
BYTES_PER_PATH = 520


class History(NamedTuple):
    time: Floats
    last_event: Floats
    prior_events: Indices
    in_stay_for: Floats
    """NaN outside a stay."""


class Simulation(NamedTuple):
    time: Floats
    last_event: Floats
    prior_events: Indices
    in_stay_for: Floats
    bins: Bins
    followers: list[int]
    follower_bins: Bins
    stay_lengths: Floats
    stay_longer: Floats
    horizons: Floats
    paths: int
    seed: int


@dataclass(frozen=True)
class Forecaster:
    posterior: Posterior
    stays: pl.DataFrame
    followers: tuple[str, ...]
    """The covariates that depend on `prior_events`."""
    samples: int
    paths: int
    seed: int
    threads: int | None
    progress: bool

    def from_time_zero(self, times: Floats, data: EventData) -> pl.DataFrame:
        keys, subjects = subject_times(data, times), data.subjects.height
        zeros = np.zeros(subjects)
        history = History(zeros, zeros, zeros.astype(np.uint32), zeros * np.nan)
        simulation = self._simulation(data.at_entry(), history, times)
        with job(self.threads, self.progress, subjects, "Simulating") as running:
            native = self.posterior.native(running, most=self.samples, with_deaths=True)
            means = native.expected_events(running, simulation)
        return keys.with_columns(mean=means)

    def ahead(
        self, horizon: float, starts: pl.DataFrame, level: float | None, data: EventData
    ) -> pl.DataFrame:
        """`starts` has id and `at`, the time since time zero."""
        subjects = data.subjects.join(starts, on="id", maintain_order="left")
        times = subjects["at"].to_numpy()
        present = _present(data, times)
        if not len(present):
            anyone = subjects.select("id", at="entry")
            return self.ahead(horizon, anyone, level, data.take([0])).clear()
        memory.require(
            64 * len(present) * (1 if level else self.samples),
            f"A forecast for {len(present):,} subjects",
            "Ask for fewer subjects, or for summaries.",
        )
        data = data.take(present)
        simulation = self._simulation(data, _history(data, times[present]), np.array([horizon]))
        with job(self.threads, self.progress, len(present), "Simulating") as running:
            native = self.posterior.native(running, most=self.samples, with_deaths=True)
            values = native.forecast(running, simulation, level).reshape(len(present), -1)
        keys = data.subjects.select("id").with_columns(p_event=values[:, -2], p_death=values[:, -1])
        frame = self.posterior.frame(keys, values[:, :-2], level)
        if level is None:
            kept = self.posterior.kept_draws(self.samples)[frame["draw"].to_numpy()]
            return frame.drop("p_event", "p_death").with_columns(draw=kept.astype(np.int32))
        return frame.select("id", "mean", "lower", "upper", "p_event", "p_death")

    def _simulation(self, data: EventData, history: History, horizons: Floats) -> Simulation:
        draws = self.posterior.settings.chains * len(self.posterior.kept_draws(self.samples))
        memory.require(
            BYTES_PER_PATH * draws * self.paths,
            f"Simulating {self.paths:,} paths for each of {draws:,} draws",
            "Ask for fewer `paths` or `samples`.",
        )
        variables = self.posterior.variables
        known = data.covariates_after(history.time)
        followers = [index for index, x in enumerate(variables) if x.name in self.followers]
        return Simulation(
            *history,
            self._bins(data, known).ravel(),
            followers,
            self._follower_bins(data, known, history.prior_events, followers).ravel(),
            self.stays["length"].to_numpy(),
            self.stays["longer"].to_numpy(),
            horizons,
            self.paths,
            self.seed,
        )

    def _bins(self, data: EventData, known: pl.DataFrame) -> Bins:
        """[completion, subject, covariate]. A missing value is imputed from `known` alone."""
        posterior = self.posterior
        if posterior.imputer:
            posterior = replace(
                posterior, imputer=replace(posterior.imputer, redraw_at=np.empty(0))
            )
        frozen = replace(data, covariates={x.name: Covariate.constant(x) for x in known})
        cohorts = posterior.cohorts(frozen, self.threads)
        bins = np.empty((len(cohorts), data.subjects.height, len(posterior.variables)), np.uint8)
        for table, cohort in zip(bins, cohorts, strict=True):
            for index, binned in enumerate(cohort.covariates):
                table[:, index] = binned.initial
        return bins

    def _follower_bins(
        self, data: EventData, known: pl.DataFrame, prior_events: Indices, followers: list[int]
    ) -> Bins:
        """[subject, further events, follower]. Past the training counts, values are held."""
        variables = [self.posterior.variables[index] for index in followers]
        if fixed := [x.name for x in variables if data.covariates[x.name].formula is None]:
            raise DataError(
                f"Covariates {fixed} depend on `prior_events` and must follow the simulated count. "
                "Pass EventData on which `with_covariates` defines them as in training."
            )
        largest = self.posterior.layout.count_cuts.max(initial=0)
        counts = min(int(largest) + 2, MAX_FOLLOWED_EVENTS) if followers else 0
        bins = np.empty((data.subjects.height, counts, len(followers)), np.uint8)
        for further in range(counts):
            values = formulas.at_count(data, known, pl.Series(prior_events + np.int64(further)))
            for index, variable in enumerate(variables):
                bins[:, further, index] = variable.encode(values[variable.name])[0]
        return bins


def _present(data: EventData, times: Floats) -> NDArray[np.intp]:
    """The subjects alive and observed at their times. One who is in a gap has left, for all that
    is known then: only the future tells of the return."""
    spells = spell_arrays(data)
    at = np.repeat(times, np.diff(spells.offsets))
    observed = np.logical_or.reduceat(
        (spells.start <= at) & (at <= spells.stop), spells.offsets[:-1]
    )
    return np.flatnonzero(observed & ~(spells.death & (times == data.subjects["exit"].to_numpy())))


def _history(data: EventData, times: Floats) -> History:
    """Each subject's events up to and including its time, and the stay that it is in just after."""
    spells = spell_arrays(data)
    first, ends = spells.offsets[:-1].astype(np.int64), spells.offsets[1:]
    ended = spells.stop <= np.repeat(times, ends - first)
    prior_events = np.add.reduceat(spells.events * ended, first).astype(np.uint32)
    upcoming = first + np.add.reduceat(ended, first, dtype=np.int64)
    at_exit = upcoming == ends
    spell = np.where(at_exit, ends - 1, upcoming)
    just_admitted = at_exit & (spells.events[spell] > 0)
    last_event = np.where(just_admitted, times, last_event_times(spells)[spell])
    in_stay = ~spells.at_risk[spell] & (spells.start[spell] <= times)
    in_stay = np.where(at_exit, data.subjects["in_stay"].to_numpy(), in_stay)
    elapsed = np.where(just_admitted, 0.0, times - spells.start[spell])
    return History(times, last_event, prior_events, np.where(in_stay, elapsed, np.nan))
