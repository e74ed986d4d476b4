"""Growing a forest, here or on an executor."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Bins, Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution, ExecutorLike, Job
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import training_data
from recurtrees.features.binning import Variable
from recurtrees.features.factors import Factor, learn_factors
from recurtrees.features.training import TrainingSummary
from recurtrees.fits.ranking import common_time, observed_rates
from recurtrees.forest.cohort import ForestCohort, time_grid
from recurtrees.forest.columns import columns_of, learn_others
from recurtrees.forest.forecast_growth import grow_forecaster
from recurtrees.forest.model import ForestFit
from recurtrees.forest.settings import Settings, grow_trees

MAX_TREES = 100_000
MAX_COVARIATES = 65_535
MAX_MIN_SUBJECTS = 30_000_000
MAX_CUTS = 253
CUTS = 100
CURVE_POINTS = 12
FORECAST_TREES = 100


@dataclass(frozen=True)
class CurveGrower:
    cohort: ForestCohort
    ranked_slots: int
    settings: Settings

    def __call__(self, trees: range, running: Job) -> list[Bins]:
        return _native.forest_grow(self.cohort, self.ranked_slots, self.settings, trees, running)


def fit_forest(
    data: EventData,
    *,
    trees: int = 500,
    mtry: int | None = None,
    min_subjects: int = 15,
    time_varying: bool = False,
    cuts: int = CUTS,
    forecast_trees: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = True,
) -> ForestFit:
    """Grow a forest of mean cumulative functions on bootstrap samples of the subjects.

    Args:
        data: The cohort to learn from.
        trees: How many to grow, each on its own bootstrap sample.
        mtry: The covariates tried at each node. By default the square root of their number, rounded
            up.
        min_subjects: The fewest different subjects in a leaf.
        time_varying: By default the trees read the covariates at entry, and the forest has
            `predict`. If true they read those in force at each time, and it has
            `cumulative_intensity` along a known history.
        cuts: The most thresholds for a number, at its quantiles.
        forecast_trees: The trees behind `forecast`, which read the history and the covariates in
            force at a start. By default 100, or `trees` if that is fewer. 0 grows none.
        seed: One seed gives one forest, on any `threads` and any `executor`.
        threads: By default all.
        executor: A `concurrent.futures.Executor` or a Dask `Client` on which to grow the trees.
        progress: Shows a bar for long calls.
    """
    execution = Execution(threads, progress, executor)
    trees = whole_number("trees", trees, 1, MAX_TREES)
    forecast_trees = min(trees, FORECAST_TREES) if forecast_trees is None else forecast_trees
    forecast_trees = whole_number("forecast_trees", forecast_trees, 0, MAX_TREES)
    training = prepare(data, time_varying, cuts, execution)
    settings = training.settings(mtry, min_subjects, seed)
    fit = replace(training.fit(trees, settings, execution), training=TrainingSummary.of(data))
    if not forecast_trees:
        return fit
    return replace(fit, forecaster=grow_forecaster(data, forecast_trees, settings, cuts, execution))


@dataclass(frozen=True, eq=False)
class Training:
    """What all forests on one cohort share."""

    variables: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    cohort: ForestCohort
    rates: Floats
    ranking_time: float

    @property
    def covariates(self) -> int:
        return len(self.variables) + len(self.factors)

    def settings(self, mtry: int | None, min_subjects: int, seed: int) -> Settings:
        count = self.covariates
        return Settings(
            math.ceil(math.sqrt(count))
            if mtry is None
            else whole_number("mtry", mtry, min(1, count), count),
            whole_number("min_subjects", min_subjects, 1, MAX_MIN_SUBJECTS),
            checked_seed(seed),
        )

    def fit(
        self,
        trees: int,
        settings: Settings,
        execution: Execution,
        curve_points: int = CURVE_POINTS,
    ) -> ForestFit:
        trees = whole_number("trees", trees, 1, MAX_TREES)
        cohort, spells = self.cohort, self.cohort.spells
        memory.require(
            bytes_needed(cohort, trees, settings.min_subjects, execution.thread_count),
            f"A forest of {trees:,} trees on {cohort.subjects:,} subjects",
            "Lower `trees` or `threads`, or raise `min_subjects`.",
        )
        ranked_slots = int(np.searchsorted(cohort.grid, self.ranking_time, side="right"))
        grower = CurveGrower(cohort, ranked_slots, settings)
        grown = grow_trees(grower, trees, execution, "Growing trees")
        sizes = np.unique(np.geomspace(trees, 1, curve_points).round().astype(int)).tolist()
        with execution.job(trees, "Scoring out of bag") as running:
            concordances = _native.forest_concordances(
                grown, cohort, self.rates, settings.seed, sizes, running
            )
        return ForestFit(
            binned=self.variables,
            factors=self.factors,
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


def prepare(data: EventData, time_varying: bool, cuts: int, execution: Execution) -> Training:
    data = training_data(data)
    if not isinstance(time_varying, bool):
        raise DataError(f"`time_varying` must be True or False, not {time_varying!r}.")
    cuts = whole_number("cuts", cuts, 1, MAX_CUTS)
    if len(data.covariates) > MAX_COVARIATES:
        raise DataError(f"A forest takes at most {MAX_COVARIATES:,} covariates. Name fewer.")
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so a forest has nothing to learn from.")
    known = data if time_varying else data.at_entry()
    factors = learn_factors(known, (), None)
    variables = learn_others(known, factors, cuts, execution)
    columns = columns_of(known, variables, factors, execution)
    cohort = ForestCohort(spell_arrays(data), columns, time_grid(data, time_varying), time_varying)
    return Training(variables, factors, cohort, observed_rates(data), common_time(data))


def bytes_needed(cohort: ForestCohort, trees: int, min_subjects: int, threads: int) -> float:
    """The trees, the sorted follow-up, and each thread's bootstrap sample."""
    in_bag = 1 - math.exp(-1)
    units, slots = cohort.most_units, len(cohort.grid)
    jumps = np.count_nonzero(cohort.spells.events) + np.count_nonzero(cohort.spells.death)
    leaves = 1 + in_bag * cohort.subjects / (1.4 * min_subjects)
    jump_bytes = 4 + (slots > 32 * jumps / leaves) + (slots > 4096 * jumps / leaves)
    binned, pooled = cohort.columns
    tables = 1 + sum(x.categorical for x in binned) + sum(x.codes // 256 + 1 for x in pooled)
    tree = jump_bytes * min(in_bag * jumps, leaves * slots) + 48 * leaves + 256 * tables
    marks = 12 * (jumps + 2 * units)
    sample = (1 + in_bag) * marks + (48 + len(binned) * bool(pooled)) * units + 2 * tree
    follow_up = 2 * marks + (len(binned) + 100) * units + 32 * slots
    return float(trees * tree + follow_up + min(threads, trees) * sample)
