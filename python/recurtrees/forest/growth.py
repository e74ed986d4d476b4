"""Growing a forest, here or on an executor."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Bins, Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import job, thread_count
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.features.binning import Variable, learn_variables
from recurtrees.fits.ranking import common_time, observed_rates
from recurtrees.forest.cohort import ForestCohort, forest_cohort, time_grid
from recurtrees.forest.model import ForestFit

MAX_TREES = 100_000
MAX_COVARIATES = 65_535
MAX_MIN_SUBJECTS = 30_000_000
MAX_CUTS = 253
CUTS = 100
CURVE_POINTS = 12
# Each task sorts the follow-up again, which costs about as much as two trees.
LEAST_BATCH, MOST_BATCHES = 8, 64


class Settings(NamedTuple):
    mtry: int
    min_subjects: int
    seed: int
    ranked_slots: int


def fit_forest(
    data: EventData,
    *,
    trees: int = 500,
    mtry: int | None = None,
    min_subjects: int = 15,
    time_varying: bool = False,
    cuts: int = CUTS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> ForestFit:
    """Grow a forest of mean cumulative functions on bootstrap samples of the subjects.

    Each node tries `mtry` covariates (by default the square root of their number, rounded up) at
    up to `cuts` thresholds, and each leaf holds at least `min_subjects` different subjects.

    By default the trees read the covariates at entry, and the forest predicts. With
    `time_varying=True` they read the covariates in force at each time, and the forest gives
    `cumulative_intensity` along a known history.
    """
    training = prepare(data, time_varying, cuts, threads)
    settings = training.settings(mtry, min_subjects, seed)
    return training.fit(trees, settings, threads, executor, progress)


@dataclass(frozen=True, eq=False)
class Training:
    """What all forests on one cohort share."""

    variables: tuple[Variable, ...]
    cohort: ForestCohort
    rates: Floats
    ranking_time: float

    def settings(self, mtry: int | None, min_subjects: int, seed: int) -> Settings:
        count = len(self.variables)
        return Settings(
            math.ceil(math.sqrt(count))
            if mtry is None
            else whole_number("mtry", mtry, min(1, count), count),
            whole_number("min_subjects", min_subjects, 1, MAX_MIN_SUBJECTS),
            checked_seed(seed),
            int(np.searchsorted(self.cohort.grid, self.ranking_time, side="right")),
        )

    def fit(
        self,
        trees: int,
        settings: Settings,
        threads: int | None,
        executor: Executor | None,
        progress: bool,
        curve_points: int = CURVE_POINTS,
    ) -> ForestFit:
        trees = whole_number("trees", trees, 1, MAX_TREES)
        cohort, spells = self.cohort, self.cohort.spells
        memory.require(
            bytes_needed(cohort, trees, settings.min_subjects, thread_count(threads)),
            f"A forest of {trees:,} trees on {cohort.subjects:,} subjects",
            "Lower `trees` or `threads`, or raise `min_subjects`.",
        )
        grown = _grow(cohort, settings, trees, threads, executor, progress)
        sizes = np.unique(np.geomspace(trees, 1, curve_points).round().astype(int)).tolist()
        with job(threads, progress, trees, "Scoring out of bag") as running:
            concordances = _native.forest_concordances(
                grown, cohort, self.rates, settings.seed, sizes, running
            )
        return ForestFit(
            variables=self.variables,
            grid=cohort.grid,
            trees=grown,
            mtry=settings.mtry,
            min_subjects=settings.min_subjects,
            time_varying=cohort.time_varying,
            seed=settings.seed,
            subjects=cohort.subjects,
            events=int(spells.events.sum()),
            deaths=int(spells.death.sum()),
            ranking_time=self.ranking_time,
            oob_concordance=concordances[-1],
            oob_curve=pl.DataFrame({"trees": sizes, "error": 1 - np.array(concordances)}),
            fingerprint=cohort.fingerprint(),
        )


def prepare(data: EventData, time_varying: bool, cuts: int, threads: int | None) -> Training:
    data = require_event_data(data)
    if not isinstance(time_varying, bool):
        raise DataError(f"`time_varying` must be True or False, not {time_varying!r}.")
    cuts = whole_number("cuts", cuts, 1, MAX_CUTS)
    if len(data.covariates) > MAX_COVARIATES:
        raise DataError(f"A forest takes at most {MAX_COVARIATES:,} covariates. Name fewer.")
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so a forest has nothing to learn from.")
    variables = learn_variables(data if time_varying else data.at_entry(), cuts, threads=threads)
    cohort = forest_cohort(data, variables, time_grid(data, time_varying), time_varying, threads)
    return Training(variables, cohort, observed_rates(data), common_time(data))


def bytes_needed(cohort: ForestCohort, trees: int, min_subjects: int, threads: int) -> float:
    """The trees, the sorted follow-up, and each thread's bootstrap sample."""
    in_bag = 1 - math.exp(-1)
    units, slots = cohort.most_units, len(cohort.grid)
    jumps = np.count_nonzero(cohort.spells.events) + np.count_nonzero(cohort.spells.death)
    leaves = 1 + in_bag * cohort.subjects / (1.4 * min_subjects)
    jump_bytes = 4 + (slots > 32 * jumps / leaves) + (slots > 4096 * jumps / leaves)
    tables = 1 + sum(covariate.categorical for covariate in cohort.covariates)
    tree = jump_bytes * min(in_bag * jumps, leaves * slots) + 48 * leaves + 256 * tables
    marks = 12 * (jumps + 2 * units)
    sample = (1 + in_bag) * marks + 48 * units + 2 * tree
    follow_up = 2 * marks + (len(cohort.covariates) + 100) * units + 32 * slots
    return float(trees * tree + follow_up + min(threads, trees) * sample)


def _grow(
    cohort: ForestCohort,
    settings: Settings,
    trees: int,
    threads: int | None,
    executor: Executor | None,
    progress: bool,
) -> tuple[Bins, ...]:
    with job(threads, progress, trees, "Growing trees") as running:
        if executor is None:
            return tuple(_native.forest_grow(cohort, settings, (0, trees), running))
        size = max(LEAST_BATCH, math.ceil(trees / MOST_BATCHES))
        batches = map_tasks(
            executor,
            _grow_batch,
            (cohort, settings, threads),
            [(first, min(first + size, trees)) for first in range(0, trees, size)],
            lambda batch: running.advance(len(batch)),
        )
    return tuple(tree for batch in batches for tree in batch)


def _grow_batch(
    shared: tuple[ForestCohort, Settings, int | None], trees: tuple[int, int]
) -> list[Bins]:
    cohort, settings, threads = shared
    with job(threads) as running:
        return _native.forest_grow(cohort, settings, trees, running)
