"""The distribution of lengths of which some are censored."""

import numpy as np

from recurtrees._base.arrays import Flags, Floats


def kaplan_meier(lengths: Floats, ended: Flags) -> tuple[Floats, Floats]:
    """The distinct lengths, and the chance of a longer one. The longest takes what is left."""
    distinct, group = np.unique(lengths, return_inverse=True)
    remaining = np.bincount(group)[::-1].cumsum()[::-1]
    longer = np.cumprod(1 - np.bincount(group, weights=ended) / remaining)
    longer[-1] = 0.0
    return distinct, longer
