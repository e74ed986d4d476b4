"""A cohort split into training and held-out parts, and a task run on each pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Indices
from recurtrees._base.errors import DataError
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import Execution
from recurtrees._tables.source import Source
from recurtrees.data.event_data import At, EventData
from recurtrees.data.groups import subject_groups
from recurtrees.data.read.coerce import require_event_data

Fitter: TypeAlias = Callable[[EventData], Any]
Result = TypeVar("Result")
Scorer: TypeAlias = Callable[[Any, EventData, EventData], Result]
Sides: TypeAlias = tuple[EventData, EventData]

MAX_FOLDS = 1000


def split_by_date(data: EventData, when: At) -> Sides:
    """`data` as it was known on the date `when`, to fit a model, and the follow-up after it, to
    score that model's forecasts. They are `data.until(when)` and `data.since(when)`."""
    data = require_event_data(data)
    return data.until(when), data.since(when)


@dataclass(frozen=True, eq=False)
class Folds:
    fitter: Fitter
    data: EventData
    labels: pl.Series
    sides: Callable[[EventData, int], Sides]
    """The training and held-out data of a fold."""

    def __post_init__(self) -> None:
        if not callable(self.fitter):
            raise DataError(
                "The first argument must be a function that fits a model to data, such as "
                f"`functools.partial(rt.fit_forest, trees=200)`, not {type(self.fitter).__name__}."
            )

    def run(self, scorer: Scorer[Result], execution: Execution) -> list[Result]:
        """`scorer(fit, training, held_out)` for each fold."""
        executor, tasks = execution.executor, range(len(self.labels))
        sent = self if executor is None else replace(self, data=self._named_columns())
        with execution.job(len(tasks), "Cross-validating") as running:
            return map_tasks(executor, _run, (sent, scorer), tasks, lambda _: running.advance(1))

    def _named_columns(self) -> EventData:
        """Of the user's table, workers get only what the fitter's keywords name, such as strata."""
        data, source = self.data.without_source(), self.data.source
        if source is None or not isinstance(self.fitter, partial):
            return data
        values = (x if isinstance(x, list | tuple) else [x] for x in self.fitter.keywords.values())
        words = {word for value in values for word in value if isinstance(word, str)}
        named = sorted(words.intersection(source.table.collect_schema().names()) - {"id"})
        ids = data.subjects["id"]
        table = pl.DataFrame([ids, *(source.column(name, ids) for name in named)])
        return replace(data, source=Source(table, "id"))


def subject_folds(fitter: Fitter, data: EventData, folds: object, seed: int) -> Folds:
    """`folds` is their number, or the name of a column."""
    random = np.random.default_rng(checked_seed(seed))
    count = require_event_data(data).subjects.height
    if isinstance(folds, str):
        labels, fold = subject_groups(data, folds, "folds")
        if not 2 <= len(labels) <= MAX_FOLDS:
            raise DataError(
                f"`folds` needs 2 to {MAX_FOLDS:,} values, but {folds!r} has {len(labels):,}."
            )
    else:
        folds = whole_number("folds", folds, 2, MAX_FOLDS)
        if folds > count:
            raise DataError(f"There are {folds:,} folds but only {count:,} subjects.")
        labels = pl.Series(np.arange(1, folds + 1))
        fold = (random.permutation(count) % folds).astype(np.uint32)
    return Folds(fitter, data, labels.alias("fold"), partial(_subject_sides, fold))


def period_folds(fitter: Fitter, data: EventData, dates: Sequence[date | float]) -> Folds:
    whole_number("the number of dates in folds", len(dates), 1, MAX_FOLDS)
    first = require_event_data(data).take([0])
    in_order = dict(sorted({first.times_of(when)[0]: when for when in dates}.items()))
    dates = list(in_order.values())
    labels = pl.Series("fold", dates, strict=False)
    return Folds(fitter, data, labels, partial(_period_sides, dates))


def _subject_sides(fold: Indices, data: EventData, index: int) -> Sides:
    return data.take(np.flatnonzero(fold != index)), data.take(np.flatnonzero(fold == index))


def _period_sides(dates: Sequence[date | float], data: EventData, index: int) -> Sides:
    known = data if index + 1 == len(dates) else data.until(dates[index + 1])
    return split_by_date(known, dates[index])


def _run(shared: tuple[Folds, Scorer[Result]], index: int) -> Result:
    folds, scorer = shared
    try:
        training, held_out = folds.sides(folds.data, index)
        return scorer(folds.fitter(training), training, held_out)
    except DataError as error:
        label = folds.labels[index]
        shown = label if isinstance(label, date) else repr(label)
        raise DataError(f"With fold {shown} held out: {error}") from error
