"""Plots of the package's tidy results. Each takes matplotlib axes, or makes some, and returns them.

matplotlib is imported at the first plot: `pip install matplotlib`.
"""

from recurtrees.plot.calendar import event_rate
from recurtrees.plot.chains import diagnostics
from recurtrees.plot.curves import (
    cumulative_intensity,
    partial_dependence,
    profiles,
    relative_intensity,
)
from recurtrees.plot.explanations import contributions, reasons
from recurtrees.plot.levels import level_effects
from recurtrees.plot.mean_function import mcf
from recurtrees.plot.ratios import forest_plot
from recurtrees.plot.risk_set import histories
from recurtrees.plot.scores import importance, oob_error
from recurtrees.plot.validation import calibration, calibration_summary, decision_curve, evaluation

__all__ = [
    "calibration",
    "calibration_summary",
    "contributions",
    "cumulative_intensity",
    "decision_curve",
    "diagnostics",
    "evaluation",
    "event_rate",
    "forest_plot",
    "histories",
    "importance",
    "level_effects",
    "mcf",
    "oob_error",
    "partial_dependence",
    "profiles",
    "reasons",
    "relative_intensity",
]
