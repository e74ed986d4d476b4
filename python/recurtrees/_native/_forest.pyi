from recurtrees._base.arrays import Bins, Floats, Indices
from recurtrees._runtime.execution import Job
from recurtrees.forest.cohort import ForestCohort
from recurtrees.forest.growth import Settings

def forest_grow(
    cohort: ForestCohort, settings: Settings, trees: tuple[int, int], job: Job
) -> list[Bins]: ...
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
