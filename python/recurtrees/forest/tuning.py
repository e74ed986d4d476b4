"""Choosing `mtry` and the leaf size by out-of-bag error."""

import math
from collections.abc import Iterable

import polars as pl

from recurtrees._base.arguments import as_list
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees.data.event_data import EventData
from recurtrees.forest.growth import CUTS, prepare

MAX_CANDIDATES = 100


def tune_forest(
    data: EventData,
    *,
    mtry: int | Iterable[int] | None = None,
    min_subjects: int | Iterable[int] | None = None,
    trees: int = 200,
    time_varying: bool = False,
    cuts: int = CUTS,
    seed: int = 0,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """mtry, min_subjects, error: the out-of-bag error in `data` of every combination, best first.

    The error is one minus the concordance, and all forests use the same bootstrap samples. `mtry`
    and `min_subjects` list the values to try. By default `mtry` is half, once and twice its usual
    value, and all covariates; `min_subjects` is 5, 15, 45 and so on, up to a tenth of the cohort.

    `trees`, `time_varying`, `cuts`, `seed`, `threads`, `executor` and `progress` are as in
    `fit_forest`.
    """
    execution = Execution(threads, progress, executor)
    training = prepare(data, time_varying, cuts, execution)
    if mtry is None:
        count, usual = training.covariates, training.settings(None, 1, seed).mtry
        mtry = {math.ceil(usual / 2), usual, min(2 * usual, count), count}
    if min_subjects is None:
        largest = max(15, training.cohort.subjects // 10)
        min_subjects = [size for power in range(6) if (size := 5 * 3**power) <= largest]
    sizes = _candidates("min_subjects", min_subjects)
    grid = {
        training.settings(tried, size, seed)
        for tried in _candidates("mtry", mtry)
        for size in sizes
    }
    rows = []
    with execution.job(len(grid), "Tuning") as running:
        for settings in grid:
            fit = training.fit(trees, settings, execution.quiet, curve_points=1)
            rows.append((settings.mtry, settings.min_subjects, 1 - fit.oob_concordance))
            del fit
            running.advance(1)
    table = pl.DataFrame(rows, schema=["mtry", "min_subjects", "error"], orient="row")
    # Of equal errors, the smaller and faster forest comes first.
    return table.sort("error", "min_subjects", "mtry", descending=[False, True, False])


def _candidates(name: str, values: int | Iterable[int]) -> list[int]:
    listed = as_list(values, MAX_CANDIDATES)
    if not 0 < len(listed) <= MAX_CANDIDATES:
        raise DataError(f"`{name}` must list from 1 to {MAX_CANDIDATES} values to try.")
    return listed
