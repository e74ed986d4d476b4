"""Which variables, and which pairs of them, the event model's trees split on."""

import polars as pl

from recurtrees._runtime.execution import job
from recurtrees._stats.summaries import summary_frame
from recurtrees.bart.posterior import Posterior


def split_shares(posterior: Posterior, level: float) -> pl.DataFrame:
    names = posterior.variable_names
    with job(1) as running:
        splits = posterior.native(running).split_counts()[0].reshape(1, -1, len(names))
    shares = splits / splits.sum(axis=2, keepdims=True).clip(min=1)
    return (
        summary_frame(pl.DataFrame({"variable": names}), shares, level)
        .rename({"mean": "importance"})
        .with_columns(inclusion=(splits[0] > 0).mean(axis=0))
        .filter(pl.int_range(pl.len()) != names.index("in_stay"))
        .sort("importance", descending=True, maintain_order=True)
    )


def nested_pairs(posterior: Posterior) -> pl.DataFrame:
    names, draws = posterior.variable_names, posterior.settings.chains * posterior.settings.draws
    with job(1) as running:
        pairs = posterior.native(running).split_counts()[1]
    total = sum(count for _, (count, _) in pairs)
    return pl.DataFrame(
        [(names[a], names[b], count / total, used / draws) for (a, b), (count, used) in pairs],
        schema={"variable": str, "other": str, "importance": float, "inclusion": float},
        orient="row",
    ).sort("importance", descending=True, maintain_order=True)
