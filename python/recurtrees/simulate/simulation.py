"""A simulated cohort with the truth behind it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from recurtrees.data.event_data import EventData

MAX_SIMULATED = 20_000_000


@dataclass(frozen=True, eq=False)
class Simulation:
    data: EventData
    _truth: Callable[[], pl.DataFrame] = field(repr=False)

    @cached_property
    def truth(self) -> pl.DataFrame:
        """Computed at first use. Each simulator describes its columns."""
        return self._truth()
