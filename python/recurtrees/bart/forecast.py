"""Expected events ahead, from what is known at each subject's starting time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Bins, Floats, Indices
from recurtrees._runtime import memory
from recurtrees._runtime.execution import job
from recurtrees.bart.posterior import Posterior
from recurtrees.data import formulas
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.history import History
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.fits.starts import Starts
from recurtrees.fits.subject_times import subject_times

MAX_FOLLOWED_EVENTS = 128
BYTES_PER_PATH = 520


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
    stays: StayLengths
    count_formulas: CountFormulas
    samples: int
    paths: int
    seed: int
    threads: int | None
    progress: bool

    def from_time_zero(self, times: Floats, data: EventData) -> pl.DataFrame:
        keys, subjects = subject_times(data, times), data.subjects.height
        zeros = np.zeros(subjects)
        history = History(zeros.astype(np.uint32), zeros, zeros * np.nan, zeros == 0)
        simulation = self._simulation(data.at_entry(), zeros, history, times)
        with job(self.threads, self.progress, subjects, "Simulating") as running:
            native = self.posterior.native(running, most=self.samples, with_deaths=True)
            means = native.expected_events(running, simulation)
        return keys.with_columns(mean=means)

    def ahead(self, level: float | None, starts: Starts, horizons: Floats) -> pl.DataFrame:
        frames = [self._ahead(level, starts, horizon) for horizon in horizons]
        start = pl.int_range(pl.len()) // (frames[0].height // len(starts))
        rows = pl.concat(frame.with_columns(start=start) for frame in frames)
        return rows.sort("start", maintain_order=True).drop("start")

    def _ahead(self, level: float | None, starts: Starts, horizon: float) -> pl.DataFrame:
        memory.require(
            64 * len(starts) * (1 if level else self.samples),
            f"A forecast from {len(starts):,} starts",
            "Ask for fewer subjects, or for summaries.",
        )
        frozen = replace(starts, data=self.count_formulas.attached(starts.data)).frozen()
        simulation = self._simulation(frozen, starts.time, starts.history, np.array([horizon]))
        with job(self.threads, self.progress, len(starts), "Simulating") as running:
            native = self.posterior.native(running, most=self.samples, with_deaths=True)
            values = native.forecast(running, simulation, level).reshape(len(starts), -1)
        keys = pl.DataFrame({"p_event": values[:, -2], "p_death": values[:, -1]})
        frame = self.posterior.frame(keys, values[:, :-2], level)
        if level is None:
            kept = self.posterior.kept_draws(self.samples)[frame["draw"].to_numpy()]
            return frame.drop("p_event", "p_death").with_columns(draw=kept.astype(np.int32))
        return frame.select("mean", "lower", "upper", "p_event", "p_death")

    def _simulation(
        self, data: EventData, time: Floats, history: History, horizons: Floats
    ) -> Simulation:
        draws = self.posterior.settings.chains * len(self.posterior.kept_draws(self.samples))
        memory.require(
            BYTES_PER_PATH * draws * self.paths,
            f"Simulating {self.paths:,} paths for each of {draws:,} draws",
            "Ask for fewer `paths` or `samples`.",
        )
        variables = self.posterior.variables
        data = self.count_formulas.attached(data)
        known = data.covariates_after(time)
        followers = [
            index for index, x in enumerate(variables) if x.name in self.count_formulas.names
        ]
        return Simulation(
            time,
            history.last_event,
            history.prior_events,
            history.in_stay_for,
            self._bins(data, known).ravel(),
            followers,
            self._follower_bins(data, known, history.prior_events, followers).ravel(),
            self.stays.lengths,
            self.stays.longer,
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
        largest = self.posterior.layout.count_cuts.max(initial=0)
        counts = min(int(largest) + 2, MAX_FOLLOWED_EVENTS) if followers else 0
        bins = np.empty((data.subjects.height, counts, len(followers)), np.uint8)
        for further in range(counts):
            values = formulas.at_count(data, known, pl.Series(prior_events + np.int64(further)))
            for index, variable in enumerate(variables):
                bins[:, further, index] = variable.encode(values[variable.name])[0]
        return bins
