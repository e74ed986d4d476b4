"""Per-subject results, computed here or a batch of subjects at a time on an executor."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.sorted_keys import Positions
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import Execution
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import Variable, encode

MOST_BATCHES = 32
LEAST_SUBJECTS = 200

Work: TypeAlias = Callable[[EventData], pl.DataFrame]


def in_batches(
    work: Work,
    data: EventData,
    execution: Execution,
    variables: Sequence[Variable] = (),
) -> pl.DataFrame:
    executor = execution.executor
    if executor is None:
        return work(data)
    # A worker's warning of unseen values would not reach the caller.
    encode(variables, data)
    subjects = data.subjects.height
    batches = np.array_split(
        np.arange(subjects), np.clip(subjects // LEAST_SUBJECTS, 1, MOST_BATCHES)
    )
    with execution.job(len(batches), "Predicting") as running:
        shared = work, replace(data, source=None)
        return pl.concat(map_tasks(executor, _batch, shared, batches, lambda _: running.advance(1)))


def _batch(shared: tuple[Work, EventData], rows: Positions) -> pl.DataFrame:
    work, data = shared
    return work(data.take(rows))
