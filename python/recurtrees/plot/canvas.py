"""What the plots share: axes, checked columns and literal labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.optional import optional_module
from recurtrees.data.read.coerce import as_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1}
# matplotlib's colours repeat after ten.
MAX_COLOURS = 10


def new_figure(width: float = 6.4, height: float = 4.4) -> "Figure":
    pyplot = optional_module("matplotlib.pyplot", "Plotting")
    figure: Figure = pyplot.figure(figsize=(width, height), layout="constrained")
    return figure


def labelled(ax: "Axes | None", x: str, y: str) -> "Axes":
    """These axes, or new ones."""
    ax = new_figure().add_subplot() if ax is None else ax
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(value: object) -> str:
    """A user's value as a label that matplotlib does not read as mathematics."""
    text = "missing" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    return text.replace("$", r"\$")


def result_of(source: str, frame: object, columns: Sequence[str]) -> pl.DataFrame:
    """The frame, once it is seen to be a result of the function named `source`."""
    result = as_frame(frame)
    if not set(columns) <= set(result.columns) or result.is_empty():
        raise DataError(
            f"This plot needs rows with the columns {', '.join(columns)}, as `{source}` gives. "
            f"It got {result.height:,} rows of {', '.join(result.columns)}."
        )
    return result


def refuse_more_than(most: int, count: int, things: str) -> None:
    if count > most:
        raise DataError(f"This plot can show {most} {things}, not {count:,}. Filter the result.")
