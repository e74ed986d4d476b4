"""The periods of the likelihood, and the times and counts at which f may step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees._base.arguments import number_between
from recurtrees._base.arrays import BinnedArrays, Floats, SpellArrays
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import keys_of
from recurtrees.bart import tuning
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.data.history import with_history
from recurtrees.data.periods import Grid, grid_times
from recurtrees.features.binning import Variable, cut_points, encode

HISTORY = ("time", "since_event", "prior_events", "in_stay")
MAX_CUTS = 253


class TargetArrays(NamedTuple):
    covariate: int
    cuts: NDArray[np.float32]
    """Standardised. Empty for a discrete covariate."""
    values: NDArray[np.float32]
    """Standardised, or else the bins: the values at entry, then those of the changes."""


class CohortArrays(NamedTuple):
    spells: SpellArrays
    covariates: list[BinnedArrays]
    targets: list[TargetArrays]
    """The covariates to impute."""
    factors: Sequence[BinnedArrays] = ()
    last_event: Floats = np.empty(0)
    """For windows: each one's latest event, at or before its time zero."""


def cohort_arrays(
    variables: Sequence[Variable], data: EventData, threads: int | None = 1
) -> CohortArrays:
    return CohortArrays(spell_arrays(data), encode(variables, data, threads), [])


@dataclass(frozen=True, eq=False)
class Layout:
    link: str
    grid: Floats
    """The edges of the probit or logit periods. Empty under cloglog."""
    tick: float
    """The width of the periods after the grid, or of all periods. Zero is continuous time."""
    time_cuts: Floats
    since_cuts: Floats
    count_cuts: Floats
    on_rows: tuple[bool, ...]
    """For `HISTORY` and then each covariate: stored on rows, or else on segments."""
    end: float
    """The end of the training follow-up."""
    start: float = 0.0
    """The earliest entry in training."""

    def placing(self, cohort: CohortArrays) -> "Layout":
        """Covariates stay on segments, steadiest first, while segments are far fewer than rows."""
        changes = np.array([len(covariate.times) for covariate in cohort.covariates], np.int64)
        order = np.argsort(changes, kind="stable")
        on_rows = np.empty(len(changes), np.bool_)
        on_rows[order] = changes[order].cumsum() > estimated_rows(self, cohort) / 16
        return replace(self, on_rows=(True, True, False, False, *on_rows.tolist()))

    @property
    def steps(self) -> Floats:
        """The times at which results are given by default."""
        ends = self.grid[1:] if len(self.grid) else np.append(self.time_cuts, self.end)
        ends = ends[ends > 0]
        if len(ends) > MAX_CUTS + 1:
            ends = ends[np.linspace(0, len(ends) - 1, tuning.RESULT_TIMES).round().astype(int)]
        return ends


class Steps(NamedTuple):
    """The arguments of `fit_bart` that decide where f may step."""

    link: str
    grid: Grid
    tick: float | None
    max_cuts: int
    spacing: str


def plan_layout(data: EventData, cohort: CohortArrays, steps: Steps) -> Layout:
    spells, (link, grid, tick, max_cuts, spacing) = cohort.spells, steps
    if link == "cloglog":
        edges, width = np.empty(0), resolution(cohort, tick)
        since_cuts = _since_cuts(cohort, width)
        time_cuts = _time_cuts(data, grid, width, since_cuts, bool(len(cohort.last_event)))
    elif tick is not None:
        raise DataError("`tick` belongs to the cloglog link. Use `grid` with probit or logit.")
    else:
        edges = _period_edges(data, grid, link)
        width = float(np.diff(edges)[-max(1, len(edges) // 10) :].mean())
        time_cuts = cut_points(edges[1:], max_cuts, spacing)
        since_cuts = cut_points(_times_since_events(spells, edges[1:]), max_cuts, spacing)
    count_cuts = _count_cuts(cohort, max_cuts)
    end = float(spells.stop.max())
    return Layout(
        link, edges, width, time_cuts, since_cuts, count_cuts, (), end, float(spells.start.min())
    ).placing(cohort)


def spell_histories(cohort: CohortArrays) -> pl.DataFrame:
    """prior_events and last_event at the start of each spell."""
    spells = cohort.spells
    subject = np.arange(len(spells.death)).repeat(np.diff(spells.offsets))
    rows = pl.DataFrame({"subject": subject, "stop": spells.stop, "event": spells.events})
    rows = with_history(rows)
    if not len(cohort.last_event):
        return rows
    earlier = pl.when(prior_events=0).then(pl.Series(cohort.last_event[subject]))
    return rows.with_columns(last_event=earlier.otherwise("last_event"))


def estimated_rows(layout: Layout, cohort: CohortArrays) -> int:
    """A little too many: breaks of different kinds that coincide are counted twice."""
    spells = cohort.spells

    def breaks(cuts: Floats, origin: Floats | float) -> int:
        inside = np.searchsorted(cuts, spells.stop - origin)
        return int((inside - np.searchsorted(cuts, spells.start - origin, "right")).sum())

    if len(layout.grid):
        return len(spells.stop) + breaks(layout.grid, 0.0)
    rows = len(spells.stop) + breaks(layout.time_cuts, 0.0)
    rows += breaks(layout.since_cuts, spell_histories(cohort)["last_event"].to_numpy())
    rows += _distinct_changes(cohort)
    if layout.tick:
        rows = min(rows, int((spells.stop - spells.start).sum() / layout.tick) + 1)
    return rows


def _distinct_changes(cohort: CohortArrays, sample: int = 2000) -> int:
    """Covariates tend to change together, as much as they do for the first subjects."""
    varying = [x for x in (*cohort.covariates, *cohort.factors) if len(x.times)]
    keys = [np.empty(0, np.complex128)]
    for covariate in varying:
        counts = np.diff(covariate.offsets[: sample + 1])
        keys.append(keys_of(np.arange(len(counts)).repeat(counts), covariate.times[: counts.sum()]))
    sampled = np.concatenate(keys)
    share = (len(np.unique(sampled)) + 1) / (len(sampled) + 1)
    return round(share * sum(len(covariate.times) for covariate in varying))


def resolution(cohort: CohortArrays, given: float | None) -> float:
    """The data's resolution, or zero if it has none."""
    spells = cohort.spells
    times = [
        spells.start,
        spells.stop,
        *(covariate.times for covariate in (*cohort.covariates, *cohort.factors)),
    ]
    simultaneous = spells.events.max() > 1
    if given is None:
        if simultaneous or any((each != np.floor(each)).any() for each in times):
            return 0.0
        return float(np.gcd.reduce([np.gcd.reduce(each.astype(np.int64)) for each in times]))
    if given == 0:
        return 0.0
    tick = number_between("tick", given, 1e-9 * float(spells.stop.max()))
    if simultaneous:
        raise DataError("Some events share a time, and a tick holds only one. Use `tick=0`.")
    for each in times:
        if len(between := each[np.abs(each / tick - (each / tick).round()) > 1e-6]):
            raise DataError(
                f"Every time must be a whole number of ticks, but {between[0]:g} is not a multiple "
                f"of {tick:g}. Use a smaller `tick`, or `grid` to make f step less often."
            )
    return tick


def _on_ticks(cuts: Floats, tick: float, end: float) -> Floats:
    """No tick may straddle a step of f."""
    cuts = np.unique(np.floor(cuts / tick + 1e-7) * tick if tick else cuts)
    return cuts[(cuts > 0) & (cuts < end * (1 - 1e-12))]


def _since_cuts(cohort: CohortArrays, tick: float) -> Floats:
    """Midway between the quantiles of the gaps between events and a geometric series up to the
    longest waits. The clock's own readings would not do: on an age scale they run to decades."""
    spells, past = cohort.spells, spell_histories(cohort)
    last_event = past["last_event"].to_numpy()
    entry = spells.start[spells.offsets[:-1]].repeat(np.diff(spells.offsets))
    follows_event = past["prior_events"].to_numpy() > 0
    since_known = follows_event | bool(len(cohort.last_event))
    waits = spells.stop - np.where(since_known, last_event, entry)
    longest = float(np.quantile(waits[waits > 0], tuning.LONGEST_WAIT))
    gaps = waits[follows_event & (spells.events > 0)]
    shares = np.linspace(tuning.SHORTEST_GAP, tuning.LONGEST_WAIT, tuning.SINCE_CUTS + 1)[:-1]
    quantiles = np.quantile(gaps, shares) if len(gaps) else np.array([longest])
    first = max(tick, np.clip(quantiles[0], longest / 1e5, longest / 50))
    cuts = np.geomspace(first, max(first, longest), tuning.SINCE_CUTS + 1)[:-1]
    if len(gaps) >= tuning.LEAST_GAPS:
        cuts = np.sqrt(cuts * quantiles.clip(first))
    return _on_ticks(cuts, tick, longest)


def _time_cuts(
    data: EventData, grid: Grid, tick: float, since_cuts: Floats, of_windows: bool
) -> Floats:
    start, end = data.spells["start"].to_numpy().min(), data.spells["stop"].to_numpy().max()
    if grid is not None:
        cuts = _on_ticks(grid_times(data, grid), tick, end)
        if len(cuts) > MAX_CUTS:
            cuts = cuts[np.linspace(0, len(cuts) - 1, MAX_CUTS).round().astype(int)]
        return cuts
    events = data.spells["stop"].filter(data.spells["event"] > 0).to_numpy()
    if of_windows:
        shares = np.arange(1, tuning.WINDOW_STEPS) / tuning.WINDOW_STEPS
        return _on_ticks(np.quantile(events, shares * (1 + shares * (1 - shares))), tick, end)
    steps = tuning.time_steps(data.subjects.height)
    if tick and end - start <= tuning.EVERY_TICK * tick:
        return _on_ticks(np.arange(start + tick, end, tick), tick, end)
    # Before a first event the cuts of `since_event` end rows anyway, so these add almost none.
    early = since_cuts[since_cuts > start]
    shares = np.linspace(0, 1, steps + 1)[1:-1]
    spread = (np.quantile(events, shares) + start + shares * (events.max() - start)) / 2
    return _on_ticks(np.concatenate([early, spread]), tick, end)


def _period_edges(data: EventData, grid: Grid, link: str) -> Floats:
    start, end = data.spells["start"].to_numpy().min(), data.spells["stop"].to_numpy().max()
    times = grid_times(data, grid)
    times = times[times > start]
    edges = np.concatenate([[start], times[times < end], [times[times >= end].min(initial=np.inf)]])
    edges[-1] = end if np.isinf(edges[-1]) else edges[-1]
    events = data.spells.filter(pl.col("event") > 0)
    crowded = (
        events.with_columns(period=np.searchsorted(edges, events["stop"].to_numpy()))
        .filter(pl.col("event").sum().over("subject", "period") > 1)["subject"]
        .unique(maintain_order=True)
    )
    if len(crowded):
        raise DataError(
            f"The {link} link allows one event a period, but {len(crowded):,} subjects have two in "
            f"one (ids {data.subjects['id'].gather(crowded.head(5)).to_list()}). Use the default "
            'link="cloglog", which counts them all, or a finer `grid` if their times differ.'
        )
    return edges


def _times_since_events(spells: SpellArrays, times: Floats) -> Floats:
    """A sample of the values that `since_event` takes at the periods' ends."""
    origins = np.unique(np.append(spells.stop[spells.events > 0], 0.0))
    since = times[:: 1 + len(times) // 2000, None] - origins[:: 1 + len(origins) // 200]
    return np.asarray(since[since > 0].round(9))


def _count_cuts(cohort: CohortArrays, most: int) -> Floats:
    largest = int(spell_histories(cohort)["prior_events"].to_numpy().max())
    if largest <= most:
        return np.arange(largest, dtype=np.float64) + 0.5
    return np.unique(np.geomspace(1, largest, most).round()).astype(np.float64) - 0.5


def offset(layout: Layout, spells: SpellArrays, death: bool) -> float:
    """The link of the mean outcome, at which the prior on f is centred."""
    from statistics import NormalDist

    exposed = np.ones_like(spells.at_risk) if death else spells.at_risk
    outcomes = float((spells.death if death else spells.events).sum())
    start, stop = spells.start[exposed], spells.stop[exposed]
    if layout.link == "cloglog":
        return float(np.log(outcomes / (stop - start).sum()))
    periods = np.searchsorted(layout.grid, stop) - np.searchsorted(layout.grid, start, "right") + 1
    chance = min(outcomes, periods.sum() - 0.5) / periods.sum()
    if layout.link == "logit":
        return float(np.log(chance / (1 - chance)))
    return NormalDist().inv_cdf(chance)
