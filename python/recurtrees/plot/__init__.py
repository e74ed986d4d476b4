"""Plots of the package's tidy results. Each takes matplotlib axes, or makes some, and returns them.

matplotlib is imported at the first plot: `pip install "recurtrees[plot]"`.
"""

from recurtrees.plot.chains import diagnostics
from recurtrees.plot.curves import (
    cumulative_intensity,
    mcf,
    partial_dependence,
    profiles,
    relative_intensity,
)
from recurtrees.plot.risk_set import histories
from recurtrees.plot.scores import calibration, importance, oob_error

__all__ = [
    "calibration",
    "cumulative_intensity",
    "diagnostics",
    "histories",
    "importance",
    "mcf",
    "oob_error",
    "partial_dependence",
    "profiles",
    "relative_intensity",
]
