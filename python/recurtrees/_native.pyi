from recurtrees.data.arrays import BinnedArrays, Floats, SpellArrays
from recurtrees.runtime import Job

# Mean cumulative functions, Cox models and scores
def concordance(observed: Floats, predicted: Floats, tie_credit: float, job: Job) -> float: ...

# Forest

# BART

# Imputation
