"""The saved keys of what a fit remembers of its training data."""

from recurtrees.data.records.recipe import Recipe
from recurtrees.features.distribution import Binning, Distribution
from recurtrees.features.training import TrainingSummary
from recurtrees.storage.schema import Schema

TRAINING = Schema(
    TrainingSummary,
    "id since_entry unit",
    recipes=Schema(Recipe, "features time code value undotted"),
    distributions=Schema(
        Distribution, "name counts mean presence magnitudes", bins=Schema(Binning, "levels cuts")
    ),
)
