"""Which of a fit's posteriors answers for a start, and what it is told."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees.bart.native import Summary
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.sampled import Sampled
from recurtrees.bart.simulation import Simulator, States
from recurtrees.data.event_data import EventData
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.windows import Windows
from recurtrees.fits.forecasts import START
from recurtrees.fits.starts import Starts
from recurtrees.fits.subject_times import subject_times


class Part(NamedTuple):
    """The starts that one posterior answers for."""

    rows: Positions
    """Their places among all the starts."""
    starts: Starts
    states: States


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Holds only what a forecast needs, since it is sent to executors."""

    from_entry: Posterior
    later: Posterior
    windows: Windows | None
    """Set if `later` is a model of windows."""
    count_formulas: CountFormulas

    @staticmethod
    def of(fit: Sampled) -> "Forecaster":
        windows = fit.windows if fit.window_posterior else None
        later = fit.window_posterior or fit.posterior
        return Forecaster(Predictor.of(fit).posterior, later, windows, fit.count_formulas)

    def parts(self, starts: Starts) -> list[Part]:
        """A start at its subject's entry is answered as `predict` answers it."""
        data, time = self.count_formulas.attached(starts.data), starts.time
        layout, names = self.from_entry.layout, self.count_formulas.names
        entry = data.subjects["entry"].to_numpy()[starts.subject]
        is_new = (time == entry) & (layout.start <= time) & (time < layout.end)
        parts = []
        for new, rows in ((True, np.flatnonzero(is_new)), (False, np.flatnonzero(~is_new))):
            if not len(rows):
                continue
            own = Starts(data, starts.subject[rows], time[rows])
            if new:
                states = States(self.from_entry, own.frozen(), own.time, own.history, names)
            elif self.windows is None:
                states = States(self.later, own.frozen(), own.time, own.history, names, own)
            else:
                states = self._in_windows(self.windows, own)
            parts.append(Part(rows, own, states))
        return parts

    def _in_windows(self, windows: Windows, starts: Starts) -> States:
        """A window has clocks and a frailty of its own, and summaries of the past as covariates."""
        cut = windows.starting_at(starts.data, starts.subject, starts.time)
        history = cut.history._replace(
            prior_events=np.zeros(len(starts), np.uint32), last_event=cut.last_event
        )
        return States(self.later, cut.windows, np.zeros(len(starts)), history)

    def numbers(
        self, simulator: Simulator, summary: Summary, starts: Starts, horizons: Floats
    ) -> pl.DataFrame:
        parts, frames = self.parts(starts), []
        for _, _, states in parts:
            # Windows are nearly the process of the control variate, and leave it less noise.
            in_windows = self.windows is not None and states.posterior is self.later
            own = replace(simulator, paths=-(-simulator.paths // 2)) if in_windows else simulator
            ends = states.time[:, None] + horizons
            frames.append(own.by_start(states, ends, summary, details=True))
        return frames[0] if len(parts) == 1 else in_order(parts, frames)


def in_order(parts: list[Part], frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The parts' rows by start, with `START`. Within a part, each start has as many."""
    labelled = (
        frame.with_columns(pl.Series(START, part.rows.repeat(frame.height // len(part.rows))))
        for part, frame in zip(parts, frames, strict=True)
    )
    return pl.concat(labelled).sort(START, maintain_order=True)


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
