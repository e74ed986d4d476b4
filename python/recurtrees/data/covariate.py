"""One covariate's values over time."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, subject_offsets
from recurtrees._base.sorted_keys import Keys, Positions, count_before, keys_of, ranges, run_starts


@dataclass(frozen=True, eq=False)
class Covariate:
    """A value at entry and its later changes. Values are Float64, Boolean or Enum, never NaN."""

    initial: pl.Series
    """One value per subject, in force just after entry."""
    changes: pl.DataFrame
    """subject (UInt32), time (Float64), value; sorted. The value holds after `time`, which lies
    in (entry, exit], and differs from the one before."""
    formula: pl.Expr | None = None
    """Set when the covariate depends on `prior_events`, so that it can follow a simulated count."""

    @staticmethod
    def constant(values: pl.Series) -> "Covariate":
        empty = _no_changes if values.dtype == pl.Enum else _shared_no_changes
        return Covariate(values.alias("value"), empty(values.dtype))

    @staticmethod
    def from_rows(
        subject: Positions, time: Floats, values: pl.Series, first: Flags | None = None
    ) -> "Covariate":
        """From sorted rows whose value holds after their time, each subject's first at entry."""
        is_first = pl.Series(run_starts(subject) if first is None else first)
        changed = (values.ne_missing(values.shift()) & ~is_first).arg_true().to_numpy()
        changes = {
            "subject": subject[changed].astype(np.uint32),
            "time": time[changed],
            "value": values.gather(changed),
        }
        return Covariate(values.filter(is_first).alias("value").rechunk(), pl.DataFrame(changes))

    @staticmethod
    def from_changes(
        initial: pl.Series, subject: Positions, time: Floats, values: pl.Series
    ) -> "Covariate":
        """From sorted changes, of which those that repeat the value before are dropped."""
        first = np.flatnonzero(run_starts(subject))
        differs = values.ne_missing(values.shift()).to_numpy(writable=True)
        differs[first] = values.gather(first).ne_missing(initial.gather(subject[first])).to_numpy()
        changes = {
            "subject": subject[differs].astype(np.uint32),
            "time": time[differs],
            "value": values.filter(differs),
        }
        return Covariate(initial.alias("value"), pl.DataFrame(changes).rechunk())

    def all_values(self) -> pl.Series:
        """Those at entry, then those of the changes."""
        if self.changes.is_empty():
            return self.initial
        return pl.concat([self.initial, self.changes["value"]], rechunk=True)

    def keys(self) -> Keys:
        return keys_of(self.changes["subject"].to_numpy(), self.changes["time"].to_numpy())

    def values_at(self, queries: Keys, *, after: bool) -> pl.Series:
        """The values in force at, or just after, sorted (subject, time) keys."""
        # Indexing, since `gather` costs more than all else in a small forecast.
        subject = queries.real.astype(np.int64)
        if self.changes.is_empty():
            everyone = len(subject) == len(self.initial) and (np.diff(subject) == 1).all()
            return self.initial.clone() if everyone else self.initial[subject]
        keys = self.keys()
        seen = count_before(keys, queries, inclusive=after)
        changed = (seen > 0) & (keys.real[seen - 1] == subject)
        return self.all_values()[np.where(changed, len(self.initial) + seen - 1, subject)]

    def frozen(self) -> "Covariate":
        return replace(self, changes=self.changes.clear())

    def until(self, exit: Floats) -> "Covariate":
        """Without the changes after each subject's new exit."""
        subject, time = (self.changes[name].to_numpy() for name in ("subject", "time"))
        return replace(self, changes=self.changes.filter(time <= exit[subject]))

    def take(self, rows: Positions) -> "Covariate":
        changes = take_subjects(self.changes, rows, len(self.initial))
        return replace(self, initial=self.initial.gather(rows), changes=changes)


def _no_changes(dtype: pl.DataType) -> pl.DataFrame:
    return pl.DataFrame(schema={"subject": pl.UInt32(), "time": pl.Float64(), "value": dtype})


# Making the frame costs more than all else in a small forecast. An Enum's levels are not kept.
_shared_no_changes = cache(_no_changes)


def take_subjects(table: pl.DataFrame, rows: Positions, subjects: int) -> pl.DataFrame:
    """Those subjects' part of a table sorted by `subject`, renumbered from zero."""
    if table.is_empty():
        return table
    if len(rows) * 16 < subjects:
        owner = table["subject"].to_numpy()
        first, end = (np.searchsorted(owner, (rows + k).astype(np.uint32)) for k in (0, 1))
    else:
        offsets = subject_offsets(table["subject"], subjects).astype(np.int64)
        first, end = offsets[rows], offsets[rows + 1]
    renumbered = np.repeat(np.arange(len(rows), dtype=np.uint32), end - first)
    return table[ranges(first, end - first)].with_columns(subject=renumbered)
