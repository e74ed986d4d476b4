"""Ratios with their intervals, one to a line."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.frames import examples
from recurtrees.data.read.coerce import as_frame
from recurtrees.plot.canvas import GUIDE, labelled, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LINES = 100
# The columns of the ratio and its interval, in each kind of result.
KINDS = (
    ("hazard_ratio", "lower", "upper"),
    ("ratio", "ratio_lower", "ratio_upper"),
    ("mean", "lower", "upper"),
)
# The axis stays within this factor of 1, or of the estimates. Longer intervals end in an arrow.
REACH = 8
TICKS = (
    (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2),
    (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 4, 10),
    (0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 4, 10, 30, 100),
)


def forest_plot(
    results: Mapping[str, pl.DataFrame] | pl.DataFrame,
    term: str | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """A forest plot, on a log scale, with each ratio and its interval written beside it.

    `results` is a fit's `coefficients`, a result of `mcf_compare` or of `cumulative_ratio`, or a
    mapping from labels, such as models or subgroups, to any of those. Each row is a line. `term`
    picks one row of every table of coefficients. `ax` is the axes to draw on.
    """
    named: Mapping[Any, Any] = results if isinstance(results, Mapping) else {"": results}
    lines = [line for name, result in named.items() for line in _lines(name, result, term)]
    if not 0 < len(lines) <= MAX_LINES:
        raise DataError(f"A forest plot takes 1 to {MAX_LINES} rows, not {len(lines):,}.")
    if ax is None:
        ax = new_figure(7.2, 1.1 + 0.32 * len(lines)).add_subplot()
    ax = labelled(ax, "Ratio", "")
    low, high = _limits([line[1:] for line in lines])
    for place, (_, ratio, lower, upper) in enumerate(lines):
        if lower is not None and upper is not None:
            ax.plot([max(lower, low), min(upper, high)], [place, place], color="C0")
            for end, marker, is_cut in ((low, "<", lower < low), (high, ">", upper > high)):
                if is_cut:
                    ax.plot(end, place, marker, color="C0", markersize=5, clip_on=False)
        if ratio:
            ax.plot(ratio, place, "s", color="C0")
    ax.axvline(1, **GUIDE)
    ax.set(xscale="log", xlim=(low, high), ylim=(len(lines) - 0.4, -0.6))
    _round_ticks(ax, low, high)
    ax.set_yticks(range(len(lines)), [line[0] for line in lines])
    figures = ax.secondary_yaxis("right")
    figures.set_yticks(range(len(lines)), [_written(*line[1:]) for line in lines])
    for side, axes in (("left", ax), ("right", figures)):
        axes.spines[side].set_visible(False)
        axes.tick_params(axis="y", length=0, pad=8)
    return ax


def _lines(name: object, result: object, term: str | None) -> list[tuple[Any, ...]]:
    """label, ratio, lower, upper."""
    frame = as_frame(result)
    if frame.height > MAX_LINES and term is None:
        raise DataError(f"A forest plot takes 1 to {MAX_LINES} rows, not {frame.height:,}.")
    columns = next((kind for kind in KINDS if set(kind) <= set(frame.columns)), None)
    if columns is None or (frame[columns[0]] < 0).any():
        raise DataError(
            "A forest plot needs a fit's `coefficients`, or a result of `mcf_compare` or "
            f"`cumulative_ratio`. It got the columns {examples(pl.Series(frame.columns))}."
        )
    if term is not None and "term" in frame:
        if term not in frame["term"].to_list():
            raise DataError(f"There is no term {term!r} among {examples(frame['term'])}.")
        frame = frame.filter(term=term).drop("term")
    labels = _row_labels(frame, columns[0], always=name == "")
    return [
        (": ".join(filter(None, [literal(name), label])), *row)
        for label, row in zip(labels, frame.select(columns).rows(), strict=True)
    ]


def _row_labels(frame: pl.DataFrame, estimate: str, always: bool) -> list[str]:
    """What tells the rows apart: the term, the pair of groups, the subgroup and the time."""
    parts = []
    if "group_a" in frame and (always or frame.n_unique(["group_a", "group_b"]) > 1):
        pairs = frame.select("group_a", "group_b").rows()
        parts.append([f"{literal(a)} vs {literal(b)}" for a, b in pairs])
    if "term" in frame and (always or frame.height > 1):
        parts.append(list(map(literal, frame["term"])))
    if estimate == "mean":
        keys = [name for name in frame.columns[: frame.columns.index("mean")] if name != "time"]
        parts += [[f"{literal(key)} {literal(value)}" for value in frame[key]] for key in keys]
    if "time" in frame and frame["time"].n_unique() > 1:
        parts.append([f"at {literal(time)}" for time in frame["time"]])
    return [", ".join(part[row] for part in parts) for row in range(frame.height)]


def _limits(lines: list[tuple[Any, ...]]) -> tuple[float, float]:
    ratios = [1, *(line[0] for line in lines if line[0] and 1e-6 < line[0] < 1e6)]
    ends = [1, *(end for line in lines for end in line if end is not None)]
    low = max(min(ends), min(1 / REACH, min(ratios) / 2))
    high = min(max(ends), max(REACH, max(ratios) * 2))
    margin = max(high / low, 1.5) ** 0.05
    return low / margin, high * margin


def _round_ticks(ax: "Axes", low: float, high: float) -> None:
    """The finest list that reaches both ends and is not crowded; otherwise powers of ten stay."""
    ax.minorticks_off()
    ax.xaxis.set_major_formatter("{x:g}")
    for ticks in TICKS:
        inside = [tick for tick in ticks if low <= tick <= high]
        if ticks[0] <= low and high <= ticks[-1] and len(inside) <= 8:
            ax.set_xticks(inside)
            return


def _written(ratio: float | None, lower: float | None, upper: float | None) -> str:
    ratio_text, *ends = (
        "not estimable" if x is None else f"{x:.2f}" if 0.01 <= x < 100 else f"{x:.2g}"
        for x in (ratio, lower, upper)
    )
    return ratio_text if lower is None or upper is None else f"{ratio_text} ({' to '.join(ends)})"
