"""Posterior draws as tidy frames."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees._base.arguments import checked_level
from recurtrees._runtime import memory


def summary_frame(
    keys: pl.DataFrame, values: NDArray[np.floating], level: float = 0.95, draws: bool = False
) -> pl.DataFrame:
    """`values[chain, draw, key]` beside `keys`: mean, lower and upper, or chain, draw and value.

    The interval is equal-tailed. Draws are ordered by key, then chain, then draw.
    """
    tail = (1 - checked_level(level)) / 2
    chains, kept, count = values.shape
    if draws:
        chain, draw = np.indices((chains, kept), dtype=np.int32).reshape(2, -1)
        labels = pl.DataFrame({"chain": chain, "draw": draw})
        return draws_frame(keys, values.reshape(chains * kept, count).T, labels)
    # NumPy's vectorised sort is several times faster than the selection behind `np.quantile`.
    ordered = np.array(values.reshape(chains * kept, count).T, order="C")
    ordered.sort()
    return keys.with_columns(
        mean=pl.Series(ordered.mean(axis=1, dtype=np.float64)),
        lower=_quantile(ordered, tail),
        upper=_quantile(ordered, 1 - tail),
    )


def _quantile(ordered: NDArray[np.floating], share: float) -> pl.Series:
    position = share * (ordered.shape[1] - 1)
    below = ordered[:, int(np.floor(position))].astype(np.float64)
    above = ordered[:, int(np.ceil(position))].astype(np.float64)
    return pl.Series(below + (above - below) * (position % 1))


def draws_frame(
    keys: pl.DataFrame, values: NDArray[np.floating], labels: pl.DataFrame
) -> pl.DataFrame:
    """`values[key, draw]` beside `keys`, if it has columns, and the draws' `labels`."""
    memory.require(
        labels.height * (keys.estimated_size() + 32 * len(values)),
        f"A table of {values.size:,} draws",
        "Ask for fewer subjects or times, or for summaries with `draws=False`.",
    )
    key, draw = np.indices(values.shape, dtype=np.uint32).reshape(2, -1)
    rows = labels[draw].with_columns(value=pl.Series(values.ravel(), dtype=pl.Float64))
    return keys[key].hstack(rows) if keys.width else rows
