"""Spells cut into rows: at covariate changes, or at the times of a grid."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from recurtrees._base import ties
from recurtrees._base.arguments import MAX_TIMES, Times, sorted_times
from recurtrees._base.arrays import Floats, subject_offsets
from recurtrees._base.limits import MAX_PERIODS, require_at_most
from recurtrees._base.sorted_keys import count_before, keys_of, ranges, run_ends, run_starts
from recurtrees._runtime import memory
from recurtrees._tables.clock import elapsed
from recurtrees._tables.units import Length, is_timedelta
from recurtrees.data.cohort import Cohort
from recurtrees.data.covariate import Covariate
from recurtrees.data.history import with_history

Grid: TypeAlias = float | Iterable[float] | None

_BLOCK_CELLS = 4_000_000


def grid_times(data: Cohort, grid: Grid | Length) -> Floats:
    """A width's multiples, the listed times, or by default the ends of all spells."""
    if grid is None:
        return data.spell_ends
    if not (isinstance(grid, Real) or is_timedelta(grid)):
        return np.unique(data.snapped(ties.merged(sorted_times(cast(Times, grid), "grid"))))
    width, last = data.length(grid, "grid"), float(data.subjects["exit"].to_numpy().max())
    periods = np.ceil(last / width * (1 - ties.RELATIVE_ERROR))
    require_at_most(periods, MAX_TIMES, "grid times", "Use a wider `grid`.")
    return data.snapped(elapsed(np.arange(1, periods + 1) * width, 0))


def intervals(data: Cohort) -> pl.DataFrame:
    spells = data.spells
    ends = keys_of(spells["subject"].to_numpy(), spells["stop"].to_numpy())
    changes = (covariate.keys() for covariate in data.covariates.values())
    cuts = np.sort(np.concatenate([ends, *changes]), kind="stable")
    cuts = cuts[run_starts(cuts)]
    spell = count_before(ends, cuts, inclusive=False)
    observed = cuts.imag > spells["start"].to_numpy()[spell]
    cuts, spell = cuts[observed], spell[observed]
    memory.require(
        8 * len(cuts) * (len(data.covariates) + 10),
        f"A table of {len(cuts):,} intervals",
        "Stream `person_periods` instead, or call `covariates_on_grid` first.",
    )
    rows, first = spells[spell], run_starts(spell)
    subject = rows["subject"].to_numpy()
    return pl.DataFrame(
        {
            "id": data.subjects["id"].gather(subject),
            "start": np.where(first, rows["start"], np.roll(cuts.imag, 1)),
            "stop": cuts.imag.copy(),
            "event": np.where(run_ends(first), rows["event"], 0),
            "death": data.subjects["death"].to_numpy()[subject] & run_ends(run_starts(subject)),
            "at_risk": rows["at_risk"],
        }
        | {name: x.values_at(cuts, after=False) for name, x in data.covariates.items()}
    )


def person_periods(
    data: Cohort, grid: Grid | Length, at_risk_only: bool, start: bool
) -> pl.LazyFrame:
    """Made a block of subjects at a time, with only the covariates that the query uses."""
    from polars.io.plugins import register_io_source

    times = grid_times(data, grid)
    _, counts = _inner_times(data.spells, times)
    rows_before = np.concatenate([[0], (counts + 1).cumsum()])
    require_at_most(rows_before[-1], MAX_PERIODS, "person-periods", "Pass a coarser `grid`.")
    rows_before = rows_before[subject_offsets(data.spells["subject"], data.subjects.height)[:-1]]
    hidden = ["at_risk"] * at_risk_only + ["start"] * (not start)
    schema = _periods(data.take([0]), times[:0], list(data.covariates)).drop(hidden).schema

    def blocks(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = schema.names() if columns is None else columns
        used = {*wanted, *([] if predicate is None else predicate.meta.root_names())}
        covariates = [name for name in data.covariates if name in used]
        block = rows_before // (_BLOCK_CELLS // (len(covariates) + 12))
        for subjects in np.split(np.arange(len(block)), np.flatnonzero(run_starts(block))[1:]):
            rows = _periods(data.take(subjects), times, covariates)
            rows = rows.filter("at_risk") if at_risk_only else rows
            if limit is not None:
                rows = rows.head(limit)
                limit -= rows.height
            yield (rows if predicate is None else rows.filter(predicate)).select(wanted)
            if limit == 0:
                return

    return register_io_source(blocks, schema=schema)


def _inner_times(spells: pl.DataFrame, times: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Each spell's first grid time after its start, and how many lie strictly inside it."""
    first = np.searchsorted(times, spells["start"].to_numpy(), "right")
    return first, (np.searchsorted(times, spells["stop"].to_numpy(), "left") - first).clip(min=0)


def _periods(data: Cohort, times: Floats, covariates: list[str]) -> pl.DataFrame:
    first_time, counts = _inner_times(data.spells, times)
    spell = np.repeat(np.arange(data.spells.height), counts + 1)
    rows, first = data.spells[spell], run_starts(spell)
    last, subject = run_ends(first), rows["subject"].to_numpy()
    time = np.where(last, rows["stop"], np.append(times, 0)[ranges(first_time, counts + 1)])
    keys = keys_of(subject, time)
    event = np.where(last, rows["event"], 0)
    past = with_history(pl.DataFrame({"subject": subject, "stop": time, "event": event}))
    return pl.DataFrame(
        {
            "id": data.subjects["id"].gather(subject),
            "start": np.where(first, rows["start"], np.roll(time, 1)),
            "time": time,
            "since_event": elapsed(time, past["last_event"].to_numpy()),
            "prior_events": past["prior_events"],
            "event": event,
            "at_risk": rows["at_risk"],
        }
        | {name: data.covariates[name].values_at(keys, after=False) for name in covariates}
    )


def read_on_grid(data: Cohort, covariate: Covariate, times: Floats) -> Covariate:
    """The covariate with each change put off until the first grid time at or after it."""
    subject, time = (covariate.changes[name].to_numpy() for name in ("subject", "time"))
    time = np.append(times, np.inf)[np.searchsorted(times, time)]
    kept = run_ends(run_starts(subject, time)) & (time <= data.subjects["exit"].to_numpy()[subject])
    return Covariate.from_changes(
        covariate.initial, subject[kept], time[kept], covariate.changes["value"].filter(kept)
    )
