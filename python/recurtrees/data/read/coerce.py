"""What the models accept as data."""

from collections.abc import Iterable

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_SUBJECTS, require_at_most
from recurtrees._tables.columns import covariate_values
from recurtrees._tables.frames import Column, Frame, as_polars, read_columns, require_columns
from recurtrees._tables.guards import refuse_identifier
from recurtrees._tables.ids import id_values
from recurtrees._tables.pandas_frames import index_ids, is_pandas
from recurtrees._tables.source import Source
from recurtrees.data.cohort import nominal_spells
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.data.read.repairs import Repairs


def as_frame(frame: Frame) -> pl.DataFrame:
    table = as_polars(frame)
    return table.collect() if isinstance(table, pl.LazyFrame) else table


def _event_data(data: object) -> EventData:
    if not isinstance(data, EventData):
        raise DataError(
            f"Expected EventData, not {type(data).__name__}. "
            "Build it with `rt.from_events` or `rt.from_intervals`."
        )
    return data


def require_event_data(data: object, *, later_period: bool = False) -> EventData:
    """Data with follow-up. `later_period` says that the caller heeds `subjects["since"]`."""
    data = _event_data(data)
    if data.subjects["exit"][0] == data.subjects["entry"][0]:
        raise DataError("No subject has any follow-up: all exit at entry. They can be forecast.")
    if "since" in data.subjects and not later_period:
        raise DataError(
            "Data from `since` is for scoring forecasts, and this call would count its earlier "
            "follow-up too. Pass the whole cohort, or build one with a later `entry`."
        )
    return data


def forecast_data(data: object) -> EventData:
    """Everyone who can be forecast, those whose follow-up has only just begun included."""
    data = _event_data(data)
    return data.with_entrants or data


def training_data(data: object) -> EventData:
    """Data that a model may be fitted to."""
    data = require_event_data(data)
    for name, covariate in data.covariates.items():
        refuse_identifier(covariate.initial.alias(name))
    return data


def as_event_data(
    data_or_frame: EventData | Frame, covariate_names: Iterable[str], id_name: str | None = None
) -> EventData:
    """A plain frame holds baseline covariates, a row per subject.

    Its ids are the column `id_name` or else `id`, a pandas index, or the row numbers of an eager
    frame. Its subjects have no events, and a nominal follow-up of (0, 1].
    """
    if isinstance(data_or_frame, EventData):
        return data_or_frame
    names, table = list(covariate_names), as_polars(data_or_frame)
    present = table.collect_schema().names()
    require_columns(present, names, "the frame")
    keys = [name for name in dict.fromkeys([id_name, "id"]) if name and name not in names]
    key = next((name for name in keys if name in present), None)
    has_ids = key is not None
    if key is None:
        table = _numbered(data_or_frame, table, keys, [x for x in present if x not in names])
    elif key != "id":
        table = table.with_columns(pl.selectors.by_name(key).alias("id"))
    rows = read_columns(table, ["id", *names], "the frame")
    if rows.is_empty():
        raise DataError("The frame has no rows.")
    require_at_most(rows.height, MAX_SUBJECTS, "subjects", "Predict in batches.")
    rows = rows.with_columns(id_values(rows["id"])).sort("id").rechunk()
    ids = rows["id"]
    Column(ids, ids).refuse(
        ids == ids.shift(),
        "lists a subject twice",
        "Give one row of baseline covariates per subject, or pass EventData.",
    )
    subjects = ids.to_frame().with_columns(entry=0.0, exit=1.0, death=False, in_stay=False)
    spells = nominal_spells(len(ids))
    return EventData(
        subjects.with_columns(origin=pl.lit(None, pl.Date)),
        spells,
        {n: Covariate.constant(covariate_values(rows[n], ids if has_ids else None)) for n in names},
        Repairs(ids).report(),
        source=Source(table, "id"),
    )


def _numbered(
    frame: Frame, table: pl.DataFrame | pl.LazyFrame, keys: list[str], spare: list[str]
) -> pl.DataFrame:
    """With `id`, for a frame that has none of the columns `keys`."""
    # Row numbers in place of these would be joined back to the wrong subjects.
    folded = {key.strip().lower() for key in keys}
    index = frame.index.names if is_pandas(frame) else []
    if misspelt := [x for x in spare if x.strip().lower() in folded and x not in index]:
        raise DataError(f"Column {misspelt[0]!r} seems to hold the ids. Rename it to {keys[0]!r}.")
    if isinstance(table, pl.LazyFrame):
        raise DataError(
            f"The lazy frame has no column {keys[0]!r}, and its rows have no fixed order to number "
            f"them by. Keep the ids in it under that name, or `collect()` it first."
        )
    ids = index_ids(frame) if is_pandas(frame) else pl.int_range(table.height, eager=True)
    return table.with_columns(id=ids)
