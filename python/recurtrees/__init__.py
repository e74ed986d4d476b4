"""Tree ensembles for recurrent events."""

from recurtrees import datasets, simulate
from recurtrees.data.event_data import EventData
from recurtrees.data.from_events import from_events
from recurtrees.data.from_intervals import from_intervals
from recurtrees.errors import DataError
from recurtrees.forest.growth import fit_forest
from recurtrees.forest.model import ForestFit
from recurtrees.forest.tuning import tune_forest
from recurtrees.profiles import Profile
from recurtrees.storage import load

__all__ = [
    "DataError",
    "EventData",
    "ForestFit",
    "Profile",
    "datasets",
    "fit_forest",
    "from_events",
    "from_intervals",
    "load",
    "simulate",
    "tune_forest",
]
