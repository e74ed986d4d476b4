"""What raises and lowers forecasts: for one subject, and over a cohort."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recurtrees._base.arguments import whole_number
from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame, examples
from recurtrees.bart.explain import BASELINE
from recurtrees.plot.canvas import GUIDE, labelled, literal, new_figure, result_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = ("id", "at", "variable", "value", "contribution")
MOST_ROWS, MOST_POINTS, LABEL_WIDTH = 100, 1000, 48
RAISES, LOWERS, NEITHER = "#b40426", "#3b4cc0", "0.6"
AXIS = "Contribution to f"


def reasons(
    explanation: Frame, id: int | str | None = None, *, top: int = 10, ax: "Axes | None" = None
) -> "Axes":
    """Why one subject's forecast is high or low: bars of its `top` contributions, and of the sum of
    the rest.

    `explanation` is a result of `explain`, and `id` picks the subject if it has several. Of several
    starts, the latest is drawn. It draws on `ax`, or on new axes.
    """
    rows, top = _without_baseline(explanation), whole_number("top", top, 1, MOST_ROWS)
    own = rows if id is None else rows.filter(pl.col("id").cast(pl.String) == str(id))
    if own["id"].n_unique() != 1:
        raise DataError(f"`id` must be one of the explained subjects: {examples(rows['id'])}.")
    own = own.filter(pl.col("at") == pl.col("at").max())
    own = own.sort(pl.col("contribution").abs(), descending=True, maintain_order=True)
    shown, rest = own.head(top), own["contribution"][top:]
    labels = [
        f"{_name(name)} = {_name(value)}"
        for name, value in shown.select("variable", "value").rows()
    ]
    sizes = shown["contribution"].to_list()
    colours = [RAISES if size > 0 else LOWERS for size in sizes]
    if len(rest):
        labels, sizes = [*labels, f"{len(rest):,} others"], [*sizes, rest.sum()]
        colours.append(NEITHER)
    ax = _rows(ax, labels)
    ax.bar_label(ax.barh(range(len(sizes)), sizes, color=colours), fmt="%+.2f", padding=3)
    ax.use_sticky_edges = False
    ax.margins(x=0.18)
    ax.set_title(f"Subject {_name(own['id'][0])} at {literal(own['at'][0])}")
    return ax


def contributions(explanation: Frame, *, top: int = 12, ax: "Axes | None" = None) -> "Axes":
    """What drives a cohort's forecasts: a row of points for each of the `top` variables in
    `explanation`, a result of `explain`, by their mean absolute contribution.

    A point is one forecast, of at most 1,000. Its colour runs from blue for the variable's lowest
    values to red for its highest, and is grey for categories and missing values. It draws on `ax`,
    or on new axes.
    """
    rows, top = _without_baseline(explanation), whole_number("top", top, 1, MOST_ROWS)
    sizes = rows.group_by("variable", maintain_order=True).agg(pl.col("contribution").abs().mean())
    names = sizes.sort("contribution", descending=True, maintain_order=True)["variable"][:top]
    ax, random = _rows(ax, list(map(_name, names))), np.random.default_rng(0)
    for place, name in enumerate(names):
        own = rows.filter(pl.col("variable") == name)
        own = own.gather_every(-(-own.height // MOST_POINTS))
        values = own["value"].replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        ranks = values.rank().cast(pl.Float64).to_numpy()
        known, x = ~np.isnan(ranks), own["contribution"].to_numpy()
        y = place + random.uniform(-0.3, 0.3, own.height)
        low, high = ranks.min(where=known, initial=np.inf), ranks.max(where=known, initial=0)
        shades = (ranks[known] - low) / (high - low) if high > low else ranks[known] * 0 + 0.5
        ax.scatter(x[~known], y[~known], s=8, color=NEITHER, linewidths=0)
        points = ax.scatter(
            x[known], y[known], s=8, c=shades, cmap="coolwarm", vmin=0, vmax=1, linewidths=0
        )
    bar = ax.figure.colorbar(points, ax=ax, label="The variable's value", aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _without_baseline(explanation: Frame) -> pl.DataFrame:
    rows = result_of("explain", explanation, COLUMNS).filter(pl.col("variable") != BASELINE)
    return result_of("explain", rows, COLUMNS)


def _name(value: object) -> str:
    return literal(None if value is None else str(value)[:LABEL_WIDTH])


def _rows(ax: "Axes | None", labels: list[str]) -> "Axes":
    """Axes with a labelled row for each, from the top down."""
    ax = labelled(ax or new_figure(7, 1.4 + 0.3 * len(labels)).add_subplot(), AXIS, "")
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.axvline(0, **GUIDE)
    return ax
