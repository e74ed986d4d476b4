"""The saved keys of a negative binomial fit."""

from recurtrees.features.record import TERMS, TRAINING
from recurtrees.mean_function.negative_binomial import NegativeBinomialFit
from recurtrees.storage.schema import Schema

NEGATIVE_BINOMIAL = Schema(
    NegativeBinomialFit,
    "log_rate slopes model_covariance robust_covariance dispersion maximum_log_likelihood "
    "subjects events",
    terms=TERMS,
    training=TRAINING,
)
