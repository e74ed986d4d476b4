"""The mean cumulative count of events, and tests between groups."""

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import one_of
from recurtrees._base.arrays import Indices, SpellArrays
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import job
from recurtrees._stats.normal import log_interval, p_values
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data

MAX_TESTED_GROUPS = 100
_COLUMNS = ("time", "at_risk", "events", "mean", "se", "lower", "upper")


def mcf(
    data: EventData,
    by: str | None = None,
    *,
    level: float = 0.95,
    variance: str = "robust",
    deaths: str = "terminal",
    threads: int | None = None,
) -> pl.DataFrame:
    """[by], time, at_risk, events, mean, se, lower, upper: a row for each event time.

    The mean is Nelson and Aalen's, or Ghosh and Lin's when the data has deaths, unless
    `deaths="censor"`. `variance` is "robust" or "poisson". Nulls in `by` form a group.
    """
    interval = log_interval(level)
    spells = _spells(data, deaths, one_of("variance", variance, ("robust", "poisson")))
    if by is None:
        curves = mean_curves(spells, threads=threads)
    else:
        labels, groups = subject_groups(data, by, "by")
        if by in _COLUMNS:
            raise DataError(
                f"`by` cannot be {by!r}, which names a column of the result. Rename it."
            )
        curves = mean_curves(spells, groups, threads)
    if variance == "poisson":
        rises = pl.col("events") / pl.col("at_risk").cast(pl.Float64) ** 2
        curves = curves.with_columns(se=rises.cum_sum().over("group").sqrt())
    curves = curves.filter(pl.col("events") > 0).with_columns(**interval)
    table = curves.select(_COLUMNS)
    return table if by is None else table.insert_column(0, labels.gather(curves["group"]))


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
    "poisson_pooled"; `weight` is "at_risk" or "uncensored".
    """
    one_of("variance", variance, ("robust", "poisson", "robust_pooled", "poisson_pooled"))
    uncensored = one_of("weight", weight, ("at_risk", "uncensored")) == "uncensored"
    spells = _spells(data, deaths, variance)
    labels, groups = subject_groups(data, by, "by")
    count = len(labels)
    if not 2 <= count <= MAX_TESTED_GROUPS:
        raise DataError(
            f"The test needs 2 to {MAX_TESTED_GROUPS} groups, but {by!r} has {count:,}."
        )
    form = (variance.startswith("robust"), variance.endswith("pooled"), uncensored)
    with job(threads, progress, count * (count - 1) // 2, "Testing") as running:
        pairs = _native.mean_tests(spells, groups, count, form, running)
    table = pl.DataFrame(pairs, ["group_a", "group_b", "statistic", "variance"], orient="row")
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
    if groups is None:
        groups = np.zeros(len(spells.death), np.uint32)
    with job(threads) as running:
        table = _native.mean_functions(spells, groups, int(groups.max()) + 1, running)
    names = ["group", "time", "at_risk", "events", "alive", "mean", "se"]
    return pl.DataFrame(dict(zip(names, table.T, strict=True))).with_columns(
        pl.col("group", "at_risk", "events").cast(pl.Int64), pl.col("se").sqrt()
    )


def subject_groups(data: EventData, name: str, argument: str) -> tuple[pl.Series, Indices]:
    """A column's distinct values in order, with null last, and each subject's place among them."""
    if not isinstance(name, str):
        raise DataError(f"`{argument}` must be the name of one column, not {name!r}.")
    values = data.subject_column(name)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Null):
        raise DataError(f"Column {name!r} is {values.dtype}, which cannot label groups.")
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    labels = values.unique().sort(nulls_last=True)
    places = values.to_frame("label").join(
        labels.to_frame("label").with_row_index(),
        on="label",
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return labels, places["index"].to_numpy()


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
