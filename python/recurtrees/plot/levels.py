"""The effects of a category's many levels."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recurtrees.plot.canvas import GUIDE, labelled, literal, result_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED_LEVELS, NAMED_EXTREMES = 30, 3
# More intervals than pixels would only make the picture slow.
MAX_INTERVALS = 3000
LONGEST_NAME = 30


def level_effects(table: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A caterpillar plot of `table`, a result of `level_effects`: each level's rate ratio and
    interval, the highest on top, in colour where the interval excludes 1.

    Up to 30 levels are all named. Of more, the three at each end are, and a band shows the interval
    of any other level. It draws on `ax`, or on new axes.
    """
    table = result_of("level_effects", table, ["level", "mean", "lower", "upper"])
    is_short, others = table.height <= MAX_NAMED_LEVELS, table.filter(pl.col("level").is_null())
    table = (table if is_short else table.drop_nulls("level")).sort("mean", descending=True)
    count, (mean, lower, upper) = table.height, table["mean", "lower", "upper"].to_numpy().T
    ax = labelled(ax, "Rate ratio", "" if is_short else f"Rank among {count:,} levels")
    from matplotlib import ticker

    rank = np.arange(1, count + 1)
    drawn = np.unique(np.linspace(0, count - 1, min(count, MAX_INTERVALS)).round().astype(int))
    colours = np.where(lower > 1, "C3", np.where(upper < 1, "C0", "0.65"))[drawn]
    width = np.clip(200 / count, 0.25, 1.8)
    ax.hlines(rank[drawn], lower[drawn], upper[drawn], colors=colours.tolist(), linewidth=width)
    ax.plot(mean, rank, "o" if is_short else "-", color="0.1", markersize=4, linewidth=1.2)
    ax.axvline(1, **GUIDE)
    ax.set(xscale="log", ylim=(count + 0.5 + count / 50, 0.5 - count / 50))
    steps = (1, 1.5, 2, 3, 5, 7) if upper.max() < 30 * lower.min() else (1, 2, 5)
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    if is_short:
        ax.set_yticks(rank, [_name(level) for level in table["level"]], fontsize="small")
        return ax
    for ends, title, x, y, across, down in (
        (table.head(NAMED_EXTREMES), "Highest", 0.02, 0.98, "left", "top"),
        (table.tail(NAMED_EXTREMES).reverse(), "Lowest", 0.98, 0.02, "right", "bottom"),
    ):
        lines = [f"{_name(level)}: {ratio:.2f}" for level, ratio in ends["level", "mean"].rows()]
        text = "\n".join([title, *lines])
        ax.text(x, y, text, transform=ax.transAxes, ha=across, va=down, fontsize="small")
    for bounds in others["lower", "upper"].head(1).rows():
        band = ax.axvspan(*bounds, color="C2", alpha=0.08, linewidth=0, zorder=0)
        ax.legend([band], ["any other level"], frameon=False, loc=(0.35, 1))
    return ax


def _name(level: object) -> str:
    text = "any other level" if level is None else str(level)
    return literal(text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…")
