"""What a fit reports of itself: its variables' importance, and its out-of-bag error."""

from typing import TYPE_CHECKING

import polars as pl

from recurtrees._base.arguments import whole_number
from recurtrees._base.errors import DataError
from recurtrees.forest.model import ForestFit
from recurtrees.plot.canvas import (
    labelled,
    literal,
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


def oob_error(fit: ForestFit, *, ax: "Axes | None" = None) -> "Axes":
    """The out-of-bag error of the forest `fit`, by the number of trees.

    It draws on `ax`, or on new axes.
    """
    if not isinstance(fit, ForestFit):
        raise DataError(f"`oob_error` needs a result of `fit_forest`, not {type(fit).__name__}.")
    ax = labelled(ax, "Trees", "Out-of-bag error (1 - concordance)")
    ax.plot(fit.oob_curve["trees"], fit.oob_curve["error"], marker=".")
    return ax
