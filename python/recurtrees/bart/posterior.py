"""The stored draws, and their way into Rust."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recurtrees._base.arrays import Indices
from recurtrees._runtime.execution import Execution
from recurtrees.bart.imputer import Imputer
from recurtrees.bart.layout import HISTORY, CohortArrays, Layout, cohort_arrays
from recurtrees.bart.settings import Settings
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import Variable
from recurtrees.features.factors import Factor

LEAF = 65535


@dataclass(frozen=True, eq=False)
class TreeDraws:
    """One outcome's trees, by chain, draw and tree, with the nodes of each in preorder.

    A rule is `variable << 16 | first << 8 | span`. It sends left the bins from `first` to
    `first + span`, wrapping at 256. Variable 65535 marks a leaf.
    """

    offset: float
    rules: Indices
    values: NDArray[np.float32]
    trees: int
    """In each draw. A treatment's main effect is the last."""
    frailty_variance: NDArray[np.float32] | None = None
    """For each draw."""
    level_effects: tuple[NDArray[np.float32], ...] = ()
    """For each factor, [draw, level] of what is added to f. The last level is any other."""

    @property
    def draws(self) -> int:
        """Over all chains. Every tree has one more leaf than it has splits."""
        return (2 * int(np.count_nonzero(self.rules >> 16 == LEAF)) - len(self.rules)) // self.trees


@dataclass(frozen=True, eq=False)
class Posterior:
    settings: Settings
    layout: Layout
    variables: tuple[Variable, ...]
    events: TreeDraws
    deaths: TreeDraws | None
    imputer: Imputer | None
    factors: tuple[Factor, ...] = ()
    background: NDArray[np.float32] | None = None
    """Each variable's shares of the time at risk in training, by bin: see `bin_shares`."""

    def cohorts(self, data: EventData, threads: int | None) -> list[CohortArrays]:
        """The binned cohort, or its completions by imputation, which the draws take in turn."""
        if self.imputer is None:
            cohorts = [cohort_arrays(self.variables, data, threads)]
        else:
            with Execution(threads).job() as running:
                cohorts = self.imputer.completions(
                    self.variables, data, running, self.settings.seed
                )
        factors = [factor.encode(data) for factor in self.factors]
        return [cohort._replace(factors=factors) for cohort in cohorts]

    @property
    def variable_names(self) -> list[str]:
        return [*HISTORY, *(variable.name for variable in self.variables)]
