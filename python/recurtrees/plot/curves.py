"""A model's estimates over time or over a covariate, with their intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees.fits import effects
from recurtrees.plot.canvas import (
    GUIDE,
    MAX_COLOURS,
    labelled,
    literal,
    refuse_more_than,
    result_of,
)
from recurtrees.plot.lines import draw, draw_groups, grouped, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# The share of the space between two levels over which their groups spread.
GROUPS_WIDTH = 0.5


def cumulative_intensity(curves: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A curve for each subject in `curves`, a result of `cumulative_intensity` or `predict`.

    Up to ten subjects get bands and a legend. It draws on `ax`, or on new axes.
    """
    groups = grouped(result_of("cumulative_intensity", curves, ["id", "time", "mean"]), ["id"])
    ax = labelled(ax, "Time", "Cumulative intensity")
    legend(ax, draw_groups(ax, groups), "id")
    return ax


def profiles(
    curves: pl.DataFrame,
    differences: Mapping[str, pl.DataFrame] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """A curve for each profile, and each group of `by`, in `curves`, a result of
    `partial_dependence`.

    `differences` maps names to results of `cumulative_difference`, which are dashed. It draws on
    `ax`, or on new axes.
    """
    curves = result_of("partial_dependence", curves, ["profile", "time", "mean"])
    if not isinstance(differences, Mapping | None):
        raise DataError('Name each difference, as in `{"high - low": difference}`.')
    by = _by(curves)
    groups = grouped(curves, [*by, "profile"])
    ax = labelled(ax, "Time", "Mean events per subject")
    lines = draw_groups(ax, groups)
    for name, difference in (differences or {}).items():
        difference = result_of("cumulative_difference", difference, ["time", "mean"])
        for group, curve in grouped(difference, _by(difference)):
            label = f"{literal(name)}, {group}" if group else literal(name)
            lines.append((label, draw(ax, curve, linestyle="--")))
    if differences:
        ax.axhline(0, **GUIDE)
    title = [*by, curves["variable"][0]] if "variable" in curves else by
    legend(ax, lines, ", ".join(map(literal, title)) or None)
    return ax


def partial_dependence(curves: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """`curves`, a result of `partial_dependence`, at its last time and against the covariate's
    values.

    Each group of `by` has a colour. It draws on `ax`, or on new axes.
    """
    curves = result_of("partial_dependence", curves, ["profile", "time", "mean"])
    last = curves.filter(pl.col("time") == pl.col("time").max())
    name = literal(last["variable"][0]) if "variable" in last else "Profile"
    ax = labelled(ax, name, f"Cohort mean at time {last['time'][0]:g}")
    by = _by(last)
    groups = grouped(last, by)
    refuse_more_than(MAX_COLOURS, len(groups), "groups")
    if last["profile"].dtype.is_numeric() and not last["profile"].has_nulls():
        lines = [(group, draw(ax, rows, x="profile", marker="o")) for group, rows in groups]
    else:
        lines = _draw_by_level(ax, groups, last["profile"].unique(maintain_order=True).to_list())
    if by:
        legend(ax, lines, literal(by[0]))
    return ax


def _draw_by_level(
    ax: "Axes", groups: list[tuple[str, pl.DataFrame]], levels: list[object]
) -> list[tuple[str, "Line2D"]]:
    """A point and its interval for each level, with the groups side by side."""
    lines = []
    for index, (group, rows) in enumerate(groups):
        shift = GROUPS_WIDTH * ((index + 0.5) / len(groups) - 0.5)
        places = [levels.index(level) + shift for level in rows["profile"]]
        (points,) = ax.plot(places, rows["mean"], "o")
        if "lower" in rows:
            ax.vlines(places, rows["lower"], rows["upper"], color=points.get_color())
        lines.append((group, points))
    ax.set_xticks(range(len(levels)), [literal(level) for level in levels])
    ax.set_xlim(-0.5, len(levels) - 0.5)
    return lines


def _by(result: pl.DataFrame) -> list[str]:
    """The column that an effect's `by` added, which comes first."""
    return [name for name in result.columns[:1] if name not in effects.COLUMNS]


def relative_intensity(ratios: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """`ratios`, a result of `relative_intensity`, over time on a log scale.

    It draws on `ax`, or on new axes.
    """
    ratios = result_of("relative_intensity", ratios, ["time", "mean"])
    ax = labelled(ax, "Time", "Relative intensity")
    draw(ax, ratios)
    ax.axhline(1, **GUIDE)
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0.5), max(high, 2))
    return ax
