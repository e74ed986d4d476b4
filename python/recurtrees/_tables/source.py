"""A user's table, kept for columns that are asked for later."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees._tables.clock import Clock, read_times
from recurtrees._tables.frames import Column, read_columns
from recurtrees._tables.ids import id_values, subject_rows


@dataclass(frozen=True, eq=False)
class Source:
    """The user's table. A lazy one stays unread until one of its columns is asked for."""

    table: pl.DataFrame | pl.LazyFrame
    id: str
    start: str | None = None
    """Where a subject has several rows, of which the earliest gives its values."""

    def column(self, name: str, ids: pl.Series) -> pl.Series:
        rows = read_columns(self.table, [self.id, self.start, name], "the subjects table")
        if self.start is not None:
            rows = rows[
                np.argsort(Clock().instants(read_times(Column(rows[self.start]))), kind="stable")
            ]
        rows = rows.unique(self.id, keep="first")
        return rows[name].gather(subject_rows(id_values(rows[self.id]), ids, "the data"))
