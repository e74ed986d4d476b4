"""Tree ensembles for recurrent events."""

from recurtrees.errors import DataError

__all__ = [
    "DataError",
]
