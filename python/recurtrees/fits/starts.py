"""The subjects and times from which forecasts start."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions, keys_of
from recurtrees._tables.clock import read_times
from recurtrees._tables.frames import Column, Frame
from recurtrees._tables.ids import subject_rows
from recurtrees.data.cohort import events_and_stays, nominal_spells
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import At, EventData
from recurtrees.data.history import History, history_at
from recurtrees.data.lookup import calendar_times, given_times, ids_and_times, is_frame

DISCHARGE = "discharge"


class NoStartsError(DataError):
    """`at` is well formed, but nobody in this data can be forecast from it."""


@dataclass(frozen=True, eq=False)
class Starts:
    """Distinct pairs of a subject and a time, sorted by both."""

    data: EventData
    subject: Positions
    """The row in `data.subjects`."""
    time: Floats
    """Since the subject's time zero."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def history(self) -> History:
        return history_at(self.data, self.subject, self.time)

    @property
    def keys(self) -> pl.DataFrame:
        """id and at, which is a date if the cohort has dates."""
        at = calendar_times(self.data, self.subject, self.time)
        return pl.DataFrame({"id": self.data.subjects["id"][self.subject], "at": at})

    def part(self, rows: slice) -> "Starts":
        """These starts, in a cohort of their subjects alone."""
        kept, subject = np.unique(self.subject[rows], return_inverse=True)
        data = self.data if len(kept) == self.data.subjects.height else self.data.take(kept)
        return Starts(data, subject, self.time[rows])

    def frozen(self) -> EventData:
        """A subject for each start, with the covariates that are in force just after it.

        Its follow-up is a nominal (0, 1] without events, and ids may repeat.
        """
        data, keys = self.data, keys_of(self.subject, self.time)
        covariates = {
            name: replace(Covariate.constant(x.values_at(keys, after=True)), formula=x.formula)
            for name, x in data.covariates.items()
        }
        subjects = data.subjects[self.subject].with_columns(
            entry=0.0, exit=1.0, death=False, in_stay=False
        )
        spells = nominal_spells(len(self))
        zero = None if data.zero is None else data.zero[self.subject]
        return replace(data, subjects=subjects, spells=spells, covariates=covariates, zero=zero)


def read_starts(data: EventData, at: At) -> Starts:
    """Those of the times `at` at which their subject is alive and under observation.

    `at` is None for each exit, a time, a date, a column of the subjects table, a frame of ids and
    times with any number of rows for a subject, or "discharge" for the end of every stay (the
    event itself where it has no stay). A column named "discharge" comes before that meaning.
    """
    if isinstance(at, str) and at == DISCHARGE and not _has_column(data, at):
        return _discharges(data)
    if is_frame(at):
        subject, time = _listed(data, at)
    else:
        subject, time = np.arange(data.subjects.height), data.times_of(at)
    present = history_at(data, subject, time).observed
    if not present.any():
        everyone = np.arange(data.subjects.height)
        first = Starts(data, everyone, data.subjects["entry"].to_numpy()).keys["at"].min()
        last = Starts(data, everyone, data.subjects["exit"].to_numpy()).keys["at"].max()
        raise NoStartsError(
            "No subject is alive and under observation at `at`. "
            f"Follow-up runs from {first!s} to {last!s}; leave `at` out to start from each exit."
        )
    return Starts(data, subject[present], time[present])


def _has_column(data: EventData, name: str) -> bool:
    return data.source is not None and name in data.source.table.collect_schema()


def _discharges(data: EventData) -> Starts:
    ends = events_and_stays(data)
    subject, time = ends["subject"].to_numpy().astype(np.int64), ends["stop"].to_numpy()
    history = history_at(data, subject, time)
    left = history.observed & np.isnan(history.in_stay_for)
    if not left.any():
        raise NoStartsError(
            'Nobody in the data has been discharged alive, so `at="discharge"` gives no start. '
            "Leave `at` out to start from each exit."
        )
    return Starts(data, subject[left], time[left])


def _listed(data: EventData, frame: Frame) -> tuple[Positions, Floats]:
    """Rows without a time, and those of other subjects, are left out."""
    ids, given = ids_and_times(data, frame)
    owner = subject_rows(data.subjects["id"], ids, "`at`")
    known = owner.is_not_null()
    subject = owner.filter(known).to_numpy().astype(np.int64)
    times = read_times(Column(given.filter(known), ids.filter(known)), required=False)
    time = given_times(data, times, subject)
    keys = np.unique(keys_of(subject, time)[~np.isnan(time)])
    return keys.real.astype(np.int64), keys.imag.copy()
