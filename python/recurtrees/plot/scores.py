"""How well a model predicts, and from what."""

from typing import TYPE_CHECKING

import polars as pl

from recurtrees._base.arguments import whole_number
from recurtrees._base.errors import DataError
from recurtrees.forest.model import ForestFit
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

MAX_BARS = 200


def importance(table: pl.DataFrame, *, variables: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Bars for the most important `variables` in `table`, a result of a fit's `importance`.

    It draws on `ax`, or on new axes.
    """
    table = result_of("importance", table, ["variable", "importance"])
    ranked = table.sort("importance", descending=True, nulls_last=True, maintain_order=True)
    top = ranked.head(whole_number("variables", variables, 1, MAX_BARS))
    ax = labelled(ax, "Importance", "")
    ax.barh(range(top.height), top["importance"].to_numpy())
    ax.set_yticks(range(top.height), [literal(name) for name in top["variable"]])
    ax.set_ylim(top.height - 0.4, -0.6)
    return ax


def calibration(table: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Observed against predicted for each group in `table`, a result of `rt.calibration`, with a
    colour for each subgroup.

    It draws on `ax`, or on new axes.
    """
    table = result_of("calibration", table, ["predicted", "observed", "lower", "upper"])
    by = table.columns[0] if table.columns[1] == "group" else None
    parts = table.partition_by(by, maintain_order=True) if by else [table]
    refuse_more_than(MAX_COLOURS, len(parts), "subgroups")
    ax, lines = labelled(ax, "Predicted", "Observed"), []
    for part in parts:
        predicted = part["predicted"].to_numpy()
        lines += ax.plot(predicted, part["observed"].to_numpy(), "o-" if by else "o", linewidth=0.8)
        ax.vlines(predicted, *part["lower", "upper"].to_numpy().T, color=lines[-1].get_color())
    if by:
        ax.legend(lines, [literal(part[by][0]) for part in parts], title=literal(by), frameon=False)
    ax.axline((0, 0), slope=1, **GUIDE)
    limits = 0, max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits)
    return ax


def oob_error(fit: ForestFit, *, ax: "Axes | None" = None) -> "Axes":
    """The out-of-bag error of the forest `fit`, by the number of trees.

    It draws on `ax`, or on new axes.
    """
    if not isinstance(fit, ForestFit):
        raise DataError(f"`oob_error` needs a result of `fit_forest`, not {type(fit).__name__}.")
    ax = labelled(ax, "Trees", "Out-of-bag error (1 - concordance)")
    ax.plot(fit.oob_curve["trees"], fit.oob_curve["error"], marker=".")
    return ax
