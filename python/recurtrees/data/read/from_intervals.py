"""`EventData` from a table of (start, stop] rows."""

from datetime import date

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_EVENTS_AT_ONCE, MAX_SUBJECTS, require_at_most
from recurtrees._base.sorted_keys import keys_of, run_ends, run_starts, sorted_rows
from recurtrees._tables import clock, columns
from recurtrees._tables.columns import CovariateNames
from recurtrees._tables.frames import Column, Frame, as_polars, read_columns
from recurtrees._tables.ids import id_values
from recurtrees._tables.source import Source
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.read.repairs import Repairs


def from_intervals(
    frame: Frame,
    *,
    id: str = "id",
    start: str = "start",
    stop: str = "stop",
    event: str = "event",
    death: str | None = None,
    at_risk: str | None = None,
    origin: str | date | float | None = None,
    covariates: CovariateNames = None,
) -> EventData:
    """Build a cohort from counting-process rows, each covering (start, stop].

    `event` is a flag or count at `stop`, `death` a flag on the subject's last row, and `at_risk`
    a flag that is false during stays. Time between rows is unobserved. `covariates` (names or a
    selector) hold through their row. Numbers are times since zero; dates count from each
    subject's first start. `origin`, a column or one date, names another zero.
    """
    table = as_polars(frame)
    roles = [id, start, stop, event, death, at_risk]
    names = columns.covariate_names(covariates, table.collect_schema(), roles)
    origin_column = origin if clock.names_a_column(origin) else None
    given = read_columns(table, [*roles, origin_column, *names], "the table")
    owners = id_values(given[id])
    starts, stops = (clock.read_times(Column(given[name], owners)) for name in (start, stop))
    zero = None if origin is None else clock.read_origin(origin, given, owners)
    dated = clock.are_dated([starts, stops, zero])

    def flags(name: str | None, default: bool) -> pl.Series | bool:
        return default if name is None else columns.flag_values(Column(given[name], owners))

    rows = pl.DataFrame({"id": owners, "start": starts.values, "stop": stops.values}).with_columns(
        event=_event_counts(Column(given[event], owners)),
        death=flags(death, False),
        at_risk=flags(at_risk, True),
        zero=0.0 if zero is None else pl.Series(zero.values),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
    )
    if dated and zero is None:
        rows = rows.with_columns(zero=pl.col("start").min().over("id"))
    times = [
        clock.elapsed(rows[end].to_numpy(), rows["zero"].to_numpy()) for end in ("start", "stop")
    ]
    begins, ends = np.split(clock.merge_near_ties(np.concatenate(times)), 2)
    rows = _sorted(rows.with_columns(start=begins, stop=ends))
    ids = rows["id"].filter(run_starts(rows["subject"].to_numpy()))
    require_at_most(len(ids), MAX_SUBJECTS, "subjects", "Use a sample.")
    labels = {"start": start, "stop": stop, "event": event, "death": death, "zero": origin_column}
    repairs = Repairs(ids)
    rows = _checked(rows, labels, repairs)

    subject, row_start = rows["subject"].to_numpy(), rows["start"].to_numpy()
    first = run_starts(subject)
    firsts, lasts = rows.filter(first), rows.filter(run_ends(first))
    zeros = firsts["zero"].to_numpy()
    subjects = firsts.select("id", entry="start").with_columns(
        exit=lasts["stop"],
        death=lasts["death"],
        in_stay=~lasts["at_risk"],
        origin=clock.origin_dates(zeros, dated),
    )
    values = (columns.covariate_values(given[n].gather(rows["row"]), rows["id"]) for n in names)
    if isinstance(table, pl.DataFrame) and table.height == given.height:
        table = table[firsts["row"]]  # Only these rows can be asked for later.
    return EventData(
        subjects.rechunk(),
        _spells(rows),
        {x.name: Covariate.from_rows(subject, row_start, x, first) for x in values},
        repairs.report(),
        zeros,
        Source(table, id, start),
        clock.Clock("day" if dated else None),
        id,
    )


def _event_counts(column: Column) -> pl.Series:
    counts = columns.count_values(column)
    column.refuse(
        (counts != counts.floor()) | ~counts.is_between(0, MAX_EVENTS_AT_ONCE),
        "has {}",
        f"It must be a flag, or a count of events from 0 to {MAX_EVENTS_AT_ONCE:,}.",
    )
    if counts.min() == 1 and counts.max() == 2:
        column.refuse(
            counts == 2,
            "holds only 1 and 2, which looks like 1 for censored and 2 for an event",
            f"Recode it, as with `pl.col({counts.name!r}) == 2`.",
        )
    return counts.cast(pl.UInt32)


def _numbered(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(subject=pl.col("id").rle_id().cast(pl.UInt32))


def _sorted(rows: pl.DataFrame) -> pl.DataFrame:
    id, start = pl.col("id"), pl.col("start")
    ascends = (id > id.shift()) | ((id == id.shift()) & (start > start.shift()))
    in_order = rows.select(ascends.all()).item()
    return _numbered(rows if in_order else sorted_rows(rows, "id", "start", "stop"))


def _checked(rows: pl.DataFrame, labels: dict[str, str | None], repairs: Repairs) -> pl.DataFrame:
    """Valid rows of positive length."""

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
    if rows.is_empty():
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
    return _numbered(
        rows.with_columns(event=rows["event"] + added, death=rows["death"] | pl.Series(dies))
    )


def _spells(rows: pl.DataFrame) -> pl.DataFrame:
    """Adjacent rows joined, unless an event or the edge of a stay lies between them."""
    opens = run_starts(rows["subject"].to_numpy(), rows["at_risk"].to_numpy())
    opens[1:] |= rows["event"].to_numpy()[:-1] > 0
    opens[1:] |= rows["start"].to_numpy()[1:] > rows["stop"].to_numpy()[:-1]
    ends = rows.select("stop", "event", "at_risk").filter(run_ends(opens))
    return rows.select("subject", "start").filter(opens).hstack(ends).rechunk()
