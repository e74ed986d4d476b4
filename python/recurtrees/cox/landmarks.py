"""The Cox models that forecast: fitted to windows, from what was known at each window's start.

Each of three outcomes has its own: the rate of events, the first event and death. The baseline runs
on the cohort's clock. A first fit to the covariates and the history gives one score, and a second
lets the weights of that score and of the history change as they grow stale.

These models do not follow the events inside a window, so no window may end because of one: that
would take away the subjects at most risk. Windows therefore overlap, as landmarks do.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import Positions, keys_of, ranges, run_starts
from recurtrees._runtime.execution import Execution
from recurtrees.cox.estimate import Design, Method, Solution, solve
from recurtrees.cox.formulation import Rows
from recurtrees.cox.outcomes import ends_in_death
from recurtrees.cox.outlook import Ahead, Outlook
from recurtrees.cox.process import is_on_grid
from recurtrees.cox.smoothing import Piecewise, stratum_spans
from recurtrees.cox.strata import Strata
from recurtrees.data.cohort import (
    entry_values,
    events_and_stays,
)
from recurtrees.data.event_data import EventData
from recurtrees.data.history import history_at, with_history
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.design import Terms
from recurtrees.features.regression import log_risks
from recurtrees.features.training import spaced_rows
from recurtrees.features.windows import SUMMARIES, Cut, Windows
from recurtrees.fits.starts import Starts

# The ends of the bands of time since a start, as shares of the longest window.
BANDS = 1 / 4.0 ** np.arange(3.5, 0, -1)
# A prior standard deviation of 0.2 per standard deviation of a term.
RIDGE = 25.0
# Windows start this often within the length of one: more often in a small cohort.
DENSITIES, DENSE_SUBJECTS = (2, 8), 6000
# One far exit must not make thousands of windows.
MOST_STARTS = 40
# A large cohort is sampled, down to about this many events but within these many subjects.
ENOUGH_EVENTS, SAMPLED_SUBJECTS = 40_000, (10_000, 100_000)
# Times since an event are told apart down to this share of the longest window.
RECENT = 1 / 256


class Known(NamedTuple):
    """What is known at the start of each window."""

    x: Floats
    past: Floats
    """The terms of the history. The first two say whether there is one, and how much."""
    stratum: Indices

    @staticmethod
    def at(cut: Cut, data: EventData, windows: Windows, terms: Terms, strata: Strata) -> "Known":
        values = entry_values(cut.windows)
        _, count, since, rate, *recent = (values[name].to_numpy() for name in SUMMARIES)
        expected = (cut.start - data.subjects["entry"].to_numpy()[cut.subject]) * windows.mean_rate
        past = [
            expected <= 0,
            expected / (1 + expected),
            np.log(rate / windows.mean_rate),
            np.log1p(count),
            count > 0,
            np.where(count > 0, np.log(since / windows.longest + RECENT), 0),
            ~np.isnan(cut.history.in_stay_for),
            *map(np.log1p, recent),
        ]
        return Known(terms.design(values), np.column_stack(past), strata.numbers(values))


@dataclass(frozen=True, eq=False)
class LandmarkModel:
    score_coefficients: Floats
    score_range: Floats
    coefficients: Floats
    """Of `_band_terms`, as they are."""
    most: Floats
    """The highest log relative risk of training, in each band."""
    baseline: Piecewise

    def ahead(self, known: Known, time: Floats) -> Ahead:
        score = log_risks(known.x, self.score_coefficients).clip(*self.score_range)
        sums = [
            np.einsum("ij,j->i", _band_terms(score, known.past, band), self.coefficients)
            for band in range(len(self.most))
        ]
        risk = np.exp(np.minimum(sums, self.most[:, None]))
        return Ahead(self.baseline, known.stratum, time, risk)


@dataclass(frozen=True, eq=False)
class LandmarkForecaster:
    windows: Windows
    stays: StayLengths
    tick: float
    events: LandmarkModel | None
    first_event: LandmarkModel | None
    death: LandmarkModel | None
    """Each is None if the windows held no such outcome."""

    def outlook(self, starts: Starts, terms: Terms, strata: Strata) -> Outlook:
        cut = self.windows.starting_at(starts.data, starts.subject, starts.time)
        known = Known.at(cut, starts.data, self.windows, terms, strata)
        events, first, death = (
            None if model is None else model.ahead(known, starts.time)
            for model in (self.events, self.first_event, self.death)
        )
        bands, in_stay_for = BANDS * self.windows.longest, cut.history.in_stay_for
        return Outlook(events, first, death, bands, self.stays, in_stay_for, self.tick)


def learn_forecaster(
    data: EventData, terms: Terms, strata: Strata, ridge: float, execution: Execution
) -> LandmarkForecaster:
    windows, stays = Windows.of(data), StayLengths.after_events(data)
    tick = 0.0
    if is_on_grid(Rows.plain(data.spells.with_columns(pattern="subject"))):
        times = np.unique(data.spells["stop"].filter(data.spells["event"] > 0))
        tick = float(np.diff(times, prepend=0).min())
    needed = ENOUGH_EVENTS * data.subjects.height / data.spells["event"].to_numpy().sum()
    data = data.take(spaced_rows(data, int(np.clip(needed, *SAMPLED_SUBJECTS))))
    cut = windows.starting_at(data, *_landmarks(data, windows))
    known, spells = Known.at(cut, data, windows, terms, strata), _spells(data, cut, windows.longest)
    overlap = max(
        spells["event"].to_numpy().sum() / max(data.spells["event"].to_numpy().sum(), 1), 1
    )
    outcomes = [
        spells.filter(~pl.col("first_stay")),
        spells.filter("at_risk", prior_events=0).with_columns(pl.col("event").clip(0, 1)),
        spells.with_columns(event="death"),
    ]
    learner = _Learner(known, strata.size, windows, overlap, max(ridge, RIDGE), execution)
    models = [learner.fit(rows, once=index > 0) for index, rows in enumerate(outcomes)]
    return LandmarkForecaster(windows, stays, tick, *models)


def _landmarks(data: EventData, windows: Windows) -> tuple[Positions, Floats]:
    """Entry, evenly spaced times from a random first one, and some of the times after an event."""
    random, count = np.random.default_rng(0), data.subjects.height
    entry, exit = (data.subjects[name].to_numpy() for name in ("entry", "exit"))
    density = np.clip(DENSE_SUBJECTS / count, *DENSITIES)
    spacing = windows.longest / density
    first = entry + spacing * random.random(count)
    starts = np.ceil((exit - first) / spacing).clip(0, MOST_STARTS).astype(np.int64)
    owner = np.repeat(np.arange(count), starts)
    spaced = first[owner] + spacing * ranges(np.zeros_like(starts), starts)
    ends = events_and_stays(data)
    ends = ends.filter(random.random(ends.height) * ends.height < count * density / 2)
    subject = np.concatenate([np.arange(count), owner, ends["subject"].to_numpy()])
    time = np.concatenate([entry, spaced, ends["stop"].to_numpy()])
    kept = history_at(data, subject, time).observed & (time < exit[subject])
    order = np.lexsort((time[kept], subject[kept]))
    return subject[kept][order], time[kept][order]


def _spells(data: EventData, cut: Cut, length: float) -> pl.DataFrame:
    """The spells of each window, which starts at `zero`."""
    spells = data.spells.with_columns(death=ends_in_death(data, data.spells["subject"]))
    owner = spells["subject"].to_numpy()
    starts, stops = (keys_of(owner, spells[name].to_numpy()) for name in ("start", "stop"))
    first = np.searchsorted(stops, keys_of(cut.subject, cut.start), "right")
    counts = np.searchsorted(starts, keys_of(cut.subject, cut.start + length)) - first
    window = np.repeat(np.arange(len(first), dtype=np.uint32), counts)
    spells = spells[ranges(first, counts)].with_columns(subject=window, zero=cut.start[window])
    start, stop, zero = map(pl.col, ("start", "stop", "zero"))
    return with_history(spells).with_columns(
        pl.col("event", "death").cast(pl.UInt32) * (stop <= zero + length).cast(pl.UInt32),
        start=start.clip(zero),
        stop=stop.clip(upper_bound=zero + length),
        pattern="subject",
        first_stay=run_starts(window) & ~spells["at_risk"].to_numpy(),
    )


def _band_terms(score: Floats, past: Floats, band: Positions | int) -> Floats:
    bands = np.broadcast_to(band, len(score))[:, None]
    held = np.column_stack([score, score * past[:, 1], past])
    staleness = bands / len(BANDS) - 0.5
    return np.hstack([held, held * staleness, bands == np.arange(len(BANDS))])


class _Learner(NamedTuple):
    known: Known
    strata: int
    windows: Windows
    overlap: float
    """How many windows an event falls in, on average."""
    ridge: float
    execution: Execution

    def fit(self, spells: pl.DataFrame, once: bool) -> LandmarkModel | None:
        """`once` is for an outcome that ends the time at risk."""
        if not spells["event"].sum():
            return None
        known, edges = self.known, np.append(0, BANDS * self.windows.longest)
        window, start, stop, events, zero = (
            spells[name].to_numpy() for name in ("pattern", "start", "stop", "event", "zero")
        )
        rows = Rows(self.strata, window, known.stratum[window], start, stop, events)
        whole = self._solve(rows, np.hstack([known.x, known.past]), self.ridge)[0]
        score_coefficients = whole[: known.x.shape[1]].copy()
        score = log_risks(known.x, score_coefficients)

        first, last = (np.searchsorted(edges[1:], time - zero) for time in (start, stop))
        pieces = last - first + 1
        row, band = np.repeat(np.arange(len(first)), pieces), ranges(first, pieces)
        opens = run_starts(window[row], band)
        rows = Rows(
            self.strata,
            opens.cumsum(dtype=np.uint32) - 1,
            rows.stratum[row],
            np.maximum(start[row], edges[band] + zero[row]),
            np.where(band < last[row], np.append(edges[1:], 0)[band] + zero[row], stop[row]),
            events[row] * (band == last[row]),
        )
        owner, band = window[row][opens], band[opens]
        x = _band_terms(score[owner], known.past[owner], band)
        coefficients, centre, solution = self._solve(rows, x, RIDGE)
        most = np.full(len(edges), -np.inf)
        np.maximum.at(most, band, x @ coefficients)
        hazard = solution.efron if once else solution.estimate.hazard
        hazard = replace(hazard, cumulative=hazard.cumulative * np.exp(-centre @ coefficients))
        baseline = Piecewise.for_forecasts(hazard, stratum_spans(rows), events.sum() / self.overlap)
        return LandmarkModel(
            score_coefficients,
            np.array([score.min(), score.max()]),
            coefficients,
            np.where(np.isfinite(most), most, most.max()),
            baseline,
        )

    def _solve(self, rows: Rows, x: Floats, ridge: float) -> tuple[Floats, Floats, Solution]:
        """The coefficients of `x` as it is, and the centre at which the solution's baseline is."""
        centre, spread = np.median(x[:: len(x) // 1000 + 1], axis=0), x.std(axis=0)
        scale = np.where(spread > 1e-9, spread, np.inf)
        names = [f"forecast term {k + 1}" for k in range(x.shape[1])]
        design = Design((x - centre) / scale, np.arange(len(x), dtype=np.uint32), names)
        solution = solve(rows, design, Method(ridge * self.overlap), self.execution)
        return solution.estimate.coefficients / scale, centre, solution
