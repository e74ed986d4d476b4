"""How well predictions rank subjects by their event rates."""

import numpy as np
from numpy.typing import ArrayLike

from recurtrees import _native
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution


def rate_concordance(
    observed_rates: ArrayLike,
    predicted: ArrayLike,
    *,
    credit_ties: bool = True,
    threads: int | None = None,
) -> float:
    """Of the pairs with different observed rates, the share that `predicted` orders alike.

    Tied predictions earn half, or nothing without `credit_ties`. With no such pair it is 0.5.
    """
    observed, scores = _finite("observed_rates", observed_rates), _finite("predicted", predicted)
    if len(observed) != len(scores):
        raise DataError(f"There are {len(observed):,} rates but {len(scores):,} predictions.")
    with Execution(threads).job() as running:
        return _native.concordance(observed, scores, 0.5 if credit_ties else 0.0, running)


def _finite(name: str, values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise DataError(f"`{name}` must hold one finite number for each subject.")
    return np.ascontiguousarray(array, dtype=np.float64)
