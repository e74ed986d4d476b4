"""`EventData` from a table of subjects and a table of events."""

from datetime import date

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_SUBJECTS, require_at_most
from recurtrees._base.sorted_keys import run_ends, run_starts, sorted_rows
from recurtrees._tables import clock, columns
from recurtrees._tables.clock import Reading, elapsed, read_times
from recurtrees._tables.columns import CovariateNames
from recurtrees._tables.frames import Column, Frame, as_polars, read_columns
from recurtrees._tables.ids import id_values, subject_rows
from recurtrees._tables.source import Source
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.read.episodes import Stays, episodes, spells_of
from recurtrees.data.read.repairs import Repairs


def from_events(
    subjects: Frame,
    events: Frame,
    *,
    id: str = "id",
    entry: str | None = None,
    exit: str = "exit",
    death: str | None = None,
    time: str = "time",
    until: str | None = None,
    origin: str | date | float | None = None,
    covariates: CovariateNames = None,
) -> EventData:
    """Build a cohort from one row per subject and one row per event.

    `subjects` has `entry`, `exit`, `death` (a flag at exit, or a time) and the baseline
    `covariates` (names or a selector). `events` has `time` and, for stays, `until`: the subject
    is not at risk on (time, until]. Times are all numbers or all dates. Time zero is `entry`,
    unless `origin`, a column or one date, names another.
    """
    table = as_polars(subjects)
    names = columns.covariate_names(covariates, table.collect_schema(), [id, exit, death])
    origin_column = origin if clock.names_a_column(origin) else None
    people = read_columns(table, [id, entry, exit, death, origin_column, *names], "`subjects`")
    if people.is_empty():
        raise DataError("`subjects` has no rows.")
    require_at_most(people.height, MAX_SUBJECTS, "subjects", "Use a sample.")
    people = sorted_rows(people.with_columns(id_values(people[id])), id)
    ids = people[id]
    Column(ids, ids).refuse(ids == ids.shift(), "lists a subject twice", "Keep one row for each.")

    rows = read_columns(events, [id, time, until], "`events`")
    owners = id_values(rows[id])
    subject = subject_rows(ids, owners, "`events`")
    Column(owners, owners).refuse(
        subject.is_null(),
        "of `events` has subjects that are not in `subjects`",
        'Add them, or drop their events with a join with `how="semi"`.',
    )
    admit = read_times(Column(rows[time], owners))
    discharge = admit if until is None else read_times(Column(rows[until], owners), required=False)

    entered = None if entry is None else read_times(Column(people[entry], ids))
    zero = entered if origin is None else clock.read_origin(origin, people, ids)
    left = read_times(Column(people[exit], ids), required=False)
    died = (
        np.zeros(len(ids), np.bool_) if death is None else _death(Column(people[death], ids), left)
    )
    death_time = died if isinstance(died, Reading) else None
    dated = clock.are_dated([entered, zero, left, death_time, admit, discharge])
    if dated and zero is None:
        raise DataError(
            f"Column {exit!r} holds dates, so time zero must be given: pass `entry=` or `origin=`."
        )
    zeros = np.zeros(len(ids)) if zero is None else zero.values
    start = np.zeros(len(ids)) if entered is None else elapsed(entered.values, zeros)
    stop = elapsed(left.values, zeros)
    since = start if entered is not None or origin is None else np.full(len(ids), -np.inf)
    Column(people[exit], ids).refuse(stop < since, "is before entry", "Correct or drop them.")
    if isinstance(died, Reading):
        end = elapsed(died.values, zeros)
        Column(people[died.name], ids).refuse(
            end < since, "is before entry", "Correct or drop them."
        )
        stop = np.fmin(stop, end)
        died = stop == end
    Column(people[exit], ids).refuse(np.isnan(stop), "has null times", "Give everyone an exit.")

    repairs, everyone = Repairs(ids), np.arange(len(ids), dtype=np.uint32)
    followed = stop > np.maximum(start, 0)
    if not followed.any():
        raise DataError("No subject has any follow-up: all exit at entry.")
    repairs.add("no_follow_up", ~followed, everyone, "exit at {} leaves no time; set aside", stop)
    early = followed & (start < 0)
    repairs.add("entry_before_origin", early, everyone, "entry at {} is moved to 0", start)
    start = np.maximum(start, 0)
    stop = np.maximum(stop, start)

    stays = _sorted_stays(subject, admit, discharge, zeros, ids)
    stays = episodes(stays, start, stop, repairs)
    in_stay = np.zeros(len(ids), np.bool_)
    in_stay[stays.subject[stays.discharge > stop[stays.subject]]] = True
    spells = spells_of(stays, start, stop)
    renumbered = (followed.cumsum() - 1).astype(np.uint32)[spells["subject"].to_numpy()]
    cohort = pl.DataFrame(
        {"id": ids, "entry": start, "exit": stop, "death": died, "in_stay": in_stay}
    ).with_columns(clock.origin_dates(zeros, dated))
    people = people.filter(followed).rechunk()
    return EventData(
        cohort.filter(followed).rechunk(),
        spells.with_columns(subject=renumbered),
        {n: Covariate.constant(columns.covariate_values(people[n], people[id])) for n in names},
        repairs.report(),
        zeros[followed],
        Source(table, id),
        clock.Clock("day" if dated else None),
        id,
    )


def _death(column: Column, exit: Reading) -> Flags | Reading:
    """Flags, or times of death with NaN for the living."""
    values = column.values
    if values.dtype == pl.Boolean or (columns.is_text(values) and columns.holds_flags(values)):
        return columns.flag_values(column).to_numpy()
    times = read_times(column, required=False)
    known = ~np.isnan(times.values)
    if times.dated or times.blank:
        return times
    if not np.isin(times.values[known], [0, 1, 2]).all():
        column.refuse(
            known.all() & (times.values == 0) & (exit.values > 0),
            "holds times of death, but seems to use 0 for the living",
            "Use null for the living, as with `replace(0, None)`.",
        )
        return times
    if known.all():
        return columns.flag_values(column).to_numpy()
    if not (times.values == 2).any():
        column.refuse(
            known & (times.values != exit.values),
            "has only 0, 1 and nulls, so it could be a flag or a time of death",
            "Make it a flag at exit with no nulls, as with `fill_null(0)`.",
        )
    return times


def _sorted_stays(
    subject: pl.Series, admit: Reading, discharge: Reading, zeros: Floats, ids: pl.Series
) -> Stays:
    zero = zeros[subject.to_numpy()]
    ends = elapsed(discharge.values, zero)
    table = pl.DataFrame(
        {
            "subject": subject,
            "admit": elapsed(admit.values, zero),
            "discharge": np.where(np.isnan(ends), np.inf, ends),
        }
    )
    table = sorted_rows(table, "subject", "admit", "discharge")
    stays = Stays(*(column.to_numpy() for column in table))
    column = Column(table["discharge"].alias(discharge.name), ids.gather(stays.subject))
    column.refuse(
        stays.discharge < stays.admit, f"is before {admit.name!r}", "Correct or drop those stays."
    )
    is_open = np.isinf(stays.discharge)
    if is_open.any():
        last_admit = np.zeros(len(ids))
        last = run_ends(run_starts(stays.subject))
        last_admit[stays.subject[last]] = stays.admit[last]
        also_closed = ~run_starts(stays.subject, stays.admit) & ~np.roll(is_open, 1)
        column.refuse(
            is_open & (also_closed | (stays.admit < last_admit[stays.subject])),
            "is null for a stay that is not the subject's last",
            f"Fill in the discharge, as with `fill_null(pl.col({admit.name!r}))` for no stay.",
        )
    return stays
