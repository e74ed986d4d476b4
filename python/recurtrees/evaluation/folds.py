"""Subjects split into folds, and a task run on each."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Indices
from recurtrees._base.errors import DataError
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import job
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.mean_function.curves import subject_groups

Fitter: TypeAlias = Callable[[EventData], Any]
Result = TypeVar("Result")
Scorer: TypeAlias = Callable[[Any, EventData, EventData], Result]

MAX_FOLDS = 1000


@dataclass(frozen=True, eq=False)
class Folds:
    fitter: Fitter
    data: EventData
    labels: pl.Series
    fold: Indices
    """Each subject's place in `labels`."""

    @staticmethod
    def split(fitter: Fitter, data: EventData, folds: int | str, seed: int) -> "Folds":
        if not callable(fitter):
            raise DataError(
                "The first argument must be a function that fits a model to data, such as "
                f"`functools.partial(rt.fit_forest, trees=200)`, not {type(fitter).__name__}."
            )
        random = np.random.default_rng(checked_seed(seed))
        count = require_event_data(data).subjects.height
        if isinstance(folds, str):
            labels, fold = subject_groups(data, folds, "folds")
            if not 2 <= len(labels) <= MAX_FOLDS:
                raise DataError(
                    f"`folds` needs 2 to {MAX_FOLDS:,} values, but {folds!r} has {len(labels):,}."
                )
            return Folds(fitter, data, labels.alias("fold"), fold)
        folds = whole_number("folds", folds, 2, MAX_FOLDS)
        if folds > count:
            raise DataError(f"There are {folds:,} folds but only {count:,} subjects.")
        fold = (random.permutation(count) % folds).astype(np.uint32)
        return Folds(fitter, data, pl.Series("fold", np.arange(1, folds + 1)), fold)

    def run(
        self, scorer: Scorer[Result], executor: Executor | None, progress: bool
    ) -> list[Result]:
        """`scorer(fit, training, held_out)` for each fold, with a fit to the other folds."""
        tasks = range(len(self.labels))
        with job(None, progress, len(tasks), "Cross-validating") as running:
            return map_tasks(executor, _run, (self, scorer), tasks, lambda _: running.advance(1))


def _run(shared: tuple[Folds, Scorer[Result]], index: int) -> Result:
    folds, scorer = shared
    is_held_out = folds.fold == index
    training, held_out = (
        folds.data.take(np.flatnonzero(side)) for side in (~is_held_out, is_held_out)
    )
    try:
        return scorer(folds.fitter(training), training, held_out)
    except DataError as error:
        raise DataError(f"With fold {folds.labels[index]!r} held out: {error}") from error
