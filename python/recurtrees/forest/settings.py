"""How trees are grown, and where."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from recurtrees._base.arrays import Bins
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import Execution, Job

# Each task prepares the cohort again, which costs about as much as two trees.
LEAST_BATCH, MOST_BATCHES = 8, 64

Grower: TypeAlias = Callable[[range, Job], list[Bins]]
"""Grows the trees with some numbers."""


class Settings(NamedTuple):
    mtry: int
    min_subjects: int
    seed: int


def grow_trees(grower: Grower, trees: int, execution: Execution, label: str) -> tuple[Bins, ...]:
    with execution.job(trees, label) as running:
        if execution.executor is None:
            return tuple(grower(range(trees), running))
        size = max(LEAST_BATCH, math.ceil(trees / MOST_BATCHES))
        batches = map_tasks(
            execution.executor,
            _grow_batch,
            (grower, execution.in_task),
            [range(first, min(first + size, trees)) for first in range(0, trees, size)],
            lambda batch: running.advance(len(batch)),
        )
    return tuple(tree for batch in batches for tree in batch)


def _grow_batch(shared: tuple[Grower, Execution], trees: range) -> list[Bins]:
    grower, execution = shared
    with execution.job() as running:
        return grower(trees, running)
