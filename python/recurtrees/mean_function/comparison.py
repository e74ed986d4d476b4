"""Differences and ratios between groups, in the events that they have by a time."""

from itertools import combinations

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import Times, one_of, sorted_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees._stats.normal import critical_value, p_values
from recurtrees._tables.frames import examples
from recurtrees.data.event_data import EventData
from recurtrees.mean_function.curves import Groups, compared_groups

ESTIMANDS = ("mean", "while_alive", "area")
# An error below this share of the estimates is zero but for rounding.
NO_ERROR = 1e-6


def mcf_compare(
    data: EventData,
    by: str,
    times: Times | None = None,
    *,
    estimand: str = "mean",
    reference: object = None,
    level: float = 0.95,
    deaths: str = "terminal",
    threads: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """group_a, group_b, time, a, b, a_se, b_se, difference (a - b), difference_se,
    difference_lower, difference_upper, ratio (a / b), ratio_lower, ratio_upper, p_value.

    `estimand` is the "mean" count by each of `times`, that over the mean time alive
    ("while_alive"), or the "area" under the mean count. The default time is the last at which all
    the groups of `by` in `data` are observed. Every pair is compared, or each group with the
    `reference`. Intervals are at `level`, and `p_value` is that of the difference.
    `deaths="censor"` treats death as censoring. `threads` does not change the result, and
    `progress` shows a bar.
    """
    margin, execution = critical_value(level), Execution(threads, progress)
    one_of("estimand", estimand, ESTIMANDS)
    labels, groups = compared_groups(data, by, deaths, "robust")
    a, b = np.array(_pairs(labels, reference)).T
    origin, asked = float(groups.spells.start.min()), _times(data, groups, labels, times)
    memory.require(
        200 * len(a) * len(asked),
        f"A table of {len(a):,} pairs at {len(asked):,} times",
        "Ask for fewer times, or name a `reference`.",
    )
    with execution.job(groups.size * len(asked), "Comparing") as running:
        found = _native.mean_estimates(groups, estimand, origin, data.snapped(asked), running)
    value, error = (x.reshape(groups.size, -1) for x in (found["value"], found["variance"] ** 0.5))
    table = pl.DataFrame(
        {
            "group_a": labels.gather(a.repeat(len(asked))),
            "group_b": labels.gather(b.repeat(len(asked))),
            "time": np.tile(asked, len(a)),
            "a": value[a].ravel(),
            "b": value[b].ravel(),
            "a_se": error[a].ravel(),
            "b_se": error[b].ravel(),
        }
    )
    return _with_contrasts(table, margin)


def _pairs(labels: pl.Series, reference: object) -> list[tuple[int, int]]:
    if reference is None:
        return list(combinations(range(len(labels)), 2))
    values = labels.to_list()
    if not np.isscalar(reference) or reference not in values:
        raise DataError(
            f"`reference` must be a value of {labels.name!r}, such as {examples(labels)}, "
            f"not {reference!r:.60}."
        )
    place = values.index(reference)
    return [(other, place) for other in range(len(labels)) if other != place]


def _times(data: EventData, groups: Groups, labels: pl.Series, times: Times | None) -> Floats:
    """Those at which every group's mean is known."""
    first, last, known_until = groups.follow_up()
    asked = np.array([last.min()]) if times is None else sorted_times(times)
    snapped = data.snapped(asked)
    if snapped[-1] > known_until.min():
        raise DataError(
            f"Group {labels[int(known_until.argmin())]!r} is followed only to "
            f"{known_until.min():g}, so its events by {asked[-1]:g} are unknown. Ask for earlier "
            "`times`, in the data's unit."
        )
    if snapped[0] <= first.max():
        raise DataError(
            f"Group {labels[int(first.argmax())]!r} is not observed until after {first.max():g}, "
            f"so there is nothing to compare at {asked[0]:g}. Ask for later `times`."
        )
    return asked


def _with_contrasts(table: pl.DataFrame, margin: float) -> pl.DataFrame:
    a, b, a_se, b_se = map(pl.col, ("a", "b", "a_se", "b_se"))
    error, ratio = (a_se**2 + b_se**2).sqrt(), pl.when(b > 0).then(a / b)
    factor = pl.when(a > 0).then(margin * ((a_se / a) ** 2 + (b_se / b) ** 2).sqrt()).exp()
    z = table.select(pl.when(error > NO_ERROR * (a + b)).then((a - b) / error)).to_series()
    return table.with_columns(
        difference=a - b,
        difference_se=error,
        difference_lower=a - b - margin * error,
        difference_upper=a - b + margin * error,
        ratio=ratio,
        ratio_lower=ratio / factor,
        ratio_upper=ratio * factor,
        p_value=p_values(z),
    )
