"""Estimates over time or over a covariate, with their intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MAX_CURVES = 1000
MAX_RISK_TIMES = 20
# The share of the space between two levels over which their groups spread.
GROUPS_WIDTH = 0.5


def cumulative_intensity(curves: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A curve for each subject in `curves`, a result of `cumulative_intensity` or `predict`.

    Up to ten subjects get bands and a legend. It draws on `ax`, or on new axes.
    """
    groups = _groups(result_of("cumulative_intensity", curves, ["id", "time", "mean"]), ["id"])
    ax = labelled(ax, "Time", "Cumulative intensity")
    _legend(ax, _draw_groups(ax, groups), "id")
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
    groups = _groups(curves, [*by, "profile"])
    ax = labelled(ax, "Time", "Mean events per subject")
    lines = _draw_groups(ax, groups)
    for name, difference in (differences or {}).items():
        difference = result_of("cumulative_difference", difference, ["time", "mean"])
        for group, curve in _groups(difference, _by(difference)):
            label = f"{literal(name)}, {group}" if group else literal(name)
            lines.append((label, _draw(ax, curve, linestyle="--")))
    if differences:
        ax.axhline(0, **GUIDE)
    title = [*by, curves["variable"][0]] if "variable" in curves else by
    _legend(ax, lines, ", ".join(map(literal, title)) or None)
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
    groups = _groups(last, by)
    refuse_more_than(MAX_COLOURS, len(groups), "groups")
    if last["profile"].dtype.is_numeric() and not last["profile"].has_nulls():
        lines = [(group, _draw(ax, rows, x="profile", marker="o")) for group, rows in groups]
    else:
        lines = _draw_by_level(ax, groups, last["profile"].unique(maintain_order=True).to_list())
    if by:
        _legend(ax, lines, literal(by[0]))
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
    _draw(ax, ratios)
    ax.axhline(1, **GUIDE)
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0.5), max(high, 2))
    return ax


def mcf(
    curves: pl.DataFrame, at_risk: pl.DataFrame | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """`curves`, a result of `rt.mcf`, as a step curve with its band for each group, on `ax`.

    `at_risk` is a result of `rt.mcf` at a few `times`. Its numbers at risk go under the axis, and
    the curves end at its last time.
    """
    curves = result_of("mcf", curves, ["time", "mean", "at_risk"])
    by = curves.columns[: curves.columns.index("time")]
    table = []
    if at_risk is not None:
        at_risk = result_of("mcf", at_risk, [*by, "time", "at_risk"])
        table = _groups(at_risk, by)
        if len(table) > MAX_COLOURS or max(x.height for _, x in table) > MAX_RISK_TIMES:
            raise DataError(
                f"`at_risk` takes up to {MAX_COLOURS} groups at {MAX_RISK_TIMES} times. "
                "Make it with `rt.mcf(data, by, times=...)`."
            )
        curves = _up_to(curves, at_risk, by)
    ax = labelled(ax, "Time", "Mean events per subject")
    groups = [(name, _from_zero(curve)) for name, curve in _groups(curves, by)]
    lines = _draw_groups(ax, groups, drawstyle="steps-post")
    if by:
        _legend(ax, lines, literal(", ".join(by)))
    if table:
        _numbers_at_risk(ax, table, {name: line.get_color() for name, line in lines})
    return ax


def _up_to(curves: pl.DataFrame, at_risk: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """The curves cut or carried on to the table's times, at which it has the same estimates."""
    shown = curves.filter(pl.col("time") <= at_risk["time"].max())
    if "mean" not in at_risk:
        return shown
    both = pl.concat([at_risk.drop_nulls("mean"), shown], how="diagonal_relaxed")
    return both.unique([*by, "time"], keep="last", maintain_order=True)


def _numbers_at_risk(
    ax: "Axes", table: list[tuple[str, pl.DataFrame]], colours: Mapping[str, Any]
) -> None:
    """In points below the axes, so that they keep their distance at any size."""
    times = sorted({time for _, rows in table for time in rows["time"]})
    ax.set_xticks(times, [literal(time) for time in times])
    size = ax.xaxis.label.get_fontsize()

    def write(text: str, time: float | None, line: int, **style: Any) -> None:
        ax.annotate(
            text,
            (0 if time is None else time, 0),
            (-1.2 * float(size) * (time is None), -float(size) * (3.6 + 1.4 * line)),
            "axes fraction" if time is None else ax.get_xaxis_transform(),
            "offset points",
            ha="right" if time is None else "center",
            va="top",
            annotation_clip=False,
            **style,
        )

    is_one_group = not table[0][0]
    write("At risk", None, 0, fontweight="bold")
    for line, (name, rows) in enumerate(table, start=0 if is_one_group else 1):
        write(name, None, line, color=colours.get(name))
        for time, count in rows.select("time", "at_risk").rows():
            write(f"{count:,}", time, line)


def _from_zero(curve: pl.DataFrame) -> pl.DataFrame:
    curve = curve.select(pl.selectors.by_name("time", "mean", "lower", "upper", require_all=False))
    zero = curve.head(1).select(pl.all().clip(upper_bound=0))
    return pl.concat([zero, curve])


def _groups(curves: pl.DataFrame, by: list[str]) -> list[tuple[str, pl.DataFrame]]:
    if not by:
        return [("", curves)]
    if (count := curves.n_unique(by)) > MAX_CURVES:
        raise DataError(
            f"That is {count:,} curves, and a plot takes {MAX_CURVES:,}. Filter the frame first."
        )
    groups = curves.group_by(by, maintain_order=True)
    return [(", ".join(map(literal, key)), curve) for key, curve in groups]


def _draw_groups(
    ax: "Axes", groups: list[tuple[str, pl.DataFrame]], **style: Any
) -> list[tuple[str, "Line2D"]]:
    """The lines that a legend should name."""
    if len(groups) <= MAX_COLOURS:
        return [(name, _draw(ax, curve, **style)) for name, curve in groups]
    for _, curve in groups:
        _draw(ax, curve.select("time", "mean"), color="C0", alpha=0.4, linewidth=0.8, **style)
    return []


def _draw(ax: "Axes", curve: pl.DataFrame, x: str = "time", **style: Any) -> "Line2D":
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


def _legend(ax: "Axes", lines: list[tuple[str, "Line2D"]], title: str | None) -> None:
    if lines:
        names, handles = zip(*lines, strict=True)
        ax.legend(handles, names, title=title, loc="upper left", frameon=False)
