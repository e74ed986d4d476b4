"""Tree ensembles for recurrent events."""

from recurtrees import datasets, simulate
from recurtrees.data.event_data import EventData
from recurtrees.data.from_events import from_events
from recurtrees.data.from_intervals import from_intervals
from recurtrees.errors import DataError
from recurtrees.storage import load

__all__ = [
    "DataError",
    "EventData",
    "datasets",
    "from_events",
    "from_intervals",
    "load",
    "simulate",
]
