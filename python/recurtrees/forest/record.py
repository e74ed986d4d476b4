"""The saved keys of a forest."""

from recurtrees.features.record import VARIABLE
from recurtrees.forest.model import ForestFit
from recurtrees.storage.schema import Schema

FOREST = Schema(
    ForestFit,
    "grid trees mtry min_subjects time_varying seed subjects events deaths ranking_time "
    "oob_concordance oob_curve fingerprint",
    variables=VARIABLE,
)
