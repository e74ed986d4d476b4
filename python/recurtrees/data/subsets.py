"""Parts of a cohort: some of its subjects, or its follow-up before or after a time."""

from dataclasses import replace

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import run_ends, run_starts
from recurtrees.data.cohort import SomeCohort
from recurtrees.data.history import history_at
from recurtrees.data.lookup import At, subject_column, times_of


def matching(data: SomeCohort, conditions: list[pl.Expr]) -> SomeCohort:
    """The subjects for whom every condition is true."""
    if not conditions or any(
        not isinstance(each, pl.Expr) or each.meta.has_multiple_outputs() for each in conditions
    ):
        raise DataError(
            '`filter` takes Polars expressions that name their columns, as `pl.col("age") > 65`.'
        )
    names = dict.fromkeys(["id", *(name for x in conditions for name in x.meta.root_names())])
    given = {*data.covariates, *(data.source.table.collect_schema() if data.source else ())}
    columns = [
        data.subjects[name]
        if name in data.subjects and name not in given
        else subject_column(data, name)
        for name in names
    ]
    columns[0] = data.subjects["id"]
    # An Enum refuses comparison with a level that it lacks.
    rows = pl.DataFrame(columns).cast({x.name: pl.String for x in columns if _is_sorted_enum(x)})
    try:
        ids = rows.filter(conditions)["id"]
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The condition of `filter` failed: {error}") from error
    return _kept(data, rows["id"].is_in(ids.implode()).to_numpy(), "meets the condition")


def _is_sorted_enum(values: pl.Series) -> bool:
    """Whether the levels compare as their text does."""
    return isinstance(values.dtype, pl.Enum) and values.dtype.categories.is_sorted()


def known_until(data: SomeCohort, when: At) -> SomeCohort:
    """Nothing dated after `when` is left. Who enters just then has a spell of no length."""
    cut = np.nan_to_num(times_of(data, when), nan=np.inf)
    entered = data.subjects["entry"].to_numpy() <= cut
    data, cut = _kept(data, entered, "has entered by then"), cut[entered]
    subject, start, stop = (data.spells[name].to_numpy() for name in ("subject", "start", "stop"))
    spells = data.spells.with_columns(
        stop=np.minimum(stop, cut[subject]), event=data.spells["event"] * (stop <= cut[subject])
    ).filter((start < cut[subject]) | run_starts(subject))
    last = spells.filter(run_ends(run_starts(spells["subject"].to_numpy())))
    exit, whole = last["stop"].to_numpy(), data.subjects["exit"].to_numpy() <= cut
    then = history_at(data, np.arange(len(exit)), exit)
    in_gap = ~whole & (exit < cut)
    subjects = data.subjects.with_columns(
        exit=exit,
        death=data.subjects["death"] & pl.Series(whole),
        in_stay=~np.isnan(then.in_stay_for) | (in_gap & ~last["at_risk"].to_numpy()),
    )
    covariates = {name: x.until(exit) for name, x in data.covariates.items()}
    data = replace(data, subjects=subjects, spells=spells.rechunk(), covariates=covariates)
    if "since" not in subjects:
        return data
    return _kept(data, subjects["since"].to_numpy() <= exit, "is followed in that period")


def followed_since(data: SomeCohort, when: At) -> SomeCohort:
    """Those observed after `when`, with `since`: the first time from then on that they are."""
    cut = times_of(data, when)
    if "since" in data.subjects:
        cut = np.maximum(cut, data.subjects["since"].to_numpy())
    later = data.spells.filter(data.spells["stop"].to_numpy() > cut[data.spells["subject"]])
    first = later.filter(run_starts(later["subject"].to_numpy()))
    followed = np.bincount(first["subject"], minlength=len(cut)) > 0
    data = _kept(data, followed, "is followed after then")
    since = np.maximum(first["start"].to_numpy(), cut[followed])
    return replace(data, subjects=data.subjects.with_columns(since=since))


def _kept(data: SomeCohort, kept: Flags, what: str) -> SomeCohort:
    if not kept.any():
        raise DataError(f"No subject {what}.")
    return data.take(np.flatnonzero(kept))
