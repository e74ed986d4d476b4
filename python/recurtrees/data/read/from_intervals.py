"""`EventData` from a table of (start, stop] rows."""

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_SUBJECTS, require_at_most
from recurtrees._base.sorted_keys import keys_of, run_ends, run_starts, sorted_rows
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
from recurtrees._tables.ids import id_values
from recurtrees._tables.source import Source
from recurtrees._tables.units import Unit
from recurtrees.data.cohort import setting_entrants_aside
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.read import placeholders
from recurtrees.data.read.repairs import Repairs
from recurtrees.data.read.statuses import event_counts, refuse_status


def from_intervals(
    frame: Frame,
    *,
    id: str = "id",
    start: str = "start",
    stop: str = "stop",
    event: str = "event",
    death: str | None = None,
    at_risk: str | None = None,
    origin: ColumnOrInstant | None = None,
    covariates: CovariateNames = None,
    counts: bool = False,
    unit: Unit | None = None,
    time_zone: str | None = None,
) -> EventData:
    """Build a cohort from the counting-process rows of `frame`, each covering (`start`, `stop`].

    `event` is a flag or count at `stop`, `death` a flag on the subject's last row, and `at_risk`
    a flag that is false during stays. Time between rows is unobserved. `covariates` (names or a
    selector) hold through their row. Numbers are times since zero; dates count from each
    subject's first start. `origin`, a column or one date, names another zero. `id` names the
    subject, and `unit` and `time_zone` are as in `from_events`.

    An `event` that looks like a status, such as 2 for death, is refused unless `counts=True` says
    that it counts events.
    """
    table = as_polars(frame)
    roles = [id, start, stop, event, death, at_risk]
    names = columns.covariate_names(covariates, table.collect_schema(), roles)
    origin_column = origin if names_a_column(origin) else None
    given = read_columns(table, [*roles, origin_column, *names], "the table")
    owners = id_values(given[id])
    starts, stops = widened([read_times(Column(given[name], owners)) for name in (start, stop)])
    zero = None
    if origin is not None:
        zero = read_times(column_or_instant(origin, "origin", given, owners, "the table"))
    clock = Clock.of([stops, starts, zero], unit, time_zone)

    def flags(name: str | None, default: bool) -> pl.Series | bool:
        return default if name is None else columns.flag_values(Column(given[name], owners))

    rows = pl.DataFrame({"id": owners}).with_columns(
        start=clock.numbers(starts),
        stop=clock.numbers(stops),
        event=event_counts(Column(given[event], owners)),
        death=flags(death, False),
        at_risk=flags(at_risk, True),
        zero=0.0 if zero is None else pl.Series(clock.numbers(zero)),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
    )
    if clock.dated and zero is None:
        rows = rows.with_columns(zero=pl.col("start").min().over("id"))
    times = [
        clock.elapsed(rows[end].to_numpy(), rows["zero"].to_numpy()) for end in ("start", "stop")
    ]
    begins, ends = tied(clock, rows["zero"].to_numpy(), *times)
    rows = _sorted(rows.with_columns(start=begins, stop=ends))
    ids = rows["id"].filter(run_starts(rows["subject"].to_numpy()))
    require_at_most(len(ids), MAX_SUBJECTS, "subjects", "Use a sample.")
    labels = {"start": start, "stop": stop, "event": event, "death": death, "zero": origin_column}
    repairs = Repairs(ids)
    if not counts:
        is_last = run_ends(run_starts(rows["subject"].to_numpy()))
        dies = None if death is None else rows["death"].to_numpy()
        refuse_status(Column(rows["event"].alias(event), rows["id"]), is_last, dies)
    rows = _checked(rows, labels, repairs)
    _refuse_far_stops(Column(given[stop], owners), starts, stops, rows)

    subject, row_start = rows["subject"].to_numpy(), rows["start"].to_numpy()
    first = run_starts(subject)
    firsts, lasts = rows.filter(first), rows.filter(run_ends(first))
    zeros = firsts["zero"].to_numpy()
    subjects = firsts.select("id", entry="start").with_columns(
        exit=lasts["stop"],
        death=lasts["death"],
        in_stay=~lasts["at_risk"],
        origin=clock.dates(zeros),
    )
    values = (columns.covariate_values(given[n].gather(rows["row"]), rows["id"]) for n in names)
    if isinstance(table, pl.DataFrame) and table.height == given.height:
        table = table[firsts["row"]]  # Only these rows can be asked for later.
    data = EventData(
        subjects.rechunk(),
        _spells(rows),
        {x.name: Covariate.from_rows(subject, row_start, x, first) for x in values},
        repairs.report(),
        zeros,
        Source(table, id, start),
        clock,
        id,
    )
    return setting_entrants_aside(data)


def _refuse_far_stops(column: Column, starts: Reading, stops: Reading, rows: pl.DataFrame) -> None:
    """Only a subject's last row, with no event or death, can be open-ended."""
    row, ends = rows["row"].to_numpy(), rows["stop"].to_numpy()
    happens = ((rows["event"] > 0) | rows["death"]).to_numpy()
    is_open = run_ends(run_starts(rows["subject"].to_numpy())) & ~happens
    followed = np.full(len(stops.values), np.nan)
    followed[row[is_open]] = ends[is_open]
    seen = np.concatenate([starts.values, stops.values[row[happens]]])
    seen_after = np.concatenate([rows["start"].to_numpy(), ends[happens]])
    placeholders.refuse_far_exits(column, stops, followed, seen, seen_after)


def _numbered(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(subject=pl.col("id").rle_id().cast(pl.UInt32))


def _sorted(rows: pl.DataFrame) -> pl.DataFrame:
    id, start = pl.col("id"), pl.col("start")
    ascends = (id > id.shift()) | ((id == id.shift()) & (start > start.shift()))
    in_order = rows.select(ascends.all()).item()
    return _numbered(rows if in_order else sorted_rows(rows, "id", "start", "stop"))


def _checked(rows: pl.DataFrame, labels: dict[str, str | None], repairs: Repairs) -> pl.DataFrame:
    """Valid rows, of positive length but for those of entrants."""

    def refuse(role: str, bad: pl.Expr, cause: str, advice: str) -> None:
        column = Column(rows[role].alias(labels[role] or role), rows["id"])
        column.refuse(rows.select(bad).to_series(), cause, advice)

    start, stop, subject = pl.col("start"), pl.col("stop"), pl.col("subject")
    continues = subject == subject.shift()
    zero = pl.col("zero")
    refuse("zero", continues & (zero != zero.shift()), "varies within a subject", "Give one value.")
    refuse("stop", stop < start, f"is before {labels['start']!r}", "Correct those rows.")
    refuse(
        "start", start < 0, "is before time zero", "Shift the times, or pass an earlier `origin`."
    )
    if (rows["start"] == rows["stop"]).any():
        rows = _without_instants(rows, labels, repairs)
    if not (rows["start"] < rows["stop"]).any():
        raise DataError("No subject has any follow-up: no row has its stop after its start.")
    refuse(
        "start",
        continues & (start < stop.shift()),
        "has rows that overlap or are listed twice",
        "Each row must start at or after the subject's previous stop. "
        "For a table of stays, use `from_events`.",
    )
    refuse(
        "death",
        pl.col("death") & (subject == subject.shift(-1)),
        "is set on a row that is not the subject's last",
        "Set it only on the row that ends in death.",
    )
    refuse(
        "event",
        (pl.col("event") > 0) & ~pl.col("at_risk"),
        "has an event on a row that is not at risk",
        "An event belongs on the row before its stay.",
    )
    return rows


def _without_instants(
    rows: pl.DataFrame, labels: dict[str, str | None], repairs: Repairs
) -> pl.DataFrame:
    """Rows with start = stop give their events and death to the row that ends there."""
    instants = rows.filter(pl.col("start") == pl.col("stop"))
    rows = rows.filter(pl.col("start") < pl.col("stop"))
    subject, time = instants["subject"].to_numpy(), instants["stop"].to_numpy()
    events, deaths = instants["event"].to_numpy(), instants["death"].to_numpy()
    owner = np.append(rows["subject"].to_numpy(), -1)
    starts = keys_of(owner[:-1], rows["start"].to_numpy())
    before = np.searchsorted(starts, keys_of(subject, time)) - 1
    at_entry = owner[before] != subject
    joins = ~at_entry & (np.append(rows["stop"].to_numpy(), np.nan)[before] == time)
    carries = (events > 0) | deaths
    Column(instants["stop"].alias(labels["stop"] or ""), instants["id"]).refuse(
        carries & ~at_entry & ~joins,
        "equals the start on a row with an event or death, and no other row ends there",
        "Give that row the start of the time at risk that led to it.",
    )
    Column(instants["death"].alias(labels["death"] or ""), instants["id"]).refuse(
        deaths & at_entry & (owner[before + 1] == subject),
        "is set on a row that is not the subject's last",
        "Set it only on the row that ends in death.",
    )
    joins &= carries
    for rule, where, outcome in [
        ("empty_interval", ~carries, "has no length; set aside"),
        ("event_at_entry", carries & at_entry, "ends at entry; set aside"),
        ("instant_event", joins, "is added to the row that ends there"),
    ]:
        repairs.add(rule, where, subject, f"row at {{}} {outcome}", time)
    added = np.bincount(before[joins], events[joins], rows.height).astype(np.uint32)
    dies = np.bincount(before[joins & deaths], minlength=rows.height) > 0
    rows = rows.with_columns(event=rows["event"] + added, death=rows["death"] | pl.Series(dies))
    entrants = instants.filter(
        pl.Series(~np.isin(subject, owner) & run_ends(run_starts(subject))),
        ~pl.col("death").any().over("subject"),
    )
    return _numbered(
        rows.merge_sorted(entrants.with_columns(event=pl.lit(0, pl.UInt32)), "subject")
    )


def _spells(rows: pl.DataFrame) -> pl.DataFrame:
    """Adjacent rows joined, unless an event or the edge of a stay lies between them."""
    opens = run_starts(rows["subject"].to_numpy(), rows["at_risk"].to_numpy())
    opens[1:] |= rows["event"].to_numpy()[:-1] > 0
    opens[1:] |= rows["start"].to_numpy()[1:] > rows["stop"].to_numpy()[:-1]
    ends = rows.select("stop", "event", "at_risk").filter(run_ends(opens))
    return rows.select("subject", "start").filter(opens).hstack(ends).rechunk()
