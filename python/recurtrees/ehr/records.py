"""A table of dated records, placed on a cohort's clock."""

from dataclasses import dataclass

import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import warn
from recurtrees._base.sorted_keys import Positions, run_ends, run_starts
from recurtrees._tables.clock import read_times
from recurtrees._tables.frames import Column, examples, read_columns
from recurtrees._tables.ids import id_values, subject_rows
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.lookup import since_zero

_MANY_IDS = 20


@dataclass(frozen=True, eq=False)
class Records:
    table: pl.DataFrame | pl.LazyFrame
    time: str
    id: str | None
    """By default the name that the cohort's ids had, or else `id`."""

    def read(self, data: EventData, **columns: str) -> pl.DataFrame:
        """subject, time and the columns under their keyword, in no particular order.

        Rows with a null in the first of the columns record nothing, and are left out.
        """
        id = self.id
        if id is None:
            own = data.source.id if data.source is not None else "id"
            present = self.table.collect_schema()
            id = "id" if own not in present and "id" in present else own
        rows = read_columns(
            self.table, [id, self.time, *columns.values()], "the records", codes=columns.get("code")
        )
        rows = rows.drop_nulls(list(columns.values())[:1]) if columns else rows
        ids, known = id_values(rows[id]), data.subjects["id"]
        subject = subject_rows(known, ids, "the records")
        if subject.has_nulls():
            if subject.is_null().all() and min(len(known), ids.n_unique()) >= _MANY_IDS:
                warn(
                    f"No record belongs to the cohort: column {id!r} has {examples(ids)}, "
                    f"and the subjects are {examples(known)}."
                )
            ours = subject.is_not_null()
            rows, ids, subject = rows.filter(ours), ids.filter(ours), subject.drop_nulls()
        time = since_zero(data, read_times(Column(rows[self.time], ids)), subject.to_numpy())
        values = {key: rows[name] for key, name in columns.items()}
        return pl.DataFrame({"subject": subject, "time": time, **values})


def column_of(data: EventData, rows: pl.DataFrame, key: str, name: str) -> Column:
    """A column of read records, under the user's name for it."""
    return Column(rows[key].alias(name), data.subjects["id"].gather(rows["subject"]))


def from_steps(
    data: EventData, subject: Positions, time: Floats, values: pl.Series, before: float | None
) -> Covariate:
    """From sorted steps at any times, each holding after its time; of ties the last wins.

    `before` is the value until a subject's first step.
    """
    entry, exit = (data.subjects[end].to_numpy()[subject] for end in ("entry", "exit"))
    early = time <= entry
    final = run_ends(run_starts(subject, time.clip(min=entry)))
    at_entry, later = final & early, final & ~early & (time <= exit)
    initial = values.clear().extend_constant(before, data.subjects.height).rechunk()
    initial.scatter(subject[at_entry], values.filter(at_entry))
    return Covariate.from_changes(initial, subject[later], time[later], values.filter(later))
