"""Hypothesis strategies for event histories. Needs the package hypothesis."""

import warnings
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from recurtrees._base.optional import optional_module
from recurtrees.data.event_data import EventData
from recurtrees.data.read.from_events import from_events

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

__all__ = ["EventTables", "event_data", "event_tables", "interval_tables", "records"]


def _require_hypothesis() -> None:
    optional_module("hypothesis", "`recurtrees.testing`")


class EventTables(NamedTuple):
    subjects: pl.DataFrame
    """id, entry, exit, death (a flag), x (a number), group (a category)."""
    events: pl.DataFrame
    """id, time, until."""

    def build(self) -> EventData:
        """With times counted from 0, so that a later `entry` is delayed entry."""
        with warnings.catch_warnings():
            # A drawn cohort has no events by design, not by a misread file.
            warnings.filterwarnings("ignore", "`events` has no rows")
            roles: dict[str, Any] = {"entry": "entry", "death": "death", "until": "until"}
            return from_events(*self, **roles, origin=0, covariates=["x", "group"])


def event_tables(
    *,
    max_subjects: int = 6,
    max_time: int = 20,
    stays: bool = True,
    deaths: bool = True,
    late_entry: bool = True,
    untidy: bool = False,
) -> "SearchStrategy[EventTables]":
    """Tables for `from_events`, with whole-number times and so with many ties.

    Args:
        max_subjects: The most subjects.
        max_time: The latest exit.
        stays: Whether an event may begin a stay.
        deaths: Whether a subject may die.
        late_entry: Whether a subject may enter after time zero.
        untidy: Lets stays overlap, repeat or lie outside follow-up. Otherwise the tables need no
            repairs.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    @st.composite
    def tables(draw: "DrawFn") -> EventTables:
        subjects, events = [], []
        for id in range(1, draw(st.integers(1, max_subjects)) + 1):
            entry = draw(st.integers(0, max_time // 2)) if late_entry else 0
            exit = draw(st.integers(entry + 1, max_time))
            dies = deaths and draw(st.booleans())
            covariates = draw(st.integers(-2, 2)), draw(st.sampled_from("abc"))
            subjects.append((id, entry, exit, dies, *covariates))
            times = st.integers(entry - 5, exit + 3) if untidy else st.integers(entry + 1, exit)
            discharge = entry
            for time in sorted(draw(st.lists(times, max_size=5))):
                if untidy or time > discharge:
                    discharge = time + (draw(st.integers(0, 4)) if stays else 0)
                    events.append((id, time, discharge))
        return EventTables(
            pl.DataFrame(subjects, ["id", "entry", "exit", "death", "x", "group"], orient="row"),
            pl.DataFrame(
                draw(st.permutations(events)),
                dict.fromkeys(["id", "time", "until"], pl.Int64),
                orient="row",
            ),
        )

    return tables()


def event_data(
    *,
    max_subjects: int = 6,
    max_time: int = 20,
    stays: bool = True,
    deaths: bool = True,
    late_entry: bool = True,
) -> "SearchStrategy[EventData]":
    """Small cohorts with the baseline covariates `x` and `group`.

    `max_subjects`, `max_time`, `stays`, `deaths` and `late_entry` are as in `event_tables`.
    """
    tables = event_tables(
        max_subjects=max_subjects,
        max_time=max_time,
        stays=stays,
        deaths=deaths,
        late_entry=late_entry,
    )
    return tables.map(EventTables.build)


def interval_tables(*, max_subjects: int = 6, max_time: int = 20) -> "SearchStrategy[pl.DataFrame]":
    """Rows for `from_intervals`: id, start, stop, event, death, x.

    They have late entry, gaps, tied events and a time-varying `x` that may be null. There are up to
    `max_subjects` subjects, and none is followed past `max_time`.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    @st.composite
    def table(draw: "DrawFn") -> pl.DataFrame:
        rows = []
        for id in range(1, draw(st.integers(1, max_subjects)) + 1):
            cuts = sorted(draw(st.sets(st.integers(0, max_time), min_size=2, max_size=7)))
            for start, stop in pairwise(cuts):
                last = stop == cuts[-1]
                if last or draw(st.integers(0, 4)) < 4:
                    event, x = draw(st.sampled_from([0, 0, 1, 1, 2])), draw(st.integers(0, 3))
                    rows.append((id, start, stop, event, last and draw(st.booleans()), x or None))
        schema = dict.fromkeys(["id", "start", "stop", "event"], pl.Int64())
        return pl.DataFrame(rows, {**schema, "death": pl.Boolean(), "x": pl.Int64()}, orient="row")

    return table().filter(_is_no_status)


def _is_no_status(rows: pl.DataFrame) -> bool:
    """Whether `from_intervals` takes the 2s for counts."""
    tied, id = pl.col("event") > 1, pl.col("id")
    return not rows.select(
        ((tied & (id != id.shift(-1)).fill_null(True)).sum() > 1)
        | (tied.any() & (pl.col("event") > 0).all())
    ).item()


def records(
    *, max_subjects: int = 6, max_time: int = 20, max_size: int = 25
) -> "SearchStrategy[pl.DataFrame]":
    """Dated records for the `rt.ehr` builders: id, time (also before 0), value (may be null).

    There are up to `max_size` rows. Ids run from 1 to `max_subjects`, and times to just past
    `max_time`.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    value = st.none() | st.integers(-30, 30).map(lambda tenths: tenths / 10)
    row = st.tuples(st.integers(1, max_subjects), st.integers(-max_time // 2, max_time + 2), value)
    schema = {"id": pl.Int64(), "time": pl.Int64(), "value": pl.Float64()}
    rows = st.lists(row, max_size=max_size)
    return rows.map(lambda drawn: pl.DataFrame(drawn, schema, orient="row"))
