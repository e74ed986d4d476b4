"""`cross_validate`."""

from concurrent.futures import Executor
from functools import partial
from typing import Any

import polars as pl

from recurtrees._base.arguments import Times, one_of
from recurtrees.data.event_data import At, EventData
from recurtrees.evaluation.folds import Fitter, Folds
from recurtrees.evaluation.scores import RANKINGS, evaluate, scored_times


def cross_validate(
    fitter: Fitter,
    data: EventData,
    folds: int | str = 5,
    *,
    times: Times | None = None,
    concordance: str = "common_time",
    horizon: float | None = None,
    at: At = None,
    seed: int = 0,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """fold and the columns of `evaluate`, for a model that `fitter` fits to the other folds.

    `folds` is a number of random folds of subjects, or a column whose values are the folds.
    `threads` is for the scoring; give the fit its own in `fitter`.
    """
    split = Folds.split(fitter, data, folds, seed)
    starts = None
    if at is not None:
        starts = data.subjects.select("id", time=data.times_of(at)).drop_nans("time")
    scorer = partial(
        _score,
        starts,
        times=None if times is None else scored_times(data, times),
        concordance=one_of("concordance", concordance, RANKINGS),
        horizon=horizon,
        threads=threads,
    )
    return pl.concat(split.run(scorer, executor, progress)).insert_column(0, split.labels)


def _score(
    starts: pl.DataFrame | None, fit: Any, training: EventData, held_out: EventData, **options: Any
) -> pl.DataFrame:
    at = None if starts is None else starts.join(held_out.subjects, "id", "semi")
    return evaluate(fit, held_out, training=training, at=at, progress=False, **options)
