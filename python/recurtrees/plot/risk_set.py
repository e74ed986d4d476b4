"""Subjects' event histories."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, sorted_times, whole_number
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.plot.canvas import GUIDE, labelled, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SUBJECTS = 1000
MAX_NAMED_SUBJECTS = 30


def histories(
    data: EventData, *, subjects: int = 25, grid: Times | None = None, ax: "Axes | None" = None
) -> "Axes":
    """A line for each of the first `subjects` of `data` while at risk, with their stays, events and
    deaths.

    `grid` lists times to mark. To choose the subjects, pass `data.take(rows)`. It draws on `ax`, or
    on new axes.
    """
    data = require_event_data(data)
    count = min(whole_number("subjects", subjects, 1, MAX_SUBJECTS), data.subjects.height)
    shown = data.subjects.head(count).with_row_index("subject")
    spells = data.spells.filter(pl.col("subject") < count)
    ax = labelled(ax, "Time", "Subject")
    for time in () if grid is None else sorted_times(grid, "grid"):
        ax.axvline(time, **GUIDE)
    for label, lines, color, width in (
        ("at risk", spells.filter("at_risk"), "0.2", 1.2),
        ("in a stay", spells.filter(~pl.col("at_risk")), "C1", 4),
    ):
        if lines.height:
            ends = lines["subject"], lines["start"], lines["stop"]
            ax.hlines(*ends, color=color, linewidth=width, label=label)
    for label, points, at, style in (
        ("event", spells.filter(pl.col("event") > 0), "stop", "oC0"),
        ("death", shown.filter("death"), "exit", "xC3"),
    ):
        if points.height:
            ax.plot(points[at], points["subject"], style, markersize=5, label=label)
    named = np.arange(0, count, -(-count // MAX_NAMED_SUBJECTS))
    ax.set_yticks(named, [literal(name) for name in shown["id"].gather(named)], fontsize="small")
    ax.set_ylim(count - 0.4, -0.6)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, borderaxespad=0)
    return ax
