"""Stays merged into episodes, and the spells between and inside them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.sorted_keys import keys_of, run_ends, run_starts, sorted_rows
from recurtrees._tables.frames import Column
from recurtrees.data.read.repairs import Repairs


class Stays(NamedTuple):
    """Sorted by subject, admission and discharge. An open stay's discharge is infinite."""

    subject: Indices
    admit: Floats
    discharge: Floats
    events: Indices
    """Of an episode, its tied events. Of a stay, 1 if times of day set it apart from all before."""

    def where(self, kept: Flags) -> "Stays":
        return Stays(self.subject[kept], self.admit[kept], self.discharge[kept], self.events[kept])


def sorted_stays(
    subject: Indices,
    admit: Floats,
    discharge: Floats,
    instants: tuple[Floats, Floats] | None,
    columns: dict[str, Column],
    ids: pl.Series,
) -> Stays:
    """`instants` are admission and discharge with their times of day. `columns` are by role."""
    ends = np.where(np.isnan(discharge), np.inf, discharge)
    table = pl.DataFrame({"subject": subject, "admit": admit, "discharge": ends})
    if instants is None:
        table = sorted_rows(table, "subject", "admit", "discharge")
        apart = np.zeros(table.height, np.bool_)
    else:
        begins, ends = instants[0], np.maximum(instants[0], np.nan_to_num(instants[1], nan=np.inf))
        table = table.with_columns(begins=begins, ends=ends).sort("subject", "begins", "ends")
        reach = np.maximum.accumulate(
            keys_of(table["subject"].to_numpy(), table["ends"].to_numpy())
        )
        apart = run_starts(reach.real) | (table["begins"].to_numpy() > np.roll(reach.imag, 1))
    subject, admit, ends = (table[name].to_numpy() for name in ("subject", "admit", "discharge"))
    stays = Stays(subject, admit, ends, apart.astype(np.uint32))
    if "until" in columns:
        until = columns["until"]
        named = Column(
            table["discharge"].alias(until.values.name), ids.gather(subject), until.table
        )
        _check_discharges(stays, named, columns["time"].values.name)
    return stays


def _check_discharges(stays: Stays, column: Column, time: str) -> None:
    column.refuse(
        stays.discharge < stays.admit, f"is before {time!r}", "Correct or drop those stays."
    )
    is_open = np.isinf(stays.discharge)
    if is_open.any():
        first = run_starts(stays.subject)
        last_admit = stays.admit[run_ends(first)][first.cumsum() - 1]
        same_start = ~run_starts(stays.subject, stays.admit) & (stays.events == 0)
        column.refuse(
            is_open & ((same_start & ~np.roll(is_open, 1)) | (stays.admit < last_admit)),
            "is null for a stay that is not the subject's last",
            f"Fill in the discharge, as with `fill_null(pl.col({time!r}))` for no stay.",
        )


def episodes(stays: Stays, entry: Floats, exit: Floats, repairs: Repairs) -> Stays:
    """The stays that touch follow-up, with those that overlap or abut merged."""

    def note(rule: str, where: Flags, outcome: str) -> None:
        lasting = stays.discharge > stays.admit
        subject, admit, discharge, _ = stays
        detail = f"stay from {{}} to {{}} {outcome}"
        repairs.add(rule, where & lasting, subject, detail, admit, discharge)
        repairs.add(rule, where & ~lasting, subject, f"event at {{}} {outcome}", admit)

    repeated = ~run_starts(stays.subject, stays.admit, stays.discharge) & (stays.events == 0)
    note("duplicate_event", repeated, "is listed again; counted once")
    late = stays.admit > exit[stays.subject]
    note("after_exit", late & ~repeated, "is after exit or death; set aside")
    early = stays.discharge <= entry[stays.subject]
    note("before_entry", early & ~repeated & ~late, "is over by entry; set aside")
    stays = stays.where(~(repeated | late | early))
    note("missing_discharge", np.isinf(stays.discharge), "has no discharge; lasts until exit")

    reach = np.maximum.accumulate(keys_of(stays.subject, stays.discharge)).imag
    opens = run_starts(stays.subject) | (stays.admit > np.roll(reach, 1))
    episode = opens.cumsum() - 1
    counted = opens | ((stays.events > 0) & (stays.admit == stays.admit[opens][episode]))
    note("merged_stay", ~counted, "continues an earlier stay; merged with it")
    events = np.bincount(episode[counted]).astype(np.uint32)
    stays = Stays(stays.subject[opens], stays.admit[opens], reach[run_ends(opens)], events)
    note("index_stay", stays.admit <= entry[stays.subject], "began by entry; not an event")
    return stays


def spells_of(stays: Stays, entry: Floats, exit: Floats) -> pl.DataFrame:
    """Each episode ends a spell at risk and one in the stay; exit ends the last."""
    counts = 2 * np.bincount(stays.subject, minlength=len(entry)) + 1
    subject = np.repeat(np.arange(len(entry), dtype=np.uint32), counts)
    admissions = 2 * np.arange(len(stays.subject)) + stays.subject
    stop = exit[subject]
    stop[admissions] = np.maximum(stays.admit, entry[stays.subject])
    stop[admissions + 1] = np.minimum(stays.discharge, exit[stays.subject])
    start = np.roll(stop, 1)
    start[counts.cumsum() - counts] = entry
    event, at_risk = np.zeros(len(stop), np.uint32), np.ones(len(stop), np.bool_)
    event[admissions], at_risk[admissions + 1] = stays.events, False
    columns = {"subject": subject, "start": start, "stop": stop, "event": event, "at_risk": at_risk}
    return pl.DataFrame(columns).filter(stop > start).rechunk()
