"""Per-subject results, computed here or a batch of subjects at a time on an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees.data.encoding import Variable, encode
from recurtrees.data.event_data import EventData
from recurtrees.data.timeline import Positions
from recurtrees.distribute import map_tasks
from recurtrees.runtime import job

MOST_BATCHES = 32
LEAST_SUBJECTS = 200

Work: TypeAlias = Callable[[EventData], pl.DataFrame]


def in_batches(
    work: Work,
    data: EventData,
    executor: Executor | None,
    progress: bool,
    variables: Sequence[Variable] = (),
) -> pl.DataFrame:
    if executor is None:
        return work(data)
    # A worker's warning of unseen values would not reach the caller.
    encode(variables, data)
    subjects = data.subjects.height
    batches = np.array_split(
        np.arange(subjects), np.clip(subjects // LEAST_SUBJECTS, 1, MOST_BATCHES)
    )
    with job(1, progress, len(batches), "Predicting") as running:
        shared = work, replace(data, source=None)
        return pl.concat(map_tasks(executor, _batch, shared, batches, lambda _: running.advance(1)))


def _batch(shared: tuple[Work, EventData], rows: Positions) -> pl.DataFrame:
    work, data = shared
    return work(data.take(rows))
