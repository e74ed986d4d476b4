"""Per-subject results, computed here or a batch of subjects at a time on an executor."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.sorted_keys import Positions
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import Execution
from recurtrees.data.event_data import EventData

MOST_BATCHES = 32
LEAST_SUBJECTS = 200

Work: TypeAlias = Callable[[EventData], pl.DataFrame]


def in_batches(work: Work, data: EventData, execution: Execution) -> pl.DataFrame:
    executor = execution.executor
    if executor is None:
        return work(data)
    subjects = data.subjects.height
    batches = np.array_split(
        np.arange(subjects), np.clip(subjects // LEAST_SUBJECTS, 1, MOST_BATCHES)
    )
    with execution.job(len(batches), "Predicting") as running:
        shared = work, data.without_source()
        return pl.concat(map_tasks(executor, _batch, shared, batches, lambda _: running.advance(1)))


def _batch(shared: tuple[Work, EventData], rows: Positions) -> pl.DataFrame:
    work, data = shared
    return work(data.take(rows))
