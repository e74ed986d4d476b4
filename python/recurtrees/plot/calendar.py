"""The cohort's event rate over calendar time."""

from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from recurtrees._base.arguments import whole_number
from recurtrees._base.arrays import Floats
from recurtrees.data.event_data import EventData
from recurtrees.data.lookup import calendar_times
from recurtrees.data.read.coerce import require_event_data
from recurtrees.plot.canvas import labelled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PERIODS = 1000


def event_rate(
    data: EventData,
    split: date | float | None = None,
    *,
    periods: int = 24,
    ax: "Axes | None" = None,
) -> "Axes":
    """Events per unit of time at risk in equal `periods` of the calendar, or of follow-up if `data`
    has no dates.

    A bar is paler the less time at risk it has. A line marks `split`, a date or a time. It draws on
    `ax`, or on new axes.
    """
    data, periods = require_event_data(data), whole_number("periods", periods, 1, MAX_PERIODS)
    cut = None if split is None else data.times_of(split)[:1]
    spells = data.spells
    start, stop = (spells[end].to_numpy() for end in ("start", "stop"))
    tick = 1.0
    if data.has_dates and data.zero is not None:
        # Whole days or milliseconds on the first subject's clock, so that edges tie with events.
        tick = data.clock.elapsed(np.ones(1), 0)[0]
        shift = (data.zero - data.zero[0])[spells["subject"]]
        start, stop = ((times / tick).round() + shift for times in (start, stop))
    edges = np.linspace(start.min(), stop.max(), periods + 1)
    if data.has_dates:
        edges = np.unique(np.ceil(edges))
    at_risk = spells["at_risk"].to_numpy()
    ticks = np.diff(_time_since(start[at_risk], edges) - _time_since(stop[at_risk], edges))
    exposure = ticks * tick
    events = np.bincount(np.searchsorted(edges[1:], stop), spells["event"], len(exposure))

    def shown(times: Floats) -> np.ndarray:
        return calendar_times(data, np.zeros(len(times), np.int64), times).to_numpy()

    unit = data.unit or "unit of time"
    ax = labelled(ax, "Date" if data.has_dates else "Time", f"Events per {unit} at risk")
    seen, places = exposure > 1e-9 * exposure.max(), shown(edges * tick)
    rates = events[seen] / exposure[seen]
    bars = ax.bar(places[:-1][seen], rates, np.diff(places)[seen], align="edge", edgecolor="white")
    for bar, share in zip(bars, exposure[seen] / exposure.max(), strict=True):
        bar.set_alpha(0.15 + 0.85 * share)
    if cut is not None:
        ax.axvline(shown(cut)[0], color="black", linestyle="--")
    if data.has_dates:
        ax.tick_params("x", labelrotation=30)
    return ax


def _time_since(times: Floats, edges: Floats) -> Floats:
    """The sum of max(edge - time, 0) for each edge."""
    ascending = np.sort(times)
    earlier = np.searchsorted(ascending, edges)
    return np.asarray(earlier * edges - np.append(0, ascending.cumsum())[earlier])
