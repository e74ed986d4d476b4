from recurtrees._base.arrays import Bins, Floats, Indices
from recurtrees._runtime.execution import Job
from recurtrees.forest.cohort import ForestCohort
from recurtrees.forest.columns import Columns
from recurtrees.forest.forecast_growth import Regression
from recurtrees.forest.outcomes import Table
from recurtrees.forest.settings import Settings

def forest_grow(
    cohort: ForestCohort, ranked_slots: int, settings: Settings, trees: range, job: Job
) -> list[Bins]: ...
def forest_grow_rates(
    regression: Regression, settings: Settings, trees: range, job: Job
) -> list[Bins]: ...
def forest_rates(trees: tuple[Bins, ...], columns: Columns, rows: int, job: Job) -> Table: ...
def forest_curves(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    times: Floats,
    out_of_bag_seed: int | None,
    job: Job,
) -> Floats: ...
def forest_cohort_mean(
    trees: tuple[Bins, ...], cohort: ForestCohort, times: Floats, job: Job
) -> Floats: ...
def forest_concordances(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    rates: Floats,
    seed: int,
    sizes: list[int],
    job: Job,
) -> list[float]: ...
def forest_importance(
    trees: tuple[Bins, ...],
    cohort: ForestCohort,
    rates: Floats,
    seed: int,
    shuffle_seed: int,
    job: Job,
) -> list[float]: ...
def forest_residuals(cohort: ForestCohort, job: Job) -> Floats: ...
def forest_bootstrap(seed: int, tree: int, subjects: int) -> Bins: ...
def forest_nodes(tree: Bins) -> Indices: ...
