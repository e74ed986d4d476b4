"""Events, stays and death simulated forward under one posterior, from given states."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Bins, Floats, Indices
from recurtrees._base.errors import DataWarning
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees.bart.curves import Curves
from recurtrees.bart.native import Draws, Summary, native
from recurtrees.bart.posterior import Posterior
from recurtrees.data import formulas
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.data.history import History
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.fits.starts import Starts

MAX_FORMULA_EVENTS = 128
BYTES_PER_PATH = 400
# Starts go to Rust so many at a time, since each has a frailty for every draw.
BATCH_STARTS = 32_768
DETAILS = ("p_event", "p_death", "stay_time", "count_lower", "count_upper")


class Simulation(NamedTuple):
    """`Starts` and `Forecast` in Rust say what each holds."""

    draws: list[int]
    time: Floats
    ends: Floats
    last_event: Floats
    prior_events: Indices
    in_stay_for: Floats
    bins: Bins
    formula_bins: Bins
    levels: Indices
    frailties: Floats
    stay_lengths: Floats
    stay_longer: Floats
    follow_up: float
    paths: int
    seed: int


@dataclass(frozen=True, eq=False)
class States:
    """What a posterior is to know at each start, on its own clock."""

    posterior: Posterior
    frozen: EventData
    """A subject for each start, whose covariates are constant."""
    time: Floats
    history: History
    formula_names: tuple[str, ...] = ()
    """The covariates that follow the simulated count."""
    past: Starts | None = None
    """The same starts in the data, if their pasts are to inform their frailties."""

    @staticmethod
    def at_entry(posterior: Posterior, data: EventData, formula_names: tuple[str, ...]) -> "States":
        """Everyone without events, where the training data's observation began."""
        zeros = np.zeros(data.subjects.height)
        history = History(zeros.astype(np.uint32), zeros, zeros * np.nan, zeros == 0)
        time = zeros + max(posterior.layout.start, 0.0)
        return States(posterior, data.at_entry(), time, history, formula_names)

    @property
    def formula_covariates(self) -> tuple[int, ...]:
        variables = enumerate(self.posterior.variables)
        return tuple(index for index, x in variables if x.name in self.formula_names)

    def bins(self, threads: int | None) -> tuple[Bins, Indices]:
        """[completion, covariate, start], and the levels by [factor, start].

        A missing value is imputed from the start's other covariates alone.
        """
        posterior, starts = self.posterior, len(self.time)
        if posterior.imputer:
            imputer = replace(posterior.imputer, redraw_at=np.empty(0))
            posterior = replace(posterior, imputer=imputer)
        cohorts = posterior.cohorts(self.frozen, threads)
        bins = np.array([[x.initial for x in cohort.covariates] for cohort in cohorts], np.uint8)
        levels = np.array([x.initial for x in cohorts[0].factors], np.uint32)
        return bins.reshape(len(cohorts), -1, starts), levels.reshape(-1, starts)

    def formula_bins(self, rows: slice) -> Bins:
        """[start, further events, formula covariate]. Past the training counts, values are held."""
        variables = [self.posterior.variables[index] for index in self.formula_covariates]
        if not variables:
            return np.empty(0, np.uint8)
        known, prior_events = entry_values(self.frozen)[rows], self.history.prior_events[rows]
        counts = min(int(self.posterior.layout.count_cuts.max(initial=0)) + 2, MAX_FORMULA_EVENTS)
        bins = np.empty((known.height, counts, len(variables)), np.uint8)
        for further in range(counts):
            count = pl.Series(prior_events + np.int64(further))
            values = formulas.at_count(self.frozen, known, count)
            for index, variable in enumerate(variables):
                bins[:, further, index] = variable.encode(values[variable.name])[0]
        return bins

    def frailties(self, rows: slice, draws: Draws, execution: Execution) -> Floats:
        """[start, shape or rate, draw], or nothing if they are all at the prior."""
        if self.past is None or self.posterior.events.frailty_variance is None:
            return np.empty(0)
        # The covariates at the starts have been warned of.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return Curves(self.posterior, execution).frailties(self.past.part(rows), draws)


@dataclass(frozen=True)
class Simulator:
    stays: StayLengths
    samples: int
    paths: int
    seed: int
    execution: Execution

    def by_start(
        self, states: States, ends: Floats, summary: Summary, *, details: bool
    ) -> pl.DataFrame:
        """The expected events by each of `ends[start, k]`, which ascend along k, by start and k.

        `details` adds those of `DETAILS` that go with the summary.
        """
        draws = Draws.of(states.posterior, self.samples)
        memory.require(
            ends.size * (48 * summary.width(draws) + 64 * details),
            f"Simulating {len(ends):,} subjects to {ends.shape[1]:,} times",
            "Ask for fewer subjects or times" + (", or summaries." if summary.draws else "."),
        )
        details = details and not summary.draws
        unpacked = native(states.posterior, states.formula_covariates)
        with self.execution.job(len(ends), "Simulating") as running:
            parts = [
                unpacked.simulate(running, simulation, summary, details)
                for simulation in self.inputs(states, ends, draws, BATCH_STARTS)
            ]
        found = {name: np.concatenate([dict(part)[name] for part in parts]) for name in parts[0]}
        frame = summary.frame(pl.DataFrame(), found["events"], draws)
        columns = [pl.Series(name, found[name]) for name in DETAILS if len(found[name])]
        return frame.hstack([x.cast(pl.Int64) if x.dtype.is_integer() else x for x in columns])

    def cohort_means(self, states: States, times: Floats) -> tuple[Floats, Floats, Draws]:
        """[draw, time] of the mean events and the mean time alive, for starts at one time."""
        draws, starts = Draws.of(states.posterior, self.samples), len(states.time)
        memory.require(
            len(times) * (8 * starts + 400 * len(draws.numbers) + 20_000),
            f"A cohort mean at {len(times):,} times",
            "Ask for fewer `times`.",
        )
        ends = np.maximum(times, states.time[:, None])
        (simulation,) = self.inputs(states, ends, draws, starts)
        with self.execution.job() as running:
            unpacked = native(states.posterior, states.formula_covariates)
            found = unpacked.simulate_cohort(running, simulation)
        events, alive = (found[name].reshape(-1, len(times)) for name in ("events", "time_alive"))
        if states.posterior.deaths is None:
            alive = np.broadcast_to(ends[0] - states.time[0], alive.shape)
        return events, alive, draws

    def inputs(self, states: States, ends: Floats, draws: Draws, size: int) -> Iterator[Simulation]:
        """What Rust needs, for `size` starts at a time."""
        memory.require(
            BYTES_PER_PATH * len(draws.numbers) * self.paths,
            f"Simulating {self.paths:,} paths for each of {len(draws.numbers):,} draws",
            "Ask for fewer `paths` or `samples`.",
        )
        (bins, levels), history = states.bins(self.execution.threads), states.history
        for first in range(0, len(ends), size):
            rows = slice(first, first + size)
            yield Simulation(
                draws=draws.numbers,
                time=states.time[rows],
                ends=ends[rows].ravel(),
                last_event=history.last_event[rows],
                prior_events=history.prior_events[rows],
                in_stay_for=history.in_stay_for[rows],
                bins=bins[:, :, rows].ravel(),
                formula_bins=states.formula_bins(rows).ravel(),
                levels=levels[:, rows].ravel(),
                frailties=states.frailties(rows, draws, self.execution).ravel(),
                stay_lengths=self.stays.lengths,
                stay_longer=self.stays.longer,
                follow_up=states.posterior.layout.end,
                paths=self.paths,
                seed=self.seed,
            )
