"""Stays merged into episodes, and the spells between and inside them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.sorted_keys import keys_of, run_ends, run_starts
from recurtrees.data.read.repairs import Repairs


class Stays(NamedTuple):
    """Sorted by subject, admission and discharge. An open stay's discharge is infinite."""

    subject: Indices
    admit: Floats
    discharge: Floats

    def where(self, kept: Flags) -> "Stays":
        return Stays(self.subject[kept], self.admit[kept], self.discharge[kept])


def episodes(stays: Stays, entry: Floats, exit: Floats, repairs: Repairs) -> Stays:
    """The stays that touch follow-up, with those that overlap or abut merged."""

    def note(rule: str, where: Flags, outcome: str) -> None:
        lasting = stays.discharge > stays.admit
        subject, admit, discharge = stays
        detail = f"stay from {{}} to {{}} {outcome}"
        repairs.add(rule, where & lasting, subject, detail, admit, discharge)
        repairs.add(rule, where & ~lasting, subject, f"event at {{}} {outcome}", admit)

    repeated = ~run_starts(*stays)
    note("duplicate_event", repeated, "is listed again; counted once")
    late = stays.admit > exit[stays.subject]
    note("after_exit", late & ~repeated, "is after exit or death; set aside")
    early = stays.discharge <= entry[stays.subject]
    note("before_entry", early & ~repeated & ~late, "is over by entry; set aside")
    stays = stays.where(~(repeated | late | early))
    note("missing_discharge", np.isinf(stays.discharge), "has no discharge; lasts until exit")

    reach = np.maximum.accumulate(keys_of(stays.subject, stays.discharge)).imag
    opens = run_starts(stays.subject) | (stays.admit > np.roll(reach, 1))
    note("merged_stay", ~opens, "continues an earlier stay; merged with it")
    stays = Stays(stays.subject[opens], stays.admit[opens], reach[run_ends(opens)])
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
    event[admissions], at_risk[admissions + 1] = 1, False
    columns = {"subject": subject, "start": start, "stop": stop, "event": event, "at_risk": at_risk}
    return pl.DataFrame(columns).filter(stop > start).rechunk()
