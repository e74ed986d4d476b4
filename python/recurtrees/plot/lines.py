"""Curves with their bands and legend."""

from typing import TYPE_CHECKING, Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees.plot.canvas import (
    MAX_COLOURS,
    literal,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MAX_CURVES = 1000


def grouped(curves: pl.DataFrame, by: list[str]) -> list[tuple[str, pl.DataFrame]]:
    if not by:
        return [("", curves)]
    if (count := curves.n_unique(by)) > MAX_CURVES:
        raise DataError(
            f"That is {count:,} curves, and a plot takes {MAX_CURVES:,}. Filter the frame first."
        )
    groups = curves.group_by(by, maintain_order=True)
    return [(", ".join(map(literal, key)), curve) for key, curve in groups]


def draw_groups(
    ax: "Axes", groups: list[tuple[str, pl.DataFrame]], **style: Any
) -> list[tuple[str, "Line2D"]]:
    """The lines that a legend should name."""
    if len(groups) <= MAX_COLOURS:
        return [(name, draw(ax, curve, **style)) for name, curve in groups]
    for _, curve in groups:
        draw(ax, curve.select("time", "mean"), color="C0", alpha=0.4, linewidth=0.8, **style)
    return []


def draw(ax: "Axes", curve: pl.DataFrame, x: str = "time", **style: Any) -> "Line2D":
    curve = curve.sort(x, maintain_order=True)
    if curve.height == 1:
        style["marker"] = "o"
    (line,) = ax.plot(curve[x], curve["mean"], **style)
    if "lower" in curve and "upper" in curve:
        ax.fill_between(
            curve[x].to_numpy(),
            curve["lower"].to_numpy(),
            curve["upper"].to_numpy(),
            step="post" if "drawstyle" in style else None,
            color=line.get_color(),
            alpha=0.15,
            linewidth=4 if curve.height == 1 else 0,
        )
    return line


def legend(ax: "Axes", lines: list[tuple[str, "Line2D"]], title: str | None) -> None:
    if lines:
        names, handles = zip(*lines, strict=True)
        ax.legend(handles, names, title=title, loc="upper left", frameon=False)
