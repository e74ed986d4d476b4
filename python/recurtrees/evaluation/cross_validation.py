"""`cross_validate`."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any

import polars as pl

from recurtrees._base.arguments import Times, one_of
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees._tables.units import Length
from recurtrees.data.event_data import At, EventData
from recurtrees.evaluation.folds import Fitter, Folds, period_folds, subject_folds
from recurtrees.evaluation.forecasts import as_at, scored_starts
from recurtrees.evaluation.resampling import RESAMPLES, Bootstrap
from recurtrees.evaluation.scores import RANKINGS, evaluate, scored_times


def cross_validate(
    fitter: Fitter,
    data: EventData,
    folds: int | str | date | Sequence[date | float] = 5,
    *,
    times: Times | None = None,
    concordance: str = "common_time",
    horizon: Length | None = None,
    at: At = None,
    level: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    executor: ExecutorLike | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """fold and the columns of `evaluate`, for a model that `fitter` fits to the rest of `data`.

    `folds` is a number of random folds of subjects, drawn with `seed`, or a column whose values are
    the folds. It can also be a date or a list of dates: each model is then fitted to what was known
    on its date, and its forecasts are scored until the next.

    `times`, `concordance`, `horizon`, `at`, `level` and `resamples` go to `evaluate`. `threads` is
    for the scoring; give the fit its own in `fitter`. An `executor` runs the folds, and `progress`
    counts them.
    """
    if isinstance(folds, date | list | tuple | pl.Series):
        if horizon is None:
            raise DataError("Folds by date score forecasts, so give a `horizon`.")
        split: Folds = period_folds(fitter, data, [folds] if isinstance(folds, date) else [*folds])
    else:
        split = subject_folds(fitter, data, folds, seed)
    if level is not None:
        Bootstrap(level, resamples, seed)
    scorer = partial(
        _score,
        times=None if times is None else scored_times(data, times),
        concordance=one_of("concordance", concordance, RANKINGS),
        horizon=None if horizon is None else data.length(horizon, "horizon"),
        at=None if at is None else as_at(scored_starts(data, at)),
        level=level,
        resamples=resamples,
        seed=seed,
        threads=threads,
    )
    rows = split.run(scorer, Execution(threads, progress, executor))
    return pl.concat(rows).insert_column(0, split.labels)


def _score(fit: Any, training: EventData, held_out: EventData, **options: Any) -> pl.DataFrame:
    return evaluate(fit, held_out, training=training, progress=False, **options)
