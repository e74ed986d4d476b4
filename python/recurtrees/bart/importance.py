"""Which variables, and which pairs of them, the event model's trees split on."""

import polars as pl

from recurtrees._stats.summaries import summary_frame
from recurtrees.bart.native import native
from recurtrees.bart.posterior import Posterior


def split_shares(posterior: Posterior, level: float) -> pl.DataFrame:
    names = posterior.variable_names
    splits = native(posterior).split_counts()["splits"].reshape(1, -1, len(names))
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
    pairs = native(posterior).split_counts()["pairs"]
    total = sum(pair["splits"] for pair in pairs)
    return pl.DataFrame(
        [
            (names[x["variable"]], names[x["other"]], x["splits"] / total, x["draws"] / draws)
            for x in pairs
        ],
        schema={"variable": str, "other": str, "importance": float, "inclusion": float},
        orient="row",
    ).sort("importance", descending=True, maintain_order=True)
