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
    if draws:
        return _draws_frame(keys, values)
    chains, kept, count = values.shape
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


def _draws_frame(keys: pl.DataFrame, values: NDArray[np.floating]) -> pl.DataFrame:
    chains, kept, count = values.shape
    memory.require(
        chains * kept * (keys.estimated_size() + 32 * count),
        f"A table of {values.size:,} draws",
        "Ask for fewer subjects or times, or for summaries with `draws=False`.",
    )
    key, chain, draw = np.indices((count, chains, kept), dtype=np.int32).reshape(3, -1)
    return keys.select(pl.all().gather(key)).with_columns(
        chain=pl.Series(chain),
        draw=pl.Series(draw),
        value=pl.Series(values.transpose(2, 0, 1).ravel(), dtype=pl.Float64),
    )
