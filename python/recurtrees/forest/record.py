"""The saved keys of a forest."""

from recurtrees.features.record import FACTOR, STAY_LENGTHS, TRAINING, VARIABLE, WINDOWS
from recurtrees.forest.forecaster import ForestForecaster
from recurtrees.forest.model import ForestFit
from recurtrees.storage.schema import Schema

FORECASTER = Schema(
    ForestForecaster,
    "ends rates event_trees death_trees follow_up",
    windows=WINDOWS,
    variables=VARIABLE,
    factors=FACTOR,
    stays=STAY_LENGTHS,
)
FOREST = Schema(
    ForestFit,
    "grid trees mtry min_subjects time_varying seed subjects events deaths ranking_time "
    "oob_concordance oob_curve fingerprint",
    {"variables": "binned"},
    variables=VARIABLE,
    factors=FACTOR,
    forecaster=FORECASTER,
    training=TRAINING,
)
