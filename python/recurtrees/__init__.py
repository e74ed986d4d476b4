"""Tree ensembles for recurrent events."""

from recurtrees.errors import DataError
from recurtrees.storage import load

__all__ = [
    "DataError",
    "load",
]
