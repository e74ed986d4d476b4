from recurtrees.data.arrays import BinnedArrays, Floats, SpellArrays
from recurtrees.runtime import Job

# Mean cumulative functions, Cox models and scores

# Forest

# BART

# Imputation
