"""The four Cox models for recurrent events."""

from recurtrees.cox.fitting import fit_cox
from recurtrees.cox.model import CoxFit

__all__ = ["CoxFit", "fit_cox"]
