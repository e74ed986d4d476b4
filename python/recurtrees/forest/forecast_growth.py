"""Growing the trees behind `forecast`, on windows of each subject's follow-up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recurtrees import _native
from recurtrees._base.arrays import Bins, Flags, Floats, Indices
from recurtrees._base.limits import require_at_most
from recurtrees._base.sorted_keys import Positions, keys_of, run_starts
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution, Job
from recurtrees.data.event_data import EventData
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.factors import learn_factors
from recurtrees.features.windows import Windows
from recurtrees.fits.follow_up import FollowUp
from recurtrees.forest.columns import Columns, columns_of, learn_others
from recurtrees.forest.forecaster import SINCE_DISCHARGE, ForestForecaster, windows_at
from recurtrees.forest.outcomes import Rate, outcomes_of, period_ends, resolution
from recurtrees.forest.settings import Settings, grow_trees

# A small cohort is cut into windows several times, until about so many subjects have been cut.
SUBJECTS_CUT, MOST_CUTS = 8000, 8
MOST_SUBJECTS, MOST_WINDOWS = 100_000, 200_000
# A subject's windows overlap, so a tree loses little by using only some. Its limits on them:
WINDOWS_A_SUBJECT, TREE_WINDOWS = 2, (4000, 40_000)
MAX_COVARIATES = 65_500
BYTES_PER_WINDOW, BYTES_PER_VALUE = 1200, 10
MTRY_SHARE = 0.2
# A subject has many windows, so a leaf needs fewer subjects. Past this cohort size leaves grow.
LEAF_SHARE, SMALL_COHORT = 1 / 3, 1000
# A subject's size in `min_subjects`, and the quantile of follow-up that makes a subject whole.
WHOLE_SUBJECT, WHOLE_QUANTILE = 128, 0.5
# In windows: what a node's children borrow of its course over time, and of its level.
SHAPE_PRIOR, LEVEL_PRIOR = 20.0, 50.0
# Splits weigh an event by this power of its period's end, so that they suit short horizons too.
PERIOD_POWER = -0.5


class Regression(NamedTuple):
    offsets: Indices
    """Where each subject's windows begin."""
    columns: Columns
    observed: Floats
    expected: Floats
    parts: Bins
    """Each tree uses the windows of one part."""
    part_count: int
    sizes: Bins
    rates: Sequence[Rate]
    shape_prior: float
    level_prior: float


@dataclass(frozen=True)
class RateGrower:
    regression: Regression
    settings: Settings

    def __call__(self, trees: range, running: Job) -> list[Bins]:
        return _native.forest_grow_rates(self.regression, self.settings, trees, running)


def grow_forecaster(
    data: EventData, trees: int, settings: Settings, cuts: int, execution: Execution
) -> ForestForecaster:
    windows, tick, factors = Windows.of(data), resolution(data), learn_factors(data, (), None)
    subject, start = _starts(data, windows, tick, settings.seed)
    advice = "Name fewer covariates, or pass `forecast_trees=0`."
    memory.require(
        len(start) * (BYTES_PER_WINDOW + BYTES_PER_VALUE * len(data.covariates)),
        f"Forecasting from {len(data.covariates):,} covariates",
        advice,
    )
    require_at_most(len(data.covariates), MAX_COVARIATES, "covariates", advice)
    cut, has_stays = windows_at(windows, data, subject, start), not data.spells["at_risk"].all()
    read = cut.windows if has_stays else cut.windows.drop_covariates(SINCE_DISCHARGE)
    variables = learn_others(read, factors, cuts, execution)
    columns = columns_of(read, variables, factors, execution)
    ends = period_ends(data, windows.longest, tick)
    outcomes = outcomes_of(FollowUp.after(data, subject, start), ends)
    subjects = int(run_starts(subject).sum())
    settings = _settings(settings, len(read.covariates), subjects)
    part_count = math.ceil(len(start) / np.clip(WINDOWS_A_SUBJECT * subjects, *TREE_WINDOWS))
    parts = (np.random.default_rng(settings.seed).permutation(len(start)) % part_count).astype(
        np.uint8
    )

    def grow(rates: Sequence[Rate], count: int, label: str) -> tuple[Bins, ...]:
        grower = RateGrower(_regression(subject, parts, columns, rates, ends), settings)
        return grow_trees(grower, count, execution, label)

    death_trees: tuple[Bins, ...] = ()
    if data.has_deaths:
        death_trees = grow([outcomes.deaths], math.ceil(trees / 2), "Growing trees for death")
    names: tuple[str, ...] = ("events", "first_events")
    names += ("deaths_first",) * data.has_deaths + ("stay_time",) * has_stays
    rates = [getattr(outcomes, name) for name in names]
    _leave_out(rates, ~np.isnan(cut.history.in_stay_for))
    return ForestForecaster(
        windows,
        variables,
        factors,
        ends,
        names,
        grow(rates, trees, "Growing trees for forecasts"),
        death_trees,
        StayLengths.after_events(data),
        float(np.max(data.subjects["exit"].to_numpy() - data.subjects["entry"].to_numpy())),
    )


def _settings(settings: Settings, covariates: int, subjects: int) -> Settings:
    leaf = LEAF_SHARE * settings.min_subjects * math.sqrt(max(subjects / SMALL_COHORT, 1))
    mtry = max(math.sqrt(covariates), MTRY_SHARE * covariates)
    return settings._replace(mtry=math.ceil(mtry), min_subjects=math.ceil(leaf))


def _starts(data: EventData, windows: Windows, tick: float, seed: int) -> tuple[Positions, Floats]:
    """Sorted by subject. A large cohort is sampled."""
    random, count = np.random.default_rng(seed), data.subjects.height
    rows = np.sort(random.choice(count, min(count, MOST_SUBJECTS), replace=False))
    bare = replace(data, covariates={}).take(rows)
    numbers = range(min(math.ceil(SUBJECTS_CUT / count), MOST_CUTS))
    cuts = (windows.cut(bare, seed, number, tick) for number in numbers)
    keys = np.concatenate([keys_of(rows[cut.subject], cut.start) for cut in cuts])
    keys = np.sort(keys[random.random(len(keys)) < MOST_WINDOWS / len(keys)], kind="stable")
    return keys.real.astype(np.int64), keys.imag.copy()


def _leave_out(rates: Sequence[Rate], windows: Flags) -> None:
    for amounts, exposures in rates:
        amounts[windows] = exposures[windows] = 0


def _regression(
    subject: Positions, parts: Bins, columns: Columns, rates: Sequence[Rate], ends: Floats
) -> Regression:
    """Splits follow the first of the rates."""
    (amounts, exposures), weights = rates[0], (ends / ends[-1]) ** PERIOD_POWER
    cohort_rates = amounts.sum(axis=0, dtype=float) / exposures.sum(axis=0, dtype=float).clip(1e-9)
    observed = np.einsum("ij,j->i", amounts, weights)
    expected = np.einsum("ij,j->i", exposures, weights * cohort_rates)
    offsets = np.flatnonzero(np.append(run_starts(subject), True)).astype(np.uint32)
    sizes, count = np.empty(len(subject), np.uint8), int(parts.max()) + 1
    for part in range(count):
        sizes[parts == part] = _sizes(subject[parts == part], expected[parts == part])
    return Regression(
        offsets, columns, observed, expected, parts, count, sizes, rates, SHAPE_PRIOR, LEVEL_PRIOR
    )


def _sizes(subject: Positions, expected: Floats) -> Floats:
    """Each window's share of a whole subject, in proportion to its expected events."""
    owner = run_starts(subject).cumsum() - 1
    totals = np.bincount(owner, expected)
    whole = np.maximum(totals, np.quantile(totals, WHOLE_QUANTILE)).clip(1e-300)
    # Rounding a running total keeps a subject's shares from adding up to more than a whole.
    running = (WHOLE_SUBJECT * expected / whole[owner]).cumsum()
    return np.asarray(np.diff(np.floor(running + 0.5), prepend=0))
