"""The saved keys of what several models keep."""

from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.binning import Variable
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.factors import Factor
from recurtrees.features.windows import Windows
from recurtrees.storage.schema import Schema

VARIABLE = Schema(Variable, "name cuts levels has_missing typical")
COUNT_FORMULAS = Schema(CountFormulas, "names partners most values")
FACTOR = Schema(Factor, "name levels subjects")
WINDOWS = Schema(Windows, "longest mean_rate")
STAY_LENGTHS = Schema(StayLengths, "lengths longer")
