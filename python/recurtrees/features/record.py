"""The saved keys of what several models keep."""

from recurtrees.data.records.recipe import Recipe
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.binning import Variable
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import Coding, Terms
from recurtrees.features.distribution import Binning, Distribution
from recurtrees.features.factors import Factor
from recurtrees.features.training import TrainingSummary
from recurtrees.features.windows import Windows
from recurtrees.storage.schema import Schema

VARIABLE = Schema(Variable, "name cuts levels has_missing typical")
COUNT_FORMULAS = Schema(CountFormulas, "names partners most values")
FACTOR = Schema(Factor, "name levels subjects")
WINDOWS = Schema(Windows, "longest mean_rate")
STAY_LENGTHS = Schema(StayLengths, "lengths longer")
CODING = Schema(Coding, "name levels typical has_missing flags_missing is_flag")
TERMS = Schema(Terms, "centre scale", codings=CODING)
TRAINING = Schema(
    TrainingSummary,
    "id since_entry unit",
    recipes=Schema(Recipe, "features time code value undotted"),
    distributions=Schema(
        Distribution, "name counts mean presence magnitudes", bins=Schema(Binning, "levels cuts")
    ),
)
