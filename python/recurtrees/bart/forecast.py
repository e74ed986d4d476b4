"""Which of a fit's posteriors answers for a start, and what it is told."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees.bart.native import Summary
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.sampled import Sampled
from recurtrees.bart.simulation import Simulator, States
from recurtrees.data.event_data import EventData
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.windows import Windows
from recurtrees.fits.starts import Starts
from recurtrees.fits.subject_times import subject_times


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Holds only what a forecast needs, since it is sent to executors."""

    posterior: Posterior
    windows: Windows | None
    """Set if `posterior` is a model of windows."""
    count_formulas: CountFormulas

    @staticmethod
    def of(fit: Sampled) -> "Forecaster":
        if fit.window_posterior is None:
            return Forecaster(fit.posterior, None, fit.count_formulas)
        return Forecaster(fit.window_posterior, fit.windows, fit.count_formulas)

    def states(self, starts: Starts) -> States:
        starts = replace(starts, data=self.count_formulas.attached(starts.data))
        if self.windows is None:
            names = self.count_formulas.names
            return States(
                self.posterior, starts.frozen(), starts.time, starts.history, names, starts
            )
        # A window has clocks and a frailty of its own, and summaries of the past as covariates.
        cut = self.windows.starting_at(starts.data, starts.subject, starts.time)
        history = cut.history._replace(
            prior_events=np.zeros(len(starts), np.uint32), last_event=cut.last_event
        )
        return States(self.posterior, cut.windows, np.zeros(len(starts)), history)

    def numbers(
        self, simulator: Simulator, summary: Summary, starts: Starts, horizons: Floats
    ) -> pl.DataFrame:
        states = self.states(starts)
        return simulator.by_start(states, states.time[:, None] + horizons, summary, details=True)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Expected events from the covariates at entry, which `count_formulas` must be attached to."""

    posterior: Posterior
    formula_names: tuple[str, ...]

    @staticmethod
    def of(fit: Sampled) -> "Predictor":
        return Predictor(fit.entry_posterior or fit.posterior, fit.count_formulas.names)

    def states(self, data: EventData) -> States:
        return States.at_entry(self.posterior, data, self.formula_names)

    def table(
        self, simulator: Simulator, summary: Summary, times: Floats, data: EventData
    ) -> pl.DataFrame:
        keys, states = subject_times(data, times), self.states(data)
        ends = np.maximum(times, states.time[:, None])
        values = simulator.by_start(states, ends, summary, details=False)
        if summary.draws:
            keys = keys[np.arange(values.height) // (values.height // keys.height)]
        return keys.hstack(values)
