"""The mean cumulative function, with numbers at risk."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees.plot.canvas import (
    MAX_COLOURS,
    labelled,
    literal,
    result_of,
)
from recurtrees.plot.lines import draw_groups, grouped, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_RISK_TIMES = 20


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
        table = grouped(at_risk, by)
        if len(table) > MAX_COLOURS or max(x.height for _, x in table) > MAX_RISK_TIMES:
            raise DataError(
                f"`at_risk` takes up to {MAX_COLOURS} groups at {MAX_RISK_TIMES} times. "
                "Make it with `rt.mcf(data, by, times=...)`."
            )
        curves = _up_to(curves, at_risk, by)
    ax = labelled(ax, "Time", "Mean events per subject")
    groups = [(name, _from_zero(curve)) for name, curve in grouped(curves, by)]
    lines = draw_groups(ax, groups, drawstyle="steps-post")
    if by:
        legend(ax, lines, literal(", ".join(by)))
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
