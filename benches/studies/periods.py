"""Person-periods, and the one likelihood by which every model's rates on them are scored."""

import numpy as np
import polars as pl
from recurtrees.bart.layout import Steps, cohort_arrays, plan_layout
from recurtrees.features.binning import learn_variables

HISTORY = ["start", "since_event", "prior_events"]
HIGHEST_CHANCE = 0.995


def default_layout(data):
    """The tick, and the times at which default BART lets the intensity step."""
    cohort = cohort_arrays(learn_variables(data, 100, "quantile"), data)
    return plan_layout(data, cohort, Steps("cloglog", None, None, 100, "quantile"))


def split_intervals(data, time_cuts, since_cuts=()):
    """`data.intervals`, also cut at given times since zero and since the last event.

    The history is read at each period's start, because its stop would give an event away.
    """
    event = pl.col("event")
    rows = data.intervals.with_row_index("row").with_columns(
        prior_events=(event.cum_sum() - event).over("id"),
        origin=pl.when(event > 0).then("stop").shift().forward_fill().over("id").fill_null(0),
    )
    start, stop, origin = (rows[name].to_numpy()[:, None] for name in ("start", "stop", "origin"))
    ends = np.hstack([np.tile(time_cuts, (rows.height, 1)), origin + np.array(since_cuts), stop])
    row, cut = ((ends > start) & (ends <= stop)).nonzero()
    pieces = pl.DataFrame({"row": row.astype(np.uint32), "end": ends[row, cut]})
    return (
        pieces.unique()
        .join(rows, "row")
        .sort("row", "end")
        .with_columns(
            pl.col("event", "death") * (pl.col("end") == pl.col("stop")).cast(pl.Int64),
            start=pl.col("end").shift().over("row").fill_null(pl.col("start")),
            stop="end",
        )
        .with_columns(
            since_event=pl.col("start") - pl.col("origin"),
            exposure=pl.col("stop") - pl.col("start"),
        )
    )


def periods_at_risk(data, layout):
    return split_intervals(data, layout.time_cuts, layout.since_cuts).filter("at_risk")


def log_likelihood(events, exposure, rate, tick):
    """The log chance of the events, tick by tick, or their log density in continuous time.

    `rate` is expected events per unit of time, so a tick's chance is `rate * tick`. A Poisson or
    Cox model can put that above 1, hence the cap.
    """
    if not tick:
        return np.sum(events * np.log(rate) - rate * exposure)
    chance = np.minimum(rate * tick, HIGHEST_CHANCE)
    return np.sum(events * np.log(chance) + (exposure / tick - events) * np.log1p(-chance))
