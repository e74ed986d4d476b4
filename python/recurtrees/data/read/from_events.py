"""`EventData` from a table of subjects and a table of events."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.errors import DataError, warn
from recurtrees._base.limits import MAX_SUBJECTS, require_at_most
from recurtrees._base.sorted_keys import run_ends, run_starts, sorted_rows
from recurtrees._tables import columns
from recurtrees._tables.clock import (
    Clock,
    ColumnOrInstant,
    Reading,
    column_or_instant,
    names_a_column,
    read_times,
    tied,
    widened,
)
from recurtrees._tables.columns import CovariateNames
from recurtrees._tables.frames import Column, Frame, as_polars, read_columns
from recurtrees._tables.ids import id_values, subject_rows
from recurtrees._tables.source import Source
from recurtrees._tables.units import Unit
from recurtrees.data.cohort import setting_entrants_aside
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.read import placeholders
from recurtrees.data.read.deaths import read_death
from recurtrees.data.read.enrolment import Enrolment
from recurtrees.data.read.episodes import episodes, sorted_stays, spells_of
from recurtrees.data.read.repairs import Repairs

SUBJECTS, EVENTS = "`subjects`", "`events`"


def from_events(
    subjects: Frame,
    events: Frame,
    *,
    id: str = "id",
    entry: ColumnOrInstant | None = None,
    exit: ColumnOrInstant = "exit",
    death: str | None = None,
    time: str = "time",
    until: str | None = None,
    origin: ColumnOrInstant | None = None,
    covariates: CovariateNames = None,
    unit: Unit | None = None,
    time_zone: str | None = None,
) -> EventData:
    """Build a cohort from a row per subject, or per spell of enrolment, and a row per event.

    `id` names the subject in both tables. `subjects` has `entry`, `exit`, `death` (a flag at exit,
    or a time) and the baseline `covariates` (names or a selector). `events` has `time` and, for
    stays, `until`: the subject is not at risk on (time, until]. Time zero is the first `entry`,
    unless `origin` names another. `entry`, `exit` and `origin` are columns, or one date or number.

    Times are all numbers or all dates. Dates are counted in `unit`, by default days; "hour" or
    finer keeps times of day. For numbers, `unit` says what they count. `time_zone` is the zone in
    which every table is read, by default that of the first column that has one, `time` first.
    """
    table = as_polars(subjects)
    given = {"entry": entry, "exit": exit, "death": death, "origin": origin}
    named = {role: value for role, value in given.items() if names_a_column(value)}
    outcomes = [id, named.get("exit"), death]
    names = columns.covariate_names(covariates, table.collect_schema(), outcomes)
    people = _sorted_people(read_columns(table, [id, *named.values(), *names], SUBJECTS), id, named)
    first = run_starts(people[id].rle_id().to_numpy())
    ids, owner = people[id].filter(first), (first.cumsum() - 1).astype(np.uint32)
    require_at_most(len(ids), MAX_SUBJECTS, "subjects", "Use a sample.")
    own = {
        role: column_or_instant(value, role, people, people[id], SUBJECTS)
        for role, value in given.items()
        if value is not None or role == "exit"
    }
    rows = read_columns(events, [id, time, until], EVENTS)
    owners = id_values(rows[id], EVENTS)
    subject = _subjects_of(owners, ids)
    own |= {"time": Column(rows[time], owners, EVENTS)}
    own |= {} if until is None else {"until": Column(rows[until], owners, EVENTS)}

    times = _read(own, owner, subject, unit, time_zone)
    repairs = Repairs(ids)
    enrolment, died, is_present = _follow_up(own, times, owner, repairs)
    start, stop = enrolment.ends()
    stays = sorted_stays(subject, times.admit, times.discharge, times.instants, own, ids)
    stays = episodes(stays, start, stop, repairs)
    in_stay = np.zeros(len(ids), np.bool_)
    in_stay[stays.subject[stays.discharge > stop[stays.subject]]] = True
    spells = enrolment.cut(spells_of(stays, start, stop), repairs)
    cohort = pl.DataFrame(
        {"id": ids, "entry": start, "exit": stop, "death": died, "in_stay": in_stay}
    ).with_columns(origin=times.clock.dates(times.zeros))
    if rows.is_empty():
        warn(
            "`events` has no rows, so no subject has an event. Check how it was read and filtered."
        )
    data = EventData(
        cohort.rechunk(),
        _with_entrants(spells, cohort),
        {},
        repairs.report(),
        times.zeros,
        Source(table, id, None if first.all() else named["entry"]),
        times.clock,
        id,
    )
    if not is_present.all():
        data = replace(data.take(np.flatnonzero(is_present)), repairs=data.repairs)
    # Each spell's row holds from its start, and the last to start by entry holds at entry.
    begins = np.maximum(times.start, start[owner])
    holds = is_present[owner] & (begins <= stop[owner]) & run_ends(run_starts(owner, begins))
    people, holder = people.filter(holds), (is_present.cumsum() - 1)[owner[holds]]
    values = (columns.covariate_values(people[name], people[id]) for name in names)
    held = {x.name: Covariate.from_rows(holder, begins[holds], x) for x in values}
    return setting_entrants_aside(replace(data, covariates=held))


def _sorted_people(people: pl.DataFrame, id: str, named: dict[str, str]) -> pl.DataFrame:
    """By id, then entry."""
    if people.is_empty():
        raise DataError("`subjects` has no rows.")
    people = sorted_rows(people.with_columns(id_values(people[id], SUBJECTS)), id)
    repeats = people[id] == people[id].shift()
    if repeats.any() and "entry" in named:
        entered = read_times(Column(people[named["entry"]], people[id], SUBJECTS))
        people = people[np.lexsort([Clock().instants(entered), people[id].rle_id().to_numpy()])]
        ends = [id, *(named[role] for role in ("entry", "exit") if role in named)]
        repeats = people.select(ends).is_duplicated()
    Column(people[id], people[id], SUBJECTS).refuse(
        repeats,
        "lists a subject twice",
        "Keep one row for each, or give each spell of enrolment its own `entry`.",
    )
    return people


def _subjects_of(owners: pl.Series, ids: pl.Series) -> Indices:
    subject = subject_rows(ids, owners, EVENTS)
    Column(owners, owners, EVENTS).refuse(
        subject.is_null(),
        "has subjects that are not in `subjects`",
        'Add them, or drop their events with a join with `how="semi"`.',
    )
    return subject.to_numpy()


class _Times(NamedTuple):
    """Times since zero, with NaN for null. The first four have a value for each row of subjects."""

    start: Floats
    stop: Floats
    death: Floats
    flagged: Flags
    admit: Floats
    discharge: Floats
    instants: tuple[Floats, Floats] | None
    """Admission and discharge with the times of day that the clock leaves out, if there are any."""
    zeros: Floats
    clock: Clock
    readings: dict[str, Reading]


def _read(
    own: dict[str, Column], owner: Indices, subject: Indices, unit: str | None, zone: str | None
) -> _Times:
    read: dict[str, Reading] = {
        role: read_times(own[role], required=role not in ("until", "exit"))
        for role in ("time", "until", "entry", "origin", "exit")
        if role in own
    }
    flagged = np.zeros(len(owner), np.bool_)
    if "death" in own:
        last_event = np.full(owner[-1] + 1, -np.inf)
        np.maximum.at(last_event, subject, read["time"].values)
        died = read_death(own["death"], read["exit"], last_event[owner])
        if isinstance(died, Reading):
            read["death"] = died
        else:
            flagged = died
    read = dict(zip(read, widened(list(read.values())), strict=True))
    clock = Clock.of(read.values(), unit, zone)
    numbers = {
        role: clock.numbers(times, day_end=role in ("until", "exit", "death"))
        for role, times in read.items()
    }
    zero = numbers.get("origin", numbers.get("entry"))
    if zero is None and clock.dated:
        raise DataError(
            f"Column {read['exit'].name!r} holds dates, so time zero must be given: "
            "pass `entry=` or `origin=`."
        )
    zeros = np.zeros(owner[-1] + 1) if zero is None else zero[run_starts(owner)]
    if "origin" in own:
        own["origin"].refuse(
            numbers["origin"] != zeros[owner], "varies within a subject", "Give one value."
        )
    numbers = {"entry": zeros[owner], "death": np.full(len(owner), np.nan)} | numbers
    start, stop, death, admit, discharge = tied(
        clock,
        zeros,
        *(clock.elapsed(numbers[role], zeros[owner]) for role in ("entry", "exit", "death")),
        *(
            clock.elapsed(numbers.get(x, numbers["time"]), zeros[subject])
            for x in ("time", "until")
        ),
    )
    instants = None
    if read["time"].stamps is not None and not clock.timed:
        ends = read.get("until", read["time"])
        instants = clock.instants(read["time"]), clock.instants(ends, day_end=True)
    return _Times(start, stop, death, flagged, admit, discharge, instants, zeros, clock, read)


def _follow_up(
    own: dict[str, Column], times: _Times, owner: Indices, repairs: Repairs
) -> tuple[Enrolment, Flags, Flags]:
    """When each subject is observed, whether it then dies, and whether it is of any use."""
    first = run_starts(owner)
    read, start = times.readings, times.start
    since = start if "entry" in own or "origin" not in own else np.full(len(owner), -np.inf)
    placeholders.refuse_before_entry(own["exit"], read["exit"], times.stop < since, "last_time")
    death = np.fmin.reduceat(times.death, np.flatnonzero(first))
    if "death" in read:
        early = times.death < since[first][owner]
        placeholders.refuse_before_entry(own["death"], read["death"], early, "None")
        own["death"].refuse(times.death > death[owner], "varies within a subject", "Give one time.")
    stop = np.fmin(times.stop, death[owner])
    own["exit"].refuse(np.isnan(stop), "has null times", "Give everyone an exit.")
    if "death" in own:
        own["death"].refuse(
            times.flagged & ~times.flagged[run_ends(first)][owner],
            "is set on a spell of enrolment that is not the subject's last",
            "Set it only on the spell that ends in death.",
        )
    _refuse_placeholders(own, times, death[owner])

    # Cover that ends on one day and starts again on the next is unbroken.
    in_days = times.clock.dated and not times.clock.timed
    slack = 1.5 * float(times.clock.elapsed(np.ones(1), 0)[0]) if in_days else 0.0
    listed = Enrolment(owner, start, stop).where(first | (start <= stop)).joined(slack, repairs)
    enrolment = listed.observed()
    (entry, exit), (start, stop) = enrolment.ends(), listed.ends()
    followed, everyone = exit > entry, np.arange(len(entry), dtype=np.uint32)
    died = (np.where(followed, exit, stop) == death) | times.flagged[run_ends(first)]
    is_present = followed | ((stop >= entry) & ~died)
    if not is_present.any():
        raise DataError("No subject has any follow-up: all exit at entry.")
    repairs.add("no_follow_up", ~followed, everyone, "exit at {} leaves no time to fit", stop)
    early = followed & (start < 0)
    repairs.add("entry_before_origin", early, everyone, "entry at {} is moved to 0", start)
    return enrolment, died, is_present


def _refuse_placeholders(own: dict[str, Column], times: _Times, death: Floats) -> None:
    read = times.readings
    if "entry" in read:
        placeholders.refuse_far_entries(own["entry"], read["entry"])
    # A death at the very last exit proves nothing: one placeholder often fills both columns.
    exits = read["exit"].values
    at_exit = (times.flagged | (death == times.stop)) & (exits < np.fmax.reduce(exits))
    dies = at_exit | (death < times.stop) | np.isnan(exits)
    seen = [read[role].values for role in ("time", "entry", "origin") if role in read]
    seen += [np.fmin(exits, read.get("death", read["exit"]).values)[dies]]
    seen_after = np.concatenate([times.admit, times.start, np.fmin(death, times.stop)[dies]])
    followed = np.where(dies, np.nan, times.stop)
    placeholders.refuse_far_exits(
        own["exit"], read["exit"], followed, np.concatenate(seen), seen_after
    )


def _with_entrants(spells: pl.DataFrame, subjects: pl.DataFrame) -> pl.DataFrame:
    """With a spell of no length for each subject who has no follow-up."""
    entrants = subjects.with_row_index("subject").filter(pl.col("entry") == pl.col("exit"))
    if entrants.is_empty():
        return spells
    empty = entrants.select(
        "subject",
        start="entry",
        stop="exit",
        event=pl.lit(0, pl.UInt32),
        at_risk=~pl.col("in_stay"),
    )
    return spells.merge_sorted(empty, "subject").rechunk()
