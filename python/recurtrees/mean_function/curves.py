"""The mean cumulative count of events, and tests between groups."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats, Indices, SpellArrays
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees._stats.normal import log_interval, p_values
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.data.groups import refuse_result_column, subject_groups
from recurtrees.data.read.coerce import require_event_data

MAX_TESTED_GROUPS = 100
_COLUMNS = ("time", "at_risk", "events", "mean", "se", "lower", "upper")


class Groups(NamedTuple):
    spells: SpellArrays
    of_subject: Indices
    size: int

    @staticmethod
    def of(spells: SpellArrays, groups: Indices | None = None) -> "Groups":
        groups = np.zeros(len(spells.death), np.uint32) if groups is None else groups
        return Groups(spells, groups, int(groups.max()) + 1)

    def follow_up(self) -> tuple[Floats, Floats, Floats]:
        """Each group's first entry, its last exit, and the time up to which its mean is known.

        That is for ever if all who were left at the end died then.
        """
        spells, group = self.spells, self.of_subject
        entries, exits = spells.start[spells.offsets[:-1]], spells.stop[spells.offsets[1:] - 1]
        first, last = np.full(self.size, np.inf), np.zeros(self.size)
        np.minimum.at(first, group, entries)
        np.maximum.at(last, group, exits)
        survivors = np.bincount(group, (exits == last[group]) & ~spells.death, self.size)
        return first, last, np.where(survivors > 0, last, np.inf)


class TestForm(NamedTuple):
    robust: bool
    pooled: bool
    uncensored: bool


def mcf(
    data: EventData,
    by: str | None = None,
    times: Times | None = None,
    *,
    level: float = 0.95,
    variance: str = "robust",
    deaths: str = "terminal",
    threads: int | None = None,
) -> pl.DataFrame:
    """[by], time, at_risk, events, mean, se, lower, upper: the mean count of events in `data`.

    There is a row for each event time, or for each of `times`, and `events` are those since the row
    before. After a group's follow-up has ended its mean is null. The mean is Nelson and Aalen's, or
    Ghosh and Lin's when the data has deaths, unless `deaths="censor"`. `variance` is "robust" or
    "poisson", and `level` is that of the interval. Nulls in `by` form a group. `threads` does not
    change the result.
    """
    interval = log_interval(level)
    spells = _spells(data, deaths, one_of("variance", variance, ("robust", "poisson")))
    labels, of_subject = (None, None) if by is None else subject_groups(data, by, "by")
    refuse_result_column(by, _COLUMNS)
    groups = Groups.of(spells, of_subject)
    asked = np.empty(0) if times is None else sorted_times(times)
    memory.require(
        300 * groups.size * len(asked),
        f"A table of {groups.size:,} groups at {len(asked):,} times",
        "Ask for fewer times.",
    )
    snapped = data.snapped(asked) if len(asked) else asked
    curves = _curves(groups, snapped, Execution(threads))
    if variance == "poisson":
        rises = pl.col("events") / pl.col("at_risk").clip(1).cast(pl.Float64) ** 2
        curves = curves.with_columns(se=rises.cum_sum().over("group").sqrt())
    if times is None:
        curves = curves.filter(pl.col("events") > 0)
    else:
        curves = _at_times(curves, asked, snapped, groups.follow_up()[2])
    table = curves.with_columns(**interval).select(_COLUMNS)
    return table if labels is None else table.insert_column(0, labels.gather(curves["group"]))


def _at_times(
    curves: pl.DataFrame, asked: Floats, snapped: Floats, known_until: Floats
) -> pl.DataFrame:
    events = pl.col("events")
    curves = curves.with_columns(events.cum_sum().over("group"))
    times = pl.DataFrame({"time": snapped, "asked": asked})
    curves = curves.join(times, "time", maintain_order="left_right")
    is_known = curves["time"] <= known_until[curves["group"].to_numpy()]
    return curves.with_columns(
        pl.when(is_known).then(pl.col("mean", "se")),
        events - events.shift(fill_value=0).over("group"),
        time="asked",
    )


def mcf_test(
    data: EventData,
    by: str,
    *,
    variance: str = "robust",
    weight: str = "at_risk",
    deaths: str = "terminal",
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """group_a, group_b, statistic, variance, chisq, p_value: a row for each pair of groups.

    The pseudo-score test, in Ghosh and Lin's form when the data has deaths. A positive statistic
    means more events in `group_a`. `variance` is "robust", "poisson", "robust_pooled" or
    "poisson_pooled"; `weight` is "at_risk" or "uncensored". `data`, `by`, `deaths` and `threads`
    are as for `mcf`, and `progress` shows a bar.
    """
    one_of("variance", variance, ("robust", "poisson", "robust_pooled", "poisson_pooled"))
    uncensored = one_of("weight", weight, ("at_risk", "uncensored")) == "uncensored"
    labels, groups = compared_groups(data, by, deaths, variance)
    form = TestForm(variance.startswith("robust"), variance.endswith("pooled"), uncensored)
    pairs = groups.size * (groups.size - 1) // 2
    with Execution(threads, progress).job(pairs, "Testing") as running:
        table = pl.DataFrame(_native.mean_tests(groups, form, running))
    squared, spread = pl.col("statistic") ** 2, pl.col("variance")
    table = table.with_columns(
        group_a=labels.gather(table["group_a"]),
        group_b=labels.gather(table["group_b"]),
        # With one subject in each group the variance is zero but for rounding.
        chisq=pl.when(spread > 1e-12 * (1 + squared)).then(squared / spread),
    )
    return table.with_columns(p_values(table["chisq"].sqrt()))


def mean_curves(
    spells: SpellArrays, groups: Indices | None = None, threads: int | None = None
) -> pl.DataFrame:
    """group, time, at_risk, events, alive (just before), mean, se: at each event or death."""
    return _curves(Groups.of(spells, groups), np.empty(0), Execution(threads))


def _curves(groups: Groups, also: Floats, execution: Execution) -> pl.DataFrame:
    with execution.job() as running:
        table = pl.DataFrame(_native.mean_functions(groups, also, running))
    counts = pl.col("group", "at_risk", "events").cast(pl.Int64)
    return table.with_columns(counts, se=pl.col("variance").sqrt()).drop("variance")


def compared_groups(
    data: EventData, by: str, deaths: str, variance: str
) -> tuple[pl.Series, Groups]:
    spells = _spells(data, deaths, variance)
    labels, groups = subject_groups(data, by, "by")
    if not 2 <= len(labels) <= MAX_TESTED_GROUPS:
        raise DataError(
            f"A comparison needs 2 to {MAX_TESTED_GROUPS} groups, but {by!r} has {len(labels):,}."
        )
    return labels, Groups.of(spells, groups)


def _spells(data: EventData, deaths: str, variance: str) -> SpellArrays:
    spells = spell_arrays(require_event_data(data))
    if one_of("deaths", deaths, ("terminal", "censor")) == "censor":
        return spells._replace(death=np.zeros_like(spells.death))
    if variance != "robust" and data.has_deaths:
        raise DataError(
            f"With deaths only the robust variance is defined, not {variance!r}. "
            'Pass `deaths="censor"` for the rate among the living.'
        )
    return spells
